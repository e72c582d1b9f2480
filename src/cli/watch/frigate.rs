//! Frigate as a source: each of its events is graded from its snapshots, and the description is written back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use watchpost_capture::Still;
use watchpost_notify::frigate::{Frigate, Sighting};

use super::Run;
use super::printer::Printer;
use crate::config::FrigateCamera;
use crate::outlet::Pace;
use crate::pipeline::{Ailment, Outages, Pipeline, StillEvent, Vitals};
use crate::record::Record;
use crate::station::Condition;

const POLL: Duration = Duration::from_millis(200);
/// Frigate's event lasts as long as a car stays parked, and its end may never be heard.
const LONGEST_EVENT: Duration = Duration::from_secs(600);
const REMEMBERED_OVERDUE: usize = 1024;

struct Open<'a> {
    id: String,
    began: Instant,
    event: StillEvent<'a>,
}

struct Follower<'a> {
    run: &'a Run<'a>,
    frigate: &'a Frigate,
    printer: Printer,
    began: Instant,
    last_fault: Option<String>,
}

impl Follower<'_> {
    fn note(&mut self, outcome: Result<()>) {
        let fault = outcome.err().map(|error| format!("{error:#}"));
        if let Some(fault) = fault.filter(|fault| self.last_fault.as_ref() != Some(fault)) {
            self.run.app.console.note(&fault);
            self.last_fault = Some(fault);
        }
    }

    fn publish(&mut self, Open { id, event, .. }: &mut Open, ended: bool) -> Result<()> {
        let Some(record) = event.report(self.began.elapsed(), ended) else { return Ok(()) };
        let json = self.run.outlet.send(record.clone(), Pace::Live)?;
        // At the end too, since Frigate then writes its own row again.
        if let Some(description) = &record.description {
            self.note(self.frigate.describe(id, description).map_err(Into::into));
        }
        self.run.print(&mut self.printer, &record, &json, true)
    }

    /// For records about Frigate itself, which has no event to describe.
    fn announce(&mut self, records: Vec<Record>) -> Result<()> {
        records.iter().try_for_each(|record| {
            let json = self.run.outlet.send(record.clone(), Pace::Live)?;
            self.run.print(&mut self.printer, record, &json, true)
        })
    }

    fn look(&mut self, Open { id, event, .. }: &mut Open) {
        let mut look = || event.add(Still::decode(&self.frigate.snapshot(id)?)?, &format!("frigate:{id}"));
        self.note(look());
    }
}

impl Run<'_> {
    pub(super) fn follow_frigate(
        &self,
        frigate: &Frigate,
        pipeline: &Pipeline,
        cameras: &[FrigateCamera],
    ) -> Result<()> {
        let mut follower =
            Follower { run: self, frigate, printer: Printer::default(), began: Instant::now(), last_fault: None };
        let (mut open, mut given_up) = (VecDeque::<Open>::new(), VecDeque::new());
        let mut vitals = Vitals::new(Ailment::FrigateGone);
        let mut outages: Vec<_> = cameras.iter().map(|camera| Outages::new(camera.view.clone())).collect();
        while !self.stopped() {
            let (is_up, now) = (frigate.is_up(), follower.began.elapsed());
            for mut state in cameras.iter().filter_map(|camera| self.station.camera(&camera.view.name)) {
                state.condition = if is_up { Condition::Watching } else { Condition::Offline };
            }
            if is_up {
                vitals.note_presence()
            } else {
                vitals.note_loss(now)
            }
            for outages in &mut outages {
                follower.announce(outages.update(pipeline, vitals.ailments(now), "Frigate cannot be heard", now))?;
            }
            while let Some(mut overdue) = open.pop_front_if(|oldest| oldest.began.elapsed() > LONGEST_EVENT) {
                follower.publish(&mut overdue, true)?;
                given_up.truncate(REMEMBERED_OVERDUE);
                given_up.push_front(overdue.id);
            }
            let Some(Sighting { id, camera, ended }) = frigate.next(POLL) else { continue };
            // Its late end is no new event.
            if given_up.contains(&id) {
                continue;
            }
            let mut known = open.iter().position(|each| each.id == id).and_then(|index| open.remove(index));
            let state = || self.station.camera(&cameras.iter().find(|each| each.theirs == camera)?.view.name);
            let view = state().context("Frigate named a camera that was not asked for")?.view.clone();
            // A new mask holds from the next snapshot on.
            if let Some(mut outdated) = known.take_if(|known| !Arc::ptr_eq(known.event.view(), &view)) {
                follower.publish(&mut outdated, true)?;
            }
            let mut event = known.unwrap_or_else(|| Open {
                id,
                began: Instant::now(),
                event: StillEvent::of_snapshots(pipeline, view),
            });
            follower.look(&mut event);
            state().iter_mut().for_each(|state| state.latest = event.event.latest.take().or(state.latest.take()));
            follower.publish(&mut event, ended)?;
            open.extend((!ended).then_some(event));
        }
        open.iter_mut().try_for_each(|event| follower.publish(event, true))?;
        outages.into_iter().try_for_each(|outages| follower.announce(outages.finish(follower.began.elapsed())))
    }
}
