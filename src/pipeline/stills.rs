//! One event from stills.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use watchpost_capture::Still;

use super::event::{Event, Feed, Moment};
use super::{CameraView, Pipeline};
use crate::analyzer::Priority;
use crate::evidence::Shot;
use crate::looks::Look;
use crate::record::Record;

pub struct StillEvent<'a> {
    pipeline: &'a Pipeline,
    view: Arc<CameraView>,
    quiet: Option<Shot>,
    event: Event<'a>,
    priority: Priority,
    hashes: Vec<String>,
    /// For whoever wants to show it.
    pub latest: Option<Shot>,
}

impl<'a> StillEvent<'a> {
    /// `quiet` must be frame 0.
    pub fn new(pipeline: &'a Pipeline, view: Arc<CameraView>, quiet: Option<Shot>) -> Self {
        let event = Event::new(pipeline, view.clone(), Feed::Stills);
        Self { pipeline, view, quiet, event, priority: Priority::Request, hashes: Vec::new(), latest: None }
    }

    /// For stills of what is happening now, to which arming, schedules and cooldowns apply.
    pub fn of_snapshots(pipeline: &'a Pipeline, view: Arc<CameraView>) -> Self {
        Self {
            event: Event::new(pipeline, view.clone(), Feed::Snapshots),
            priority: Priority::News,
            ..Self::new(pipeline, view, None)
        }
    }

    pub fn view(&self) -> &Arc<CameraView> {
        &self.view
    }

    /// Each still is read on its own, as in calibration. Stills have no times, so they tell no story.
    pub fn add(&mut self, still: Still, source: &str) -> Result<()> {
        let shot = Shot::of_still(still, self.hashes.len() + usize::from(self.quiet.is_some()), source);
        let hash = shot.sha256(&self.view.motion.masks);
        let repeats = self.hashes.contains(&hash);
        self.hashes.push(hash);
        self.latest = Some(shot.clone());
        if !repeats {
            self.event.add(self.pipeline.look(
                Look::Still { shot, quiet: self.quiet.clone() },
                self.priority,
                &self.view,
            )?);
            self.event.ledger().kinds().into_iter().for_each(|kind| {
                [kind.subject(), kind].into_iter().for_each(|kind| self.event.place_without_track(kind))
            });
        }
        Ok(())
    }

    /// The next revision, at the source's time `at`. None if the event goes on and there is no news.
    pub fn report(&mut self, at: Duration, ended: bool) -> Option<Record> {
        if self.hashes.is_empty() {
            self.event.findings.hinder("no picture of it could be had");
        }
        let now = Moment { source: at, wall: Timestamp::now() };
        (ended || self.event.has_news(at)).then(|| self.event.revise(now, at, ended.then_some(now)))
    }

    pub fn finish(mut self) -> Record {
        let now = Moment { source: Duration::ZERO, wall: Timestamp::now() };
        self.event.revise(now, now.source, Some(now))
    }
}
