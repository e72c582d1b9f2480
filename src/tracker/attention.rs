//! When a track is worth a look. The detector runs when it is new or has changed. The model costs ten times as much,
//! and runs only while it has something to add.

use std::time::Duration;

use super::track::REST;
use super::{Subject, Track, TrackId};
use crate::evidence::Shot;
use crate::geometry::Region;
use crate::kind::Kind;
use crate::validation::Place;

const SHORTEST_GAP: Duration = Duration::from_millis(550);
const LONGEST_GAP: Duration = Duration::from_secs(8);
/// A subject that has not changed is checked this often while it moves.
const MOVING_GAP: Duration = Duration::from_secs(4);
/// A person is checked more often, since a fall need not change the outline of their motion.
const PERSON_GAP: Duration = Duration::from_millis(1500);
/// Doubts in a row that earn a prompt retry: while the track moves, and while it does not.
const RETRIES: [u32; 2] = [5, 2];
/// Passes of the model that are spent on a better view of a known subject.
const REFINEMENTS: u32 = 4;
/// A subject is lost at this count. A plain no at rest counts for all of it, or most of it if the subject never moved.
pub(super) const MISSES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Again,
    Changed,
    New,
    Vital,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Looks {
    pub pending: bool,
    /// The time and the track's region at the last look, and at the last that ran the model.
    last: Option<(Duration, Region)>,
    last_ask: Option<(Duration, Region)>,
    asks: u32,
    doubts: u32,
    /// Looks in a row that a remote analyzer failed.
    pub unanswered: u32,
    /// When the model last found nothing, and how often it has.
    empty: Option<(Duration, u32)>,
    /// Whether the track was at rest when the last look began, and the detector's box when the model last ran.
    rested: bool,
    asked_body: Option<Region>,
    /// Whether the last look was a plain no.
    pub denied: bool,
}

/// A look that is due.
#[derive(Clone, Debug)]
pub struct Plan {
    pub track: TrackId,
    pub kind: Option<Kind>,
    pub region: Region,
    /// Where it was in the last few samples, any of which may be the sharpest.
    pub recent: heapless::Vec<Place, 3>,
    /// Whether it has moved since the last look, and whether it has ever left its place.
    pub moved: bool,
    pub travelled: bool,
    pub rests: bool,
    /// The frames to look at in place of the latest, if it has passed already.
    pub kept: Option<[Shot; 2]>,
    /// The detector's box for it when the model last ran, or else its first.
    pub body: Option<Region>,
    /// Only the former.
    pub asked_body: Option<Region>,
    /// Whether it is a lone person who has just come to rest. A fall toward the camera leaves a tall box.
    pub stopped: bool,
    /// Whether it may have just fallen, or awaits the look that settles something.
    pub pressing: bool,
    /// Whether the model may run, if the detector names the track and if it does not.
    pub ask_named: bool,
    pub ask_unnamed: bool,
    /// Whether it should run even if the detector shows nothing new.
    pub curious: bool,
    pub over_budget: bool,
}

/// What a look meant for a track.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    /// `more` says that a further kind awaits confirmation.
    Subject {
        kind: Kind,
        body: Option<Place>,
        more: bool,
    },
    Doubt,
    Nothing,
    /// The detector named nothing, and the model did not run.
    Unknown,
    Unreadable,
    /// A remote analyzer failed, which says nothing of the track.
    Unanswered,
}

fn is_reshaped(now: Region, then: Region) -> bool {
    let changed = |now: f32, then: f32| now.max(then) > 1.5 * now.min(then);
    changed(now.width(), then.width()) || changed(now.height(), then.height()) || now.distance(then) > 2.0
}

impl Track {
    pub fn is_in_doubt(&self) -> bool {
        self.looks.unanswered > 0 || (1..=RETRIES[0]).contains(&self.looks.doubts)
    }

    pub fn is_unexamined(&self) -> bool {
        self.is_ripe() && self.looks.last.is_none()
    }

    pub fn awaits_retry(&self) -> bool {
        (1..=RETRIES[1]).contains(&self.looks.doubts)
    }

    pub(super) fn urgency(&self, now: Duration) -> Option<Urgency> {
        let Some((time, region)) = self.looks.last else { return self.is_ripe().then_some(Urgency::New) };
        let (waited, moved) = (now.saturating_sub(time), self.last_moved > time);
        let retry = self.awaits_retry() || (moved && self.is_in_doubt());
        let changed = moved && is_reshaped(self.focus(), region);
        let (urgency, gap) = match &self.subject {
            _ if self.looks.unanswered > 0 => (Urgency::New, SHORTEST_GAP * (1 << self.looks.unanswered.min(6))),
            _ if retry => (Urgency::New, SHORTEST_GAP),
            // Wind and light stay where they are. What goes somewhere is worth trying again.
            None if moved && self.travel > 1.0 && self.region.distance(region) > 0.5 => {
                (Urgency::Changed, SHORTEST_GAP)
            }
            None if changed => (Urgency::Changed, 2 * SHORTEST_GAP),
            None if moved => (
                Urgency::Again,
                LONGEST_GAP.min(SHORTEST_GAP * (2 << self.looks.empty.map_or(0, |(_, count)| count.min(4)))),
            ),
            None => return None,
            Some(subject) if subject.kind.parks() && self.rests(now) => return None,
            Some(subject) if self.rests(now) && (time < self.last_stirred + REST || subject.missed.is_some()) => {
                (Urgency::Vital, SHORTEST_GAP)
            }
            Some(_) if self.rests(now) => (Urgency::Again, LONGEST_GAP),
            Some(subject)
                if changed || subject.missed.is_some() || (subject.kind == Kind::Animal && self.looks.asks < 2) =>
            {
                (Urgency::Changed, SHORTEST_GAP)
            }
            Some(subject) => (Urgency::Again, if subject.kind == Kind::Person { PERSON_GAP } else { MOVING_GAP }),
        };
        (waited >= gap).then_some(urgency)
    }

