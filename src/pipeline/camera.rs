//! From one camera's frames to records.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use watchpost_capture::{Frame, Source};

use super::Pipeline;
use super::event::{Event, Moment};
use super::look::{Seen, Shot};
use crate::motion::{MotionGate, MotionSettings, Region};
use crate::record::Record;
use crate::tracker::{Step, Tracker};
use crate::validation::Standard;

/// Motion reads five frames a second, whatever the camera's rate.
const SAMPLE_PERIOD: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub struct Camera {
    pub name: String,
    pub source: Source,
    pub motion: MotionSettings,
}

/// Follows one unbroken run of frames.
///
/// A file waits for each look, so its records never depend on the machine's speed. A live camera goes on reading
/// motion while its one look is under way.
pub struct Watcher<'a> {
    pipeline: &'a Pipeline,
    camera: &'a Camera,
    publish: &'a (dyn Fn(&Record) -> Result<()> + Sync),
    /// The source time of the run's first frame, and its time on the wall.
    origin: Moment,
    now: Duration,
    next_sample: Duration,
    gate: MotionGate,
    tracker: Tracker,
    /// The view before the open episode.
    baseline: Option<(Frame, Duration)>,
    event: Option<Event<'a>>,
    pending: Option<Receiver<watchpost_models::Result<Seen>>>,
}

impl<'a> Watcher<'a> {
    /// `offset` is added to the frames' times, so that they run on across reconnections.
    pub fn new(
        pipeline: &'a Pipeline,
        camera: &'a Camera,
        offset: Duration,
        publish: &'a (dyn Fn(&Record) -> Result<()> + Sync),
    ) -> Self {
        Self {
            pipeline,
            camera,
            publish,
            origin: Moment { source: offset, wall: Timestamp::now() },
            now: offset,
            next_sample: Duration::ZERO,
            gate: MotionGate::new(camera.motion),
            tracker: Tracker::default(),
            baseline: None,
            event: None,
            pending: None,
        }
    }

    pub fn observe(&mut self, frame: Frame) -> Result<()> {
        self.now = self.origin.source + frame.time();
        self.collect(false)?;
        if self.now < self.next_sample {
            return Ok(());
        }
        // A little early, so that timestamps that round down do not cost a whole frame.
        self.next_sample = self.now + SAMPLE_PERIOD.mul_f32(0.95);
        let motion = self.gate.observe(&frame.picture(), self.now);
        self.tracker.note(self.now, &motion);
        if self.baseline.is_none() || (motion.regions.is_empty() && !self.tracker.has_motion()) {
            self.baseline = Some((frame.clone(), self.now));
        }
        if self.pending.is_some() {
            return Ok(());
        }
        let episode = self.episode();
        match self.tracker.step() {
            Some(Step::Look(region)) => {
                self.look(frame, region)?;
                self.collect(!self.camera.source.is_live())
            }
            Some(Step::End(end)) => {
                self.baseline = Some((frame, self.now));
                self.close(episode, end)
            }
            None => Ok(()),
        }
    }

    /// Ends any open event, because the frames have ended.
    pub fn finish(mut self) -> Result<()> {
        let collected = self.collect(true);
        let episode = self.episode();
        let closed = self.tracker.finish().map_or(Ok(()), |end| self.close(episode, end));
        collected.and(closed)
    }

    fn look(&mut self, frame: Frame, region: Region) -> Result<()> {
        let event = self.event.get_or_insert_with(|| Event::new(self.pipeline, &self.camera.name, Standard::TookPart));
        let (look, calibration, time) = (event.next_look(region), Arc::clone(&self.pipeline.calibration), self.now);
        // A frame says nothing about itself.
        let baseline = self.baseline.clone().filter(|&(_, earlier)| earlier < time);
        let (source, (reply, seen)) = (self.camera.source.to_string(), mpsc::channel());
        self.pipeline.worker.submit(move |model| {
            let baseline = baseline.as_ref().map(|(frame, time)| Shot::of_frame(frame, &source, *time));
            // The camera may have stopped, and then nobody is left to tell.
            let _ =
                reply.send(look.take(model, &calibration, &Shot::of_frame(&frame, &source, time), baseline.as_ref()));
        })?;
        self.pending = Some(seen);
        Ok(())
    }

    /// Takes in the look that is under way, if it is done or `wait` is set.
    fn collect(&mut self, wait: bool) -> Result<()> {
        let Some(pending) = &self.pending else { return Ok(()) };
        let seen = match pending.try_recv() {
            Err(TryRecvError::Empty) if !wait => return Ok(()),
            received => received.or_else(|_| pending.recv()),
        };
        self.pending = None;
        let seen = seen.context("the model failed")??;
        let (start, _) = self.episode();
        let Some(event) = &mut self.event else { return Ok(()) };
        self.tracker.report(event.add(seen));
        if event.has_news() { (self.publish)(&event.revise(start, self.now, None)) } else { Ok(()) }
    }

    /// The open episode's start, and whether anything moved in it.
    fn episode(&self) -> (Moment, bool) {
        (self.moment(self.tracker.start().unwrap_or(self.now)), self.tracker.has_motion())
    }

    fn close(&mut self, (start, moved): (Moment, bool), end: Duration) -> Result<()> {
        // A survey that found nothing is not an event.
        let Some(mut event) = self.event.take().filter(|event| moved || event.was_raised()) else { return Ok(()) };
        (self.publish)(&event.revise(start, self.now, Some(self.moment(end))))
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
