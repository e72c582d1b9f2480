//! A whole picture. The model misses what is small in it, so it also sees the quarters, and the detector's finds.

use anyhow::Result;

use super::examiner::{Examiner, REGION_SIDE, around, frame_side};
use super::{Seen, details};
use crate::analyzer::Reading;
use crate::detector::{Detection, NAMED, distinct, support};
use crate::evidence::{Framing, QUARTERS, Shot};
use crate::geometry::Region;
use crate::kind::Kind;
use crate::validation::{Place, Sighting, Signal, Standard};

/// A kind's margin is this much that of its best closer view, and for the rest that of the whole picture.
const CLOSER_WEIGHT: f32 = 2.0 / 3.0;
/// In video, the quarters are read only if a margin this much higher than the whole picture's would matter.
const BENEFIT_OF_DOUBT: f32 = 1.0;
/// With this margin in some quarter, an animal that the detector is unsure of gets a closer view for its species.
const ANIMAL_MARGIN: f32 = 1.5;
const MAX_ANIMALS: usize = 3;
/// The margin that a species needs in any animal but the first.
const FURTHER_SPECIES: f32 = 2.0;

struct View {
    crop: Region,
    reading: Reading,
    /// What it was cropped around, with the product of the detector's scores before the crop and after.
    subject: Option<Detection>,
}

fn best(views: &[View], kind: Kind) -> Option<&View> {
    let margin = |view: &&View| view.reading.margin(kind).unwrap_or(f32::MIN);
    views.iter().max_by(|a, b| margin(a).total_cmp(&margin(b)))
}

impl Examiner<'_> {
    pub(super) fn survey(&mut self, shot: &Shot, quiet: Option<&Shot>, standard: Standard) -> Result<Seen> {
        if let Err(why) = self.admit(shot) {
            return Ok(Seen::unreadable(why));
        }
        let (still, mut seen) = (standard == Standard::InView, Seen::new(standard));
        let mut kinds = self.kinds();
        // What is parked in a camera's view takes no part.
        kinds.retain(|kind| still || !kind.parks() || (matches!(kind, Kind::Own(_)) && quiet.is_some()));
        let found = self.detect(shot, Region::WHOLE, frame_side(shot))?;
        let (detected, mut found) = (found.is_some(), found.unwrap_or_default());
        found.retain(|each| kinds.contains(&each.kind));
        let whole = View { crop: Region::WHOLE, reading: self.ask(shot, Region::WHOLE, &[])?, subject: None };
        seen.details.extend(kinds.iter().filter_map(|&kind| details::count(&found, kind, shot.order)));
        seen.crowd = seen.details.iter().any(|count| count.observation.kind() == Kind::Person);

        let unplaced = |&kind: &Kind| {
            let hopeful = |signal: Signal| Signal { margin: signal.margin + BENEFIT_OF_DOUBT, ..signal };
            let possible = whole
                .reading
                .signal(kind, None)
                .is_some_and(|signal| self.tools.calibration.is_possible(kind, hopeful(signal)));
            // An animal that keeps still counts only if the detector names it.
            possible
                && kind.rests_on().is_none()
                && kind != Kind::Animal
                && !found.iter().any(|each| each.kind == kind && each.score >= NAMED)
        };
        let quarters = if still || kinds.iter().any(unplaced) { &QUARTERS[..] } else { &[] };
        let views = self.closer_views(shot, quarters, &found)?;

        let subject_of = |kind| views.iter().filter_map(|view| view.subject).find(|each| each.kind == kind);
        for &kind in &kinds {
            let subject = subject_of(kind.subject());
            let view = best(&views, kind.subject()).unwrap_or(&whole);
            let Some((near, far)) = view.reading.signal(kind, None).zip(whole.reading.margin(kind)) else { continue };
            let score = support(kind, |kind| subject_of(kind).map_or(0.0, |each| each.score));
            let signal = Signal {
                margin: far + CLOSER_WEIGHT * (near.margin - far),
                detector: detected.then_some(score),
                ..near
            };
            let region = subject.filter(|each| each.score >= NAMED / 2.0).map_or(view.crop, |each| each.region);
            let mut sighting = Sighting { kind, signal, place: Place { frame: shot.order, region } };
            // A still lists what is in view, so there the quiet view only stands in for a calibration.
            if let Some(quiet) = quiet.filter(|_| !still || self.tools.calibration.curve(kind, signal).is_none()) {
                self.hold_against((shot, quiet), (view.crop, &view.reading), std::iter::once(&mut sighting))?;
            }
            seen.sightings.push(sighting);
        }
        let mut first_animal = true;
        for (view, subject) in views.iter().filter_map(|view| Some((view, view.subject?))) {
            seen.details.extend(self.describe(shot, &subject, &view.reading));
            if subject.kind != Kind::Animal {
                continue;
            }
            let species = details::species(
                &view.reading,
                Some(&subject),
                detected,
                Place { frame: shot.order, region: subject.region },
            );
            // A further animal is mostly a worse view of the same species, so it needs the detector's word too.
            seen.sightings.extend(species.filter(|each| {
                first_animal || (each.signal.margin > FURTHER_SPECIES && each.signal.detector >= Some(NAMED))
            }));
            first_animal = false;
        }
        Ok(seen)
    }

    fn closer_views(&mut self, shot: &Shot, quarters: &[Region], found: &[Detection]) -> Result<Vec<View>> {
        let mut views = Vec::new();
        for &crop in quarters {
            views.push(View { crop, reading: self.ask(shot, crop, &[])?, subject: None });
        }
        let named = |kind| found.iter().filter(move |each| each.kind == kind && each.score >= NAMED).copied();
        let mut animals: Vec<Detection> = named(Kind::Animal).take(MAX_ANIMALS).collect();
        let likeliest =
            best(&views, Kind::Animal).filter(|view| view.reading.margin(Kind::Animal) >= Some(ANIMAL_MARGIN));
        if let Some(crop) = likeliest.map(|view| view.crop).filter(|_| animals.is_empty()) {
            let mut found =
                distinct([found.into(), self.detect(shot, crop, REGION_SIDE * 3 / 2)?.unwrap_or_default()].concat());
            found.retain(|each| each.kind == Kind::Animal && each.region.overlaps(crop));
            animals.push(found.first().copied().unwrap_or(Detection {
                kind: Kind::Animal,
                score: 0.0,
                region: crop,
                species: [0.0; 3],
            }));
        }
        let others = [Kind::Person, Kind::Vehicle, Kind::Package, Kind::Fire].map(|kind| named(kind).next());
        for first in others.into_iter().flatten().chain(animals) {
            let crop = if first.score > 0.0 { around(first.region, shot, Framing::CLOSE) } else { first.region };
            let again = self.detect(shot, crop, REGION_SIDE)?.unwrap_or_default();
            let again =
                again.into_iter().find(|each| each.kind == first.kind && each.region.likeness(first.region) > 0.3);
            let subject = again.map_or(Detection { score: 0.0, ..first }, |again| Detection {
                score: first.score * again.score,
                ..again
            });
            views.push(View {
                crop,
                reading: self.ask(shot, crop, details::topics(Some(first.kind)))?,
                subject: Some(subject),
            });
        }
        Ok(views)
    }
}
