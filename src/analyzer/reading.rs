//! The model's answers about one crop.

use std::collections::BTreeMap;

use super::{Topic, Witness};
use crate::kind::Kind;
use crate::validation::Signal;

/// Log odds are cut off here, where the model's yes/no margins also level out.
pub const MAX_LOG_ODDS: f32 = 5.0;
/// The share of a meaning that was stated, which is enough to reach that limit.
const STATED_SHARE: f32 = 0.995;

/// Pictures of nothing burning score about this much lower on that question than on the one for fire or smoke.
const BURNING_OFFSET: f32 = 1.0;

#[derive(Clone, Debug)]
pub struct Reading {
    witness: Witness,
    /// For each topic, the share of each meaning.
    shares: BTreeMap<Topic, Vec<(&'static str, f32)>>,
}

impl Reading {
    pub(super) fn new(witness: Witness, topics: &[Topic], logprobs: Vec<Vec<f32>>) -> Self {
        let shares = |(&topic, logprobs): (&Topic, Vec<f32>)| {
            let peak = logprobs.iter().copied().fold(f32::MIN, f32::max);
            let mut chances = logprobs.iter().map(|logprob| (logprob - peak).exp());
            let total: f32 = chances.clone().sum();
            let meanings = topic.choices().iter();
            (
                topic,
                meanings
                    .map(|(name, words)| (*name, chances.by_ref().take(words.len()).sum::<f32>() / total))
                    .collect(),
            )
        };
        Self { witness, shares: topics.iter().zip(logprobs).map(shares).collect() }
    }

    /// From the meaning that was said for each topic, or None for "unsure".
    pub(super) fn stated(witness: Witness, said: impl Iterator<Item = (Topic, Option<&'static str>)>) -> Self {
        let shares = |(topic, said): (Topic, Option<&'static str>)| match said {
            Some(said) => {
                let rest = (1.0 - STATED_SHARE) / (topic.choices().len() - 1) as f32;
                let share = |&(name, _): &(&'static str, _)| (name, if name == said { STATED_SHARE } else { rest });
                Some((topic, topic.choices().iter().map(share).collect()))
            }
            None => matches!(topic, Topic::Is(_)).then(|| (topic, vec![("yes", 0.5), ("no", 0.5)])),
        };
        Self { witness, shares: said.filter_map(shares).collect() }
    }

    fn log_odds(&self, topic: Topic, counts: impl Fn(&str) -> bool) -> Option<f32> {
        let total = |side: bool| {
            Some(
                self.shares
                    .get(&topic)?
                    .iter()
                    .filter(|(name, _)| counts(name) == side)
                    .map(|(_, share)| share)
                    .sum::<f32>(),
            )
        };
        Some((total(true)? / total(false)?).ln().clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS))
    }

    /// How far the model leans toward `kind`, in log odds. None if it was not asked.
    pub fn margin(&self, kind: Kind) -> Option<f32> {
        let yes = self.log_odds(Topic::Is(kind), |name| name == "yes");
        match kind {
            Kind::Dog | Kind::Cat => self.log_odds(Topic::Species, |name| name == kind.name()),
            Kind::Wildlife => {
                self.log_odds(Topic::Species, |name| !["dog", "cat", "livestock", "insect"].contains(&name))
            }
            Kind::Fall | Kind::Fire if self.witness.stated => yes,
            // Asked outright, it says yes too readily of someone who bends down, or who lies on a bed.
            Kind::Fall => {
                let lying = self.log_odds(Topic::Posture, |name| name == "lying")?;
                Some((yes? + lying.min(self.log_odds(Topic::Surface, |name| name == "ground")?)) / 2.0)
            }
            Kind::Fire => Some(yes?.max(self.log_odds(Topic::Burning, |name| name == "yes")? + BURNING_OFFSET)),
            // A moth on the lens is an animal too, but not one to be told of.
            Kind::Animal if self.choice(Topic::Species).is_some_and(|(name, _)| name == "insect") => {
                Some(yes?.min(0.0))
            }
            _ => yes,
        }
    }

    /// With the `detector`'s score, and no rise yet.
    pub fn signal(&self, kind: Kind, detector: Option<f32>) -> Option<Signal> {
        Some(Signal { margin: self.margin(kind)?, detector, rise: None, witness: self.witness })
    }

    /// For every kind that was asked about.
    pub fn margins(&self) -> BTreeMap<Kind, f32> {
        let named = self.shares.keys().filter_map(|topic| if let Topic::Is(kind) = topic { Some(*kind) } else { None });
        named.chain(Kind::SPECIES).filter_map(|kind| Some((kind, self.margin(kind)?))).collect()
    }

    /// The likeliest meaning, and its share.
    pub fn choice(&self, topic: Topic) -> Option<(&'static str, f32)> {
        self.shares.get(&topic)?.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}
