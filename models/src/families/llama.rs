//! The Llama text decoder.

use candle_core::Tensor;
use serde::Deserialize;
use watchpost_kernels::{Cpu, Heads, KvCache, Sight};

use crate::Result;
use crate::layers::{CausalPass, Linear, Loader, Norm, TokenEmbedding};

#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub max_position_embeddings: usize,
    pub vocab_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    head_dim: usize,
    rms_norm_eps: f32,
    rope_theta: f64,
}

impl Config {
    pub fn is_sound(&self) -> bool {
        [self.hidden_size, self.num_hidden_layers, self.num_attention_heads, self.head_dim].iter().all(|&size| size > 0)
            && self.num_attention_heads.is_multiple_of(self.num_key_value_heads)
            && self.head_dim.is_multiple_of(2)
    }
}

struct Layer {
    projections: Linear,
    output: Linear,
    up: Linear,
    down: Linear,
}

pub struct Llama {
    pub embedding: TokenEmbedding,
    layers: Vec<Layer>,
    head: Linear,
    heads: Heads,
    rope_base: f64,
}

impl Llama {
    /// `body` is the prefix of everything but the output layer.
    pub fn new(loader: &mut Loader, body: &str, config: &Config) -> Result<Self> {
        let &Config { hidden_size: width, intermediate_size: inner, rms_norm_eps: epsilon, vocab_size, .. } = config;
        let heads =
            Heads { queries: config.num_attention_heads, keys: config.num_key_value_heads, size: config.head_dim };
        let (queries, keys) = (heads.queries * heads.size, heads.keys * heads.size);
        let embedding = TokenEmbedding::new(&mut loader.within(body), "embed_tokens", vocab_size, width)?;
        let layer = |index| {
            let loader = &mut loader.within(format_args!("{body}.layers.{index}"));
            let stacked = [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
            Ok(Layer {
                projections: Linear::new(loader, &stacked, width)?.after(Norm::rms(
                    loader,
                    "input_layernorm",
                    width,
                    epsilon,
                )?),
                output: Linear::new(loader, &[("self_attn.o_proj", width)], queries)?,
                up: Linear::swiglu(loader, "mlp.gate_proj", "mlp.up_proj", inner, width)?.after(Norm::rms(
                    loader,
                    "post_attention_layernorm",
                    width,
                    epsilon,
                )?),
                down: Linear::new(loader, &[("mlp.down_proj", width)], inner)?,
            })
        };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let norm = Norm::rms(&mut loader.within(body), "norm", width, epsilon)?;
        let head = Linear::new(loader, &[("lm_head", vocab_size)], width)?.after(norm);
        Ok(Self { embedding, layers, head, heads, rope_base: config.rope_theta })
    }

    pub fn empty_cache(&self) -> Vec<KvCache> {
        vec![KvCache::new(self.heads); self.layers.len()]
    }

    /// Adds tokens to `cache`, a row of `hidden` and a sight for each, and returns the logits after those in `wanted`.
    /// `hidden` is overwritten.
    pub fn forward(
        &self,
        cpu: &Cpu,
        cache: &mut [KvCache],
        mut hidden: Tensor,
        sights: &[Sight],
        wanted: &[Sight],
    ) -> Result<Vec<Vec<f32>>> {
        let attention = CausalPass::new(self.heads, sights, self.rope_base);
        for (index, (layer, cache)) in self.layers.iter().zip(cache).enumerate() {
            // Of the other tokens, later ones need only the last layer's keys and values.
            let narrow = index + 1 == self.layers.len() && wanted.len() < sights.len();
            let projections = layer.projections.forward(cpu, &hidden)?;
            let attended = attention.forward(cpu, cache, &projections, if narrow { wanted } else { sights })?;
            if narrow {
                if wanted.is_empty() {
                    return Ok(Vec::new());
                }
                let rows = Tensor::from_iter(wanted.iter().map(|sight| sight.row as u32), hidden.device())?;
                hidden = hidden.index_select(&rows, 0)?;
            }
            layer.output.add_to(cpu, &attended, &hidden)?;
            layer.down.add_to(cpu, &layer.up.forward(cpu, &hidden)?, &hidden)?;
        }
        Ok(self.head.forward(cpu, &hidden)?.to_vec2()?)
    }
}
