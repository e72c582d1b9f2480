//! The events of a camera that is not being watched as it should be: one for each spell of each ailment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::event::{Event, Feed, Moment};
use super::{Ailment, CameraView, Pipeline};
use crate::policy::Severity;
use crate::record::Record;
use crate::wording::Words;

pub struct Outages<'a> {
    view: Arc<CameraView>,
    open: BTreeMap<Ailment, (Event<'a>, Moment)>,
}

impl<'a> Outages<'a> {
    pub fn new(view: Arc<CameraView>) -> Self {
        Self { view, open: BTreeMap::new() }
    }

    /// Gives the records that end the spells which are over, and then those that raise new ones. Each of the
    /// `ailments` comes with the source's time at its start. `fault` is why the source was last lost.
    pub fn update(
        &mut self,
        pipeline: &'a Pipeline,
        ailments: impl Iterator<Item = (Ailment, Duration)> + Clone,
        fault: &str,
        now: Duration,
    ) -> Vec<Record> {
        let mut records = self.end(now, |open| ailments.clone().all(|(ailment, _)| ailment != open));
        for (ailment, since) in ailments {
            self.open.entry(ailment).or_insert_with(|| {
                let wall = Timestamp::now().saturating_sub(now.saturating_sub(since)).unwrap_or_default();
                let (mut event, start) =
                    (Event::new(pipeline, self.view.clone(), Feed::Live), Moment { source: since, wall });
                event.findings.hinder(if ailment == Ailment::Frozen { "the picture does not change" } else { fault });
                event.notice = Some((words(ailment), Severity::Notice));
                records.push(event.revise(start, now, None));
                (event, start)
            });
        }
        records
    }

    /// Ends every spell, because the watching ends.
    pub fn finish(mut self, now: Duration) -> Vec<Record> {
        self.end(now, |_| true)
    }

    fn end(&mut self, now: Duration, is_over: impl Fn(Ailment) -> bool) -> Vec<Record> {
        let over = self.open.extract_if(.., |&ailment, _| is_over(ailment));
        let end = || Some(Moment { source: now, wall: Timestamp::now() });
        over.map(|(_, (mut event, start))| event.revise(start, now, end())).collect()
    }
}

fn words(ailment: Ailment) -> Words {
    let (title, description) = match ailment {
        Ailment::Offline => ("Camera offline", "The camera sends no pictures, so nothing here is being watched."),
        Ailment::Flapping => {
            ("Camera keeps dropping out", "The camera keeps losing its connection, so things here may be missed.")
        }
        // A still scene at night can look the same.
        Ailment::Frozen => {
            ("Camera may be frozen", "The picture has not changed at all for 10 minutes, so the camera may have hung.")
        }
        Ailment::Unanswered => {
            ("Analyzer gives no answers", "The remote analyzer keeps failing, so nothing here can raise an alert.")
        }
        Ailment::FrigateGone => (
            "Frigate out of reach",
            "Frigate has stopped or its broker cannot be reached, so no alerts come from here.",
        ),
    };
    Words { title: title.into(), description: description.into() }
}
