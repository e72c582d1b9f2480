//! Quantizing a checkpoint into a pack, by building the model and storing each thing that it asks for.

use std::collections::HashMap;
use std::path::Path;

use half::f16;
use half::vec::HalfFloatVecExt;
use watchpost_kernels::{Cpu, HalfMatrix, Matrix};

use super::Progress;
use super::checkpoint::{Checkpoint, WEIGHTS_FILE};
use super::probe::probe;
use crate::catalog::{Entry, Job};
use crate::engine::Vocabulary;
use crate::families::{Detr, SmolVlm};
use crate::pack::{Blob, Form, Origin, Part, Recipe, Weights, Writer};
use crate::{Error, Pack, Result};

struct Converter<'a> {
    checkpoint: Checkpoint,
    writer: Writer,
    peaks: HashMap<String, Vec<f32>>,
    cpu: &'a Cpu,
    /// Takes the bytes read, and their total.
    progress: &'a mut dyn FnMut(u64, u64),
}

impl Converter<'_> {
    /// The factor that a frozen batch norm applies to each channel, and the mean that it first removes.
    fn batch_norm(&mut self, name: &str, channels: usize) -> Result<(Vec<f32>, Vec<f32>)> {
        const EPSILON: f32 = 1e-5;
        let mut field = |field| self.checkpoint.tensor(&format!("{name}.{field}"), channels, 1);
        let (weights, variances) = (field("weight")?, field("running_var")?);
        let gains = weights.iter().zip(variances).map(|(weight, variance)| weight / (variance + EPSILON).sqrt());
        Ok((gains.collect(), field("running_mean")?))
    }
}

impl Weights for Converter<'_> {
    fn file(&mut self, part: Part, name: &str) -> Result<Vec<u8>> {
        let bytes = self.checkpoint.file(name)?;
        self.writer.add(part, name, &bytes)?;
        Ok(bytes)
    }

    fn tensor(&mut self, recipe: &Recipe) -> Result<Blob> {
        let Recipe { part, form, sources, inputs } = recipe;
        let tensors = sources.iter().map(|(name, outputs)| self.checkpoint.tensor(name, *outputs, *inputs));
        let mut tensors = tensors.collect::<Result<Vec<_>>>()?;
        let values = match (form, &mut tensors[..]) {
            (Form::Gated, [gate, up]) => Matrix::interleave(gate, up, *inputs),
            (Form::Convolution { side, norm }, [weights]) => {
                let (gains, _) = self.batch_norm(norm, sources[0].1)?;
                let (pixels, channels) = (side * side, inputs / (side * side));
                let reordered = |(row, gain): (&[f32], f32)| -> Vec<f32> {
                    (0..*inputs).map(|at| gain * row[at % channels * pixels + at / channels]).collect()
                };
                weights.chunks(*inputs).zip(gains).flat_map(reordered).collect()
            }
            (Form::NormBias { norm }, [bias]) => {
                let (gains, means) = self.batch_norm(norm, bias.len())?;
                bias.iter().zip(gains).zip(means).map(|((bias, gain), mean)| bias - gain * mean).collect()
            }
            (_, [only]) => std::mem::take(only),
            _ => tensors.concat(),
        };
        let peaks = self.peaks.get(recipe.name()).map(Vec::as_slice);
        let mut add = |bytes: &[u8]| self.writer.add(*part, recipe.name(), bytes);
        match form {
            Form::Int8 | Form::Gated | Form::Convolution { .. } => add(self.cpu.pack(&values, *inputs, peaks).bytes()),
            Form::HalfPanels => add(HalfMatrix::pack(&values, *inputs).bytes()),
            Form::HalfRows => add(bytemuck::cast_slice(&Vec::<f16>::from_f32_slice(&values))),
            Form::Floats | Form::NormBias { .. } => add(bytemuck::cast_slice(&values)),
        }?;
        (self.progress)(self.checkpoint.bytes_read, self.checkpoint.total_bytes());
        Ok(Blob::default())
    }

    fn fault(&self, cause: String) -> Error {
        self.checkpoint.fault(cause)
    }
}

/// Writes the pack for the files of `entry`, which are in `folder` and have been checked against their hashes.
pub fn convert(entry: &Entry, folder: &Path, pack: &Path, cpu: &Cpu, progress: &mut dyn FnMut(Progress)) -> Result<()> {
    let passes = if entry.job == Job::Describe { 2 } else { 1 };
    let mut write = |pass: u64, peaks| {
        let progress = &mut |done: u64, total: u64| {
            progress(Progress::Quantizing { done: total.min((pass * total + done) / passes), total })
        };
        let (checkpoint, writer) = (Checkpoint::open(folder)?, Writer::create(pack)?);
        let mut converter = Converter { checkpoint, writer, peaks, cpu, progress };
        match entry.job {
            Job::Describe => {
                Vocabulary::assemble(&mut converter).and_then(|_| SmolVlm::assemble(&mut converter).map(drop))
            }
            Job::Detect => Detr::assemble(&mut converter).map(drop),
        }?;
        let weights = entry.files.iter().find(|file| file.name == WEIGHTS_FILE);
        converter.writer.finish(Origin {
            name: entry.name.clone(),
            repository: entry.repository.clone(),
            revision: entry.revision.clone(),
            source_sha256: weights.map(|file| file.sha256.clone()).unwrap_or_default(),
        })
    };
    write(0, HashMap::new())?;
    if passes == 1 {
        return Ok(());
    }
    // The draft is unmapped by the end of this statement, before its file is written again.
    let peaks = probe(&Pack::open(pack)?, cpu)?;
    write(1, peaks)
}
