//! The text decoder: Llama's, or Qwen3's, which adds norms on its heads and positions in three axes.

use candle_core::Tensor;
use serde::Deserialize;
use watchpost_kernels::{Cpu, Heads, KvCache, Rotary, Sight};

use super::network::{Family, sizes_are_sound};
use crate::layers::{Linear, Loader, Norm, TokenEmbedding, causal_attention, norm_heads};
use crate::{Error, Result};

/// Time, down and across. They differ only within a picture.
pub type Position = [usize; 3];

#[derive(Deserialize)]
#[serde(default)]
pub struct Config {
    hidden_size: usize,
    max_position_embeddings: usize,
    vocab_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    hidden_act: String,
    rms_norm_eps: f32,
    rope_theta: f64,
    /// As transformers 4 and 5 call it.
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
    mrope_section: Option<[usize; 3]>,
}

/// Saved configs leave out whatever equals these.
impl Default for Config {
    fn default() -> Self {
        Self {
            hidden_size: 4096,
            max_position_embeddings: 2048,
            vocab_size: 32_000,
            intermediate_size: 11_008,
            num_hidden_layers: 32,
            num_attention_heads: 32,
            num_key_value_heads: None,
            head_dim: None,
            hidden_act: "silu".into(),
            rms_norm_eps: 1e-6,
            rope_theta: 10_000.0,
            rope_scaling: None,
            rope_parameters: None,
        }
    }
}

/// A config that has been checked, with nothing left to defaults.
pub struct Layout {
    pub width: usize,
    pub inner: usize,
    pub layers: usize,
    pub heads: Heads,
    pub tokens: usize,
    pub context: usize,
    /// Whether a picture's tokens are placed by row and column, rather than one after another.
    pub spatial: bool,
    head_norms: bool,
    epsilon: f32,
    turns: Vec<(usize, f64)>,
}

impl Config {
    pub fn layout(self, family: Family) -> Result<Layout, String> {
        let Self { hidden_size: width, intermediate_size: inner, num_attention_heads: queries, .. } = self;
        let size = self.head_dim.or(width.checked_div(queries)).unwrap_or(0);
        let heads = Heads { queries, keys: self.num_key_value_heads.unwrap_or(queries), size };
        if !(sizes_are_sound(&[width, inner, self.num_hidden_layers, queries, heads.keys, size])
            && size.is_multiple_of(2)
            && queries.is_multiple_of(heads.keys)
            && self.max_position_embeddings > 1
            && self.vocab_size > 0)
        {
            return Err("the sizes of its decoder do not fit together".into());
        }
        let rope = self.rope_parameters.or(self.rope_scaling).unwrap_or_default();
        if let Some(scaling) = rope.rope_type.or(rope.r#type).filter(|name| name != "default") {
            return Err(format!("its positions are scaled by {scaling:?}, which is not supported"));
        }
        if self.hidden_act != "silu" {
            return Err(format!("its decoder uses {:?}, and only silu is supported", self.hidden_act));
        }
        let qwen = family == Family::Qwen3Vl;
        let sections = if qwen { rope.mrope_section.unwrap_or([24, 20, 20]) } else { [0; 3] };
        // The axes take the channels in turn, until down and across have their share.
        let axis = |index: usize| if index / 3 < sections[index % 3] { index % 3 } else { 0 };
        let turns = (0..).map(axis).zip(Rotary::rates(size / 2, rope.rope_theta.unwrap_or(self.rope_theta)));
        Ok(Layout {
            width,
            inner,
            layers: self.num_hidden_layers,
            heads,
            tokens: self.vocab_size,
            context: self.max_position_embeddings,
            spatial: qwen,
            head_norms: qwen,
            epsilon: self.rms_norm_eps,
            turns: turns.collect(),
        })
    }
}

struct Layer {
    projections: Linear,
    head_norms: Option<[Norm; 2]>,
    output: Linear,
    up: Linear,
    down: Linear,
}

/// Some tokens on their way in, a row for each.
pub struct Tokens {
    /// Overwritten.
    pub hidden: Tensor,
    /// Added after the first layers, one each.
    pub additions: Vec<Tensor>,
    pub positions: Vec<Position>,
}

pub struct Decoder {
    pub layout: Layout,
    pub embedding: TokenEmbedding,
    layers: Vec<Layer>,
    head: Linear,
}

