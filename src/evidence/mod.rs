//! What the model is shown: which part of a frame, and whether the frame is fit to be read at all.

mod crop;
mod readability;

pub use crop::{crop_around, region_of};
pub use readability::{Unreadable, readability};
