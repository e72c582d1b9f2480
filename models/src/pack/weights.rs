//! How a model asks for its weights, whether they come from a pack or are on their way into one.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use memmap2::Mmap;
use serde::de::DeserializeOwned;

use super::Part;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Int8,
    /// 8-bit, with a gate and an up projection interleaved.
    Gated,
    /// 8-bit, with the channels last, and scaled by the batch norm of this name.
    Convolution {
        side: usize,
        norm: String,
    },
    /// What that batch norm adds.
    NormBias {
        norm: String,
    },
    HalfPanels,
    HalfRows,
    Floats,
}

/// One stored tensor, made of the checkpoint's tensors stacked along their outputs, and named after the first.
pub(crate) struct Recipe {
    pub part: Part,
    pub form: Form,
    /// Each one's name and number of outputs.
    pub sources: Vec<(String, usize)>,
    pub inputs: usize,
}

impl Recipe {
    pub fn name(&self) -> &str {
        &self.sources[0].0
    }
}

/// Bytes of a mapped pack.
#[derive(Clone, Default)]
pub(crate) struct Blob {
    pub(super) place: Option<(Arc<Mmap>, Range<usize>)>,
    /// Set while a model is converted, for the layer that owns these weights to fill in.
    pub peaks: Option<Peaks>,
}

/// The largest magnitude that each of a layer's inputs has taken.
pub(crate) type Peaks = Arc<Mutex<Vec<f32>>>;

impl Blob {
    pub fn bytes(&self) -> &[u8] {
        self.place.as_ref().map_or(&[], |(map, range)| &map[range.clone()])
    }
}

pub(crate) trait Weights {
    fn file(&mut self, part: Part, name: &str) -> Result<Vec<u8>>;
    fn tensor(&mut self, recipe: &Recipe) -> Result<Blob>;
    /// An error that blames this source.
    fn fault(&self, cause: String) -> Error;
}

impl dyn Weights + '_ {
    pub fn json<T: DeserializeOwned>(&mut self, part: Part, name: &str) -> Result<T> {
        serde_json::from_slice(&self.file(part, name)?).map_err(|cause| self.fault(format!("{name}: {cause}")))
    }
}
