//! From what the looks saw to claims and a verdict. Nothing is asserted here that a probability does not back.

mod calibration;
mod citation;
mod claim;
mod findings;
mod ledger;
mod story;
#[cfg(test)]
pub(crate) mod tests;

pub use calibration::{Calibration, CalibrationFile, Curve, Signal};
pub use citation::{Backing, Citation, LocalEvidence};
pub use claim::{
    Answer, Association, Claim, ClaimRecord, Heading, Inference, Observation, Place, Probability, Standing,
};
pub use findings::{Detail, Findings, Sighting, Standard, Verdict};
pub use ledger::Ledger;
pub use story::{Change, Journey};
