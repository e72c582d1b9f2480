//! What a margin means, for one model.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use watchpost_models::{Identity, catalog};

use super::Probability;
use crate::analyzer::{Margins, PROMPT_REVISION};
use crate::kind::Kind;

/// A logistic curve over a kind's [`signal`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Curve {
    pub midpoint: f64,
    pub slope: f64,
}

impl Curve {
    pub fn at(self, signal: f32) -> Probability {
        Probability((1.0 / (1.0 + (self.slope * (self.midpoint - f64::from(signal))).exp())) as f32)
    }
}

/// The one number that a kind is judged by.
pub fn signal(kind: Kind, margins: &Margins) -> Option<f32> {
    let own = *margins.get(&kind)?;
    if !Kind::SPECIES.contains(&kind) {
        return Some(own);
    }
    // Any animal raises the margins of every species, so a species is judged by its lead over the others.
    let rivals = Kind::SPECIES.iter().filter(|&&rival| rival != kind).filter_map(|rival| margins.get(rival));
    Some(own - rivals.copied().reduce(f32::max)?)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    pub source_sha256: String,
    pub quantizer_version: u32,
    pub prompt_revision: u32,
    /// A kind with no curve is never asserted.
    pub kinds: BTreeMap<Kind, Curve>,
}

impl Calibration {
    pub fn new(model: &Identity, kinds: BTreeMap<Kind, Curve>) -> Self {
        let Identity { source_sha256, quantizer_version, .. } = model.clone();
        Self { source_sha256, quantizer_version, prompt_revision: PROMPT_REVISION, kinds }
    }

    /// The catalog's calibration for exactly these weights, this quantizer and these questions.
    pub fn of(model: &Identity) -> Result<Self> {
        let mut known = catalog::CALIBRATIONS.iter().filter_map(|text| toml::from_str::<Self>(text).ok());
        known.find(|known| *known == Self::new(model, known.kinds.clone())).with_context(|| {
            format!(
                "these weights of {} have no calibration, so they cannot raise alerts; use a model from the catalog",
                model.name
            )
        })
    }

    pub fn probability(&self, kind: Kind, margins: &Margins) -> Option<Probability> {
        Some(self.kinds.get(&kind)?.at(signal(kind, margins)?))
    }
}
