//! The state of a running box, which its cameras write and its page, metrics and sinks read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use serde::Serialize;

use crate::analyzer::Accounts;
use crate::config::Config;
use crate::evidence::Shot;
use crate::lock;
use crate::pipeline::CameraView;
use crate::policy::Hushes;
use crate::record::Record;
use crate::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Connecting,
    Watching,
    /// Its pictures come, and cannot be read.
    Blind,
    /// They have not changed by a bit for a long time.
    Frozen,
    Offline,
    /// A file that has been read.
    Finished,
}

#[derive(Clone, Debug)]
pub struct CameraState {
    pub view: Arc<CameraView>,
    pub condition: Condition,
    /// Why it is offline.
    pub fault: Option<String>,
    /// Not masked.
    pub latest: Option<Shot>,
    pub counts: Counts,
}

/// Since the process began.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub frames: u64,
    pub losses: u64,
    pub events: u64,
    pub alerts: u64,
    /// These count events that have ended.
    pub looks: u64,
    pub look_ms: u64,
    pub queue_ms: u64,
}

pub struct Station {
    pub config: Arc<Config>,
    pub store: Store,
    pub hushes: Arc<Hushes>,
    cameras: BTreeMap<String, Mutex<CameraState>>,
    /// Whether the cameras are those of the config, rather than of the command line.
    pub configured: bool,
}

impl Accounts for Station {
    fn charge(&self, analyzer: &str, month: &str, usd: f64, cap: Option<f64>) -> Result<bool> {
        self.store.charge(analyzer, month, usd, cap)
    }
}

impl Station {
    pub fn new(
        config: Arc<Config>,
        store: Store,
        views: impl IntoIterator<Item = Arc<CameraView>>,
        configured: bool,
    ) -> Result<Self> {
        let state = |view| CameraState {
            view,
            condition: Condition::Connecting,
            fault: None,
            latest: None,
            counts: Counts::default(),
        };
        let cameras = views.into_iter().map(|view| (view.name.clone(), state(view).into())).collect();
        let station = Self { config, store, hushes: Arc::default(), cameras, configured };
        station.read_arming().map(|()| station)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.cameras.keys().map(String::as_str)
    }

    pub fn camera(&self, name: &str) -> Option<MutexGuard<'_, CameraState>> {
        self.cameras.get(name).map(lock)
    }

    /// Takes in what another process may have changed.
    pub fn read_arming(&self) -> Result<()> {
        self.store.disarmed().map(|cameras| self.hushes.set_disarmed(cameras))
    }

    pub fn set_armed(&self, camera: &str, armed: bool) -> Result<()> {
        self.store.set_armed(camera, armed).and_then(|()| self.read_arming())
    }

    pub fn count(&self, record: &Record) {
        let Some(mut camera) = self.camera(&record.camera) else { return };
        let (counts, trail) = (&mut camera.counts, &record.trail);
        counts.events += u64::from(record.revision == 1);
        counts.alerts += u64::from(record.notify);
        if record.end_s.is_some() {
            counts.looks += trail.looks as u64;
            counts.look_ms += trail.time_ms.total - trail.time_ms.queue;
            counts.queue_ms += trail.time_ms.queue;
        }
    }
}
