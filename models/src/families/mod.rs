//! The architectures, each written once and shaped by its config.

mod detr;
mod llama;
mod resnet;
mod siglip;
mod smolvlm;
mod tiling;

pub(crate) use detr::Detr;
pub(crate) use smolvlm::{Piece, SmolVlm};
pub use tiling::Detail;
