//! A vision-language model: one family's eyes, and a text decoder.

use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Normalization, Rect, Size, View};

use super::decoder::{self, Decoder};
use super::qwen3vl::Qwen3Vl;
use super::smolvlm::SmolVlm;
use crate::layers::Loader;
use crate::pack::{Part, Weights};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    /// The whole picture in about 512x512 pixels.
    Low,
    /// As much of its detail as the model takes.
    High,
}

/// What stands in a prompt for an image.
pub enum Piece {
    /// Text in which special tokens count.
    Markup(String),
    Tile {
        view: View,
        tokens: Size,
    },
}

pub trait Vision: Send + Sync {
    /// What the chat template writes for an image.
    fn marker(&self) -> &'static str;
    fn pieces(&self, crop: Rect, detail: Detail) -> Result<Vec<Piece>>;
    fn normalization(&self) -> Normalization;
    /// Takes a tile as rows by colours by columns. Gives its rows in the decoder's input, and then any that are added
    /// after the decoder's first layers.
    fn encode(&self, cpu: &Cpu, tile: &Tensor) -> Result<Vec<Tensor>>;
    /// How many tensors [`Vision::encode`] gives.
    fn depth(&self) -> usize;
    /// The most memory that it takes on the way.
    fn working_bytes(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    #[serde(rename = "smolvlm", alias = "idefics3")]
    SmolVlm,
    #[serde(rename = "qwen3_vl")]
    Qwen3Vl,
}

impl Family {
    /// What the names of the decoder's tensors begin with, but for its output layer's.
    pub fn decoder_prefix(self) -> &'static str {
        match self {
            Self::SmolVlm => "model.text_model",
            Self::Qwen3Vl => "model.language_model",
        }
    }
}

#[derive(Deserialize)]
struct Config {
    model_type: Family,
    text_config: decoder::Config,
}

/// Whether each is above zero, and so small that no product of a few overflows.
pub(super) fn sizes_are_sound(sizes: &[usize]) -> bool {
    sizes.iter().all(|size| (1..=1 << 16).contains(size))
}

pub(super) fn unsound(weights: &dyn Weights) -> Error {
    weights.fault("the sizes in its config do not fit together".into())
}

pub struct Network {
    pub text: Decoder,
    pub vision: Box<dyn Vision>,
}

impl Network {
    pub fn assemble(weights: &mut dyn Weights) -> Result<Self> {
        let Config { model_type: family, text_config } = weights.json(Part::Weights, "config.json")?;
        let layout = text_config.layout(family).map_err(|cause| weights.fault(cause))?;
        let text = Decoder::new(&mut Loader::new(weights, Part::Weights), family.decoder_prefix(), layout)?;
        let vision: Box<dyn Vision> = match family {
            Family::SmolVlm => Box::new(SmolVlm::assemble(weights, text.layout.width)?),
            Family::Qwen3Vl => Box::new(Qwen3Vl::assemble(weights, text.layout.width)?),
        };
        Ok(Self { text, vision })
    }
}
