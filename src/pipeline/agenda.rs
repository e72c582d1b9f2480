//! The camera's quiet view, and the looks that no track calls for.

use std::time::Duration;

use crate::evidence::Shot;
use crate::geometry::Region;
use crate::kind::Kind;
use crate::looks::{Look, Seen};
use crate::motion::MotionGate;
use crate::tracker::Tracker;

/// After the light changes, the exposure gets this long to settle, and flashing lights get a look this often.
const SETTLE: Duration = Duration::from_millis(600);
const SURVEY_GAP: Duration = Duration::from_secs(8);
/// How often the view is held against the quiet one, for what comes too slowly to be motion. Less with a subject in it.
const SCAN_GAP: Duration = Duration::from_secs(3);
/// The quiet view is kept for this long, so that slow smoke adds up against it.
const QUIET_AGE: Duration = Duration::from_secs(60);
/// After a person or a vehicle has gone, the places that changed are looked at: this soon, and this many.
const AFTERMATH: (Duration, usize) = (Duration::from_secs(1), 3);
/// People are counted again after the first of these, and then ever less often.
const COUNT_GAPS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(32)];

/// The first few of `regions`, short of those that the crop around an earlier one takes in.
fn apart(regions: impl Iterator<Item = Region>) -> Vec<Region> {
    let mut kept: Vec<Region> = Vec::new();
    for region in regions {
        if kept.len() < AFTERMATH.1 && kept.iter().all(|larger| region.share_in(larger.widened(0.3)) < 0.8) {
            kept.push(region);
        }
    }
    kept
}

#[derive(Default)]
pub struct Agenda {
    pub quiet: Option<Shot>,
    /// Whether the light has changed since the quiet view, and whether anything else has.
    pub relit: bool,
    pub stale: bool,
    survey_due: Option<Duration>,
    last_survey: Option<Duration>,
    /// Its own looks in a row that a remote analyzer failed.
    unanswered: u32,
    next_scan: Duration,
    aftermath_due: Option<Duration>,
    changed: Vec<Region>,
    count_due: bool,
    next_count: Duration,
    count_gap: Duration,
    /// Subjects that kept still for so long that they are part of the view, such as a statue.
    fixtures: heapless::HistoryBuf<(Kind, Region), 16>,
}

impl Agenda {
    /// Motion cannot find a subject who is in view at the start, or when the light comes on.
    pub fn note_new_light(&mut self, now: Duration) {
        self.relit = true;
        self.survey_due.get_or_insert(self.last_survey.map_or(now, |last| (now + SETTLE).max(last + SURVEY_GAP)));
    }

    /// What went unexamined must not become the quiet view, so the whole view is looked at again, ever less often.
    pub fn note_answer(&mut self, answered: bool, now: Duration) {
        self.unanswered = if answered { 0 } else { self.unanswered.saturating_add(1) };
        if !answered {
            self.survey_due = Some(now + Duration::from_secs(1 << self.unanswered.min(8)));
        }
    }

    pub fn note_departure(&mut self, now: Duration) {
        self.aftermath_due = Some(now + AFTERMATH.0);
    }

    pub fn note_crowd(&mut self, now: Duration) {
        self.count_due |= now >= self.next_count;
    }

    pub fn note_fixture(&mut self, kind: Kind, region: Region) {
        self.fixtures.write((kind, region));
    }

    pub fn drop_fixtures(&self, seen: &mut Seen) {
        seen.sightings.retain(|each| {
            !self.fixtures.iter().any(|&(kind, region)| kind == each.kind && region.likeness(each.place.region) > 0.6)
        });
    }

    /// Whether the open event still has something to learn here.
    pub fn holds_event_open(&self) -> bool {
        self.aftermath_due.is_some() || !self.changed.is_empty()
    }

    /// Forgets what was due for an event that has ended.
    pub fn note_end(&mut self) {
        (self.stale, self.count_due, self.next_count, self.count_gap) = (true, false, Duration::ZERO, Duration::ZERO);
        (self.aftermath_due, self.changed) = (None, Vec::new());
    }

    /// Call this only with a readable frame, when no event is raised and nothing is in doubt.
    pub fn learn(&mut self, shot: &Shot) {
        let old =
            self.quiet.as_ref().is_none_or(|quiet| shot.time >= quiet.time + QUIET_AGE && shot.time < self.next_scan);
        if (old || self.stale || self.relit) && self.survey_due.is_none() && !self.holds_event_open() {
            (self.quiet, self.relit, self.stale) = (Some(shot.clone()), false, false);
        }
    }

    /// A subject who fills the view changes its light at every step, so the survey is rarer while one is there.
    pub fn survey(&mut self, shot: &Shot, tracker: &Tracker) -> Option<Look> {
        let busy = tracker.tracks().any(|track| track.subject.is_some())
            && self.last_survey.is_some_and(|last| shot.time < last + 4 * SURVEY_GAP);
        self.survey_due.take_if(|due| *due <= shot.time && !busy)?;
        self.last_survey = Some(shot.time);
        Some(Look::Survey { shot: shot.clone(), quiet: self.quiet.clone() })
    }

    /// Brings forward what is due, because the video is ending.
    pub fn hurry(&mut self) {
        self.aftermath_due = self.aftermath_due.map(|_| Duration::ZERO);
        self.next_scan = Duration::MAX;
    }

    /// Whether the tracks have kept a spare look waiting for too long.
    pub fn is_overdue(&self, now: Duration) -> bool {
        let due = self.aftermath_due.unwrap_or(self.next_scan);
        self.quiet.is_some() && now.saturating_sub(due) > SCAN_GAP
    }

    /// A look for when the tracks need none. `vehicles` says that one has taken part in the open event.
    pub fn spare_look(
        &mut self,
        shot: &Shot,
        gate: &mut MotionGate,
        tracker: &mut Tracker,
        vehicles: bool,
    ) -> Option<Look> {
        let now = shot.time;
        if std::mem::take(&mut self.count_due) {
            self.count_gap = (2 * self.count_gap).clamp(COUNT_GAPS[0], COUNT_GAPS[1]);
            self.next_count = now + self.count_gap;
            return Some(Look::Count { shot: shot.clone() });
        }
        let aftermath = self.aftermath_due.take_if(|due| *due <= now).is_some();
        let quiet = self.quiet.clone()?;
        if aftermath || (now >= self.next_scan && !self.holds_event_open()) {
            self.next_scan = self
                .next_scan
                .max(now + if tracker.tracks().any(|track| track.subject.is_some()) { 4 * SCAN_GAP } else { SCAN_GAP });
            let changes = gate.changes_since(&quiet.picture());
            if changes.scene_changed && !self.relit {
                self.note_new_light(now);
            }
            let regions = changes.blobs.iter().map(|blob| blob.region);
            self.changed = match aftermath {
                true => apart(regions.filter(|&region| !tracker.is_occupied(region))),
                false => regions.filter(|&region| !self.stale && tracker.admits_change(region)).take(1).collect(),
            };
            self.changed.reverse();
        }
        let region = self.changed.pop()?;
        Some(Look::Change { shot: shot.clone(), quiet, region, vehicles })
    }
}
