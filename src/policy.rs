//! Which events notify, and how loudly. Only the config decides this, never a model's words.

use serde::{Deserialize, Serialize};

use crate::kind::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    None,
    Info,
    Notice,
    Urgent,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The kinds that alert. `animal` covers every species, and `person` covers a fall.
    kinds: Vec<Kind>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { kinds: Kind::ALL.into() }
    }
}

impl Policy {
    /// [`Severity::None`] means no alert.
    pub fn severity(&self, kinds: &[Kind]) -> Severity {
        let alerts =
            |kind: &&Kind| [Some(**kind), kind.rests_on()].iter().flatten().any(|kind| self.kinds.contains(kind));
        let severity = |kind: &Kind| match kind {
            Kind::Fire | Kind::Fall => Severity::Urgent,
            Kind::Person | Kind::Package | Kind::Wildlife => Severity::Notice,
            Kind::Vehicle | Kind::Dog | Kind::Cat | Kind::Animal => Severity::Info,
        };
        kinds.iter().filter(alerts).map(severity).max().unwrap_or(Severity::None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loudest_kind_that_alerts_sets_the_severity() {
        let policy = Policy { kinds: vec![Kind::Person, Kind::Animal] };
        assert_eq!(policy.severity(&[Kind::Fire, Kind::Vehicle]), Severity::None);
        assert_eq!(policy.severity(&[Kind::Fire, Kind::Dog]), Severity::Info);
        assert_eq!(policy.severity(&[Kind::Fall, Kind::Person]), Severity::Urgent);
        assert!(Kind::ALL.iter().all(|&kind| Policy::default().severity(&[kind]) > Severity::None));
    }
}
