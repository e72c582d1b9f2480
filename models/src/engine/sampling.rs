//! Choosing the next token.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use candle_core::{Device, Tensor};
use candle_transformers::generation::LogitsProcessor;

use crate::{Error, Result};

/// Tokens this far below the likeliest, in log odds after the temperature, are never drawn. Sorting them would take
/// longer than the model does.
const NEGLIGIBLE: f32 = 16.0;
/// The latest tokens that [`Penalties::repeat`] applies to.
const REPEAT_WINDOW: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Sampling {
    /// At least one is written. Without it and a schema, the answer runs until it or the context ends.
    pub max_tokens: Option<usize>,
    /// Zero always takes the likeliest token.
    pub temperature: f64,
    pub top_p: Option<f64>,
    pub top_k: Option<usize>,
    pub penalties: Penalties,
    /// None draws a new one.
    pub seed: Option<u64>,
    /// The answer ends before the first of these.
    pub stop: Vec<String>,
    /// A JSON schema that the answer must follow.
    pub schema: Option<serde_json::Map<String, serde_json::Value>>,
    /// Never choose the token that ends the answer, unless there is a schema.
    pub ignore_eos: bool,
    /// Report each token's log probability, and those of this many of the likeliest.
    pub top_logprobs: Option<usize>,
}

/// Against tokens that are in the answer already.
#[derive(Clone, Copy, Debug, Default)]
pub struct Penalties {
    /// Taken from the logit once, and for each use.
    pub presence: f32,
    pub frequency: f32,
    /// Divides a positive logit, and multiplies a negative one.
    pub repeat: Option<f32>,
}

impl Penalties {
    fn apply(self, logits: &mut [f32], written: &[u32]) {
        let mut uses = BTreeMap::<u32, (f32, bool)>::new();
        for (age, &id) in written.iter().rev().enumerate() {
            uses.entry(id).or_insert((0.0, age < REPEAT_WINDOW)).0 += 1.0;
        }
        for (id, (count, recent)) in uses {
            let (logit, repeat) = (&mut logits[id as usize], self.repeat.filter(|_| recent).unwrap_or(1.0));
            *logit = if *logit > 0.0 { *logit / repeat } else { *logit * repeat };
            *logit -= self.presence + count * self.frequency;
        }
    }
}

pub(super) struct Sampler<'a> {
    settings: &'a Sampling,
    processor: LogitsProcessor,
}

impl<'a> Sampler<'a> {
    pub fn new(settings: &'a Sampling) -> Self {
        let seed = settings.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        // The processor reads a share of zero as no limit, where it should leave only the likeliest token.
        let top_p = settings.top_p.map(|share| share.max(f64::from(f32::EPSILON)));
        Self { settings, processor: LogitsProcessor::new(seed, Some(settings.temperature), top_p) }
    }

    pub fn choose(&mut self, mut logits: Vec<f32>, written: &[u32]) -> Result<u32> {
        self.settings.penalties.apply(&mut logits, written);
        let least = logits.iter().copied().fold(f32::MIN, f32::max) - NEGLIGIBLE * self.settings.temperature as f32;
        let mut likely: Vec<(u32, f32)> = (0..).zip(logits).filter(|&(_, logit)| logit >= least).collect();
        likely.sort_by(|a, b| b.1.total_cmp(&a.1));
        likely.truncate(self.settings.top_k.unwrap_or(usize::MAX));
        if likely.is_empty() {
            return Err(Error::inference("no token can come next"));
        }
        let place = self.processor.sample(&Tensor::from_iter(likely.iter().map(|&(_, logit)| logit), &Device::Cpu)?)?;
        Ok(likely[place as usize].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn penalties_follow_their_definitions() {
        let (mut logits, penalties) =
            ([4.0, -1.0, 2.0, 2.0], Penalties { presence: 0.5, frequency: 0.25, repeat: Some(2.0) });
        penalties.apply(&mut logits, &[[2].as_slice(), &[0; REPEAT_WINDOW - 1], &[1]].concat());
        assert_eq!(logits, [2.0 - 0.5 - 63.0 * 0.25, -2.75, 1.25, 2.0]);
    }

    #[test]
    fn draws_keep_their_odds_among_the_top_k() {
        let settings = Sampling { temperature: 2.0, top_k: Some(2), seed: Some(1), ..Sampling::default() };
        let (mut sampler, mut counts) = (Sampler::new(&settings), [0; 4]);
        for _ in 0..2000 {
            counts[sampler.choose(vec![-0.1, 0.0, f32::NEG_INFINITY, 9f32.ln()], &[]).unwrap() as usize] += 1;
        }
        assert!(counts[0] + counts[2] == 0 && (440..560).contains(&counts[1]), "{counts:?}");
    }
}
