//! What the looks at one event add up to.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Answer, Calibration, Claim, Layer, Probability};
use crate::analyzer::Margins;
use crate::evidence::Unreadable;
use crate::kind::Kind;
use crate::motion::Region;

/// A yes this sure needs no second look.
const SURE: Probability = Probability(0.9);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Grounded,
    /// The picture was read, and no kind held up.
    Unsupported,
    /// The picture could not be read, or left the model unsure.
    Abstained,
}

/// How much a yes needs before it is asserted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standard {
    /// Stills are all the evidence there is.
    InView,
    /// Video gives chance many tries, so a yes must be sure or repeated; and what parks must not have been there before.
    TookPart,
}

/// The answers of one look.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub frame: usize,
    pub region: Region,
    pub margins: Margins,
    /// The same region before the event, for the kinds that park.
    pub before: Margins,
}

#[derive(Clone, Debug)]
pub struct Findings {
    standard: Standard,
    /// For each kind, the claim that it is asserted on, or else its likeliest so far.
    claims: BTreeMap<Kind, Claim>,
    latest: BTreeMap<Kind, Answer>,
    unreadable: Option<Unreadable>,
}

impl Findings {
    pub fn new(standard: Standard) -> Self {
        Self { standard, claims: BTreeMap::new(), latest: BTreeMap::new(), unreadable: None }
    }

    pub fn add_unreadable(&mut self, why: Unreadable) {
        self.latest.clear();
        self.unreadable = Some(why);
    }

    pub fn add(&mut self, calibration: &Calibration, sighting: &Sighting) {
        let earlier = std::mem::take(&mut self.latest);
        let (supporting, resting): (Vec<Kind>, Vec<Kind>) =
            Kind::ALL.iter().partition(|kind| kind.rests_on().is_none());
        let species_known = Kind::SPECIES.iter().any(|&kind| self.asserts(kind));
        for kind in supporting.into_iter().chain(resting) {
            let support = kind.rests_on();
            let supported = support.is_none_or(|support| self.latest.get(&support) == Some(&Answer::Yes));
            let Some(probability) = calibration.probability(kind, &sighting.margins).filter(|_| supported) else {
                continue;
            };
            let answer = probability.answer();
            let stands = self.standard == Standard::InView || {
                let confirmed = probability >= SURE || earlier.get(&kind) == Some(&Answer::Yes);
                // One animal, seen badly, must not become a dog and then a cat as well.
                confirmed && !(species_known && Kind::SPECIES.contains(&kind))
            };
            let was_absent =
                calibration.probability(kind, &sighting.before).is_some_and(|before| before.answer() == Answer::No);
            let counts = self.standard == Standard::InView || !kind.parks() || was_absent || self.asserts(kind);
            self.latest.insert(kind, if counts { answer } else { Answer::No });
            let claim = Claim {
                kind,
                layer: if kind == Kind::Fall { Layer::Inference } else { Layer::Observation },
                probability,
                answer,
                asserted: answer == Answer::Yes
                    && stands
                    && counts
                    && support.is_none_or(|support| self.asserts(support)),
                margin: sighting.margins[&kind],
                frame: sighting.frame,
                region: sighting.region,
                rests_on: support.into_iter().collect(),
            };
            if self
                .claims
                .get(&kind)
                .is_none_or(|old| !old.asserted && (claim.asserted || probability > old.probability))
            {
                self.claims.insert(kind, claim);
            }
        }
    }

    pub fn asserts(&self, kind: Kind) -> bool {
        self.claims.get(&kind).is_some_and(|claim| claim.asserted)
    }

    /// What is asserted. A species stands in for `animal`.
    pub fn kinds(&self) -> Vec<Kind> {
        let named = Kind::SPECIES.iter().any(|&kind| self.asserts(kind));
        Kind::ALL.into_iter().filter(|&kind| self.asserts(kind) && !(named && kind == Kind::Animal)).collect()
    }

