//! The architectures, each written once and shaped by its config.

mod decoder;
mod detr;
mod encoder;
mod network;
mod qwen3vl;
mod resnet;
mod smolvlm;
mod tiling;

pub(crate) use decoder::{Decoder, Position, Tokens};
pub(crate) use detr::Detr;
pub use network::Detail;
pub(crate) use network::{Family, Network, Piece};
