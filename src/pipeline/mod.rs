//! Joins the stages: from a camera, or from stills, to records.

mod camera;
mod event;
mod look;
mod stills;

use anyhow::Result;
pub use camera::{Camera, Watcher};
pub use stills::StillEvent;
use watchpost_models::Model;

use crate::analyzer::Worker;
use crate::policy::Policy;
use crate::validation::Calibration;

/// What every camera shares.
pub struct Pipeline {
    worker: Worker,
    calibration: std::sync::Arc<Calibration>,
    policy: Policy,
}

impl Pipeline {
    pub fn new(model: Model, policy: Policy) -> Result<Self> {
        Ok(Self { calibration: Calibration::of(model.identity())?.into(), worker: Worker::start(model)?, policy })
    }

    pub fn worker(&self) -> &Worker {
        &self.worker
    }
}
