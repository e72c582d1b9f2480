//! The short clip of each alert.

use std::time::Duration;

use watchpost_capture::Reel;

use crate::evidence::Shot;
use crate::geometry::Polygon;
use crate::policy::Severity;
use crate::record::Record;

/// On a slow box the alert comes seconds after its subject.
const BEFORE: Duration = Duration::from_secs(5);
const AFTER: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Film {
    reel: Reel,
    latest: Option<usize>,
    /// The events that the reel is for, and when it ends.
    take: Option<(Vec<String>, Duration)>,
    loudest: Option<Severity>,
}

impl Film {
    pub fn note(&mut self, record: &Record) {
        if record.notify {
            let (events, _) = self.take.get_or_insert((Vec::new(), Duration::from_secs_f64(record.at_s) + AFTER));
            events.push(record.id.to_string());
            events.dedup();
            self.loudest = self.loudest.max(Some(record.severity));
        }
    }

    /// Nothing is copied unless something is going on. Says whether a clip is ready.
    pub fn add(&mut self, shot: &Shot, masks: &[Polygon], busy: bool) -> bool {
        if self.latest.replace(shot.order) == Some(shot.order) {
            return false;
        }
        if busy || self.take.is_some() {
            shot.with_masks(masks, |picture| self.reel.push(picture, shot.time));
        }
        match self.take {
            None if busy => self.reel.keep_last(BEFORE),
            None => self.reel = Reel::default(),
            Some(_) => {}
        }
        self.take.as_ref().is_some_and(|&(_, end)| shot.time >= end)
    }

    /// The clip so far, with its events and their highest severity, if there is one.
    pub fn cut(&mut self) -> Option<(Vec<String>, Reel, Severity)> {
        let (events, _) = self.take.take()?;
        Some((events, std::mem::take(&mut self.reel), self.loudest.take()?))
            .filter(|(_, reel, _)| !reel.span().is_zero())
    }
}
