//! What the signals for a kind mean, for one model and one detector.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use watchpost_models::catalog::{self, Entry};
use watchpost_models::{DetectorIdentity, Identity, Precision};

use super::Probability;
use crate::analyzer::{MAX_LOG_ODDS, PROMPT_REVISION, Questions, Witness};
use crate::kind::Kind;

/// A subject that enters a view lifts its margin by 2 to 4, and what was always there does not. Yes from 1.4.
const RISE: Curve = Curve { midpoint: 1.0, slope: 2.0, detector: 0.0 };
/// Thin smoke and small animals at night never reach a high margin, but stand well out from their own view. Half of
/// their rise beyond this is added to their margin, up to 1.
const CREDITED_RISE: f32 = 1.5;
/// For a kind with no calibration. Yes from 2.5.
const WIDE_RISE: Curve = Curve { midpoint: 2.1, slope: 2.0, detector: 0.0 };
/// With no quiet view either, it is taken to have had this margin, which is high for an empty one.
const UNKNOWN_QUIET_MARGIN: f32 = 1.5;
/// For answers in words: a yes is just sure, a no is its opposite, and two views that disagree are unsure.
const STATED: Curve = Curve { midpoint: 0.0, slope: 0.45, detector: 0.0 };
/// The kinds whose questions a remote analyzer is asked word for word. The others need an answer that is begun.
const LENT: [Kind; 5] = [Kind::Fire, Kind::Person, Kind::Package, Kind::Vehicle, Kind::Animal];

/// All that one claim is judged by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Signal {
    /// How far the model leans toward it, in log odds.
    pub margin: f32,
    /// The detector's score for it. None if no detector ran.
    pub detector: Option<f32>,
    /// How far the margin stands above that of the same crop of the camera's quiet view.
    pub rise: Option<f32>,
    #[serde(flatten)]
    pub witness: Witness,
}

/// The log odds are `slope * (margin - midpoint) + detector * score`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Curve {
    pub midpoint: f64,
    pub slope: f64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub detector: f64,
}

fn is_zero(value: &f64) -> bool {
    *value == 0.0
}

impl Curve {
    pub fn at(self, margin: f32, score: f32) -> Probability {
        let log_odds = self.slope * (f64::from(margin) - self.midpoint) + self.detector * f64::from(score);
        Probability((1.0 / (1.0 + (-log_odds).exp())) as f32)
    }
}

/// As `eval calibrate` prints it and the catalog keeps it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationFile {
    pub source_sha256: String,
    #[serde(default = "eight_bits")]
    pub quantization: String,
    pub quantizer_version: u32,
    pub prompt_revision: u32,
    pub detector_sha256: Option<String>,
    /// The questions that the curves of the user's own kinds were fitted to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub questions: BTreeMap<Kind, String>,
    /// For the model alone.
    #[serde(default)]
    pub alone: BTreeMap<Kind, Curve>,
    /// For the model with that detector.
    #[serde(default)]
    pub fused: BTreeMap<Kind, Curve>,
}

fn eight_bits() -> String {
    "int8".into()
}

impl CalibrationFile {
    /// With no curves yet.
    pub fn new(model: &Identity, detector: Option<&DetectorIdentity>, questions: &Questions) -> Self {
        Self {
            source_sha256: model.source_sha256.clone(),
            quantization: model.quantization.clone(),
            quantizer_version: model.quantizer_version,
            prompt_revision: PROMPT_REVISION,
            detector_sha256: detector.map(|detector| detector.source_sha256.clone()),
            questions: questions.own().clone(),
            ..Self::default()
        }
    }

    fn shipped() -> impl Iterator<Item = Self> {
        catalog::CALIBRATIONS.iter().filter_map(|text| toml::from_str(text).ok())
    }

    /// The one that ships for a model of the catalog.
    pub fn shipped_for(entry: &Entry) -> Option<Self> {
        Self::shipped().find(|file| {
            entry.files.iter().any(|pinned| pinned.sha256.as_ref() == Some(&file.source_sha256))
                && (file.quantization == eight_bits()) == (entry.precision == Precision::Int8)
        })
    }

