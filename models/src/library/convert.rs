//! Quantizing a source into a pack, by building the model and storing each thing that it asks for.

use std::path::Path;

use half::f16;
use half::vec::HalfFloatVecExt;
use watchpost_kernels::{Block, BlockMatrix, Coding, Cpu, HalfMatrix, Matrix};

use super::Progress;
use super::plan::{Plan, Precision};
use super::probe::Inputs;
use crate::catalog::Job;
use crate::engine::Vocabulary;
use crate::families::{Detr, Network};
use crate::pack::{Blob, Encoding, Form, Origin, Part, Recipe, Weights, Writer};
use crate::{Error, Pack, Result};

struct Converter<'a> {
    plan: Plan<'a>,
    writer: Writer,
    inputs: &'a Inputs,
    cpu: &'a Cpu,
    /// Takes the number of weights just stored.
    progress: &'a mut dyn FnMut(usize),
}

/// The tensors of `recipe` as one, from what `read` gives for each: `per_output` items for each of its outputs.
fn stacked<T: Copy + Default>(
    recipe: &Recipe,
    per_output: usize,
    read: impl Fn(&str) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut tensors = recipe.sources.iter().map(|(name, _)| read(name)).collect::<Result<Vec<_>>>()?;
    Ok(match (&recipe.form, &mut tensors[..]) {
        (Form::Gated, [gate, up]) => Matrix::interleave(gate, up, per_output),
        (_, [only]) => std::mem::take(only),
        _ => tensors.concat(),
    })
}

impl Converter<'_> {
    /// The factor that a frozen batch norm applies to each channel, and the mean that it first removes.
    fn batch_norm(&self, name: &str, channels: usize) -> Result<(Vec<f32>, Vec<f32>)> {
        const EPSILON: f32 = 1e-5;
        let field = |field| {
            let name = format!("{name}.{field}");
            self.plan.source.storage(&name, channels, 1).and_then(|_| self.plan.source.floats(&name))
        };
        let (weights, variances) = (field("weight")?, field("running_var")?);
        let gains = weights.iter().zip(variances).map(|(weight, variance)| weight / (variance + EPSILON).sqrt());
        Ok((gains.collect(), field("running_mean")?))
    }

    fn floats(&self, recipe: &Recipe) -> Result<Vec<f32>> {
        let (values, inputs) = (stacked(recipe, recipe.inputs, |name| self.plan.source.floats(name))?, recipe.inputs);
        Ok(match &recipe.form {
            Form::Convolution { side, norm } => {
                let (gains, _) = self.batch_norm(norm, recipe.sources[0].1)?;
                let (pixels, channels) = (side * side, inputs / (side * side));
                let reordered = |(row, gain): (&[f32], f32)| -> Vec<f32> {
                    (0..inputs).map(|at| gain * row[at % channels * pixels + at / channels]).collect()
                };
                values.chunks(inputs).zip(gains).flat_map(reordered).collect()
            }
            Form::NormBias { norm } => {
                let (gains, means) = self.batch_norm(norm, values.len())?;
                values.iter().zip(gains).zip(means).map(|((bias, gain), mean)| bias - gain * mean).collect()
            }
            Form::Patches { frames } => {
                let pixels = inputs / (3 * frames);
                let summed = |colour: &[f32]| {
                    (0..pixels).map(|at| colour[at..].iter().step_by(pixels).sum()).collect::<Vec<_>>()
                };
                values.chunks(frames * pixels).flat_map(summed).collect()
            }
            _ => values,
        })
    }

    fn store(&mut self, recipe: &Recipe, encoding: Encoding) -> Result<()> {
        let (source, name, inputs) = (self.plan.source, recipe.name(), recipe.inputs);
        let values = match encoding {
            Encoding::Blocks(coding) if coding != Coding::ROUNDED => {
                let blocks = stacked(recipe, inputs / Block::WEIGHTS, |name| source.blocks(name))?;
                return self.writer.add(
                    recipe.part,
                    name,
                    encoding,
                    BlockMatrix::pack(coding, &blocks, inputs).bytes(),
                );
            }
            Encoding::Rows(storage) if storage == source.storage(name, recipe.sources[0].1, inputs)? => {
                return self.writer.add(recipe.part, name, encoding, &source.bytes(name)?);
            }
            _ => self.floats(recipe)?,
        };
        let mut add = |bytes: &[u8]| self.writer.add(recipe.part, name, encoding, bytes);
        match (encoding, &recipe.form) {
            (Encoding::Blocks(_), _) => {
                add(self.cpu.round_to_blocks(&values, inputs, &self.inputs.samples(name)?).bytes())
            }
            (Encoding::Rows(storage), _) => add(&storage.narrow(values)?),
            (_, Form::Linear | Form::Gated | Form::Convolution { .. }) => {
                add(self.cpu.pack(&values, inputs, self.inputs.peaks(name)).bytes())
            }
            (_, Form::Patches { frames }) => add(HalfMatrix::pack(&values, inputs / frames).bytes()),
            (_, Form::Table) => add(bytemuck::cast_slice(&Vec::<f16>::from_f32_slice(&values))),
            (_, Form::Floats | Form::NormBias { .. }) => add(bytemuck::cast_slice(&values)),
        }
    }
}

