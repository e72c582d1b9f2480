//! What the models are shown: which frame, which part of it, and whether it is fit to be read at all.

mod colour;
mod contrast;
mod crop;
pub mod encode;
mod export;
mod readability;
mod shot;

pub use colour::{has_colour, share_of_colour};
pub use contrast::levels;
pub use crop::{Framing, QUARTERS, crop_around};
pub use export::{Export, export, head_of};
pub use readability::{Clarity, Unreadable, is_corrupt, readability, readability_of_cells, sharpness};
pub use shot::{Shot, sha256};
