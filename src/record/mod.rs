//! The record of an event: what is stored and printed each time it is raised, changes or ends.

mod trail;

use jiff::Timestamp;
use serde::Serialize;
pub use trail::{FrameTrail, Trail};
use uuid::Uuid;

use crate::kind::Kind;
use crate::policy::Severity;
use crate::validation::{Claim, Verdict};

/// Changes only when a field is removed or changes its meaning.
pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Record {
    pub schema: u32,
    pub id: Uuid,
    pub revision: u32,
    pub camera: String,
    pub start_s: f64,
    pub end_s: Option<f64>,
    pub at_s: f64,
    pub start_time: Timestamp,
    pub end_time: Option<Timestamp>,
    pub at_time: Timestamp,
    pub kinds: Vec<Kind>,
    pub alert: bool,
    pub severity: Severity,
    pub title: Option<String>,
    pub description: Option<String>,
    pub verdict: Verdict,
    /// Why it abstained.
    pub reason: Option<String>,
    pub claims: Vec<Claim>,
    pub actions: Vec<Action>,
    pub trail: Trail,
}

/// Something that the policy did, in this revision or an earlier one.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action {
    Alert { revision: u32, severity: Severity, kinds: Vec<Kind> },
}

/// Seconds, to the millisecond.
pub fn seconds(time: std::time::Duration) -> f64 {
    time.as_millis() as f64 / 1e3
}
