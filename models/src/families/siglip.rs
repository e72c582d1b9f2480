//! The SigLIP vision encoder.

use candle_core::Tensor;
use serde::Deserialize;
use watchpost_kernels::{Cpu, Heads};

use crate::Result;
use crate::layers::{Linear, Loader, Norm, PatchEmbedding, full_attention};

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Config {
    pub hidden_size: usize,
    pub image_size: usize,
    pub patch_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
}

/// Saved configs leave out whatever equals these.
impl Default for Config {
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

impl Config {
    pub fn is_sound(&self) -> bool {
        let divides = |part: usize, whole: usize| whole > 0 && whole.is_multiple_of(part);
        divides(self.num_attention_heads, self.hidden_size) && divides(self.patch_size, self.image_size)
    }

    /// Patches along one side of a tile.
    pub fn side(&self) -> usize {
        self.image_size / self.patch_size
    }
}

struct Layer {
    projections: Linear,
    output: Linear,
    up: Linear,
    down: Linear,
}

pub struct Siglip {
    config: Config,
    embedding: PatchEmbedding,
    layers: Vec<Layer>,
    norm: Norm,
}

impl Siglip {
    pub fn new(loader: &mut Loader, config: &Config) -> Result<Self> {
        let &Config { hidden_size: width, intermediate_size: inner, layer_norm_eps: epsilon, .. } = config;
        let names = ["embeddings.patch_embedding", "embeddings.position_embedding"];
        let embedding = PatchEmbedding::new(loader, names, config.side().pow(2), width, 3 * config.patch_size.pow(2))?;
        let layer = |index| {
            let loader = &mut loader.within(format_args!("encoder.layers.{index}"));
            let stacked = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"].map(|name| (name, width));
            Ok(Layer {
                projections: Linear::biased(loader, &stacked, width)?.after(Norm::layer(
                    loader,
                    "layer_norm1",
                    width,
                    epsilon,
                )?),
                output: Linear::biased(loader, &[("self_attn.out_proj", width)], width)?,
                up: Linear::biased(loader, &[("mlp.fc1", inner)], width)?
                    .after(Norm::layer(loader, "layer_norm2", width, epsilon)?)
                    .then_gelu(),
                down: Linear::biased(loader, &[("mlp.fc2", width)], inner)?,
            })
        };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        Ok(Self {
            config: config.clone(),
            embedding,
            layers,
            norm: Norm::layer(loader, "post_layernorm", width, epsilon)?,
        })
    }

    /// Turns a tile, as rows by colours by columns, into a row of features for each patch.
    pub fn forward(&self, cpu: &Cpu, tile: &Tensor) -> Result<Tensor> {
        let (side, patch, count) = (self.config.side(), self.config.patch_size, self.config.num_attention_heads);
        let heads = Heads { queries: count, keys: count, size: self.config.hidden_size / count };
        let patches = tile.reshape(&[side, patch, 3, side, patch])?.permute((0, 3, 2, 1, 4))?;
        let hidden = self.embedding.forward(cpu, &patches.reshape((side * side, ()))?)?;
        for layer in &self.layers {
            let attended = full_attention(cpu, heads, &layer.projections.forward(cpu, &hidden)?)?;
            layer.output.add_to(cpu, &attended, &hidden)?;
            layer.down.add_to(cpu, &layer.up.forward(cpu, &hidden)?, &hidden)?;
        }
        self.norm.forward(cpu, &hidden)
    }
}
