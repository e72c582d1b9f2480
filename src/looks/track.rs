//! A look at one track: the detector first, and the model if that leaves something to settle.

use anyhow::Result;

use super::examiner::{Examiner, REGION_SIDE, around};
use super::{Seen, details};
use crate::analyzer::Reading;
use crate::detector::{Detection, NAMED, PLAIN, support};
use crate::evidence::{Framing, Shot, sharpness};
use crate::geometry::Region;
use crate::kind::Kind;
use crate::tracker::Plan;
use crate::validation::{Place, Sighting, Standard};

/// An older frame must be this much sharper than the latest to be used in its place.
const SHARPER: f32 = 1.3;
/// A box this much like a track's region is the thing that moves, and not something behind it.
const FITS: f32 = 0.3;
/// Boxes this alike, in two frames, are of one subject that has not moved.
pub(super) const UNMOVED: f32 = 0.7;

pub struct TrackLook {
    pub plan: Plan,
    /// The last few samples, oldest first.
    pub shots: Vec<Shot>,
    pub quiet: Option<Shot>,
    /// Whether the light is still that of the quiet view.
    pub same_light: bool,
    /// What the event asserts so far, with `animal` for any species.
    pub known: Vec<Kind>,
}

impl TrackLook {
    fn sharpest(&self) -> Option<(&Shot, Region)> {
        let (latest, region) = (self.shots.last()?, self.plan.region);
        let score = |shot: &Shot, region: Region| sharpness(&shot.picture(), region.pixels(shot.size()));
        let whole =
            self.plan.recent.iter().filter(|place| place.frame != latest.order && place.region.likeness(region) > 0.4);
        let older = whole.filter_map(|place| {
            Some((self.shots.iter().rev().take(3).find(|shot| shot.order == place.frame)?, place.region))
        });
        let scored = older.map(|(shot, region)| (score(shot, region), shot, region)).chain([(
            SHARPER * score(latest, region),
            latest,
            region,
        )]);
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, shot, region)| (shot, region))
    }

    /// Whether a person's box suggests that they may be on the ground.
    fn may_have_fallen(&self, subject: &Detection, shot: &Shot) -> bool {
        let sunk = self.plan.body.is_some_and(|body| subject.region.top > body.top + 0.25 * body.height());
        // Someone who sits has a wide box too, and is asked about again only once it has changed.
        let changed = self.plan.asked_body.is_none_or(|body| body.likeness(subject.region) < UNMOVED);
        let wide = subject.region.tallness(shot.size()) < details::UPRIGHT;
        subject.kind == Kind::Person
            && !self.known.contains(&Kind::Fall)
            && (sunk || (changed && (wide || self.plan.stopped)))
    }
}

/// The detections that are of what is in `region`.
pub(super) fn at(found: &[Detection], region: Region) -> Vec<Detection> {
    found.iter().filter(|each| region.nesting(each.region) > 0.5).copied().collect()
}

/// A sighting of each of `kinds`. `found` is None if there is no detector.
pub(super) fn sightings(kinds: &[Kind], reading: &Reading, found: Option<&[Detection]>, crop: Place) -> Vec<Sighting> {
    let best = |kind: Kind| found.unwrap_or_default().iter().find(|each| each.kind == kind);
    let place = |kind: Kind| Place {
        region: best(kind.subject()).filter(|each| each.score >= NAMED).map_or(crop.region, |each| each.region),
        ..crop
    };
    let sighting = |&kind: &Kind| {
        let detector = found.map(|_| support(kind, |kind| best(kind).map_or(0.0, |each| each.score)));
        Some(Sighting { kind, signal: reading.signal(kind, detector)?, place: place(kind) })
    };
    let species = details::species(reading, best(Kind::Animal), found.is_some(), place(Kind::Animal));
    kinds.iter().filter_map(sighting).chain(species).collect()
}

