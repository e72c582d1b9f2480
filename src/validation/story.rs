//! Associations and inferences. Direction and order come from tracks and frame numbers, never from the model.

use std::sync::Arc;

use super::{Answer, Association, Findings, Heading, Inference, Observation, Place, Probability, Sighting};
use crate::geometry::Region;
use crate::kind::Kind;

/// Crossing takes this share of the picture's width.
const CROSSING: f32 = 0.4;
/// Coming nearer takes growing by this factor while moving down the picture by this share of it.
const NEARER: (f32, f32) = (1.4, 0.08);

/// What a track knows of a subject.
#[derive(Clone, Debug)]
pub struct Journey {
    pub kind: Kind,
    /// Its first and latest sightings.
    pub ends: [Place; 2],
    /// Whether no other subject of its kind came near enough to be mixed up with it.
    pub alone: bool,
    pub over: bool,
}

/// One place in the quiet view and in a later frame, with something in only one of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// With a rise over `without`.
    pub with: Sighting,
    pub without: Place,
}

impl Journey {
    fn heading(&self) -> Option<Heading> {
        let [from, to]: [Region; 2] = self.ends.map(|end| end.region);
        // A box that the edge of the picture cuts grows as its subject comes into view.
        let whole = |region: Region| region.left.min(region.top) > 0.02 && region.right < 0.98;
        let nearer = |from: Region, to: Region| {
            whole(from)
                && to.height().min(to.width() / from.width() * from.height()) > NEARER.0 * from.height()
                && to.bottom > from.bottom + NEARER.1
        };
        match to.centre()[0] - from.centre()[0] {
            _ if nearer(from, to) => Some(Heading::Nearer),
            _ if nearer(to, from) => Some(Heading::Farther),
            across if across > CROSSING => Some(Heading::Rightward),
            across if across < -CROSSING => Some(Heading::Leftward),
            _ => None,
        }
    }
}

impl Findings {
    pub fn follow(&mut self, journey: &Journey) {
        let (kind, [first, latest]) = (journey.kind, journey.ends);
        if first.frame == latest.frame {
            return;
        }
        let followed = [Association::Followed(kind)];
        self.ledger.associate(followed[0].clone(), &[Observation::Present(kind)], Some(latest));
        // Someone who falls also sinks and spreads, and flames go nowhere.
        let travels = !self.ledger.asserts(Kind::Fall) && matches!(kind, Kind::Person | Kind::Vehicle | Kind::Animal);
        let told = self.ledger.inferences().any(|each| matches!(each, Inference::Moved(other, _) if other == kind));
        if let Some(heading) = journey.heading().filter(|_| journey.over && journey.alone && travels && !told) {
            self.ledger.infer(Inference::Moved(kind, heading), &followed);
        }
    }

    /// For a subject that has stayed long, but not in one zone.
    pub fn linger(&mut self, kind: Kind) {
        self.ledger.infer(Inference::Lingering(kind), &[Association::Followed(kind)]);
    }

    /// `deeds` are what its track did there.
    pub fn place_in_zone(&mut self, kind: Kind, zone: &Arc<str>, deeds: &[Inference]) {
        let supports = [Association::Followed(kind), Association::InZone(kind, zone.clone())];
        self.ledger.associate(supports[1].clone(), &[Observation::Present(kind)], None);
        deeds.iter().for_each(|&deed| self.ledger.infer(deed, &supports));
    }

    /// Notes that the package is on a person's track.
    pub fn put_package_with_person(&mut self) {
        self.ledger.associate(
            Association::PackageWithPerson,
            &[Kind::Person, Kind::Package].map(Observation::Present),
            None,
        );
    }

    /// `by_person` says that a person's track passed the place. Says whether the change held up.
    pub fn add_change(&mut self, &Change { with, without }: &Change, by_person: bool) -> bool {
        let (kind, mut claim) = (with.kind, self.claim(&with, true));
        let margin = with.signal.margin - with.signal.rise.unwrap_or(0.0);
        let still_there =
            self.calibration.probability(kind, super::Signal { margin, detector: None, rise: None, ..with.signal });
        // A vehicle's absence is the detector's finding, since a crop of a car park always has a car in it.
        let absent = if kind == Kind::Vehicle { claim.probability } else { Probability(1.0 - still_there.0) };
        if claim.probability.answer() != Answer::Yes || absent.answer() != Answer::Yes {
            return false;
        }
        self.ledger.observe(Observation::Present(kind), claim.clone());
        self.ledger.observe(Observation::Placed(kind), claim.clone());
        (claim.probability, claim.place, claim.signal) = (absent, without, None);
        self.ledger.observe(Observation::Absent(kind), claim);
        let same_place = Association::SamePlace(kind);
        self.ledger.associate(same_place.clone(), &[Observation::Absent(kind), Observation::Placed(kind)], None);
        if by_person && kind == Kind::Package {
            self.put_package_with_person();
        }
        match (kind, with.place.frame > without.frame) {
            (Kind::Package, came) if by_person => {
                let inference = if came { Inference::ParcelLeft } else { Inference::ParcelTaken };
                self.ledger.infer(inference, &[Association::PackageWithPerson, same_place]);
                // Gone from one place and new in another, it may only have been moved.
                if self.ledger.inferences().any(|each| each == Inference::ParcelLeft) {
                    self.ledger.retract(Inference::ParcelTaken);
                }
            }
            (_, true) => self.ledger.infer(Inference::Arrived(kind), &[same_place]),
            (_, false) => self.ledger.infer(Inference::Left(kind), &[same_place]),
        }
        true
    }
}
