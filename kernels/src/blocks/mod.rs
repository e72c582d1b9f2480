//! Products with weights of 4 or 5 bits, which have a scale for each block of 32 inputs.
//!
//! These are the blocks of a GGUF file, kept as they are, since rounding 4 bits again would double their noise. The
//! rows are rounded to bytes in the same blocks, so the scales stand inside the loop.

mod matrix;
mod product;
mod round;
mod whiten;

pub use matrix::{Block, BlockMatrix, Coding};
pub(crate) use product::RowBlock;
