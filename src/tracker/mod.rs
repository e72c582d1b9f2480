//! Follows blobs from frame to frame, and decides which track gets the next look.

mod attention;
mod budget;
#[cfg(test)]
mod tests;
mod track;
mod zones;

use std::time::Duration;

use attention::Urgency;
pub use attention::{Finding, Plan};
use budget::{Budget, Dismissals};
pub use track::{Subject, Track, TrackId};
pub use zones::{MAX_ZONES, Visit, Zone};

use crate::evidence::Shot;
use crate::geometry::Region;
use crate::kind::Kind;
use crate::motion::{Blob, Motion};

const MAX_TRACKS: usize = 24;
const MAX_KEPT: usize = 3;
/// A subject that was shown this recently spares the model from proving its kind again.
const VOUCHES: Duration = Duration::from_secs(4);

pub struct Tracker {
    tracks: heapless::Vec<Track, MAX_TRACKS>,
    last_id: u64,
    now: Duration,
    /// When anything last moved.
    last_stir: Duration,
    detections: Budget,
    /// Passes of the model: for what the detector has named, and for what it could not.
    named: Budget,
    unnamed: Budget,
    dismissals: Dismissals,
}

impl Default for Tracker {
    fn default() -> Self {
        Self {
            tracks: heapless::Vec::new(),
            last_id: 0,
            now: Duration::ZERO,
            last_stir: Duration::ZERO,
            detections: Budget::new(16.0, 1.5),
            named: Budget::new(10.0, 0.3),
            unnamed: Budget::new(8.0, 0.25),
            dismissals: Dismissals::default(),
        }
    }
}

