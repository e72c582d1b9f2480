//! The eyes of Qwen3-VL: an encoder that takes a picture whole at its own size and shape, and whose middle layers
//! feed the decoder's first ones.

use candle_core::Tensor;
use serde::Deserialize;
use watchpost_kernels::pixels::{Interpolation, Normalization, Rect, Size, View};
use watchpost_kernels::{Cpu, Rotary};

use super::encoder::{self, Layer, Names, Shape};
use super::network::{Detail, Piece, Vision, sizes_are_sound, unsound};
use crate::layers::{Linear, Loader, Norm, PatchEmbedding};
use crate::pack::{Part, Weights};
use crate::{Error, Result};

const NAMES: Names = Names {
    norms: ["norm1", "norm2"],
    projections: &["attn.qkv"],
    output: "attn.proj",
    mlp: ["mlp.linear_fc1", "mlp.linear_fc2"],
};
const EPSILON: f32 = 1e-6;
const ROPE_BASE: f64 = 10_000.0;
/// As many pixels as a 512x512 tile, and as a 1080p frame. Attention's cost grows with the square of these.
const LOW_TOKENS: usize = 256;
const HIGH_TOKENS: usize = 2048;
const MAX_ASPECT: usize = 200;

#[derive(Deserialize)]
struct Document {
    vision_config: Config,
}

#[derive(Deserialize)]
struct Config {
    depth: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_heads: usize,
    num_position_embeddings: usize,
    patch_size: usize,
    spatial_merge_size: usize,
    temporal_patch_size: usize,
    deepstack_visual_indexes: Vec<usize>,
}

#[derive(Deserialize)]
struct Preprocessing {
    size: Areas,
    image_mean: [f32; 3],
    image_std: [f32; 3],
}

/// In pixels, whatever the keys say.
#[derive(Deserialize)]
struct Areas {
    #[serde(rename = "shortest_edge")]
    least: usize,
    #[serde(rename = "longest_edge")]
    most: usize,
}

/// Turns each square of patches into one of the decoder's rows.
struct Merger {
    /// For each patch apart. Without it, the norm is of the whole square and is part of `up`.
    norm: Option<Norm>,
    up: Linear,
    down: Linear,
}

impl Merger {
    fn new(loader: &mut Loader, norm_width: usize, square: usize, text_width: usize) -> Result<Self> {
        let norm = Norm::layer(loader, "norm", norm_width, EPSILON)?;
        // The reference has the exact GELU here, which differs from the tanh form far less than 8 bits resolve.
        let up = Linear::biased(loader, &[("linear_fc1", square)], square)?.then_gelu();
        let down = Linear::biased(loader, &[("linear_fc2", text_width)], square)?;
        Ok(if norm_width == square {
            Self { norm: None, up: up.after(norm), down }
        } else {
            Self { norm: Some(norm), up, down }
        })
    }

    fn forward(&self, cpu: &Cpu, hidden: &Tensor, grid: Size, side: usize) -> Result<Tensor> {
        let hidden = self.norm.as_ref().map_or_else(|| Ok(hidden.clone()), |norm| norm.forward(cpu, hidden))?;
        self.down.forward(cpu, &self.up.forward(cpu, &encoder::merge_squares(&hidden, grid, side)?)?)
    }
}

pub struct Qwen3Vl {
    config: Config,
    preprocessing: Preprocessing,
    shape: Shape,
    embedding: PatchEmbedding,
    /// Each with the merger that reads its output, if any does.
    layers: Vec<(Layer, Option<Merger>)>,
    merger: Merger,
}

impl Qwen3Vl {
    pub fn assemble(weights: &mut dyn Weights, text_width: usize) -> Result<Self> {
        let Document { vision_config: config } = weights.json(Part::Weights, "config.json")?;
        let preprocessing: Preprocessing = weights.json(Part::Preprocessing, "preprocessor_config.json")?;
        let Config { hidden_size: width, intermediate_size: inner, num_heads: heads, patch_size: patch, .. } = config;
        let Config { num_position_embeddings: places, spatial_merge_size: side, temporal_patch_size: frames, .. } =
            config;
        if !(sizes_are_sound(&[width, inner, heads, patch, places, side, frames])
            && patch * side <= 256
            && width.is_multiple_of(4 * heads)
            && places == places.isqrt().pow(2)
            && config.deepstack_visual_indexes.is_sorted_by(|a, b| a < b))
        {
            return Err(unsound(weights));
        }
        let (shape, square) = (Shape { width, inner, heads, epsilon: EPSILON }, width * side * side);
        let mut loader = Loader::new(weights, Part::Projector);
        let loader = &mut loader.within("model.visual");
        let embedding = PatchEmbedding::new(loader, ["patch_embed.proj", "pos_embed"], places, width, patch, frames)?;
        let layer = |index| {
            let layer = Layer::new(&mut loader.within(format_args!("blocks.{index}")), &NAMES, shape)?;
            let merger = config.deepstack_visual_indexes.iter().position(|&deep| deep == index).map(|number| {
                Merger::new(
                    &mut loader.within(format_args!("deepstack_merger_list.{number}")),
                    square,
                    square,
                    text_width,
                )
            });
            Ok((layer, merger.transpose()?))
        };
        let layers = (0..config.depth).map(layer).collect::<Result<_>>()?;
        let merger = Merger::new(&mut loader.within("merger"), width, square, text_width)?;
        Ok(Self { config, preprocessing, shape, embedding, layers, merger })
    }

