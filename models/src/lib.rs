//! Vision-language models and detectors: fetching and packing them, their layers and families, and generation.
//!
//! `source → pack → layers → families → engine, detector`, and a `library` that installs what the `catalog` or the
//! user names once its `pairing` holds.

pub mod catalog;
mod detector;
mod drawing;
mod engine;
mod error;
mod families;
mod layers;
mod library;
mod pack;
mod pairing;
mod source;

pub use detector::{Candidate, Detector, DetectorIdentity};
pub use engine::{
    Answers, Completion, Cost, Finish, Footprint, Image, Message, Model, Part, Penalties, Question, Rendering, Role,
    Sampling, Token, TokenChance,
};
pub use error::{Error, Result};
pub use families::Detail;
pub use library::{Hub, Library, Memory, Precision, Progress, convert_unchecked};
pub use pack::{Identity, Pack};
pub use source::Files;
