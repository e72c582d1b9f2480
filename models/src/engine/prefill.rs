//! Reading a prompt: encoding its tiles and running the decoder over it.

use std::time::{Duration, Instant};

use candle_core::{DType, Device, Tensor};
use watchpost_kernels::pixels::{Normalization, View};
use watchpost_kernels::{KvCache, Sight};

use super::prompt::{Content, Prompt, Slot};
use super::{Cost, Image, Model};
use crate::Result;
use crate::families::Tokens;

/// Tokens in one pass of the decoder: enough to repay reading the weights, few enough to bound memory.
pub(super) const CHUNK: usize = 480;

/// A run of slots that sees itself and the first `shared` slots of all, and no others.
pub(super) struct Branch {
    pub shared: usize,
    pub end: usize,
}

pub(super) struct Prefilled {
    pub cache: Vec<KvCache>,
    /// What follows each branch.
    pub logits: Vec<Vec<f32>>,
    pub cost: Cost,
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    *total += began.elapsed();
    result
}

impl Model {
    /// The slots of `prompt` are those of `branches`, one after another.
    pub(super) fn prefill(&self, prompt: Prompt, branches: &[Branch]) -> Result<Prefilled> {
        let Prompt { slots, tiles, renderings, .. } = prompt;
        let visual_tokens = slots.iter().filter(|slot| matches!(slot.content, Content::Tile { .. })).count();
        let mut cost = Cost { renderings, visual_tokens, input_tokens: slots.len(), ..Cost::default() };
        let mut features = Vec::new();
        for (image, view) in &tiles {
            let _span = tracing::debug_span!("encode").entered();
            let tile = timed(&mut cost.preprocess, || self.render(image, view))?;
            features.push(timed(&mut cost.encode, || self.network.vision.encode(&self.cpu, &tile))?);
        }

        let _span = tracing::debug_span!("prefill", tokens = slots.len()).entered();
        let began = Instant::now();
        let (mut cache, mut logits) = (self.network.text.empty_cache(), Vec::new());
        let chunk = slots.len().div_ceil(slots.len().div_ceil(CHUNK));
        for (first, slots) in (0..).step_by(chunk).zip(slots.chunks(chunk)) {
            let sight = |row: usize| {
                let token = first + row;
                let index = branches.partition_point(|branch| branch.end <= token);
                let start = branches[..index].last().map_or(0, |earlier| earlier.end);
                Sight { row, shared: branches[index].shared, own: start..token + 1 }
            };
            let sights: Vec<Sight> = (0..slots.len()).map(sight).collect();
            let wanted: Vec<Sight> = sights
                .iter()
                .filter(|sight| branches.iter().any(|branch| branch.end == sight.own.end))
                .cloned()
                .collect();
            logits.extend(self.network.text.forward(
                &self.cpu,
                &mut cache,
                self.embed(slots, &features)?,
                &sights,
                &wanted,
            )?);
        }
        cost.prefill = began.elapsed();
        Ok(Prefilled { cache, logits, cost })
    }

    /// The normalized pixels of one tile.
    fn render(&self, image: &Image, view: &View) -> Result<Tensor> {
        let normalization = Normalization { levels: image.levels, ..self.network.vision.normalization() };
        let pixels = self.cpu.resample(&image.picture, view, normalization);
        Ok(Tensor::from_vec(pixels, (view.window.height, 3, view.window.width), &Device::Cpu)?)
    }

    /// `features` holds what each tile was encoded to.
    pub(super) fn embed(&self, slots: &[Slot], features: &[Vec<Tensor>]) -> Result<Tokens> {
        let text = &self.network.text;
        let rows = |depth: usize| {
            let row = |slot: &Slot| match slot.content {
                Content::Token(id) if depth == 0 => text.embedding.forward(&[id]),
                Content::Token(_) => Ok(Tensor::zeros((1, text.layout.width), DType::F32, &Device::Cpu)?),
                Content::Tile { tile, row } => Ok(features[tile][depth].narrow(0, row, 1)?),
            };
            Ok(Tensor::cat(&slots.iter().map(row).collect::<Result<Vec<_>>>()?, 0)?)
        };
        Ok(Tokens {
            hidden: rows(0)?,
            additions: (1..features.first().map_or(0, Vec::len)).map(rows).collect::<Result<_>>()?,
            positions: slots.iter().map(|slot| slot.position).collect(),
        })
    }
}
