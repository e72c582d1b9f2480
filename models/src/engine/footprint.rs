//! The memory that a model will take, worked out without reading its weights.

use super::prefill::CHUNK;
use crate::families::Network;
use crate::pack::{Blob, Form, Part, Recipe, Weights};
use crate::{Error, Pack, Result};

/// The program itself, and what its allocator keeps.
const PROGRAM_BYTES: usize = 40 << 20;
/// The tokenizer's tables, and the text that they are parsed from.
const BYTES_PER_WORD: usize = 600;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    pub weights: u64,
    /// For the program, the tokenizer and the layers' results.
    pub working: u64,
    /// For each token of a prompt or an answer.
    pub per_token: u64,
}

/// Adds up the sizes of the tensors that a model asks for, and gives it none of them.
struct Scales<'a> {
    files: &'a mut dyn Weights,
    size: &'a mut dyn FnMut(&Recipe) -> Result<usize>,
    total: usize,
}

impl Weights for Scales<'_> {
    fn file(&mut self, part: Part, name: &str) -> Result<Vec<u8>> {
        self.files.file(part, name)
    }

    fn tensor(&mut self, recipe: &Recipe) -> Result<Blob> {
        let bytes = (self.size)(recipe)?;
        self.total += if recipe.form == Form::Table { 0 } else { bytes };
        Ok(Blob::default())
    }

    fn fault(&self, cause: String) -> Error {
        self.files.fault(cause)
    }
}

impl Footprint {
    /// The least context that is of use: a tile and all the questions about it.
    pub const LEAST_CONTEXT: usize = 1024;

    pub fn of(pack: &Pack) -> Result<Self> {
        Self::measure(&mut &*pack, &mut |recipe| pack.bytes_of(recipe.name()))
    }

    /// Of the model that `files` describe, whose tensors take `size` each.
    pub(crate) fn measure(files: &mut dyn Weights, size: &mut dyn FnMut(&Recipe) -> Result<usize>) -> Result<Self> {
        let mut scales = Scales { files, size, total: 0 };
        let Network { text, vision } = Network::assemble(&mut scales)?;
        let (layout, float) = (&text.layout, size_of::<f32>());
        let features = vision.depth() * layout.width * float;
        let decoding = CHUNK * (2 * features + (2 * layout.heads.row_width() + 2 * layout.inner) * float);
        let cache = layout.layers * 2 * layout.heads.keys * layout.heads.size * size_of::<half::f16>();
        Ok(Self {
            weights: scales.total as u64,
            working: (PROGRAM_BYTES + layout.tokens * BYTES_PER_WORD + decoding.max(vision.working_bytes())) as u64,
            per_token: (cache + features) as u64,
        })
    }

    /// With the least context.
    pub fn least(self) -> u64 {
        self.weights + self.working + Self::LEAST_CONTEXT as u64 * self.per_token
    }

    pub fn least_mb(self) -> u64 {
        self.least().div_ceil(1_000_000)
    }

    /// The tokens that `bytes` leave room for.
    pub fn context_within(self, bytes: u64) -> usize {
        (bytes.saturating_sub(self.weights + self.working) / self.per_token) as usize
    }
}