    /// The pixels along one side of a token.
    fn token_side(&self) -> usize {
        self.config.patch_size * self.config.spatial_merge_size
    }

    /// The grid of tokens nearest to `size` within the areas allowed, by the reference's arithmetic.
    fn tokens_for(&self, size: Size, most_tokens: usize) -> Size {
        let (side, token_area) = (self.token_side() as f64, self.token_side().pow(2));
        let most = self.preprocessing.size.most.clamp(token_area, most_tokens * token_area);
        let least = self.preprocessing.size.least.clamp(1, most);
        let each = |count: &dyn Fn(f64) -> f64| Size {
            width: count(size.width as f64) as usize,
            height: count(size.height as f64) as usize,
        };
        let nearest = each(&|length| (length / side).round_ties_even());
        if nearest.area() * token_area > most {
            let shrink = (size.area() as f64 / most as f64).sqrt();
            each(&|length| (length / shrink / side).floor().max(1.0))
        } else if nearest.area() * token_area < least {
            let growth = (least as f64 / size.area() as f64).sqrt();
            each(&|length| (length * growth / side).ceil())
        } else {
            nearest
        }
    }

    /// The learned square of positions, stretched over `grid` from corner to corner.
    fn positions(&self, grid: Size) -> Result<Vec<f32>> {
        let (table, side, width) =
            (self.embedding.positions()?, self.config.num_position_embeddings.isqrt(), self.shape.width);
        let neighbours = |index: usize, count: usize| {
            let place = (index * (side - 1)) as f32 / (count - 1).max(1) as f32;
            [(place as usize, 1.0 - place.fract()), ((place as usize + 1).min(side - 1), place.fract())]
        };
        let mut rows = vec![0.0; grid.area() * width];
        for (patch, row) in rows.chunks_mut(width).enumerate() {
            for (y, down) in neighbours(patch / grid.width, grid.height) {
                for (x, across) in neighbours(patch % grid.width, grid.width) {
                    let learned = &table[(y * side + x) * width..];
                    row.iter_mut().zip(learned).for_each(|(sum, value)| *sum += down * across * value);
                }
            }
        }
        Ok(rows)
    }
}

impl Vision for Qwen3Vl {
    fn marker(&self) -> &'static str {
        "<|image_pad|>"
    }

    fn pieces(&self, crop: Rect, detail: Detail) -> Result<Vec<Piece>> {
        if crop.width.max(crop.height) > MAX_ASPECT * crop.width.min(crop.height) {
            return Err(Error::Request(format!("a picture may be at most {MAX_ASPECT} times as long as it is wide")));
        }
        let tokens = self.tokens_for(crop.size(), if detail == Detail::High { HIGH_TOKENS } else { LOW_TOKENS });
        let size = Size { width: tokens.width * self.token_side(), height: tokens.height * self.token_side() };
        let view = View { interpolation: Interpolation::Bicubic, ..View::resized(crop, size) };
        Ok(vec![Piece::Tile { view, tokens }])
    }

    fn normalization(&self) -> Normalization {
        Normalization::new(self.preprocessing.image_mean, self.preprocessing.image_std)
    }

    fn encode(&self, cpu: &Cpu, tile: &Tensor) -> Result<Vec<Tensor>> {
        let ((patches, grid), side) = (encoder::patches(tile, self.config.patch_size)?, self.config.spatial_merge_size);
        let hidden = self.embedding.forward(cpu, &patches, self.positions(grid)?)?;
        let rates = Rotary::rates(self.shape.heads().size / 4, ROPE_BASE);
        let turns: Vec<_> = (0..2).flat_map(|axis| rates.clone().map(move |rate| (axis, rate))).collect();
        let rotary = Rotary::new((0..grid.area()).map(|patch| [patch / grid.width, patch % grid.width]), &turns);
        let mut features = Vec::new();
        for (layer, merger) in &self.layers {
            layer.forward(cpu, &hidden, Some(&rotary))?;
            features.extend(merger.as_ref().map(|merger| merger.forward(cpu, &hidden, grid, side)).transpose()?);
        }
        features.insert(0, self.merger.forward(cpu, &hidden, grid, side)?);
        Ok(features)
    }

    fn depth(&self) -> usize {
        1 + self.layers.iter().filter(|(_, merger)| merger.is_some()).count()
    }

    fn working_bytes(&self) -> usize {
        self.shape.working_bytes(HIGH_TOKENS * self.config.spatial_merge_size.pow(2))
    }
}
