//! The event of a camera that cannot be reached.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::event::{Event, Feed, Moment};
use super::{CameraView, Pipeline};
use crate::policy::Severity;
use crate::record::Record;
use crate::wording::Words;

pub struct Outage<'a> {
    event: Event<'a>,
    start: Moment,
}

impl<'a> Outage<'a> {
    /// The camera was lost at the source's time `since`, and it is now `now`. Gives the record that says so.
    pub fn raise(
        pipeline: &'a Pipeline,
        view: &Arc<CameraView>,
        cause: &str,
        since: Duration,
        now: Duration,
    ) -> (Self, Record) {
        let wall = Timestamp::now().saturating_sub(now.saturating_sub(since)).unwrap_or_default();
        let (mut event, start) = (Event::new(pipeline, view.clone(), Feed::Live), Moment { source: since, wall });
        event.findings.hinder(cause);
        event.notice = Some((Words::of_outage(), Severity::Notice));
        let record = event.revise(start, now, None);
        (Self { event, start }, record)
    }

    pub fn end(mut self, now: Duration) -> Record {
        self.event.revise(self.start, now, Some(Moment { source: now, wall: Timestamp::now() }))
    }
}
