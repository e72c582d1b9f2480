//! What the looks at one event add up to, as observations.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;

use serde::Serialize;

use super::{
    Answer, Association, Calibration, Claim, Inference, Ledger, Observation, Place, Probability, Signal, Standing,
};
use crate::analyzer::Witness;
use crate::detector::{NAMED, PLAIN};
use crate::kind::Kind;

/// A yes this sure needs no second look.
const SURE: Probability = Probability(0.9);
/// In video a species waits for this many looks, and is then judged by their mean.
const SPECIES_LOOKS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Grounded,
    /// Something holds, and something else was cut or withdrawn.
    Repaired,
    /// The picture was read, and no kind held up.
    Unsupported,
    /// The picture could not be read, or left doubt.
    Abstained,
}

/// How much a yes needs before it is asserted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standard {
    /// Stills are all the evidence there is.
    InView,
    /// Video gives chance many tries, so a yes must be sure and have a second witness, or be repeated on another frame.
    Moving,
    /// A hose looks the same on every frame, so what keeps still must be new to the view, or sure and named.
    Still,
}

/// The signal for one kind in one place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sighting {
    pub kind: Kind,
    pub signal: Signal,
    pub place: Place,
}

/// Something further that was offered about a subject.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detail {
    pub observation: Observation,
    /// The model's or the detector's own, uncalibrated.
    pub share: f32,
    pub passed_check: bool,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct Findings {
    pub(super) calibration: Arc<Calibration>,
    pub(super) ledger: Ledger,
    /// For each kind, its latest yes that still waits for another.
    waiting: BTreeMap<Kind, (Place, Probability)>,
    /// For each species, the number of looks and the sum of their margins.
    species: BTreeMap<Kind, (u32, f32)>,
    /// Why a look could not be made, and whether any could.
    hindrance: Option<String>,
    looked: bool,
}

