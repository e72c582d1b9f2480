//! From one camera's frames to records.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use heapless::HistoryBuf;
use jiff::Timestamp;
use watchpost_capture::Frame;

use super::agenda::Agenda;
use super::episode::Episode;
use super::event::{Event, Feed, Moment};
use super::health::{Health, Turn};
use super::{Ailment, Camera, Outages, Pending, Pipeline};
use crate::evidence::{Clarity, Shot, Unreadable, is_corrupt, readability_of_cells};
use crate::kind::Kind;
use crate::looks::{Look, Seen, TrackLook};
use crate::motion::MotionGate;
use crate::policy::Severity;
use crate::record::Record;
use crate::tracker::{Plan, Tracker};
use crate::wording::Words;

/// Motion reads five frames a second, whatever the camera's rate.
const SAMPLE_PERIOD: Duration = Duration::from_millis(200);
/// Looks that go unanswered for this long raise a notice.
const UNANSWERED: Duration = Duration::from_secs(30);

pub type Publish<'a> = &'a (dyn Fn(&Record) -> Result<()> + Sync);

/// Follows one unbroken run of frames.
///
/// A file waits for each look, so its records never depend on the machine's speed. A live camera goes on reading
/// motion while its one look is under way.
pub struct Watcher<'a> {
    pipeline: &'a Pipeline,
    camera: &'a Camera,
    publish: Publish<'a>,
    feed: Feed,
    source: Arc<str>,
    /// The source time of the run's first frame, and its time on the wall.
    origin: Moment,
    now: Duration,
    frames: usize,
    next_sample: Duration,
    /// The last second's samples, and whether the latest could be read.
    recent: HistoryBuf<Shot, 6>,
    readable: bool,
    /// The same from the main stream, while that has a frame to offer.
    sharper: HistoryBuf<Shot, 6>,
    offered: Option<Frame>,
    gate: MotionGate,
    tracker: Tracker,
    agenda: Agenda,
    health: Health,
    episode: Option<Episode<'a>>,
    /// The event about a view that cannot be read, and the look that its loss calls for.
    outage: Option<Event<'a>>,
    urgent: Option<Look>,
    /// Since when no look has been answered, and the notice of that.
    unanswered: Option<Duration>,
    notices: Outages<'a>,
    /// With the track that it is for, and its time.
    pending: Option<(Pending, Option<Plan>, Duration)>,
}

impl<'a> Watcher<'a> {
    /// `offset` is added to the frames' times, so that they run on across reconnections.
    pub fn new(pipeline: &'a Pipeline, camera: &'a Camera, offset: Duration, publish: Publish<'a>) -> Self {
        Self {
            pipeline,
            camera,
            publish,
            feed: if camera.source.is_live() { Feed::Live } else { Feed::File },
            source: camera.source.to_string().into(),
            origin: Moment { source: offset, wall: Timestamp::now() },
            now: offset,
            frames: 0,
            next_sample: Duration::ZERO,
            recent: HistoryBuf::new(),
            readable: false,
            sharper: HistoryBuf::new(),
            offered: None,
            gate: MotionGate::new(camera.view.motion.clone()),
            tracker: Tracker::default(),
            agenda: Agenda::default(),
            health: Health::default(),
            episode: None,
            outage: None,
            urgent: None,
            unanswered: None,
            notices: Outages::new(camera.view.clone()),
            pending: None,
        }
    }

    pub fn observe(&mut self, frame: Frame) -> Result<()> {
        (self.now, self.frames) = (self.origin.source + frame.time(), self.frames + 1);
        self.collect(false)?;
        if self.now < self.next_sample {
            return Ok(());
        }
        // A little early, so that timestamps that round down do not cost a whole frame.
        self.next_sample = self.now + SAMPLE_PERIOD.mul_f32(0.95);
        self.sample(Shot::of_frame(frame, self.frames - 1, self.now, self.source.clone()))?;
        match self.offered.take().zip(self.camera.main.as_ref()) {
            Some((frame, main)) => {
                self.sharper.write(Shot::of_frame(frame, self.frames, self.now, main.to_string().into()));
                self.frames += 1;
            }
            None => self.sharper.clear(),
        }
        self.follow_tracks(false)?;
        if let (Some(_), Some(earlier), Some(latest)) = (&self.pending, self.recent.oldest(), self.recent.recent()) {
            self.tracker.keep(earlier, latest);
            return Ok(());
        }
        // Before the look as well as after, because on a busy live camera one look follows another.
        self.settle()?;
        self.look()?;
        self.collect(!self.camera.source.is_live())?;
        if self.pending.is_none() { self.settle() } else { Ok(()) }
    }

