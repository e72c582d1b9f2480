//! A yes in words has no margin to weigh, so the place that it cites is held against what the box itself has seen.

use serde::Serialize;

use crate::detector::{Detection, NAMED};
use crate::geometry::{Polygon, Region};
use crate::kind::Kind;

/// The share of the smaller of two regions that must lie in the larger.
const NESTED: f32 = 0.5;
/// A region that is less like a box than this points at nothing in particular.
const ALIKE: f32 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backing {
    Detector,
    Motion,
    /// The look has no motion, and the detector does not know the kind. Such a look reads more than one view.
    Uncheckable,
    /// It cites no region, a masked one, or one where nothing was seen.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Citation {
    /// Within the whole frame.
    pub region: Option<Region>,
    pub backing: Backing,
}

pub struct LocalEvidence<'a> {
    /// None if no detector knows the kind.
    pub boxes: Option<&'a [Detection]>,
    /// What moved or changed, if that is why the look was taken.
    pub motion: Option<Region>,
    pub masks: &'a [Polygon],
}

impl LocalEvidence<'_> {
    pub fn check(&self, kind: Kind, region: Option<Region>) -> Citation {
        let backing = |cited: Region| {
            let fits = |each: &Detection| {
                let placed = each.region.nesting(cited) > NESTED && each.region.likeness(cited) > ALIKE;
                each.kind == kind.subject() && each.score >= NAMED / 2.0 && placed
            };
            match (self.boxes, self.motion) {
                (Some(boxes), _) if boxes.iter().any(fits) => Backing::Detector,
                _ if self.masks.iter().any(|mask| mask.contains(cited.centre())) => Backing::None,
                (_, Some(motion)) if motion.nesting(cited) > NESTED => Backing::Motion,
                (None, None) => Backing::Uncheckable,
                _ => Backing::None,
            }
        };
        Citation { region, backing: region.map_or(Backing::None, backing) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_citation_needs_a_box_of_its_kind_or_the_motion() {
        let [left, right, sky] = [[0.1, 0.4, 0.2, 0.8], [0.7, 0.4, 0.8, 0.8], [0.4, 0.0, 0.6, 0.1]].map(Region::new);
        let boxes = [Detection { kind: Kind::Person, score: 0.8, region: left, species: [0.0; 3] }];
        let masks = [Polygon::try_from(vec![[0.0, 0.0], [1.0, 0.0], [1.0, 0.2], [0.0, 0.2]]).unwrap()];
        for (boxes, motion, kind, cited, expected) in [
            (Some(&boxes[..]), None, Kind::Fall, Some(left), Backing::Detector),
            (Some(&boxes), None, Kind::Animal, Some(left), Backing::None),
            (Some(&boxes), None, Kind::Person, Some(Region::WHOLE), Backing::None),
            (Some(&boxes), Some(right), Kind::Animal, Some(right), Backing::Motion),
            (None, Some(right), Kind::Fire, Some(left), Backing::None),
            (None, None, Kind::Fire, Some(left), Backing::Uncheckable),
            (None, None, Kind::Fire, Some(sky), Backing::None),
            (None, None, Kind::Fire, None, Backing::None),
        ] {
            assert_eq!(
                LocalEvidence { boxes, motion, masks: &masks }.check(kind, cited).backing,
                expected,
                "{cited:?}"
            );
        }
    }
}
