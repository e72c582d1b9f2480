use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::{Sample, fit};
use crate::kind::Kind;
use crate::validation::{Calibration, Findings, Standard};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    /// The share of pictures of which nothing false is asserted.
    trust: f64,
    /// On those, the share of true kinds that are. `animal` for a known species earns half.
    complete: f64,
    /// Trust cubed, times complete.
    score: f64,
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "trust {:.3}, complete {:.3}, score {:.3}", self.trust, self.complete, self.score)
    }
}

fn tally<'a>(samples: &[Sample], calibration_for: impl Fn(&Sample) -> &'a Arc<Calibration>) -> Score {
    let (mut lies, mut credits) = (0, Vec::new());
    for sample in samples {
        let mut findings = Findings::new(calibration_for(sample).clone());
        findings.add(&sample.sightings, &[], Standard::InView);
        let (said, label) = (findings.ledger().kinds(), &sample.label);
        let credit = |kind: Kind| match said.contains(&kind) {
            true => 1.0,
            false if Kind::SPECIES.contains(&kind) && said.contains(&Kind::Animal) => 0.5,
            false => 0.0,
        };
        let present = label.present();
        let earned: Vec<f64> = present.map(credit).collect();
        if said.iter().any(|&kind| label.truth(kind) == Some(false)) {
            lies += 1;
        } else if !earned.is_empty() {
            credits.push(earned.iter().sum::<f64>() / earned.len() as f64);
        }
    }
    let trust = 1.0 - f64::from(lies) / samples.len() as f64;
    let complete = credits.iter().sum::<f64>() / credits.len().max(1) as f64;
    Score { trust, complete, score: trust.powi(3) * complete }
}

pub fn score(samples: &[Sample], fused: bool) -> Score {
    let calibration = Arc::new(Calibration::new(fit(&samples.iter().collect::<Vec<_>>(), fused)));
    tally(samples, |_| &calibration)
}

/// Scores each group with a calibration fitted to all the others.
pub fn cross_validate(samples: &[Sample], fused: bool) -> Score {
    let mut without = BTreeMap::new();
    for Sample { label, .. } in samples {
        let others = || samples.iter().filter(|other| other.label.group != label.group).collect::<Vec<_>>();
        without.entry(&label.group).or_insert_with(|| Arc::new(Calibration::new(fit(&others(), fused))));
    }
    tally(samples, |sample| &without[&sample.label.group])
}