impl Examiner<'_> {
    pub(super) fn track(&mut self, look: &TrackLook) -> Result<Seen> {
        let TrackLook { plan, known, .. } = look;
        let mut seen = Seen::new(if plan.moved { Standard::Moving } else { Standard::Still });
        let Some((shot, region)) = look.sharpest() else { return Ok(seen) };
        if let Err(why) = self.admit(shot) {
            return Ok(Seen::unreadable(why));
        }
        self.motion = Some(region);
        let nearby = self.detect(shot, around(region, shot, Framing::CLOSE), REGION_SIDE)?;
        let (detected, nearby) = (nearby.is_some(), nearby.unwrap_or_default());
        seen.crowd = nearby.iter().filter(|each| each.kind == Kind::Person && each.score >= PLAIN).count() > 1;
        let mut found = at(&nearby, region);
        let parked = plan.kind != Some(Kind::Vehicle) && self.drop_parked(look, shot, region, &mut found)?;
        let fit = |each: &&Detection| each.score * (0.2 + each.region.likeness(region));
        let named = found.iter().filter(|each| each.score >= NAMED).max_by(|a, b| fit(a).total_cmp(&fit(b))).copied();
        seen.named = named.map(|named| (named, Place { frame: shot.order, region: named.region }));
        seen.upright = named.is_some_and(|named| {
            named.kind == Kind::Person
                && named.score >= PLAIN
                && named.region.tallness(shot.size()) > 1.5 * details::UPRIGHT
        });

        let is_news = |each: &Detection| each.score >= NAMED && !known.contains(&each.kind);
        let ask = match &named {
            Some(named) => {
                plan.ask_named && (plan.curious || found.iter().any(is_news) || look.may_have_fallen(named, shot))
            }
            None => plan.ask_unnamed,
        };
        if !ask {
            return Ok(seen);
        }
        let crop =
            named.map_or(around(region, shot, Framing::LOOSE), |named| around(named.region, shot, Framing::CLOSE));
        let reading = self.ask(shot, crop, details::topics(named.map(|named| named.kind)))?;
        let place = Place { frame: shot.order, region: crop };
        seen.sightings = sightings(&self.kinds(), &reading, detected.then_some(&found), place);
        seen.details = match &named {
            Some(named) if !seen.crowd => self.describe(shot, named, &reading),
            _ => details::wild_name(&reading, place).into_iter().collect(),
        };

        let named_as = |kind, score| named.is_some_and(|named| named.kind == kind && named.score >= score);
        let alive = [Kind::Person, Kind::Animal]
            .into_iter()
            .any(|kind| seen.sighting(kind).is_some_and(|each| self.tools.calibration.is_possible(kind, each.signal)));
        let comparable = look.quiet.is_some() && look.same_light;
        seen.sightings.retain(|each| match each.kind {
            kind if plan.kind == Some(kind) || !kind.parks() => true,
            Kind::Vehicle => {
                named_as(Kind::Vehicle, NAMED)
                    || (look.quiet.is_some() && plan.travelled && !parked && !alive && named.is_none())
            }
            _ => comparable,
        });
        let fits = named.is_some_and(|named| named.region.likeness(region) > FITS);
        // What moves and is plainly named is no hose, so the quiet view need not be read.
        let is_plain = |kind| match kind {
            Kind::Vehicle => named_as(kind, NAMED) || plan.kind == Some(kind),
            _ => {
                (named_as(kind, PLAIN) && fits && plan.moved)
                    || (known.contains(&kind)
                        && !kind.parks()
                        && !(plan.rests && named.is_none() && kind != Kind::Person))
            }
        };
        if let Some(quiet) = &look.quiet {
            let calibration = &self.tools.calibration;
            let unproven =
                |each: &&mut Sighting| !is_plain(each.kind) || calibration.curve(each.kind, each.signal).is_none();
            self.hold_against((shot, quiet), (crop, &reading), seen.sightings.iter_mut().filter(unproven))?;
        }
        Ok(seen)
    }

    /// Removes the vehicles that are not what moves, and says whether there were any.
    fn drop_parked(
        &mut self,
        look: &TrackLook,
        shot: &Shot,
        region: Region,
        found: &mut Vec<Detection>,
    ) -> Result<bool> {
        let vehicle = |each: &Detection| each.kind == Kind::Vehicle;
        // Someone who walks past a parked car makes its box come and go, so their track needs a plain one.
        let least = if look.plan.kind.is_some() { PLAIN } else { NAMED };
        let could_move = |each: &Detection| {
            each.region.share_in(region.widened(0.1)) > 0.5 && each.score >= least && !look.plan.rests
        };
        let earlier = look.shots.first().filter(|earlier| earlier.order < shot.order && earlier.size() == shot.size());
        let before = match earlier.filter(|_| found.iter().any(|each| vehicle(each) && could_move(each))) {
            Some(earlier) if self.admit(earlier).is_ok() => {
                self.detect(earlier, around(region, shot, Framing::CLOSE), REGION_SIDE)?
            }
            _ => None,
        };
        // It was there already, or may have been, behind someone.
        let explains = |then: &Detection, now: &Detection| match then.kind {
            Kind::Vehicle => then.region.likeness(now.region) > UNMOVED,
            _ => then.score >= PLAIN && now.region.share_in(then.region) > 0.3,
        };
        let is_new =
            |each: &Detection| before.as_ref().is_some_and(|before| !before.iter().any(|then| explains(then, each)));
        let parked = |each: &Detection| vehicle(each) && each.score >= NAMED && !(could_move(each) && is_new(each));
        let any = found.iter().any(parked);
        found.retain(|each| !parked(each));
        Ok(any)
    }
}
