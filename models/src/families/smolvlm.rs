//! SmolVLM and SmolVLM2: a SigLIP encoder, a pixel-shuffle projector and a Llama decoder.

use candle_core::{Device, Tensor};
use serde::Deserialize;
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Levels, Normalization, Picture, Rect, View};

use super::llama::{self, Llama};
use super::siglip::{self, Siglip};
use super::tiling::{self, Detail};
use crate::Result;
use crate::layers::{Linear, Loader};
use crate::pack::{Part, Weights};

#[derive(Deserialize)]
struct Config {
    scale_factor: usize,
    text_config: llama::Config,
    vision_config: siglip::Config,
}

/// What stands in a prompt for an image.
pub enum Piece {
    /// Text in which special tokens count.
    Markup(String),
    Tile(View),
}

pub struct SmolVlm {
    config: Config,
    tiling: tiling::Config,
    vision: Siglip,
    projection: Linear,
    pub text: Llama,
}

impl SmolVlm {
    /// What the chat template writes for an image.
    pub const IMAGE_MARKER: &str = "<image>";

    pub fn assemble(weights: &mut dyn Weights) -> Result<Self> {
        let config: Config = weights.json(Part::Weights, "config.json")?;
        let tiling: tiling::Config = weights.json(Part::Preprocessing, "preprocessor_config.json")?;
        let Config { scale_factor, text_config, vision_config } = &config;
        let sound = text_config.is_sound() && vision_config.is_sound() && tiling.fits(vision_config.image_size);
        if !sound || !vision_config.side().is_multiple_of(*scale_factor) {
            return Err(weights.fault("the sizes in its config do not fit together".into()));
        }
        let text = Llama::new(&mut Loader::new(weights, Part::Weights), "model.text_model", text_config)?;
        let loader = &mut Loader::new(weights, Part::Projector);
        let vision = Siglip::new(&mut loader.within("model.vision_model"), vision_config)?;
        let projection = [("model.connector.modality_projection.proj", text_config.hidden_size)];
        let projection = Linear::new(loader, &projection, vision_config.hidden_size * scale_factor.pow(2))?;
        Ok(Self { config, tiling, vision, projection, text })
    }

    pub fn context(&self) -> usize {
        self.config.text_config.max_position_embeddings
    }

    pub fn tokens_per_tile(&self) -> usize {
        (self.config.vision_config.side() / self.config.scale_factor).pow(2)
    }

    pub fn pieces(&self, crop: Rect, detail: Detail) -> Vec<Piece> {
        const AROUND: &str = "<fake_token_around_image>";
        let tiling = self.tiling.tiling(crop, detail);
        let (mut pieces, mut breaks) = (Vec::new(), "");
        for (row, views) in (1..).zip(tiling.grid) {
            for (column, view) in (1..).zip(views) {
                let new_row = if row > 1 && column == 1 { "\n" } else { "" };
                pieces.extend([Piece::Markup(format!("{new_row}{AROUND}<row_{row}_col_{column}>")), Piece::Tile(view)]);
            }
            breaks = "\n\n";
        }
        let opening = Piece::Markup(format!("{breaks}{AROUND}<global-img>"));
        pieces.extend([opening, Piece::Tile(tiling.whole), Piece::Markup(AROUND.into())]);
        pieces
    }

    /// The normalized pixels of one tile.
    pub fn render(&self, cpu: &Cpu, picture: &Picture, view: &View, levels: Levels) -> Result<Tensor> {
        let pixels = cpu.resample(picture, view, Normalization { levels, ..self.tiling.normalization() });
        Ok(Tensor::from_vec(pixels, (view.window.height, 3, view.window.width), &Device::Cpu)?)
    }

    /// The rows that stand for a rendered tile in the decoder's input.
    pub fn encode(&self, cpu: &Cpu, tile: &Tensor) -> Result<Tensor> {
        let scale = self.config.scale_factor;
        let side = self.config.vision_config.side() / scale;
        // The pixel shuffle: each square of patches becomes one row.
        let squares = self.vision.forward(cpu, tile)?.reshape((side, scale, side, ()))?.transpose(1, 2)?;
        self.projection.forward(cpu, &squares.reshape((side * side, ()))?)
    }
}