    /// Before any budget is applied. `vouched` says that another track has just shown its kind to be there.
    pub(super) fn plan(&self, now: Duration, vouched: bool) -> Plan {
        let Looks { last, last_ask, asks, .. } = self.looks;
        let since_ask = last_ask.map_or(Duration::MAX, |(time, _)| now.saturating_sub(time));
        let grown = last_ask.is_some_and(|(_, then)| self.focus().area() > 2.0 * then.area());
        let refines = asks < REFINEMENTS && (grown || self.kind() == Some(Kind::Animal));
        // A long event repeats itself, so the model's passes thin out, unless the subject has just stopped.
        let stopped = self.rests(now) && last_ask.is_none_or(|(time, _)| time < self.last_moved + REST);
        let was_named =
            self.subject.as_ref().is_some_and(|subject| subject.kind == Kind::Person && subject.boxes.is_some());
        let sunk = was_named
            && last_ask.is_some_and(|(_, then)| {
                self.region.top > then.top + 0.25 * then.height() && self.region.width() > then.width()
            });
        let may_ask = self.subject.is_none()
            || self.is_in_doubt()
            || stopped
            || sunk
            || since_ask >= MOVING_GAP.min(SHORTEST_GAP * (1 + asks / 2));
        let needed = !vouched || self.is_in_doubt() || sunk || (was_named && stopped);
        Plan {
            track: self.id,
            kind: self.kind(),
            region: self.focus(),
            recent: self.recent.iter().copied().collect(),
            moved: self.has_moved() && last.is_none_or(|(time, _)| self.last_moved > time),
            rests: self.rests(now),
            travelled: self.travel > 0.4,
            kept: None,
            asked_body: self.looks.asked_body,
            stopped: was_named && stopped && self.has_moved() && !vouched,
            pressing: sunk || (was_named && stopped) || self.awaits_retry(),
            body: self.looks.asked_body.or(self
                .subject
                .as_ref()
                .and_then(|subject| subject.boxes)
                .map(|[first, _]| first.region)),
            ask_named: may_ask,
            ask_unnamed: may_ask && needed,
            curious: self.subject.is_some() && (self.is_in_doubt() || (refines && !vouched)),
            over_budget: false,
        }
    }

    pub(super) fn begin_look(&mut self, now: Duration) {
        (self.looks.last, self.looks.pending, self.looks.rested) = (Some((now, self.focus())), true, self.rests(now));
    }

    pub(super) fn take_in(&mut self, finding: Finding, asked: bool, now: Duration) {
        let ((time, region), rests) = (self.looks.last.unwrap_or((now, self.region)), self.looks.rested);
        let (moved, looks) = (self.has_moved(), &mut self.looks);
        (looks.pending, looks.denied) = (false, finding == Finding::Nothing);
        if finding == Finding::Unanswered {
            looks.unanswered = looks.unanswered.saturating_add(1);
            return;
        }
        if asked {
            looks.unanswered = 0;
            (looks.last_ask, looks.asks) = (looks.last, looks.asks.saturating_add(1));
        }
        let doubtful = matches!(finding, Finding::Subject { more: true, .. })
            || (finding == Finding::Doubt && self.subject.is_none());
        looks.doubts = if doubtful || (!asked && looks.doubts > 0) { looks.doubts.saturating_add(1) } else { 0 };
        match (finding, &mut self.subject) {
            (Finding::Subject { kind, body, .. }, known) => {
                looks.asked_body = body.filter(|_| asked).map(|body| body.region).or(looks.asked_body);
                let came = looks.empty.map_or(self.born, |(time, _)| time);
                known.take_if(|subject| subject.kind != kind);
                let subject = known.get_or_insert(Subject {
                    kind,
                    came,
                    found: time,
                    last_present: time,
                    boxes: None,
                    body: region,
                    alone: true,
                    missed: None,
                });
                (subject.last_present, subject.missed, subject.body) =
                    (time, None, body.map_or(region, |body| body.region));
                subject.boxes =
                    body.map(|body| [subject.boxes.map_or(body, |[first, _]| first), body]).or(subject.boxes);
            }
            (Finding::Unknown, Some(subject)) if !rests && time < subject.last_present + MOVING_GAP => {}
            (_, Some(subject)) => {
                let (since, misses) = subject.missed.unwrap_or((time, 0));
                let weight = match finding {
                    Finding::Nothing if rests && moved => MISSES,
                    Finding::Nothing if rests => MISSES - 1,
                    _ => 1,
                };
                subject.missed = Some((since, misses + weight));
            }
            (Finding::Nothing, None) => {
                looks.empty = Some((time, looks.empty.map_or(0, |(_, count)| count.saturating_add(1))))
            }
            _ => {}
        }
    }
}