    /// A kind's later curve is the better one.
    fn curves_with(&self, detector_sha256: Option<&String>) -> impl Iterator<Item = (&Kind, &Curve)> {
        let fused = self.detector_sha256.as_ref() == detector_sha256;
        self.alone.iter().chain(self.fused.iter().filter(move |_| fused))
    }

    fn model(&self) -> (&str, &str, u32, u32) {
        (&self.source_sha256, &self.quantization, self.quantizer_version, self.prompt_revision)
    }
}

/// The curves in force.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    curves: BTreeMap<Kind, Curve>,
    /// By remote analyzer.
    lent: BTreeMap<(&'static str, Kind), Curve>,
}

impl Calibration {
    pub fn new(curves: BTreeMap<Kind, Curve>) -> Self {
        Self { curves, lent: BTreeMap::new() }
    }

    /// Takes what applies to `setup` from the catalog, and then from the user's `own` file.
    pub fn of(setup: &CalibrationFile, own: Option<&CalibrationFile>) -> Result<Self> {
        ensure!(
            own.is_none_or(|own| own.model() == setup.model()),
            "the calibration in the config was fitted to another model or version; run `watchpost eval calibrate` again"
        );
        let mut curves = BTreeMap::new();
        for file in CalibrationFile::shipped().chain(own.cloned()).filter(|file| file.model() == setup.model()) {
            let same_question = |(kind, _): &(&Kind, &Curve)| file.questions.get(kind) == setup.questions.get(kind);
            curves.extend(file.curves_with(setup.detector_sha256.as_ref()).filter(same_question));
        }
        Ok(Self::new(curves))
    }

    /// For a remote `analyzer` that is said to run the model of `file`.
    pub fn lend(&mut self, analyzer: &'static str, file: &CalibrationFile, detector: Option<&DetectorIdentity>) {
        let curves = file.curves_with(detector.map(|detector| &detector.source_sha256));
        self.lent
            .extend(curves.filter(|(kind, _)| LENT.contains(kind)).map(|(&kind, &curve)| ((analyzer, kind), curve)));
    }

    pub fn covers(&self, kind: Kind) -> bool {
        self.curves.contains_key(&kind)
    }

    pub fn curve(&self, kind: Kind, signal: Signal) -> Option<Curve> {
        match signal.witness {
            Witness::LOCAL => self.curves.get(&kind).copied(),
            Witness { analyzer, .. } => self.lent.get(&(analyzer, kind)).copied(),
        }
    }

    pub fn probability(&self, kind: Kind, signal: Signal) -> Probability {
        let Signal { margin, detector, rise, witness } = signal;
        let faint = matches!(kind, Kind::Fire | Kind::Animal);
        let credit = rise.filter(|_| faint).map_or(0.0, |rise| ((rise - CREDITED_RISE) / 2.0).clamp(0.0, 1.0));
        match self.curve(kind, signal) {
            // A yes counts in full only against a no for the quiet view.
            _ if witness.stated => STATED.at(rise.map_or(margin, |rise| margin.min(rise - MAX_LOG_ODDS)), 0.0),
            Some(curve) => curve
                .at(margin + credit, detector.unwrap_or(0.0))
                .min(rise.map_or(Probability(1.0), |rise| RISE.at(rise, 0.0))),
            // A rise that only reaches "probably not" is no evidence.
            None => WIDE_RISE.at(rise.unwrap_or(margin - UNKNOWN_QUIET_MARGIN).min(margin + 2.0), 0.0),
        }
    }

    /// Whether a pass over the quiet view could make this a yes, or at least leave it in doubt.
    pub fn is_possible(&self, kind: Kind, signal: Signal) -> bool {
        self.probability(kind, Signal { rise: Some(f32::MAX), ..signal }).0 > 0.5
    }
}