    /// Gives the main stream's frame that goes with the next one observed.
    pub fn offer_sharper(&mut self, frame: Option<Frame>) {
        self.offered = frame;
    }

    /// The latest frame that motion has read.
    pub fn latest(&self) -> Option<&Shot> {
        self.recent.recent()
    }

    /// Whether something is going on, which may become an alert.
    pub fn is_busy(&self) -> bool {
        self.episode.is_some() || self.tracker.tracks().next().is_some()
    }

    pub fn can_see(&self) -> bool {
        !self.health.is_reported()
    }

    /// Ends any open event, because the frames have ended.
    pub fn finish(mut self) -> Result<()> {
        let mut wind_up = || {
            self.collect(true)?;
            // Those who are still in view have left nothing behind yet.
            if self.tracker.tracks().any(|track| track.subject.is_some() && track.rests(self.now)) {
                self.agenda.note_departure(self.now);
            }
            self.agenda.hurry();
            while self.readable && self.agenda.holds_event_open() && self.look()? {
                self.collect(true)?;
            }
            anyhow::Ok(())
        };
        let wound_up = wind_up().and(self.follow_tracks(true));
        let (closed, turn) = (self.close(), self.health.finish());
        let turned = turn.map_or(Ok(()), |turn| self.turn(turn, None));
        wound_up.and(closed).and(turned).and(self.notices.finish(self.now).iter().try_for_each(self.publish))
    }

    fn sample(&mut self, shot: Shot) -> Result<()> {
        let _span = tracing::debug_span!("motion").entered();
        let mut motion = self.gate.observe(&shot.picture(), self.now);
        let clarity = self.gate.cells().map(|(levels, size)| readability_of_cells(levels, size));
        // A picture does not become corrupt without changing.
        let suspect = !self.readable || motion.scene_changed || !motion.blobs.is_empty();
        let fault = clarity
            .and_then(Result::err)
            .or_else(|| (suspect && is_corrupt(&shot.picture())).then_some(Unreadable::Corrupt));
        let abrupt = motion.scene_changed || clarity == Some(Ok(Clarity::Clear));
        if let Some(turn) = self.health.note(self.now, abrupt, fault) {
            self.turn(turn, Some(&shot))?;
        }
        let was_readable = std::mem::replace(&mut self.readable, fault.is_none());
        if !self.readable {
            motion.blobs.clear();
            self.episode.iter_mut().for_each(|episode| episode.note_blindness(self.now));
        } else if motion.scene_changed || !was_readable {
            self.agenda.note_new_light(self.now);
        }
        motion.scene_changed |= was_readable != self.readable;
        self.tracker.note(self.now, shot.order, &motion);
        self.recent.write(shot);
        Ok(())
    }

    fn turn(&mut self, turn: Turn, shot: Option<&Shot>) -> Result<()> {
        let (loss, end) = match (turn, shot) {
            (Turn::Report(loss), _) => (loss, None),
            (Turn::Over(loss), _) => (loss, Some(self.moment(loss.last))),
            (Turn::Lost, None) => return Ok(()),
            (Turn::Lost, Some(after)) => {
                self.outage.insert(Event::new(self.pipeline, self.camera.view.clone(), self.feed)).exhibit(after);
                let before = self.recent.recent().filter(|_| self.readable && self.tracker.admits_loss());
                self.urgent = before.map(|before| Look::Loss {
                    before: before.clone(),
                    after: after.clone(),
                    quiet: self.agenda.quiet.clone(),
                });
                return Ok(());
            }
        };
        let start = self.moment(loss.start);
        let Some(event) = &mut self.outage else { return Ok(()) };
        event.findings.hinder(loss.why);
        if end.is_none() {
            let sudden = loss.sudden && loss.why != Unreadable::Dark;
            event.notice =
                Some((Words::of_notice(loss.why, sudden), if sudden { Severity::Notice } else { Severity::Info }));
        }
        (self.publish)(&event.revise(start, self.now, end))
    }