impl Findings {
    pub fn new(calibration: Arc<Calibration>) -> Self {
        Self {
            calibration,
            ledger: Ledger::default(),
            waiting: BTreeMap::new(),
            species: BTreeMap::new(),
            hindrance: None,
            looked: false,
        }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn withdraw(&mut self, kind: Kind) {
        self.waiting.remove(&kind);
        self.ledger.withdraw(kind);
    }

    /// Notes why something went unexamined.
    pub fn hinder(&mut self, why: impl ToString) {
        self.hindrance = Some(why.to_string());
    }

    /// Takes in one look. Gives its answer for each kind that was judged.
    pub fn add(&mut self, sightings: &[Sighting], details: &[Detail], standard: Standard) -> BTreeMap<Kind, Answer> {
        self.looked |= !sightings.is_empty();
        let mut answers = BTreeMap::new();
        let (subjects, resting): (Vec<_>, Vec<_>) = sightings.iter().partition(|each| each.kind.rests_on().is_none());
        for mut sighting in subjects.into_iter().chain(resting).copied() {
            let (kind, support) = (sighting.kind, sighting.kind.rests_on());
            if support.is_some_and(|support| answers.get(&support) != Some(&Answer::Yes)) {
                continue;
            }
            let stands = match standard {
                Standard::InView => true,
                _ if Kind::SPECIES.contains(&kind) => self.settles_species(&mut sighting),
                _ => self.is_confirmed(&sighting, sightings, standard),
            };
            let answer = self.probability(&sighting).answer();
            let holds = answer == Answer::Yes && stands && support.is_none_or(|support| self.ledger.asserts(support));
            self.ledger.observe(Observation::Present(kind), self.claim(&sighting, holds));
            answers.insert(kind, answer);
        }
        let observations = [Kind::Person, Kind::Fall].map(Observation::Present);
        self.ledger.associate(Association::PersonLying, &observations, None);
        self.ledger.infer(Inference::Fall, &[Association::PersonLying]);
        for detail in details.iter().filter(|detail| {
            answers.get(&detail.observation.kind().subject()).is_none_or(|&answer| answer == Answer::Yes)
        }) {
            self.add_detail(detail, standard);
        }
        answers
    }

    pub fn is_sure(&self, sighting: &Sighting) -> bool {
        self.probability(sighting) >= SURE
    }

    pub(super) fn probability(&self, sighting: &Sighting) -> Probability {
        self.calibration.probability(sighting.kind, sighting.signal)
    }

    pub(super) fn claim(&self, sighting: &Sighting, holds: bool) -> Claim<Observation> {
        Claim {
            standing: if holds { Standing::Asserted } else { Standing::Unproven },
            probability: self.probability(sighting),
            // A curve that is lent was fitted to other pixels, and nothing shows that it is for the same model.
            calibrated: sighting.signal.witness == Witness::LOCAL && self.calibration.covers(sighting.kind),
            place: sighting.place,
            signal: Some(sighting.signal),
            rests_on: Vec::new(),
        }
    }

    /// `look` is all that was sighted with it.
    fn is_confirmed(&mut self, sighting: &Sighting, look: &[Sighting], standard: Standard) -> bool {
        let (&Sighting { kind, signal, place }, probability) = (sighting, self.probability(sighting));
        let near = |(earlier, _): &&(Place, _)| {
            earlier.frame != place.frame && earlier.region.widened(1.0).overlaps(place.region)
        };
        let earlier = self.waiting.get(&kind).filter(near).map(|&(_, probability)| probability);
        match probability.answer() {
            Answer::Yes => _ = self.waiting.insert(kind, (place, probability)),
            Answer::No if earlier.is_some() => _ = self.waiting.remove(&kind),
            _ => {}
        }
        // The detector knows no fire, and seldom finds someone who is lying down.
        let lying = kind == Kind::Person
            && look.iter().any(|each| each.kind == Kind::Fall && self.probability(each).answer() == Answer::Yes);
        let named = |least| kind.is_emergency() || lying || signal.detector.is_some_and(|score| score >= least);
        // Over many looks, a person who bends is an animal in one of them, and a deer is a person.
        let rival =
            [(Kind::Person, Kind::Animal), (Kind::Animal, Kind::Person)].into_iter().find(|pair| pair.0 == kind);
        let leads = |rival| {
            look.iter().any(|each| {
                each.kind == rival
                    && each.signal.margin > signal.margin
                    && self.probability(each).answer() == Answer::Yes
            })
        };
        let sure = probability >= SURE;
        match signal.rise {
            _ if rival.is_some_and(|(_, rival)| self.ledger.asserts(rival) || leads(rival)) => {
                sure && earlier >= Some(SURE) && (named(PLAIN) || signal.detector.is_none())
            }
            Some(_) => sure || earlier.is_some(),
            None => {
                (sure && named(NAMED))
                    || ((standard == Standard::Moving || lying || kind == Kind::Fall) && earlier.is_some())
            }
        }
    }

    /// Turns the sighting into the mean of all so far: one animal, seen badly, must not be a dog and then a cat too.
    fn settles_species(&mut self, sighting: &mut Sighting) -> bool {
        let (looks, margins) = self.species.entry(sighting.kind).or_default();
        (*looks, *margins) = (*looks + 1, *margins + sighting.signal.margin);
        sighting.signal.margin = *margins / *looks as f32;
        let (enough, probability) = (*looks >= SPECIES_LOOKS, self.probability(sighting));
        if probability.answer() == Answer::No {
            self.ledger.withdraw(sighting.kind);
        }
        enough && probability >= SURE
    }

    fn add_detail(&mut self, &Detail { observation, share, passed_check, place }: &Detail, standard: Standard) {
        let kind = observation.kind();
        // The first colour, name or posture stands. Counts add up to a story, so they all do.
        let rivals = |other: Observation| discriminant(&other) == discriminant(&observation) && other.kind() == kind;
        if self.ledger.asserts(kind)
            && (matches!(observation, Observation::Count(..)) || !self.ledger.observations().any(rivals))
        {
            // In video the detector gets many chances to see a subject twice, so a count must be repeated too.
            let repeated =
                self.ledger.weighed().any(|(&other, claim)| other == observation && claim.place.frame != place.frame);
            let standing = match observation {
                _ if !passed_check => Standing::Cut,
                Observation::Count(..) if standard != Standard::InView && !repeated => Standing::Unproven,
                _ => Standing::Asserted,
            };
            let probability = Probability(share);
            self.ledger.observe(
                observation,
                Claim { standing, probability, calibrated: false, place, signal: None, rests_on: Vec::new() },
            );
        }
    }

    fn doubted(&self) -> impl Iterator<Item = &Observation> {
        let open = |claim: &Claim<_>| claim.standing == Standing::Unproven && claim.probability.answer() != Answer::No;
        self.ledger
            .weighed()
            .filter(move |(each, claim)| {
                open(claim) && matches!(each, Observation::Present(kind) if kind.rests_on().is_none())
            })
            .map(|(statement, _)| statement)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubted().next().is_some()
    }

    /// With the reason, if it abstains.
    pub fn verdict(&self) -> (Verdict, Option<String>) {
        let standings = || self.ledger.weighed().map(|(_, claim)| claim.standing);
        let doubted: Vec<String> = self.doubted().map(ToString::to_string).collect();
        match &self.hindrance {
            _ if !self.ledger.kinds().is_empty() => {
                let mended = standings().any(|standing| matches!(standing, Standing::Cut | Standing::Withdrawn));
                (if mended { Verdict::Repaired } else { Verdict::Grounded }, None)
            }
            _ if !doubted.is_empty() => {
                (Verdict::Abstained, Some(format!("not sure enough of: {}", doubted.join(", "))))
            }
            Some(why) => (Verdict::Abstained, Some(why.clone())),
            None if !self.looked => (
                Verdict::Abstained,
                Some("the model has found nothing in this place so often that it was not asked again".into()),
            ),
            None => (Verdict::Unsupported, None),
        }
    }
}