    /// The kinds that the latest look did not rule out.
    pub fn in_view(&self) -> impl Iterator<Item = (Kind, Answer)> {
        self.latest.iter().map(|(&kind, &answer)| (kind, answer)).filter(|&(_, answer)| answer != Answer::No)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.values()
    }

    /// With the reason, if it abstains.
    pub fn verdict(&self) -> (Verdict, Option<String>) {
        let doubted: Vec<&str> =
            self.claims().filter(|claim| claim.answer != Answer::No).map(|claim| claim.kind.name()).collect();
        match self.unreadable {
            _ if !self.kinds().is_empty() => (Verdict::Grounded, None),
            _ if !doubted.is_empty() => {
                (Verdict::Abstained, Some(format!("not sure enough of: {}", doubted.join(", "))))
            }
            Some(why) if self.claims.is_empty() => (Verdict::Abstained, Some(why.to_string())),
            _ => (Verdict::Unsupported, None),
        }
    }
}

#[cfg(test)]
mod tests {
    use Kind::*;

    use super::super::Curve;
    use super::*;

    type Given<'a> = &'a [(Kind, f32)];

    /// Each look gives some margins now, and some before. The rest are -5. 1 is a yes, and 3 is sure.
    fn findings(standard: Standard, looks: &[(Given, Given)]) -> Findings {
        let kinds = Kind::ALL.map(|kind| (kind, Curve { midpoint: 0.0, slope: 1.0 })).into();
        let calibration = Calibration { source_sha256: String::new(), quantizer_version: 0, prompt_revision: 0, kinds };
        let mut findings = Findings::new(standard);
        for (frame, (now, before)) in looks.iter().enumerate() {
            let margins = Kind::ALL.map(|kind| (kind, -5.0)).into_iter().chain(now.iter().copied()).collect();
            findings.add(
                &calibration,
                &Sighting { frame, region: Region::WHOLE, margins, before: before.iter().copied().collect() },
            );
        }
        findings
    }

    fn still(margins: &[(Kind, f32)]) -> Findings {
        findings(Standard::InView, &[(margins, &[])])
    }

    #[test]
    fn a_claim_needs_what_it_rests_on() {
        assert_eq!(still(&[(Fall, 9.0), (Dog, 9.0)]).kinds(), []);
        assert_eq!(still(&[(Fall, 9.0), (Person, 1.0), (Dog, 9.0), (Animal, 1.0)]).kinds(), [Fall, Person, Dog]);
    }

    #[test]
    fn a_close_call_between_species_is_an_animal() {
        assert_eq!(still(&[(Animal, 3.0), (Dog, 4.0), (Cat, 3.8)]).kinds(), [Animal]);
    }

    #[test]
    fn doubt_abstains_and_an_empty_view_does_not() {
        assert_eq!(still(&[(Person, 0.0)]).verdict(), (Verdict::Abstained, Some("not sure enough of: person".into())));
        assert_eq!(still(&[]).verdict(), (Verdict::Unsupported, None));
    }

    #[test]
    fn in_video_a_yes_must_be_sure_or_repeated() {
        let kinds = |looks: &[_]| findings(Standard::TookPart, looks).kinds();
        let (weak, sure, empty) =
            ((&[(Person, 1.0)][..], &[][..]), (&[(Person, 3.0)][..], &[][..]), (&[][..], &[][..]));
        assert_eq!(kinds(&[weak, empty, weak]), []);
        assert_eq!(kinds(&[weak, weak, empty]), [Person]);
        assert_eq!(kinds(&[sure]), [Person]);
    }

    #[test]
    fn a_parked_car_takes_no_part() {
        let kinds = |before: &[_]| findings(Standard::TookPart, &[(&[(Vehicle, 5.0)], before)]).kinds();
        assert_eq!((kinds(&[]), kinds(&[(Vehicle, 5.0)]), kinds(&[(Vehicle, 0.0)])), (vec![], vec![], vec![]));
        assert_eq!(kinds(&[(Vehicle, -3.0)]), [Vehicle]);
    }
}
