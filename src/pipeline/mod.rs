//! Joins the stages: from a camera, or from stills, to records.

mod agenda;
mod episode;
mod event;
mod health;
mod outage;
mod stills;
mod vitals;
mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
pub use outage::Outages;
pub use stills::StillEvent;
pub use vitals::{Ailment, FROZEN, Vitals};
pub use watcher::Watcher;
use watchpost_capture::Source;

use crate::analyzer::{Priority, Worker};
use crate::kind::Kind;
use crate::looks::{Examiner, Look, Seen, Tools};
use crate::motion::MotionSettings;
use crate::policy::{Hours, Hushes, Policy};
use crate::record::Work;
use crate::tracker::Zone;

#[derive(Clone, Debug)]
pub struct Camera {
    pub source: Source,
    /// A sharper stream of the same view, opened only while something is going on.
    pub main: Option<Source>,
    pub view: Arc<CameraView>,
}

/// What the config says of one view.
#[derive(Clone, Debug, Default)]
pub struct CameraView {
    pub name: String,
    /// For an alert's words, such as "in the hall".
    pub place: Option<String>,
    pub motion: MotionSettings,
    pub zones: Vec<Zone>,
    pub alert_zones: Vec<Arc<str>>,
    pub linger: Duration,
    pub hours: Hours,
    /// The user's own kinds that are looked for here.
    pub own_kinds: Vec<Kind>,
}

/// What every camera shares.
pub struct Pipeline {
    worker: Worker,
    tools: Arc<Tools>,
    policy: Policy,
    hushes: Arc<Hushes>,
    titles: BTreeMap<Kind, String>,
}

/// A finished look.
pub struct Report {
    pub seen: Seen,
    work: Work,
    queue: Duration,
    total: Duration,
}

/// A look that is under way.
struct Pending(Receiver<watchpost_models::Result<Report>>);

impl Pending {
    /// None if it is not done and `wait` is not set.
    fn collect(&self, wait: bool) -> Result<Option<Report>> {
        let received = match self.0.try_recv() {
            Err(mpsc::TryRecvError::Empty) if !wait => return Ok(None),
            received => received.or_else(|_| self.0.recv()),
        };
        Ok(Some(received.context("the model failed")??))
    }
}

impl Pipeline {
    /// `titles` name the user's own kinds.
    pub fn new(
        worker: Worker,
        tools: Tools,
        policy: Policy,
        hushes: Arc<Hushes>,
        titles: BTreeMap<Kind, String>,
    ) -> Self {
        Self { worker, tools: tools.into(), policy, hushes, titles }
    }

    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    fn begin(&self, look: Look, priority: Priority, view: &Arc<CameraView>) -> Result<Pending> {
        let (tools, view, asked, (reply, report)) = (self.tools.clone(), view.clone(), Instant::now(), mpsc::channel());
        self.worker.submit(priority, move |turn| {
            let (queue, give_way) = (asked.elapsed(), || turn.give_way());
            let mut examiner =
                Examiner::new(turn.model, &tools, &view.motion.masks, &view.own_kinds).pausing(&give_way);
            let seen = look.take(&mut examiner);
            // The camera may have stopped, and then nobody is left to tell.
            let _ =
                reply.send(seen.map(|seen| Report { seen, work: examiner.into_work(), queue, total: asked.elapsed() }));
        })?;
        Ok(Pending(report))
    }

    /// Takes a look, and waits for it.
    pub fn look(&self, look: Look, priority: Priority, view: &Arc<CameraView>) -> Result<Report> {
        self.begin(look, priority, view)?.collect(true)?.context("the model failed")
    }
}
