//! The eyes of SmolVLM and SmolVLM2: a SigLIP encoder and a pixel-shuffle projector.

use candle_core::Tensor;
use serde::Deserialize;
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Normalization, Rect, Size};

use super::encoder::{self, Layer, Names, Shape};
use super::network::{Detail, Piece, Vision, sizes_are_sound, unsound};
use super::tiling;
use crate::Result;
use crate::layers::{Linear, Loader, Norm, PatchEmbedding};
use crate::pack::{Part, Weights};

const NAMES: Names = Names {
    norms: ["layer_norm1", "layer_norm2"],
    projections: &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    output: "self_attn.out_proj",
    mlp: ["mlp.fc1", "mlp.fc2"],
};

#[derive(Deserialize)]
struct Config {
    scale_factor: usize,
    vision_config: Siglip,
}

#[derive(Deserialize)]
#[serde(default)]
struct Siglip {
    hidden_size: usize,
    image_size: usize,
    patch_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
}

/// Saved configs leave out whatever equals these.
impl Default for Siglip {
    fn default() -> Self {
        Self {
            hidden_size: 1152,
            image_size: 224,
            patch_size: 32,
            intermediate_size: 3072,
            num_hidden_layers: 12,
            num_attention_heads: 16,
            layer_norm_eps: 1e-6,
        }
    }
}

pub struct SmolVlm {
    tiling: tiling::Config,
    shape: Shape,
    patch: usize,
    /// Patches along one side of a tile, and of a square that becomes one token.
    side: usize,
    scale: usize,
    embedding: PatchEmbedding,
    layers: Vec<Layer>,
    norm: Norm,
    projection: Linear,
}

impl SmolVlm {
    pub fn assemble(weights: &mut dyn Weights, text_width: usize) -> Result<Self> {
        let Config { scale_factor: scale, vision_config: config } = weights.json(Part::Weights, "config.json")?;
        let tiling: tiling::Config = weights.json(Part::Preprocessing, "preprocessor_config.json")?;
        let Siglip {
            hidden_size: width, intermediate_size: inner, patch_size: patch, num_attention_heads: heads, ..
        } = config;
        let side = config.image_size.checked_div(patch).unwrap_or(0);
        if !(sizes_are_sound(&[width, inner, patch, heads, side, scale])
            && tiling.fits(config.image_size)
            && width.is_multiple_of(heads)
            && side.is_multiple_of(scale))
        {
            return Err(unsound(weights));
        }
        let shape = Shape { width, inner, heads, epsilon: config.layer_norm_eps };
        let loader = &mut Loader::new(weights, Part::Projector);
        let tower = &mut loader.within("model.vision_model");
        let names = ["embeddings.patch_embedding", "embeddings.position_embedding"];
        let embedding = PatchEmbedding::new(tower, names, side * side, width, patch, 1)?;
        let layer = |index| Layer::new(&mut tower.within(format_args!("encoder.layers.{index}")), &NAMES, shape);
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let norm = Norm::layer(tower, "post_layernorm", width, shape.epsilon)?;
        let projection =
            Linear::new(loader, &[("model.connector.modality_projection.proj", text_width)], width * scale * scale)?;
        Ok(Self { tiling, shape, patch, side, scale, embedding, layers, norm, projection })
    }
}

impl Vision for SmolVlm {
    fn marker(&self) -> &'static str {
        "<image>"
    }

    fn pieces(&self, crop: Rect, detail: Detail) -> Result<Vec<Piece>> {
        const AROUND: &str = "<fake_token_around_image>";
        let (tiling, side) = (self.tiling.tiling(crop, detail), self.side / self.scale);
        let tile = |view| Piece::Tile { view, tokens: Size { width: side, height: side } };
        let (mut pieces, mut breaks) = (Vec::new(), "");
        for (row, views) in (1..).zip(tiling.grid) {
            for (column, view) in (1..).zip(views) {
                let new_row = if row > 1 && column == 1 { "\n" } else { "" };
                pieces.extend([Piece::Markup(format!("{new_row}{AROUND}<row_{row}_col_{column}>")), tile(view)]);
            }
            breaks = "\n\n";
        }
        let opening = Piece::Markup(format!("{breaks}{AROUND}<global-img>"));
        pieces.extend([opening, tile(tiling.whole), Piece::Markup(AROUND.into())]);
        Ok(pieces)
    }

    fn normalization(&self) -> Normalization {
        self.tiling.normalization()
    }

    fn encode(&self, cpu: &Cpu, tile: &Tensor) -> Result<Vec<Tensor>> {
        let (patches, grid) = encoder::patches(tile, self.patch)?;
        let hidden = self.embedding.forward(cpu, &patches, self.embedding.positions()?.to_vec())?;
        self.layers.iter().try_for_each(|layer| layer.forward(cpu, &hidden, None))?;
        let squares = encoder::merge_squares(&self.norm.forward(cpu, &hidden)?, grid, self.scale)?;
        Ok(vec![self.projection.forward(cpu, &squares)?])
    }

    fn depth(&self) -> usize {
        1
    }

    fn working_bytes(&self) -> usize {
        self.shape.working_bytes(self.side * self.side)
    }
}
