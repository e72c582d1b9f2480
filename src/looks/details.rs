//! What more can be said of a subject. The model offers, and the pixels or the detector's box must agree.

use super::Seen;
use super::examiner::{Examiner, frame_side};
use crate::analyzer::{Reading, Topic};
use crate::detector::{Detection, NAMED};
use crate::evidence::{Shot, has_colour, share_of_colour};
use crate::geometry::Region;
use crate::kind::Kind;
use crate::validation::{Detail, Observation, Place, Sighting, Standard};

/// The share of the model's answer that makes a colour or a posture an offer.
const OFFERED: f32 = 0.75;
/// The same for a closer name, which nothing else can check.
const CALLED: f32 = 0.9;
/// The detector's score for each subject that is counted.
const CERTAIN: f32 = 0.95;
/// The share of a subject's middle that must have its colour.
const COLOURED: f32 = 0.35;
/// A smaller subject, in pixels along its longer side, is too few pixels to describe.
const MIN_PIXELS: usize = 48;
/// Someone on their feet is at least this much taller than wide.
pub(super) const UPRIGHT: f32 = 1.4;

/// What to ask about a subject of this kind, besides the kinds.
pub(super) fn topics(kind: Option<Kind>) -> &'static [Topic] {
    match kind {
        Some(Kind::Person) => &[Topic::Clothes, Topic::Species],
        Some(Kind::Vehicle) => &[Topic::Paint],
        _ => &[Topic::Species],
    }
}

/// A sighting of each species. `found` is the detector's view of the same animal.
pub(super) fn species(
    reading: &Reading,
    found: Option<&Detection>,
    detected: bool,
    place: Place,
) -> impl Iterator<Item = Sighting> {
    Kind::SPECIES.into_iter().enumerate().filter_map(move |(index, kind)| {
        let detector = detected.then(|| found.map_or(0.0, |found| found.species[index]));
        Some(Sighting { kind, signal: reading.signal(kind, detector)?, place })
    })
}

pub(super) fn wild_name(reading: &Reading, place: Place) -> Option<Detail> {
    let (name, share) = reading
        .choice(Topic::Species)
        .filter(|&(name, share)| share >= CALLED && !["dog", "cat", "livestock", "insect", "wild"].contains(&name))?;
    Some(Detail { observation: Observation::Called(Kind::Wildlife, name), share, passed_check: true, place })
}

/// An exact count only when no box is in doubt, and none is cut off with perhaps more beside it.
pub(super) fn count(found: &[Detection], kind: Kind, frame: usize) -> Option<Detail> {
    let named = || found.iter().filter(|each| each.kind == kind && each.score >= NAMED);
    let certain: Vec<&Detection> = named().filter(|each| each.score >= CERTAIN).collect();
    let inside = |each: &&Detection| each.region.left > 0.01 && each.region.right < 0.99;
    let exact = named().count() == certain.len() && certain.iter().all(inside);
    let word = match certain.len() {
        ..2 => return None,
        2 if exact => "two",
        2 => "at_least_two",
        3 if exact => "three",
        _ => "several",
    };
    let place = Place { frame, region: certain.iter().map(|each| each.region).reduce(Region::union)? };
    Some(Detail {
        observation: Observation::Count(kind, word),
        share: certain.last()?.score,
        passed_check: true,
        place,
    })
}

impl Examiner<'_> {
    /// `reading` is of a crop around `subject`.
    pub(super) fn describe(&mut self, shot: &Shot, subject: &Detection, reading: &Reading) -> Vec<Detail> {
        let (kind, region, cpu) = (subject.kind, subject.region, &self.cpu());
        let (place, pixels) = (Place { frame: shot.order, region }, region.pixels(shot.size()));
        let mut details: Vec<Detail> = wild_name(reading, place).into_iter().filter(|_| kind == Kind::Animal).collect();
        if pixels.width.max(pixels.height) < MIN_PIXELS || subject.score < NAMED {
            return details;
        }
        let mut offer =
            |observation, share, passed_check| details.push(Detail { observation, share, passed_check, place });
        let offered = |topic| reading.choice(topic).filter(|&(_, share)| share >= OFFERED);
        let (tallness, person) = (region.tallness(shot.size()), kind == Kind::Person);
        let (topic, middle) = match person {
            true if tallness >= 1.0 => (Topic::Clothes, [0.25, 0.2, 0.75, 0.5]),
            true => (Topic::Clothes, [0.1, 0.2, 0.9, 0.8]),
            false => (Topic::Paint, [0.15, 0.2, 0.85, 0.8]),
        };
        if let Some((colour, share)) = offered(topic) {
            let shows = |picture: watchpost_kernels::pixels::Picture| {
                has_colour(cpu, &picture)
                    .then(|| share_of_colour(cpu, &picture, region.part(Region::new(middle)), colour) >= COLOURED)
            };
            if let Some(passed) = self.with_picture(shot, shows) {
                offer(Observation::Colour(kind, colour), share, passed);
            }
        }
        if let Some((posture @ ("standing" | "walking" | "sitting"), share)) =
            offered(Topic::Posture).filter(|_| person)
        {
            offer(
                Observation::Posture(posture),
                share,
                if posture == "sitting" { tallness < 2.2 } else { tallness >= UPRIGHT },
            );
        }
        details
    }

    pub(super) fn count_people(&mut self, shot: &Shot) -> anyhow::Result<Seen> {
        let found = self.detect(shot, Region::WHOLE, frame_side(shot))?.unwrap_or_default();
        Ok(Seen {
            details: count(&found, Kind::Person, shot.order).into_iter().collect(),
            ..Seen::new(Standard::Still)
        })
    }
}
