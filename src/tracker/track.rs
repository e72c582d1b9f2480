//! One thing that moved, and where it has been.

use std::time::Duration;

use heapless::HistoryBuf;

use super::attention::Looks;
use super::{MAX_ZONES, Visit, Zone};
use crate::evidence::Shot;
use crate::geometry::Region;
use crate::kind::Kind;
use crate::motion::Blob;
use crate::validation::{Journey, Place};

/// Rain and insects are elsewhere by the next sample. A subject is not.
const RIPE_MOVES: u32 = 2;
/// After this long without moving, a track is at rest.
pub(super) const REST: Duration = Duration::from_millis(550);
/// A track of nothing known ends after this long at rest.
const FORGET: Duration = Duration::from_millis(950);
/// One that passed while the worker was busy waits this long for its look.
const PATIENCE: Duration = Duration::from_secs(30);
/// A subject that keeps still for this long joins the scenery, so that it cannot hide the next visitor.
/// One that has never moved may be a statue, and joins it sooner.
const SETTLE: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(300)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrackId(pub(super) u64);

/// What a track has proved to be.
#[derive(Clone, Debug)]
pub struct Subject {
    pub kind: Kind,
    /// When it came, as far as is known, and when a look first and last showed it.
    pub came: Duration,
    pub found: Duration,
    pub last_present: Duration,
    /// The detector's first and latest boxes for it.
    pub boxes: Option<[Place; 2]>,
    /// Where the last look that showed it found it.
    pub(super) body: Region,
    pub alone: bool,
    /// When looks began to miss it, and how many have in a row.
    pub(super) missed: Option<(Duration, u32)>,
}

#[derive(Clone, Debug)]
pub struct Track {
    pub id: TrackId,
    pub region: Region,
    /// Everywhere that it has been.
    pub swept: Region,
    pub subject: Option<Subject>,
    pub visits: [Visit; MAX_ZONES],
    /// Its latest few regions.
    pub(super) recent: HistoryBuf<Place, 3>,
    origin: Region,
    /// The farthest that it has been from its origin, in its own lengths.
    pub(super) travel: f32,
    pub(super) born: Duration,
    pub(super) last_moved: Duration,
    /// Also counts motion that went to another track.
    pub(super) last_stirred: Duration,
    moves: u32,
    adopted: bool,
    pub(super) looks: Looks,
    /// Its best moment so far, while it waits for its first look: an earlier frame, the frame, and its region there.
    pub(super) kept: Option<([Shot; 2], Region)>,
}

impl Track {
    pub(super) fn new(id: TrackId, region: Region, frame: usize, now: Duration) -> Self {
        let mut recent = HistoryBuf::new();
        recent.write(Place { frame, region });
        let (visits, looks) = Default::default();
        Self {
            id,
            region,
            swept: region,
            subject: None,
            visits,
            recent,
            origin: region,
            travel: 0.0,
            born: now,
            last_moved: now,
            last_stirred: now,
            moves: 1,
            adopted: false,
            kept: None,
            looks,
        }
    }

    pub(super) fn hold_still(&mut self) {
        (self.moves, self.adopted) = (0, true);
    }

    pub fn kind(&self) -> Option<Kind> {
        self.subject.as_ref().map(|subject| subject.kind)
    }

    pub fn is_ripe(&self) -> bool {
        self.adopted || self.has_moved()
    }

    pub fn has_moved(&self) -> bool {
        self.moves >= RIPE_MOVES
    }

    pub fn rests(&self, now: Duration) -> bool {
        now >= self.last_stirred + REST
    }

    /// Its region, or the whole body if only a part of that moves.
    pub fn focus(&self) -> Region {
        let body = self.subject.as_ref().map(|subject| subject.body);
        body.filter(|&body| self.region.share_in(body) > 0.5).map_or(self.region, |body| body.union(self.region))
    }

    /// How unlike this track a blob is. None if it is too far to be the same thing.
    pub(super) fn gap_to(&self, blob: &Blob) -> Option<f32> {
        let (own, other) = (self.focus(), blob.region);
        let unlike = (own.area() / other.area()).ln().abs();
        // A known subject may move only a hand, but a twitching curtain beside it must not lead its track away.
        let near = if unlike < 2.3 {
            own.widened(0.5).overlaps(other)
        } else {
            self.subject.is_some() && own.nesting(other) > 0.5
        };
        near.then(|| own.distance(other) + 0.15 * unlike + if self.subject.is_some() { 0.0 } else { 0.2 })
    }

    /// Whether a blob is a further piece of what this track took in this sample.
    pub(super) fn has_part(&self, blob: &Blob) -> bool {
        blob.moving && self.focus().widened(0.15).overlaps(blob.region)
    }

    pub(super) fn absorb(&mut self, blob: &Blob) {
        self.region = self.region.union(blob.region);
    }

    pub(super) fn extend(&mut self, blob: &Blob, frame: usize, now: Duration) {
        (self.region, self.swept) = (blob.region, self.swept.union(blob.region));
        self.recent.write(Place { frame, region: blob.region });
        self.travel = self.travel.max(self.origin.distance(blob.region));
        if blob.moving {
            (self.last_moved, self.last_stirred, self.moves) = (now, now, self.moves.saturating_add(1));
        }
    }

    /// Says whether any visit has news.
    pub fn visit(&mut self, zones: &[Zone], now: Duration) -> bool {
        let region = self.focus();
        self.visits
            .iter_mut()
            .zip(zones)
            .filter_map(|(visit, zone)| visit.note(zone, region, now).then_some(()))
            .count()
            > 0
    }

    /// When its subject was last there, as far as is known.
    pub fn last_active(&self) -> Duration {
        match &self.subject {
            Some(Subject { missed: Some((since, _)), last_present, .. }) => {
                self.last_moved.min(*since).max(*last_present)
            }
            Some(subject) if !subject.kind.parks() => self.last_moved.max(subject.last_present),
            _ => self.last_moved,
        }
    }

    /// Whether it kept still for so long that it is part of the view.
    pub fn has_settled(&self, now: Duration) -> bool {
        now >= self.last_moved + SETTLE[usize::from(self.has_moved())]
    }

    /// Whether looks at the same box have denied a subject that nothing has disturbed since. It was never there.
    pub fn was_mistaken(&self) -> bool {
        self.subject.as_ref().is_some_and(|subject| {
            self.is_lost()
                && subject.boxes.is_some()
                && self.last_stirred <= subject.found
                && !self.has_moved()
                && self.looks.denied
        })
    }

    pub fn is_lost(&self) -> bool {
        self.subject
            .as_ref()
            .and_then(|subject| subject.missed)
            .is_some_and(|(_, misses)| misses >= super::attention::MISSES)
    }

    pub(super) fn is_over(&self, now: Duration) -> bool {
        match self.kind() {
            _ if self.looks.pending => false,
            Some(kind) if !kind.parks() => self.is_lost() || self.has_settled(now),
            None if self.looks.unanswered > 0 => self.has_settled(now),
            Some(_) => self.is_lost() || now >= self.last_moved + FORGET,
            None => {
                now >= self.last_moved + if self.kept.is_some() { PATIENCE } else { FORGET } && !self.awaits_retry()
            }
        }
    }

    pub fn journey(&self, over: bool) -> Option<Journey> {
        let subject = self.subject.as_ref()?;
        Some(Journey { kind: subject.kind, ends: subject.boxes?, alone: subject.alone, over })
    }
}
