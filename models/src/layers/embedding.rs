use candle_core::{Device, Tensor};
use watchpost_kernels::{Cpu, HalfMatrix};

use super::{Loader, op, values, wrong_size};
use crate::Result;
use crate::pack::{Blob, Encoding, Form, Storage};

/// A small learned table, whole.
pub fn table(loader: &mut Loader, name: &str, rows: usize, width: usize) -> Result<Tensor> {
    let blob = loader.stack(Form::Floats, &[(name, rows)], "weight", width)?;
    // While a model is converted its blobs are empty, and it is never run.
    let values =
        if blob.bytes().is_empty() { vec![0.0f32; rows * width] } else { values(&blob, rows * width)?.to_vec() };
    Ok(Tensor::from_vec(values, (rows, width), &Device::Cpu)?)
}

pub struct TokenEmbedding {
    table: Blob,
    tokens: usize,
    width: usize,
}

impl TokenEmbedding {
    pub fn new(loader: &mut Loader, name: &str, tokens: usize, width: usize) -> Result<Self> {
        Ok(Self { table: loader.stack(Form::Table, &[(name, tokens)], "weight", width)?, tokens, width })
    }

    pub fn forward(&self, ids: &[u32]) -> Result<Tensor> {
        let storage = if let Encoding::Rows(storage) = self.table.encoding { storage } else { Storage::F16 };
        let row_bytes = storage.bytes(self.width).ok_or_else(wrong_size)?;
        let (table, mut rows) = (values::<u8>(&self.table, self.tokens * row_bytes)?, Vec::new());
        for &id in ids {
            storage.widen(table.chunks(row_bytes).nth(id as usize).ok_or_else(wrong_size)?, &mut rows)?;
        }
        Ok(Tensor::from_vec(rows, (ids.len(), self.width), &Device::Cpu)?)
    }
}

/// Projects patches of pixels and adds their learned positions. It stays in floats: 8 bits would lose the faint
/// detail of a dark patch beside its mean.
pub struct PatchEmbedding {
    weights: Blob,
    bias: Blob,
    positions: Blob,
    places: usize,
    width: usize,
    inputs: usize,
}

impl PatchEmbedding {
    /// A patch is `side` pixels square, and `frames` deep where the model also takes video.
    pub fn new(
        loader: &mut Loader,
        names: [&str; 2],
        places: usize,
        width: usize,
        side: usize,
        frames: usize,
    ) -> Result<Self> {
        let ([projection, positions], inputs) = (names, 3 * side * side);
        Ok(Self {
            weights: loader.stack(Form::Patches { frames }, &[(projection, width)], "weight", frames * inputs)?,
            bias: loader.stack(Form::Floats, &[(projection, width)], "bias", 1)?,
            positions: loader.stack(Form::Floats, &[(positions, places)], "weight", width)?,
            places,
            width,
            inputs,
        })
    }

    /// The learned row for each place.
    pub fn positions(&self) -> Result<&[f32]> {
        Ok(values(&self.positions, self.places * self.width)?)
    }

    /// `rows` holds each patch's position, and is added to.
    pub fn forward(&self, cpu: &Cpu, patches: &Tensor, mut rows: Vec<f32>) -> Result<Tensor> {
        let weights = HalfMatrix::from_bytes(self.weights.bytes(), self.width, self.inputs).ok_or_else(wrong_size)?;
        let bias: &[f32] = values(&self.bias, self.width)?;
        for row in rows.chunks_mut(self.width) {
            row.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias);
        }
        let rows = Tensor::from_vec(rows, (patches.dim(0)?, self.width), patches.device())?;
        op::accumulate("patches", patches, &rows, |patches, rows| cpu.half_linear_into(&weights, patches, rows))?;
        Ok(rows)
    }
}
