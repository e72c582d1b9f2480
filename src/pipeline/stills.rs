//! One event from stills.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use watchpost_capture::Still;

use super::event::{Event, Feed, Moment};
use super::{CameraView, Pipeline};
use crate::evidence::Shot;
use crate::looks::Look;
use crate::record::Record;

pub struct StillEvent<'a> {
    pipeline: &'a Pipeline,
    view: &'a Arc<CameraView>,
    quiet: Option<Shot>,
    event: Event<'a>,
    hashes: Vec<String>,
}

impl<'a> StillEvent<'a> {
    /// `quiet` must be frame 0.
    pub fn new(pipeline: &'a Pipeline, view: &'a Arc<CameraView>, quiet: Option<Shot>) -> Self {
        Self { pipeline, view, quiet, event: Event::new(pipeline, view, Feed::Stills), hashes: Vec::new() }
    }

    /// Each still is read on its own, as in calibration. Stills have no times, so they tell no story.
    pub fn add(&mut self, still: Still, source: &str) -> Result<()> {
        let shot = Shot::of_still(still, self.hashes.len() + usize::from(self.quiet.is_some()), source);
        let hash = shot.sha256(&self.view.motion.masks);
        let repeats = self.hashes.contains(&hash);
        self.hashes.push(hash);
        if !repeats {
            self.event.add(self.pipeline.look(Look::Still { shot, quiet: self.quiet.clone() }, self.view)?);
            self.event.ledger().kinds().into_iter().for_each(|kind| {
                [kind.subject(), kind].into_iter().for_each(|kind| self.event.place_without_track(kind))
            });
        }
        Ok(())
    }

    pub fn finish(mut self) -> Record {
        let now = Moment { source: Duration::ZERO, wall: Timestamp::now() };
        self.event.revise(now, now.source, Some(now))
    }
}
