use std::path::PathBuf;

use crate::kind::Kind;
use crate::validation::{Inference, Ledger, Observation};

/// A command to run once for each event that meets every condition. An empty list is no condition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub name: String,
    pub kinds: Vec<Kind>,
    /// Only its name counts.
    pub inference: Option<Inference>,
    pub cameras: Vec<String>,
    pub zones: Vec<String>,
    /// A program and its arguments, and the folder to run it in.
    pub run: Vec<String>,
    pub folder: PathBuf,
    /// It needs a grounded inference, and then waits for a person.
    pub irreversible: bool,
    /// It does not run while its camera is disarmed.
    pub when_armed: bool,
}

impl Rule {
    /// The ids of the claims that meet its conditions, if they are met.
    pub fn grounds(&self, camera: &str, ledger: &Ledger) -> Option<Vec<String>> {
        if !self.cameras.is_empty() && !self.cameras.iter().any(|name| name == camera) {
            return None;
        }
        let kinds = ledger.kinds().into_iter().filter(|kind| self.kinds.is_empty() || kind.is_among(&self.kinds));
        kinds.into_iter().find_map(|kind| {
            let mut grounds = vec![Observation::Present(kind).to_string()];
            let mut zones: Vec<&str> = ledger.zones(kind).collect();
            if self.inference.is_some() || self.irreversible {
                let named = |each: &Inference| {
                    Some(each.name()) == self.inference.map(Inference::name) && each.kind().subject() == kind.subject()
                };
                let inference =
                    ledger.inferences().filter(named).find(|&each| !self.irreversible || ledger.is_grounded(each))?;
                grounds.push(inference.to_string());
                zones = ledger.zones_of(inference);
            }
            let in_zone = self.zones.is_empty() || self.zones.iter().any(|wanted| zones.contains(&&**wanted));
            in_zone.then_some(grounds)
        })
    }
}
