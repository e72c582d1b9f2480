//! How a model asks for its weights, whether they come from a pack or are on their way into one.

use std::ops::Range;
use std::sync::Arc;

use memmap2::Mmap;
use serde::de::DeserializeOwned;

use super::{Encoding, Part};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Linear,
    /// With a gate and an up projection interleaved.
    Gated,
    /// With the channels last, and scaled by the batch norm of this name.
    Convolution {
        side: usize,
        norm: String,
    },
    /// What that batch norm adds.
    NormBias {
        norm: String,
    },
    /// Halves, summed over the frames, since a still picture stands for each of them.
    Patches {
        frames: usize,
    },
    /// Rows to look up, of which few are ever read.
    Table,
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
    pub encoding: Encoding,
    /// Set while a model is converted.
    pub observer: Option<Observer>,
}

/// Is shown the rows that a layer's weights multiply.
pub(crate) type Observer = Arc<dyn Fn(&[f32]) -> Result<()> + Send + Sync>;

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