impl Decoder {
    /// The module that gives the logits.
    pub const HEAD: &str = "lm_head";

    /// `body` is the prefix of everything else.
    pub fn new(loader: &mut Loader, body: &str, layout: Layout) -> Result<Self> {
        let Layout { width, inner, heads, epsilon, tokens, .. } = layout;
        let (queries, keys) = (heads.queries * heads.size, heads.keys * heads.size);
        let embedding = TokenEmbedding::new(&mut loader.within(body), "embed_tokens", tokens, width)?;
        let norm = |loader: &mut Loader, name, width| Norm::rms(loader, name, width, epsilon);
        let layer = |index| {
            let loader = &mut loader.within(format_args!("{body}.layers.{index}"));
            let stacked = [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
            Ok(Layer {
                projections: Linear::new(loader, &stacked, width)?.after(norm(loader, "input_layernorm", width)?),
                head_norms: match layout.head_norms {
                    true => Some([
                        norm(loader, "self_attn.q_norm", heads.size)?,
                        norm(loader, "self_attn.k_norm", heads.size)?,
                    ]),
                    false => None,
                },
                output: Linear::new(loader, &[("self_attn.o_proj", width)], queries)?,
                up: Linear::swiglu(loader, "mlp.gate_proj", "mlp.up_proj", inner, width)?.after(norm(
                    loader,
                    "post_attention_layernorm",
                    width,
                )?),
                down: Linear::new(loader, &[("mlp.down_proj", width)], inner)?,
            })
        };
        let layers = (0..layout.layers).map(layer).collect::<Result<_>>()?;
        let last = norm(&mut loader.within(body), "norm", width)?;
        let head = Linear::new(loader, &[(Self::HEAD, tokens)], width)?.after(last);
        Ok(Self { layout, embedding, layers, head })
    }

    pub fn empty_cache(&self) -> Vec<KvCache> {
        vec![KvCache::new(self.layout.heads); self.layers.len()]
    }

    /// Adds `tokens` to `cache`, with a sight for each, and returns the last state of those in `wanted`, which are text.
    pub fn forward(
        &self,
        cpu: &Cpu,
        cache: &mut [KvCache],
        Tokens { mut hidden, additions, positions }: Tokens,
        sights: &[Sight],
        wanted: &[Sight],
    ) -> Result<Option<Tensor>> {
        let (heads, rotary) = (self.layout.heads, Rotary::new(positions, &self.layout.turns));
        for (index, (layer, cache)) in self.layers.iter().zip(cache).enumerate() {
            // Of the other tokens, later ones need only the last layer's keys and values.
            let narrow = index + 1 == self.layers.len() && wanted.len() < sights.len();
            let projections = layer.projections.forward(cpu, &hidden)?;
            if let Some(norms) = &layer.head_norms {
                norm_heads(cpu, heads, &projections, norms)?;
            }
            let attended = causal_attention(cpu, cache, &projections, &rotary, if narrow { wanted } else { sights })?;
            if narrow {
                if wanted.is_empty() {
                    return Ok(None);
                }
                let rows = Tensor::from_iter(wanted.iter().map(|sight| sight.row as u32), hidden.device())?;
                hidden = hidden.index_select(&rows, 0)?;
            }
            layer.output.add_to(cpu, &attended, &hidden)?;
            layer.down.add_to(cpu, &layer.up.forward(cpu, &hidden)?, &hidden)?;
            if let Some(addition) = additions.get(index).filter(|_| !narrow) {
                hidden = (hidden + addition)?;
            }
        }
        Ok(Some(hidden))
    }

    /// Those of every token, after the one row of `state`.
    pub fn logits(&self, cpu: &Cpu, state: &Tensor) -> Result<Vec<f32>> {
        Ok(self.head.forward(cpu, state)?.squeeze(0)?.to_vec1()?)
    }

    /// Those of some `tokens` alone, after each row of `states`.
    pub fn logits_of(&self, cpu: &Cpu, states: &Tensor, tokens: &[usize]) -> Result<Vec<Vec<f32>>> {
        if tokens.iter().any(|&token| token >= self.layout.tokens) {
            return Err(Error::inference("its tokenizer has words that it lacks"));
        }
        Ok(self.head.forward_at(cpu, states, tokens)?.to_vec2()?)
    }
}
