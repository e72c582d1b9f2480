//! How each of a source's tensors will be stored, and what that adds up to. No weight is read.

use std::collections::{BTreeMap, BTreeSet};

use std::path::Path;

use serde::Deserialize;
use watchpost_kernels::{Block, Coding, Matrix};

use super::probe::SAMPLE_ROWS;
use crate::engine::{Footprint, Vocabulary};
use crate::families::Decoder;
use crate::pack::{Blob, Encoding, Form, Part, Recipe, Storage, Weights};
use crate::source::Source;
use crate::{Error, Result};

/// What a decoder's weights are rounded to, where they come with more bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    Int8,
    Int4,
}

#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub source: &'a Source,
    pub precision: Precision,
}

impl Weights for Plan<'_> {
    fn file(&mut self, _: Part, name: &str) -> Result<Vec<u8>> {
        self.source.document(name)
    }

    fn tensor(&mut self, recipe: &Recipe) -> Result<Blob> {
        self.encoding(recipe).map(|_| Blob::default())
    }

    fn fault(&self, cause: String) -> Error {
        self.source.fault(cause)
    }
}

impl Plan<'_> {
    /// Fails unless the source has the tensors that `recipe` asks for.
    pub fn encoding(&self, recipe: &Recipe) -> Result<Encoding> {
        let storages = recipe.sources.iter().map(|(name, outputs)| self.source.storage(name, *outputs, recipe.inputs));
        let storages = storages.collect::<Result<Vec<_>>>()?;
        let kept = storages[0].coding().filter(|&first| storages.iter().all(|other| other.coding() == Some(first)));
        let narrowed = self.precision == Precision::Int4 && recipe.part == Part::Weights;
        // Noise in the output layer goes straight into every margin, and rounding few bits again doubles theirs.
        let may_round =
            !recipe.name().starts_with(Decoder::HEAD) && storages.iter().all(|each| each.coding().is_none());
        Ok(match (&recipe.form, kept) {
            (Form::Linear | Form::Gated, Some(coding)) => Encoding::Blocks(coding),
            (Form::Linear | Form::Gated, None) if narrowed && may_round => Encoding::Blocks(Coding::ROUNDED),
            (Form::Table, _) if !storages[0].is_float() => Encoding::Rows(storages[0]),
            (Form::Table, _) if narrowed && recipe.inputs.is_multiple_of(Block::WEIGHTS) => {
                Encoding::Rows(Storage::Q8_0)
            }
            _ => Encoding::Usual,
        })
    }

    /// Checks every shape of a vision-language model, and that none of its tensors would be left out.
    pub fn survey(mut self) -> Result<Footprint> {
        if self.precision == Precision::Int4 && self.quantization() != "int4" {
            return Err(self.source.fault(format!("it is in {} already; leave out --bits", self.quantization())));
        }
        Vocabulary::assemble(&mut self)?;
        let (plan, mut used) = (self, BTreeSet::new());
        let footprint = Footprint::measure(&mut self, &mut |recipe| {
            let (encoding, inputs) = (plan.encoding(recipe)?, recipe.inputs);
            if inputs > Matrix::MAX_INPUTS {
                return Err(plan
                    .source
                    .tensor_fault(recipe.name(), format!("has more than {} inputs", Matrix::MAX_INPUTS)));
            }
            used.extend(recipe.sources.iter().map(|(name, _)| name.clone()));
            let outputs = recipe.sources.iter().map(|(_, outputs)| outputs).sum();
            Ok(match (encoding, &recipe.form) {
                (Encoding::Blocks(coding), _) => coding.bytes(outputs, inputs),
                (_, Form::Linear | Form::Gated) => Matrix::bytes(outputs, inputs),
                (_, Form::Patches { frames }) => outputs * inputs / frames * size_of::<half::f16>(),
                _ => outputs * inputs * size_of::<f32>(),
            })
        })?;
        match plan.source.tensors().find(|(name, ..)| !used.contains(*name) && !name.ends_with(".inv_freq")) {
            Some((name, ..)) => {
                Err(plan.source.tensor_fault(name, "has no place in the model that the config describes"))
            }
            None => Ok(footprint),
        }
    }

    /// Fails unless `folder` has room for an 8-bit pack, and for any samples that rounding to 4 bits takes.
    pub fn check_room(mut self, folder: &Path) -> Result<()> {
        let (plan, mut bytes) = (self, 0);
        Footprint::measure(&mut self, &mut |recipe| {
            let rows: usize = recipe.sources.iter().map(|(_, outputs)| outputs).sum();
            let samples = if plan.encoding(recipe)? == Encoding::Blocks(Coding::ROUNDED) { SAMPLE_ROWS } else { 0 };
            bytes += (rows * if recipe.form == Form::Table { 2 } else { 1 } + 2 * samples) * recipe.inputs;
            Ok(0)
        })?;
        let volume = rustix::fs::statvfs(folder).map_err(|cause| Error::file("read", folder)(cause.into()))?;
        let [needed_mb, free_mb] = [bytes as u64, volume.f_bavail * volume.f_frsize].map(|bytes| bytes / 1_000_000);
        if needed_mb <= free_mb { Ok(()) } else { Err(Error::NoRoom { path: folder.into(), needed_mb, free_mb }) }
    }

    /// The name that records and calibrations know these weights' precision by.
    pub fn quantization(&self) -> String {
        let mut counts = BTreeMap::<Storage, usize>::new();
        let decoder = self.source.tensors().filter(|(name, ..)| name.contains("_model.layers."));
        decoder.for_each(|(_, storage, count)| *counts.entry(storage).or_default() += count);
        match (counts.into_iter().max_by_key(|&(_, count)| count), self.precision) {
            (Some((storage, _)), _) if storage.coding().is_some() => format!("{storage:?}"),
            (_, Precision::Int8) => "int8".into(),
            (_, Precision::Int4) => "int4".into(),
        }
    }
}
