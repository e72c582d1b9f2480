//! The record of an event: what is stored and printed each time it is raised, changes or ends.

mod remote;
mod trail;
mod work;

use jiff::Timestamp;
use serde::Serialize;
pub use trail::Trail;
use uuid::Uuid;
pub use work::{Asked, FrameTrail, Transform, Work};

use crate::kind::Kind;
use crate::policy::{Hush, Severity};
use crate::validation::{ClaimRecord, Verdict};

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
    /// Set by the store, on the revision that ends an event whose process was killed.
    pub interrupted: bool,
    pub kinds: Vec<Kind>,
    /// What the last revision asserted, and this one takes back.
    pub withdrawn: Vec<Kind>,
    /// The kinds that had no calibration, and so were held to a wide margin.
    pub uncalibrated: Vec<Kind>,
    pub alert: bool,
    /// Whether this revision sounds: the first that alerts, and each that raises the severity or adds an emergency.
    pub notify: bool,
    pub severity: Severity,
    pub title: Option<String>,
    pub description: Option<String>,
    pub verdict: Verdict,
    /// Why it abstained.
    pub reason: Option<String>,
    pub claims: Vec<ClaimRecord>,
    pub actions: Vec<Action>,
    pub trail: Trail,
}

impl Record {
    /// Whether its frames are worth their room on the disk.
    pub fn has_evidence(&self) -> bool {
        self.alert || !self.kinds.is_empty()
    }
}

/// Something that the policy did, in this revision or an earlier one.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action {
    Alert {
        revision: u32,
        severity: Severity,
        kinds: Vec<Kind>,
    },
    /// These would have alerted.
    Hush {
        revision: u32,
        reason: Hush,
        kinds: Vec<Kind>,
    },
    Withdraw {
        revision: u32,
        kinds: Vec<Kind>,
    },
    Rule {
        revision: u32,
        rule: String,
        state: RuleState,
        rests_on: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleState {
    Started,
    /// It waits for a person's confirmation.
    Held,
}

/// Seconds, to the millisecond.
pub fn seconds(time: std::time::Duration) -> f64 {
    time.as_millis() as f64 / 1e3
}