impl Weights for Converter<'_> {
    fn file(&mut self, part: Part, name: &str) -> Result<Vec<u8>> {
        let bytes = self.plan.source.document(name)?;
        if !self.writer.has(name) {
            self.writer.add(part, name, Encoding::Usual, &bytes)?;
        }
        Ok(bytes)
    }

    fn tensor(&mut self, recipe: &Recipe) -> Result<Blob> {
        self.store(recipe, self.plan.encoding(recipe)?)?;
        (self.progress)(recipe.sources.iter().map(|(_, outputs)| outputs * recipe.inputs).sum());
        Ok(Blob::default())
    }

    fn fault(&self, cause: String) -> Error {
        self.plan.source.fault(cause)
    }
}

impl Plan<'_> {
    /// Writes the pack at `path`. Scratch files go beside it.
    pub fn convert(
        self,
        job: Job,
        origin: &Origin,
        path: &Path,
        cpu: &Cpu,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Pack> {
        if job == Job::Describe {
            // What an earlier try left would count against the room.
            let _ = std::fs::remove_file(path);
            self.check_room(path.parent().unwrap_or(path))?;
        }
        let passes = if job == Job::Describe { 2 } else { 1 };
        let (mut done, total) = (0, passes * self.source.tensors().map(|(.., count)| count as u64).sum::<u64>());
        let mut write = |plan: Plan, inputs: &Inputs, progress: &mut dyn FnMut(Progress)| {
            let progress = &mut |count| {
                done += count as u64;
                progress(Progress::Quantizing { done, total });
            };
            let mut converter = Converter { plan, writer: Writer::create(path)?, inputs, cpu, progress };
            match job {
                Job::Describe => {
                    Vocabulary::assemble(&mut converter).and_then(|_| Network::assemble(&mut converter).map(drop))
                }
                Job::Detect => Detr::assemble(&mut converter).map(drop),
            }?;
            converter.writer.finish(origin.clone(), plan.quantization())
        };
        write(Plan { precision: Precision::Int8, ..self }, &Inputs::default(), progress)?;
        if passes == 2 {
            let rounded = |recipe: &Recipe| {
                self.encoding(recipe).is_ok_and(|encoding| encoding == Encoding::Blocks(Coding::ROUNDED))
            };
            // The draft is unmapped by the end of this statement, before its file is written again.
            let inputs = Inputs::probe(&Pack::open(path)?, &rounded, cpu, progress)?;
            write(self, &inputs, progress)?;
        }
        Pack::open(path)
    }
}
