//! From a detector's boxes and class names to subjects of our kinds.

use watchpost_kernels::pixels::{Levels, Picture, Rect, Size};
use watchpost_models::{Candidate, Result};

use crate::geometry::Region;
use crate::kind::Kind;

/// From this score on, a box names what is in it.
pub const NAMED: f32 = 0.5;
/// From this one on, it leaves little doubt.
pub const PLAIN: f32 = 0.9;
const MIN_SCORE: f32 = 0.05;
const MAX_DETECTIONS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// Never a species.
    pub kind: Kind,
    pub score: f32,
    pub region: Region,
    /// The parts of the score that went to "dog", "cat" and any other animal.
    pub species: [f32; 3],
}

pub struct Detector {
    network: watchpost_models::Detector,
    kinds: Vec<Option<Kind>>,
}

fn kind_of(label: &str) -> Option<Kind> {
    Some(match label {
        "person" | "people" | "pedestrian" => Kind::Person,
        "car" | "truck" | "bus" | "van" | "motorcycle" | "motorbike" | "vehicle" => Kind::Vehicle,
        "package" | "parcel" => Kind::Package,
        "fire" | "smoke" => Kind::Fire,
        "dog" => Kind::Dog,
        "cat" => Kind::Cat,
        // COCO knows no deer or fox, and calls them by the nearest of its own animals.
        "animal" | "bird" | "horse" | "sheep" | "cow" | "elephant" | "bear" | "zebra" | "giraffe" | "deer" | "fox"
        | "raccoon" | "squirrel" | "rabbit" | "skunk" | "coyote" | "goat" => Kind::Wildlife,
        _ => return None,
    })
}

impl Detector {
    pub fn new(network: watchpost_models::Detector) -> anyhow::Result<Self> {
        let kinds: Vec<_> = network.labels().iter().map(|label| kind_of(label)).collect();
        let name = &network.identity().name;
        anyhow::ensure!(
            kinds.iter().any(Option::is_some),
            "{name} has no class such as person, car or dog; check `detector.labels`"
        );
        Ok(Self { network, kinds })
    }

    pub fn identity(&self) -> &watchpost_models::DetectorIdentity {
        self.network.identity()
    }

    /// Whether it has a class for what a track of `kind` is a track of.
    pub fn knows(&self, kind: Kind) -> bool {
        self.kinds.iter().flatten().any(|known| known.subject() == kind.subject())
    }

    pub fn scaled_size(&self, crop: Rect, side: usize) -> Size {
        self.network.scaled_size(crop.size(), side)
    }

    /// Best first, with one box for each subject.
    pub fn detect(&self, picture: &Picture, crop: Rect, levels: Levels, side: usize) -> Result<Vec<Detection>> {
        let within = Region::of(crop, picture.size());
        let mut found = Vec::new();
        for candidate in self.network.detect(picture, crop, levels, side)? {
            let subjects = [Kind::Person, Kind::Vehicle, Kind::Animal, Kind::Package, Kind::Fire];
            found.extend(
                subjects
                    .map(|kind| self.read(&candidate, kind, within))
                    .into_iter()
                    .filter(|each| each.score >= MIN_SCORE),
            );
        }
        Ok(distinct(found))
    }

    fn read(&self, candidate: &Candidate, kind: Kind, within: Region) -> Detection {
        let total = |wanted: &dyn Fn(usize) -> bool| {
            candidate
                .scores
                .iter()
                .filter(|&&(label, _)| wanted(label))
                .map(|(_, score)| score)
                .fold(0.0, |sum: f32, score| sum + score)
                .min(1.0)
        };
        Detection {
            kind,
            score: total(&|label| self.kinds[label].is_some_and(|found| found.subject() == kind)),
            region: within.part(Region::new(candidate.edges)),
            species: Kind::SPECIES.map(|species| total(&|label| self.kinds[label] == Some(species))),
        }
    }
}

/// The score of a sighting of `kind`, given the `score` of each kind there. The model takes a cow or a deer seen from
/// the front for a person, and the reverse, so a box of the one counts against an unnamed other.
pub fn support(kind: Kind, score: impl Fn(Kind) -> f32) -> f32 {
    match kind {
        _ if score(kind) >= NAMED => score(kind),
        Kind::Person => score(kind) - score(Kind::Animal),
        Kind::Animal => score(kind) - score(Kind::Person),
        _ => score(kind),
    }
}

/// Drops each box that repeats, holds or lies in a better one of its kind.
pub fn distinct(mut found: Vec<Detection>) -> Vec<Detection> {
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept: Vec<Detection> = Vec::new();
    for each in found {
        let repeats = |better: &Detection| {
            let (a, b) = (each.region, better.region);
            better.kind == each.kind && (a.likeness(b) > 0.5 || a.nesting(b) > 0.85)
        };
        if kept.len() < MAX_DETECTIONS && !kept.iter().any(repeats) {
            kept.push(each);
        }
    }
    kept
}