    fn open(&mut self) -> &mut Episode<'a> {
        let view = &self.camera.view;
        self.episode
            .get_or_insert_with(|| Episode::new(Event::new(self.pipeline, view.clone(), self.feed), view, self.now))
    }

    /// Tells the episode where the tracks are, and which have ended. With `last` set, they all have.
    fn follow_tracks(&mut self, last: bool) -> Result<()> {
        let (now, mut news) = (self.now, false);
        if self.tracker.tracks().any(|track| track.is_unexamined()) {
            self.open();
        }
        for track in self.tracker.tracks_mut() {
            let crossed = track.visit(&self.camera.view.zones, now);
            match &mut self.episode {
                Some(episode) if crossed => episode.follow(track, false),
                Some(episode) => episode.note(track),
                None => {}
            }
            news |= crossed;
        }
        while let Some(track) = self.tracker.retire(last) {
            let Some(episode) = &mut self.episode else { continue };
            if track.is_unexamined() {
                episode.event.findings.hinder("some motion was over before it could be examined");
            }
            episode.follow(&track, true);
            let Some(kind) = track.kind() else { continue };
            news = true;
            if track.has_settled(now) {
                if !track.has_moved() && track.journey(true).is_some() && !episode.has_emergency() {
                    self.agenda.note_fixture(kind, track.focus());
                }
            } else if matches!(kind, Kind::Person | Kind::Vehicle | Kind::Package) && self.tracker.count(kind) == 0 {
                self.agenda.note_departure(now);
            }
        }
        if news && !last { self.tell() } else { Ok(()) }
    }

    /// Begins the most pressing look, and says whether there was one.
    fn look(&mut self) -> Result<bool> {
        let Some(shot) = self.recent.recent().cloned() else { return Ok(false) };
        let look = self.urgent.take().or_else(|| self.readable.then(|| self.agenda.survey(&shot, &self.tracker))?);
        let look = look.or_else(|| self.agenda.is_overdue(self.now).then(|| self.spare_look(&shot))?);
        let Some(look) = look.or_else(|| self.track_look()).or_else(|| self.spare_look(&shot)) else {
            return Ok(false);
        };
        let plan = if let Look::Track(look) = &look { Some(look.plan.clone()) } else { None };
        let priority = look.priority(self.open().event.was_raised());
        self.pending = Some((self.pipeline.router.begin(look, priority, &self.camera.view)?, plan, shot.time));
        Ok(true)
    }

    /// What the open event asserts to be so now.
    fn known(&self) -> Vec<Kind> {
        let Some(Episode { event, .. }) = &self.episode else { return Vec::new() };
        let kinds = Kind::BUILT_IN.iter().chain(&self.camera.view.own_kinds).copied();
        kinds.filter(|&kind| event.ledger().asserts(kind) && !(kind == Kind::Fall && event.risen)).collect()
    }

    fn track_look(&mut self) -> Option<Look> {
        let mut plan = self.tracker.plan()?;
        // Only for a closer look at a known subject. A first look is held against the quiet view, which is not as sharp.
        let samples = if plan.kind.is_some() && self.sharper.is_full() { &self.sharper } else { &self.recent };
        let shots: Vec<Shot> = plan.kept.take().map_or_else(|| samples.oldest_ordered().cloned().collect(), Vec::from);
        tracing::debug!(source = shots.last().map(|shot: &Shot| &*shot.source), "looking at a track");
        let (quiet, same_light) = (self.agenda.quiet.clone(), !self.agenda.relit);
        Some(Look::Track(TrackLook { plan, shots, quiet, same_light, known: self.known() }.into()))
    }

    fn spare_look(&mut self, shot: &Shot) -> Option<Look> {
        let vehicles = self.episode.as_ref().is_some_and(|episode| episode.event.ledger().asserts(Kind::Vehicle));
        self.readable.then(|| self.agenda.spare_look(shot, &mut self.gate, &mut self.tracker, vehicles))?
    }

    /// Takes in the look that is under way, if it is done or `wait` is set.
    fn collect(&mut self, wait: bool) -> Result<()> {
        let Some(&(ref pending, _, time)) = self.pending.as_ref() else { return Ok(()) };
        let Some(report) = pending.collect(wait).transpose() else { return Ok(()) };
        let (plan, mut report) = (self.pending.take().and_then(|(_, plan, _)| plan), report?);
        self.note_answer(&report.seen)?;
        let Some(episode) = &mut self.episode else { return Ok(()) };
        let _span = tracing::debug_span!("judge", at = self.now.as_secs_f32()).entered();
        let crowd = match plan {
            Some(plan) => episode.add_track_look(&plan, report, &mut self.tracker),
            None => {
                self.agenda.note_answer(report.seen.unanswered.is_none(), self.now);
                self.agenda.drop_fixtures(&mut report.seen);
                let crowd = report.seen.crowd;
                episode.add_other_look(report, &mut self.tracker, time);
                crowd
            }
        };
        self.tracker.tracks().for_each(|track| episode.follow(track, false));
        if (crowd || self.tracker.count(Kind::Person) > 1) && episode.event.ledger().asserts(Kind::Person) {
            self.agenda.note_crowd(self.now);
        }
        self.tell()
    }

    fn note_answer(&mut self, seen: &Seen) -> Result<()> {
        self.unanswered = match &seen.unanswered {
            Some(_) => self.unanswered.or(Some(self.now)),
            // The detector alone took this look.
            None if seen.sightings.is_empty() => return Ok(()),
            None => None,
        };
        let lasting = self.unanswered.filter(|&since| self.now >= since + UNANSWERED);
        let (ailment, why) = (lasting.map(|since| (Ailment::Unanswered, since)), seen.unanswered.as_deref());
        self.notices
            .update(self.pipeline, ailment.into_iter(), why.unwrap_or_default(), self.now)
            .iter()
            .try_for_each(self.publish)
    }

    fn tell(&mut self) -> Result<()> {
        let Some(start) = self.episode.as_ref().filter(|episode| episode.event.has_news(self.now)).map(Episode::start)
        else {
            return Ok(());
        };
        let (start, now) = (self.moment(start), self.now);
        let record = self.open().event.revise(start, now, None);
        (self.publish)(&record)
    }

    /// Ends the episode if it is over, and learns the quiet view if all is quiet.
    fn settle(&mut self) -> Result<()> {
        let waiting = self.readable && self.agenda.holds_event_open();
        if self.episode.as_ref().is_some_and(|episode| !waiting && episode.is_over(&self.tracker, self.now)) {
            self.close()?;
        }
        let raised = self.episode.as_ref().is_some_and(|episode| episode.event.was_raised());
        let unsettled = self.tracker.tracks().any(|track| track.is_unexamined() || track.is_in_doubt());
        if let Some(shot) = self.recent.recent().filter(|_| self.readable && !raised && !unsettled) {
            self.agenda.learn(shot);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some(mut episode) = self.episode.take().filter(Episode::is_worth_recording) else { return Ok(()) };
        if episode.event.was_raised() {
            self.agenda.note_end();
        }
        let (start, end) = (self.moment(episode.start()), self.moment(episode.end()));
        (self.publish)(&episode.event.revise(start, self.now, Some(end)))
    }

    /// A camera's times are counted back from the clock, which may have been set since it connected. A file's are
    /// counted as though it played from when it was opened.
    fn moment(&self, source: Duration) -> Moment {
        let wall = match self.camera.source.is_live() {
            true => Timestamp::now().saturating_sub(self.now.saturating_sub(source)),
            false => self.origin.wall.saturating_add(source.saturating_sub(self.origin.source)),
        };
        Moment { source, wall: wall.unwrap_or(self.origin.wall) }
    }
}
