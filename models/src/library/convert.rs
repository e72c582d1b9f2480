//! Quantizing a checkpoint into a pack, by building the model and storing each thing that it asks for.

use std::collections::HashMap;
use std::path::Path;

use half::f16;
use half::vec::HalfFloatVecExt;
use watchpost_kernels::{Cpu, HalfMatrix, Matrix};

use super::Progress;
use super::checkpoint::{Checkpoint, WEIGHTS_FILE};
use super::probe::probe;
use crate::catalog::Entry;
use crate::engine::Vocabulary;
use crate::families::SmolVlm;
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
            (_, [only]) => std::mem::take(only),
            _ => tensors.concat(),
        };
        let peaks = self.peaks.get(recipe.name()).map(Vec::as_slice);
        let mut add = |bytes: &[u8]| self.writer.add(*part, recipe.name(), bytes);
        match form {
            Form::Int8 | Form::Gated => add(self.cpu.pack(&values, *inputs, peaks).bytes()),
            Form::HalfPanels => add(HalfMatrix::pack(&values, *inputs).bytes()),
            Form::HalfRows => add(bytemuck::cast_slice(&Vec::<f16>::from_f32_slice(&values))),
            Form::Floats => add(bytemuck::cast_slice(&values)),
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
    let mut write = |pass: u64, peaks| {
        let progress = &mut |done, total| progress(Progress::Quantizing { done: (pass * total + done) / 2, total });
        let (checkpoint, writer) = (Checkpoint::open(folder)?, Writer::create(pack)?);
        let mut converter = Converter { checkpoint, writer, peaks, cpu, progress };
        Vocabulary::assemble(&mut converter)?;
        SmolVlm::assemble(&mut converter)?;
        let weights = entry.files.iter().find(|file| file.name == WEIGHTS_FILE);
        converter.writer.finish(Origin {
            name: entry.name.clone(),
            repository: entry.repository.clone(),
            revision: entry.revision.clone(),
            source_sha256: weights.map(|file| file.sha256.clone()).unwrap_or_default(),
        })
    };
    write(0, HashMap::new())?;
    // The draft is unmapped by the end of this statement, before its file is written again.
    let peaks = probe(&Pack::open(pack)?, cpu)?;
    write(1, peaks)
}