impl Tracker {
    /// Takes in every sample, whether or not a look is under way. `frame` is its number.
    pub fn note(&mut self, now: Duration, frame: usize, motion: &Motion) {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.now, now));
        [&mut self.detections, &mut self.named, &mut self.unnamed]
            .into_iter()
            .for_each(|budget| budget.refill(elapsed));
        let mut claimed = [false; MAX_TRACKS];
        // What moves chooses first, so that a track goes on with the person and not with the parcel.
        let (moving, still) =
            (motion.blobs.iter().filter(|blob| blob.moving), motion.blobs.iter().filter(|blob| !blob.moving));
        for blob in moving.clone().chain(still) {
            if let Some(index) = self.place(blob, frame, &claimed) {
                claimed[index] = true;
            }
        }
        if motion.scene_changed || moving.clone().next().is_some() {
            self.last_stir = now;
        }
        // A subject that merged with another, or was lost to a change of light, may have gone since it was last seen.
        for track in self.tracks.iter_mut().filter(|track| track.subject.is_some()) {
            if motion.scene_changed || moving.clone().any(|blob| blob.region.overlaps(track.focus())) {
                track.last_stirred = now;
            }
        }
        self.note_company();
    }

    /// Gives a blob to a track, and returns the track's index.
    fn place(&mut self, blob: &Blob, frame: usize, claimed: &[bool]) -> Option<usize> {
        let (now, tracks) = (self.now, || self.tracks.iter().enumerate());
        let free = tracks()
            .filter(|&(index, _)| !claimed[index])
            .filter_map(|(index, track)| Some((index, track.gap_to(blob)?)));
        let nearest = free.min_by(|a, b| a.1.total_cmp(&b.1));
        let whole = tracks().position(|(index, track)| claimed[index] && track.has_part(blob));
        match (nearest, whole) {
            (Some((index, gap)), _) if whole.is_none() || gap < 0.5 => {
                self.tracks[index].extend(blob, frame, now);
                Some(index)
            }
            (_, Some(index)) => {
                self.tracks[index].absorb(blob);
                None
            }
            _ if blob.moving => self.begin(blob.region, frame).ok(),
            _ => None,
        }
    }

    /// When full, the track that has waited longest to ripen makes room.
    fn begin(&mut self, region: Region, frame: usize) -> Result<usize, ()> {
        self.last_id += 1;
        let track = Track::new(TrackId(self.last_id), region, frame, self.now);
        let Err(track) = self.tracks.push(track) else { return Ok(self.tracks.len() - 1) };
        let index = self.tracks.iter().position(|old| !old.is_ripe() && old.last_moved < self.now).ok_or(())?;
        self.tracks[index] = track;
        Ok(index)
    }

    fn note_company(&mut self) {
        for index in 0..self.tracks.len() {
            let (Some(kind), id, region) =
                (self.tracks[index].kind(), self.tracks[index].id, self.tracks[index].region)
            else {
                continue;
            };
            let near = |other: &Track| {
                other.id != id && other.kind() == Some(kind) && other.region.widened(0.5).overlaps(region)
            };
            if let (true, Some(subject)) = (self.tracks.iter().any(near), &mut self.tracks[index].subject) {
                subject.alone = false;
            }
        }
    }

    /// Gives a track to what a look found without one: a subject already in view, or one that crept in.
    /// `time` is that of the frame, which on a live camera is seconds ago.
    pub fn adopt(&mut self, region: Region, frame: usize, time: Duration, finding: Finding) {
        let holder = self.tracks.iter().position(|track| track.is_ripe() && track.region.likeness(region) > 0.2);
        let Some(index) = holder.or_else(|| self.begin(region, frame).ok()) else { return };
        let track = &mut self.tracks[index];
        if holder.is_none() {
            track.hold_still();
            (track.born, track.last_moved, track.last_stirred) = (time, time, self.last_stir.max(time));
        }
        if track.subject.is_none() {
            track.begin_look(time);
            track.take_in(finding, true, time);
        }
    }

    /// While the worker is busy, keeps the frames in which the first few newcomers are largest.
    pub fn keep(&mut self, earlier: &Shot, latest: &Shot) {
        let waiting = self.tracks.iter_mut().filter(|track| track.is_unexamined() && track.travel > 0.5).take(MAX_KEPT);
        for track in waiting.filter(|track| track.last_moved == self.now) {
            if track.kept.as_ref().is_none_or(|(_, region)| track.region.area() > region.area()) {
                track.kept = Some(([earlier.clone(), latest.clone()], track.region));
            }
        }
    }

    /// The most pressing look, if one is due and can be afforded. It must be answered with [`Tracker::report`].
    pub fn plan(&mut self) -> Option<Plan> {
        let now = self.now;
        let due = self
            .tracks
            .iter()
            .enumerate()
            .filter_map(|(index, track)| Some((track.urgency(now)?, track.region.area(), index)));
        let (urgency, _, index) = due.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        let vouched = self.is_vouched(&self.tracks[index]);
        let track = &mut self.tracks[index];
        // Whether a subject has gone or fallen must not wait on a tree that has used up the budget.
        // Repeats in turn leave half of it for newcomers.
        let vital = urgency == Urgency::Vital;
        let affordable = if urgency == Urgency::New { self.detections.has_some() } else { self.detections.is_ample() };
        if !affordable && !vital {
            return None;
        }
        self.detections.spend();
        let mut plan = track.plan(now, vouched);
        if let Some((shots, region)) = track.kept.take().filter(|_| track.rests(now)) {
            (plan.kept, plan.region, plan.rests) = (Some(shots), region, false);
        }
        plan.curious &= self.named.is_ample();
        let repeats = plan.kind.is_some_and(|kind| kind != Kind::Person) && !track.is_in_doubt();
        plan.ask_named &= vital || if repeats { self.named.is_ample() } else { self.named.has_some() };
        plan.ask_unnamed &= match plan.kind {
            Some(_) => plan.ask_named,
            None => self.unnamed.has_some() && (track.is_in_doubt() || !self.dismissals.covers(plan.region, now)),
        };
        plan.over_budget = !self.unnamed.has_some();
        track.begin_look(now);
        Some(plan)
    }

    fn is_vouched(&self, own: &Track) -> bool {
        let mut fresh = self.tracks().filter(|other| {
            other.id != own.id
                && other.subject.as_ref().is_some_and(|subject| self.now < subject.last_present + VOUCHES)
        });
        // An unknown scrap beside a subject is its shadow, its sleeve or its smoke.
        fresh.any(|other| match own.kind() {
            None if other.kind() == Some(Kind::Fire) => {
                other.focus().widened(0.5).overlaps(own.region) && own.travel < 1.0
            }
            None => other.focus().widened(0.1).overlaps(own.region) && own.region.area() < 0.2 * other.focus().area(),
            kind => other.kind() == kind,
        })
    }

    /// `asked` says whether the model ran, and `named` whether the detector had named the track.
    pub fn report(&mut self, plan: &Plan, finding: Finding, asked: bool, named: bool) {
        if asked {
            _ = if named || plan.kind.is_some() { self.named.spend() } else { self.unnamed.spend() };
        }
        if asked && finding == Finding::Nothing && plan.kind.is_none() {
            self.dismissals.add(plan.region, self.now);
        }
        if let Some(track) = self.tracks.iter_mut().find(|track| track.id == plan.track) {
            track.take_in(finding, asked, self.now);
        }
    }

    /// Whether a change at `region` that no track holds may have a look. Says so once, and then backs off.
    pub fn admits_change(&mut self, region: Region) -> bool {
        let admitted = !self.dismissals.covers(region, self.now) && !self.is_occupied(region) && self.unnamed.spend();
        if admitted {
            self.dismissals.add(region, self.now);
        }
        admitted
    }

    /// Whether the loss of the view may have a look. One that flickers must not have one each time.
    pub fn admits_loss(&mut self) -> bool {
        self.named.spend()
    }

    /// Whether something moves at `region`, or someone stands there and may hide what is behind them.
    pub fn is_occupied(&self, region: Region) -> bool {
        let stands = |track: &Track| track.kind().is_some_and(|kind| !kind.parks());
        self.tracks().any(|track| {
            (stands(track) || (track.is_ripe() && !track.rests(self.now))) && track.focus().overlaps(region)
        })
    }

    /// Removes one track that is over, or any at all if `all` is set.
    pub fn retire(&mut self, all: bool) -> Option<Track> {
        let index = self.tracks.iter().position(|track| all || track.is_over(self.now))?;
        Some(self.tracks.remove(index))
    }

    pub fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.tracks.iter()
    }

    pub fn tracks_mut(&mut self) -> impl Iterator<Item = &mut Track> {
        self.tracks.iter_mut()
    }

    pub fn has_subject_at(&self, kind: Kind, region: Region) -> bool {
        self.tracks().any(|track| track.kind() == Some(kind) && track.focus().overlaps(region))
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.tracks().filter(|track| track.kind() == Some(kind)).count()
    }
}
