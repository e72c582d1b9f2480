//! From margins to claims, a verdict and words. Nothing is asserted here that a calibrated probability does not back.

mod calibration;
mod claim;
mod findings;
mod wording;

pub use calibration::{Calibration, Curve, signal};
pub use claim::{Answer, Claim, Layer, Probability};
pub use findings::{Findings, Sighting, Standard, Verdict};
pub use wording::Words;
