use candle_core::{Device, Tensor};
use half::f16;
use half::slice::HalfFloatSliceExt;
use watchpost_kernels::{Cpu, HalfMatrix};

use super::{Loader, op, values, wrong_size};
use crate::Result;
use crate::pack::{Blob, Form};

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
        Ok(Self { table: loader.stack(Form::HalfRows, &[(name, tokens)], "weight", width)?, tokens, width })
    }

    pub fn forward(&self, ids: &[u32]) -> Result<Tensor> {
        let table: &[f16] = values(&self.table, self.tokens * self.width)?;
        let mut rows = vec![0.0f32; ids.len() * self.width];
        for (row, &id) in rows.chunks_mut(self.width).zip(ids) {
            table.chunks(self.width).nth(id as usize).ok_or_else(wrong_size)?.convert_to_f32_slice(row);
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
    patches: usize,
    width: usize,
    inputs: usize,
}

impl PatchEmbedding {
    pub fn new(loader: &mut Loader, names: [&str; 2], patches: usize, width: usize, inputs: usize) -> Result<Self> {
        let [projection, positions] = names;
        Ok(Self {
            weights: loader.stack(Form::HalfPanels, &[(projection, width)], "weight", inputs)?,
            bias: loader.stack(Form::Floats, &[(projection, width)], "bias", 1)?,
            positions: loader.stack(Form::Floats, &[(positions, patches)], "weight", width)?,
            patches,
            width,
            inputs,
        })
    }

    pub fn forward(&self, cpu: &Cpu, patches: &Tensor) -> Result<Tensor> {
        let weights = HalfMatrix::from_bytes(self.weights.bytes(), self.width, self.inputs).ok_or_else(wrong_size)?;
        let bias: &[f32] = values(&self.bias, self.width)?;
        let mut rows = values::<f32>(&self.positions, self.patches * self.width)?.to_vec();
        for row in rows.chunks_mut(self.width) {
            row.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias);
        }
        let rows = Tensor::from_vec(rows, (self.patches, self.width), patches.device())?;
        op::accumulate("patches", patches, &rows, |patches, rows| cpu.half_linear_into(&weights, patches, rows))?;
        Ok(rows)
    }
}
