//! Which events notify, how loudly, and what else is done. Only the config decides this, never a model's words.

mod hush;
mod rule;
mod runner;
mod schedule;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use hush::{Hours, Hush, Hushes};
pub use rule::Rule;
pub use runner::Runner;
pub use schedule::Period;
use serde::{Deserialize, Serialize};

use crate::kind::Kind;
use crate::validation::Ledger;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Severity {
    None,
    Info,
    Notice,
    Urgent,
}

impl TryFrom<String> for Severity {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Ok(match &*name.trim().to_lowercase() {
            "none" => Self::None,
            "info" => Self::Info,
            "notice" => Self::Notice,
            "urgent" => Self::Urgent,
            _ => return Err(format!("there is no severity {name:?}; choose from none, info, notice, urgent")),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The kinds that alert. None means all.
    pub kinds: Option<Vec<Kind>>,
    pub severities: BTreeMap<Kind, Severity>,
    pub rules: Vec<Rule>,
}

impl Policy {
    fn severity_of(&self, kind: Kind) -> Severity {
        // A quieter `person` must not quieten a fall.
        let general = self.severities.get(&kind.subject()).filter(|_| !kind.is_emergency());
        match (kind, self.severities.get(&kind).or(general)) {
            _ if self.kinds.as_ref().is_some_and(|kinds| !kind.is_among(kinds)) => Severity::None,
            (_, Some(&severity)) => severity,
            (Kind::Fire | Kind::Fall, _) => Severity::Urgent,
            (Kind::Person | Kind::Package | Kind::Wildlife | Kind::Own(_), _) => Severity::Notice,
            (Kind::Vehicle | Kind::Dog | Kind::Cat | Kind::Animal, _) => Severity::Info,
        }
    }

    pub fn silenced_emergencies(&self) -> impl Iterator<Item = Kind> {
        Kind::BUILT_IN.into_iter().filter(|&kind| kind.is_emergency() && self.severity_of(kind) == Severity::None)
    }

    /// Each kind that alerts, and how loudly. With `alert_zones`, only an emergency alerts from outside them.
    pub fn alerting(&self, ledger: &Ledger, alert_zones: &[Arc<str>]) -> Vec<(Kind, Severity)> {
        let in_zone = |kind: Kind| ledger.zones(kind).any(|zone| alert_zones.iter().any(|wanted| **wanted == *zone));
        let placed =
            ledger.kinds().into_iter().filter(|&kind| alert_zones.is_empty() || kind.is_emergency() || in_zone(kind));
        placed.map(|kind| (kind, self.severity_of(kind))).filter(|&(_, severity)| severity > Severity::None).collect()
    }
}
