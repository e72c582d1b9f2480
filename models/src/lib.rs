//! Vision-language models and detectors: fetching and packing them, their layers and families, and generation.
//!
//! `catalog → library → pack → layers → families → engine, detector`

pub mod catalog;
mod detector;
mod engine;
mod error;
mod families;
mod layers;
mod library;
mod pack;

pub use detector::{Candidate, Detector, DetectorIdentity};
pub use engine::{
    Answers, Completion, Cost, Finish, Image, Message, Model, Part, Question, Rendering, Role, Sampling, Token,
    TokenChance,
};
pub use error::{Error, Result};
pub use families::Detail;
pub use library::{Hub, Library, Progress};
pub use pack::{Identity, Pack};
