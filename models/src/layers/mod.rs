//! The fused layers that models are written in. They take and give candle tensors of rows, and on the CPU they call
//! the kernels through candle's custom ops.

mod attention;
mod convolution;
mod embedding;
mod linear;
mod op;

pub use attention::{causal_attention, cross_attention, full_attention, norm_heads, turn_heads};
pub use convolution::{Convolution, FeatureMap};
pub use embedding::{PatchEmbedding, TokenEmbedding, table};
pub use linear::{Linear, Norm};

use crate::Result;
use crate::pack::{Blob, Form, Part, Recipe, Weights};

/// Takes the tensors under one name prefix from a source of weights.
pub struct Loader<'a> {
    weights: &'a mut dyn Weights,
    part: Part,
    prefix: String,
}

impl<'a> Loader<'a> {
    pub fn new(weights: &'a mut dyn Weights, part: Part) -> Self {
        Self { weights, part, prefix: String::new() }
    }

    pub fn within(&mut self, name: impl std::fmt::Display) -> Loader<'_> {
        Loader { weights: self.weights, part: self.part, prefix: format!("{}{name}.", self.prefix) }
    }

    fn name(&self, module: &str) -> String {
        format!("{}{module}", self.prefix)
    }

    /// Stacks the `field` tensors of several modules, each given with its number of outputs.
    fn stack(&mut self, form: Form, modules: &[(&str, usize)], field: &str, inputs: usize) -> Result<Blob> {
        let sources = modules.iter().map(|(name, outputs)| (format!("{}.{field}", self.name(name)), *outputs));
        self.weights.tensor(&Recipe { part: self.part, form, sources: sources.collect(), inputs })
    }
}

fn wrong_size() -> candle_core::Error {
    candle_core::Error::msg("a tensor in the pack does not have the size that the model's config gives")
}

/// The `count` values in `blob`.
fn values<T: bytemuck::Pod>(blob: &Blob, count: usize) -> candle_core::Result<&[T]> {
    bytemuck::try_cast_slice(blob.bytes()).ok().filter(|values| values.len() == count).ok_or_else(wrong_size)
}
