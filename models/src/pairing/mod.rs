//! Whether a decoder and a projector belong together. Their shapes are checked as they are opened.

mod releases;
mod sight;

pub(crate) use releases::check_releases;
pub(crate) use sight::{REVISION, check_sight};
