//! Fitting a calibration to labelled stills, and scoring it with the product's own validation.

mod fit;
mod labels;
mod replay;
mod score;

pub use fit::fit;
pub use labels::{Label, read_labels};
pub use replay::Recorded;
pub use score::{Score, cross_validate, score};

use crate::validation::Sighting;

pub struct Sample {
    pub label: Label,
    /// Empty for a picture that could not be read.
    pub sightings: Vec<Sighting>,
}
