//! Joins the stages: from a camera, or from stills, to records.

mod agenda;
mod episode;
mod event;
mod health;
mod outage;
mod router;
mod stills;
mod vitals;
mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result};
pub use outage::Outages;
use router::Router;
pub use stills::StillEvent;
pub use vitals::{Ailment, FROZEN, Vitals};
pub use watcher::Watcher;
use watchpost_capture::Source;

use crate::analyzer::{Cores, Priority, Remote, Route};
use crate::kind::Kind;
use crate::looks::{Look, Seen, Tools};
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
    pub route: Route,
}

/// What every camera shares.
pub struct Pipeline {
    router: Router,
    policy: Policy,
    hushes: Arc<Hushes>,
    titles: BTreeMap<Kind, String>,
}

/// A finished look.
pub struct Report {
    pub seen: Seen,
    work: Work,
    total: Duration,
}

/// A look that is under way.
struct Pending(Receiver<Result<Report>>);

impl Pending {
    /// None if it is not done and `wait` is not set.
    fn collect(&self, wait: bool) -> Result<Option<Report>> {
        let received = match self.0.try_recv() {
            Err(mpsc::TryRecvError::Empty) if !wait => return Ok(None),
            received => received.or_else(|_| self.0.recv()),
        };
        Ok(Some(received.context("the model failed")??))
    }

    fn wait(&self) -> Result<Report> {
        self.collect(true)?.context("the model failed")
    }
}

impl Pipeline {
    /// `titles` name the user's own kinds.
    pub fn new(
        cores: Cores,
        tools: Tools,
        policy: Policy,
        hushes: Arc<Hushes>,
        titles: BTreeMap<Kind, String>,
    ) -> Self {
        Self { router: Router { cores, tools: tools.into(), remotes: Arc::default() }, policy, hushes, titles }
    }

    /// The analyzers that routes may name.
    pub fn with_remotes(mut self, remotes: impl IntoIterator<Item = Remote>) -> Self {
        self.router.remotes = Arc::new(remotes.into_iter().map(|remote| (remote.settings.name, remote)).collect());
        self
    }

    pub fn cores(&self) -> &Cores {
        &self.router.cores
    }

    /// Takes a look, and waits for it.
    pub fn look(&self, look: Look, priority: Priority, view: &Arc<CameraView>) -> Result<Report> {
        self.router.begin(look, priority, view)?.wait()
    }
}
