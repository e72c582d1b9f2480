//! The architectures, each written once and shaped by its config.

mod llama;
mod siglip;
mod smolvlm;
mod tiling;

pub(crate) use smolvlm::{Piece, SmolVlm};
pub use tiling::Detail;
