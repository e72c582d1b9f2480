//! Reading a prompt: encoding its tiles and running the decoder over it.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use bytemuck::cast_slice;
use candle_core::{DType, Device, Tensor};
use watchpost_kernels::pixels::{Normalization, View};
use watchpost_kernels::{KvCache, Sight};

use super::prompt::{Content, Prompt, Slot};
use super::recall::Features;
use super::{Cost, Image, Message, Model};
use crate::Result;
use crate::families::Tokens;

/// Tokens in one pass of the decoder: enough to repay reading the weights, few enough to bound memory.
pub(super) const CHUNK: usize = 480;

/// A run of slots that sees itself and the first `shared` slots of all, and no others.
pub(super) struct Branch {
    pub shared: usize,
    pub end: usize,
}

/// Called between the tiles and the passes of a long prompt. It may do other work, or end the reading.
pub(super) type Pause<'a> = &'a mut dyn FnMut() -> ControlFlow<()>;

pub(super) fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    *total += began.elapsed();
    result
}

impl Model {
    /// None if `pause` ended it.
    pub(super) fn see(&self, prompt: &Prompt, cost: &mut Cost, pause: Pause) -> Result<Option<Vec<Features>>> {
        let mut tiles = Vec::new();
        for (image, view) in &prompt.tiles {
            if pause().is_break() {
                return Ok(None);
            }
            tiles.push(self.encode(image, view, cost)?);
        }
        Ok(Some(tiles))
    }

    fn encode(&self, image: &Image, view: &View, cost: &mut Cost) -> Result<Features> {
        let _span = tracing::debug_span!("encode").entered();
        let (vision, shape) = (&self.network.vision, [view.window.height, 3, view.window.width]);
        let normalization = Normalization { levels: image.levels, ..vision.normalization() };
        let (digest, pixels) = timed(&mut cost.preprocess, || {
            let pixels = self.cpu.resample(&image.picture, view, normalization);
            (blake3::Hasher::new().update(cast_slice(&pixels)).update(cast_slice(&shape)).finalize(), pixels)
        });
        let known = self.recall().take_tile(digest);
        let features = match known {
            Some(features) => features,
            None => {
                let tile = Tensor::from_vec(pixels, &shape, &Device::Cpu)?;
                Features { digest, rows: timed(&mut cost.encode, || vision.encode(&self.cpu, &tile))? }
            }
        };
        self.recall().keep_tile(features.clone());
        Ok(features)
    }

    /// What the decoder is given for `image`, token by token, and the work that took.
    pub fn features(&self, image: Image) -> Result<(Vec<f32>, Cost)> {
        let prompt = self.prompt(&[Message::about(&[image], "")])?;
        let (mut values, mut cost) = (Vec::new(), prompt.cost());
        for (image, view) in &prompt.tiles {
            values.extend(self.encode(image, view, &mut cost)?.rows[0].flatten_all()?.to_vec1::<f32>()?);
        }
        Ok((values, cost))
    }

    /// Adds to `cache` those of `slots` that it lacks, which are those of `branches`, one after another. Gives a row
    /// for the state after each branch, or none if `pause` ended it.
    pub(super) fn prefill(
        &self,
        (slots, tiles): (&[Slot], &[Features]),
        branches: &[Branch],
        cache: &mut [KvCache],
        cost: &mut Cost,
        pause: Pause,
    ) -> Result<Option<Tensor>> {
        let known = cache[0].tokens();
        let (slots, mut states) = (&slots[known..], Vec::new());
        let chunk = slots.len().div_ceil(slots.len().div_ceil(CHUNK));
        for (first, slots) in (known..).step_by(chunk).zip(slots.chunks(chunk)) {
            if pause().is_break() {
                return Ok(None);
            }
            let _span = tracing::debug_span!("prefill", tokens = slots.len()).entered();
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
            let read = || self.network.text.forward(&self.cpu, cache, self.embed(slots, tiles)?, &sights, &wanted);
            states.extend(timed(&mut cost.prefill, read)?);
        }
        Ok(Some(Tensor::cat(&states, 0)?))
    }

    pub(super) fn embed(&self, slots: &[Slot], tiles: &[Features]) -> Result<Tokens> {
        let text = &self.network.text;
        let rows = |depth: usize| {
            let row = |slot: &Slot| match slot.content {
                Content::Token(id) if depth == 0 => text.embedding.forward(&[id]),
                Content::Token(_) => Ok(Tensor::zeros((1, text.layout.width), DType::F32, &Device::Cpu)?),
                Content::Tile { tile, row } => Ok(tiles[tile].rows[depth].narrow(0, row, 1)?),
            };
            Ok(Tensor::cat(&slots.iter().map(row).collect::<Result<Vec<_>>>()?, 0)?)
        };
        Ok(Tokens {
            hidden: rows(0)?,
            additions: (1..tiles.first().map_or(0, |tile| tile.rows.len())).map(rows).collect::<Result<_>>()?,
            positions: slots.iter().map(|slot| slot.position).collect(),
        })
    }
}
