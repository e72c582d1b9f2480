//! Looks at what has changed without being followed: a parcel, a parked car, creeping smoke, a view that is lost.

use anyhow::Result;

use super::examiner::{Examiner, REGION_SIDE, around};
use super::track::{UNMOVED, at, sightings};
use super::{Seen, details};
use crate::analyzer::{Reading, Topic};
use crate::detector::{Detection, PLAIN};
use crate::evidence::{Framing, Shot};
use crate::geometry::Region;
use crate::kind::Kind;
use crate::validation::{Change, Place, Sighting, Signal, Standard};

struct Side<'a> {
    shot: &'a Shot,
    reading: Reading,
    found: Option<Vec<Detection>>,
}

/// What `with` has in `region` and `without` lacks.
fn change(kind: Kind, with: &Side, without: &Side, region: Region) -> Option<Change> {
    let (signal, other) = (with.reading.signal(kind, None)?, without.reading.margin(kind)?);
    let (signal, region) = match kind {
        Kind::Vehicle => {
            let is_missing = |each: &Detection| {
                without
                    .found
                    .iter()
                    .flatten()
                    .all(|other| other.kind != kind || other.region.likeness(each.region) < UNMOVED / 2.0)
            };
            let vehicle = with.found.iter().flatten().find(|each| {
                each.kind == kind && each.score >= PLAIN && each.region.likeness(region) > 0.3 && is_missing(each)
            })?;
            (Signal { detector: Some(vehicle.score), ..signal }, vehicle.region)
        }
        _ => (Signal { rise: Some(signal.margin - other), ..signal }, region),
    };
    let place = |side: &Side| Place { frame: side.shot.order, region };
    Some(Change { with: Sighting { kind, signal, place: place(with) }, without: place(without) })
}

impl Examiner<'_> {
    pub(super) fn compare(&mut self, shot: &Shot, quiet: &Shot, region: Region, vehicles: bool) -> Result<Seen> {
        if let Err(why) = self.admit(shot) {
            return Ok(Seen::unreadable(why));
        }
        self.motion = Some(region);
        let (crop, mut kinds, mut seen) =
            (around(region, shot, Framing::LOOSE), self.kinds(), Seen::new(Standard::Still));
        let now = Side {
            shot,
            found: self.detect(shot, crop, REGION_SIDE)?,
            reading: self.ask(shot, crop, details::topics(None))?,
        };
        let topics: Vec<Topic> =
            kinds.iter().filter(|kind| kind.rests_on().is_none()).flat_map(|&kind| Topic::about(kind)).collect();
        let found = if vehicles { self.detect(quiet, crop, REGION_SIDE)? } else { None };
        let then = Side { shot: quiet, found, reading: self.ask_topics(quiet, crop, &topics, Some(shot))? };

        let stays = [Kind::Package, Kind::Vehicle];
        for kind in stays.into_iter().filter(|&kind| vehicles || kind != Kind::Vehicle) {
            seen.changes
                .extend([change(kind, &now, &then, region), change(kind, &then, &now, region)].into_iter().flatten());
        }
        kinds.retain(|kind| !stays.contains(kind));
        let found = now.found.map(|found| at(&found, region));
        seen.sightings = sightings(&kinds, &now.reading, found.as_deref(), Place { frame: shot.order, region: crop });
        for Sighting { kind, signal, .. } in &mut seen.sightings {
            signal.rise = then.reading.margin(*kind).map(|then| signal.margin - then);
        }
        Ok(seen)
    }

    /// Any grey blur looks like smoke to the model, so the frame that can still be read must agree.
    pub(super) fn loss(&mut self, before: &Shot, after: &Shot, quiet: Option<&Shot>) -> Result<Seen> {
        let fire = Topic::about(Kind::Fire);
        let readings =
            [self.ask_topics(before, Region::WHOLE, &fire, None)?, self.ask_topics(after, Region::WHOLE, &fire, None)?];
        let signals = readings.iter().filter_map(|reading| reading.signal(Kind::Fire, None));
        let weaker = signals.min_by(|a, b| a.margin.total_cmp(&b.margin));
        let place = Place { frame: before.order, region: Region::WHOLE };
        let mut sightings = Vec::from_iter(weaker.map(|signal| Sighting { kind: Kind::Fire, signal, place }));
        if let Some(quiet) = quiet {
            self.hold_against((before, quiet), (Region::WHOLE, &readings[0]), sightings.iter_mut())?;
        }
        // Two frames have agreed already.
        Ok(Seen { sightings, ..Seen::new(Standard::InView) })
    }
}
