//! Vision-language models: fetching and packing them, their layers and families, and generation.
//!
//! `catalog → library → pack → layers → families → engine`

pub mod catalog;
mod engine;
mod error;
mod families;
mod layers;
mod library;
mod pack;

pub use engine::{
    Answers, Completion, Cost, Finish, Image, Message, Model, Part, Rendering, Role, Sampling, Token, TokenChance,
};
pub use error::{Error, Result};
pub use families::Detail;
pub use library::{Hub, Library, Progress};
pub use pack::{Identity, Pack};
