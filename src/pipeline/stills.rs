//! One event from stills.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use watchpost_capture::Still;

use super::Pipeline;
use super::event::{Event, Moment};
use super::look::Shot;
use crate::motion::Region;
use crate::record::Record;
use crate::validation::Standard;

pub struct StillEvent<'a> {
    pipeline: &'a Pipeline,
    event: Event<'a>,
}

impl<'a> StillEvent<'a> {
    pub fn new(pipeline: &'a Pipeline, camera: &str) -> Self {
        Self { pipeline, event: Event::new(pipeline, camera, Standard::InView) }
    }

    /// Each still is read on its own, as in calibration.
    pub fn add(&mut self, still: Still, source: String) -> Result<()> {
        let (look, calibration) = (self.event.next_look(Region::WHOLE), self.pipeline.calibration.clone());
        let (reply, seen) = mpsc::channel();
        let job =
            move |model: &_| drop(reply.send(look.take(model, &calibration, &Shot::of_still(&still, &source), None)));
        self.pipeline.worker.submit(job)?;
        self.event.add(seen.recv().context("the model failed")??);
        Ok(())
    }

    pub fn finish(mut self) -> Record {
        let now = Moment { source: Duration::ZERO, wall: Timestamp::now() };
        self.event.revise(now, now.source, Some(now))
    }
}
