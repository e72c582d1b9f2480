//! DETR: a ResNet, then a transformer whose learned queries each become one box.

use std::collections::BTreeMap;
use std::f32::consts::TAU;

use candle_core::{Device, Tensor};
use serde::Deserialize;
use watchpost_kernels::pixels::{Normalization, Size};
use watchpost_kernels::{Cpu, Heads};

use super::resnet::ResNet;
use crate::Result;
use crate::layers::{FeatureMap, Linear, Loader, Norm, cross_attention, table};
use crate::pack::{Part, Weights};

const EPSILON: f32 = 1e-5;

#[derive(Deserialize)]
struct Config {
    d_model: usize,
    num_queries: usize,
    encoder_layers: usize,
    encoder_ffn_dim: usize,
    encoder_attention_heads: usize,
    decoder_layers: usize,
    decoder_ffn_dim: usize,
    decoder_attention_heads: usize,
    id2label: BTreeMap<usize, String>,
}

#[derive(Deserialize)]
struct Preprocessing {
    image_mean: [f32; 3],
    image_std: [f32; 3],
}

struct Attention {
    heads: Heads,
    projections: [Linear; 3],
    output: Linear,
    norm: Norm,
}

impl Attention {
    fn new(loader: &mut Loader, name: &str, width: usize, heads: usize) -> Result<Self> {
        let mut linear = |part| Linear::biased(&mut loader.within(name), &[(part, width)], width);
        Ok(Self {
            heads: Heads { queries: heads, keys: heads, size: width / heads },
            projections: [linear("q_proj")?, linear("k_proj")?, linear("v_proj")?],
            output: linear("out_proj")?,
            norm: Norm::layer(loader, &format!("{name}_layer_norm"), width, EPSILON)?,
        })
    }

    /// Positions are added to the queries and the keys, but not to the values. `hidden` is overwritten.
    fn forward(&self, cpu: &Cpu, hidden: &Tensor, inputs: [&Tensor; 3]) -> Result<Tensor> {
        let [queries, keys, values] = [0, 1, 2].map(|index| self.projections[index].forward(cpu, inputs[index]));
        self.output.add_to(cpu, &cross_attention(cpu, self.heads, [&queries?, &keys?, &values?])?, hidden)?;
        self.norm.forward(cpu, hidden)
    }
}

struct Layer {
    own: Attention,
    /// In the decoder only.
    cross: Option<Attention>,
    up: Linear,
    down: Linear,
    norm: Norm,
}

impl Layer {
    fn new(loader: &mut Loader, width: usize, inner: usize, heads: usize, decodes: bool) -> Result<Self> {
        Ok(Self {
            own: Attention::new(loader, "self_attn", width, heads)?,
            cross: decodes.then(|| Attention::new(loader, "encoder_attn", width, heads)).transpose()?,
            up: Linear::biased(loader, &[("fc1", inner)], width)?.then_relu(),
            down: Linear::biased(loader, &[("fc2", width)], inner)?,
            norm: Norm::layer(loader, "final_layer_norm", width, EPSILON)?,
        })
    }

    /// `memory` is the encoder's output, with its positions and without.
    fn forward(&self, cpu: &Cpu, hidden: &Tensor, positions: &Tensor, memory: Option<[&Tensor; 2]>) -> Result<Tensor> {
        let placed = (hidden + positions)?;
        let mut hidden = self.own.forward(cpu, hidden, [&placed, &placed, hidden])?;
        if let Some((cross, [keys, values])) = self.cross.as_ref().zip(memory) {
            hidden = cross.forward(cpu, &hidden, [&(&hidden + positions)?, keys, values])?;
        }
        self.down.add_to(cpu, &self.up.forward(cpu, &hidden)?, &hidden)?;
        self.norm.forward(cpu, &hidden)
    }
}

pub struct Detr {
    pub labels: Vec<String>,
    pub normalization: Normalization,
    backbone: ResNet,
    projection: Linear,
    encoder: Vec<Layer>,
    queries: Tensor,
    decoder: Vec<Layer>,
    norm: Norm,
    classes: Linear,
    boxes: [Linear; 3],
}

impl Detr {
    pub const STRIDE: usize = ResNet::STRIDE;

    pub fn assemble(weights: &mut dyn Weights) -> Result<Self> {
        let config: Config = weights.json(Part::Weights, "config.json")?;
        let Preprocessing { image_mean, image_std } = weights.json(Part::Preprocessing, "preprocessor_config.json")?;
        let (width, heads) = (config.d_model, [config.encoder_attention_heads, config.decoder_attention_heads]);
        if width == 0 || !heads.iter().chain(&[4]).all(|&part| width.is_multiple_of(part)) {
            return Err(weights.fault("the sizes in its config do not fit together".into()));
        }
        let loader = &mut Loader::new(weights, Part::Weights);
        let mut stack = |name, count, inner, heads| -> Result<Vec<Layer>> {
            let layer = |index| {
                let loader = &mut loader.within(format_args!("model.{name}.layers.{index}"));
                Layer::new(loader, width, inner, heads, name == "decoder")
            };
            (0..count).map(layer).collect()
        };
        let encoder = stack("encoder", config.encoder_layers, config.encoder_ffn_dim, heads[0])?;
        let decoder = stack("decoder", config.decoder_layers, config.decoder_ffn_dim, heads[1])?;
        let mut box_layer =
            |index, outputs| Linear::biased(&mut loader.within("bbox_predictor.layers"), &[(index, outputs)], width);
        Ok(Self {
            boxes: [box_layer("0", width)?.then_relu(), box_layer("1", width)?.then_relu(), box_layer("2", 4)?],
            backbone: ResNet::new(&mut loader.within("model.backbone.conv_encoder.model"))?,
            projection: Linear::biased(loader, &[("model.input_projection", width)], ResNet::CHANNELS)?,
            queries: table(loader, "model.query_position_embeddings", config.num_queries, width)?,
            norm: Norm::layer(loader, "model.decoder.layernorm", width, EPSILON)?,
            classes: Linear::biased(loader, &[("class_labels_classifier", config.id2label.len() + 1)], width)?,
            labels: config.id2label.into_values().collect(),
            normalization: Normalization::new(image_mean, image_std),
            encoder,
            decoder,
        })
    }

    /// For each query: the logits of the labels and then of no object, and those of its centre and size.
    pub fn forward(&self, cpu: &Cpu, pixels: &FeatureMap) -> Result<[Vec<Vec<f32>>; 2]> {
        let features = self.backbone.forward(cpu, pixels)?;
        let positions = sine_positions(features.size, self.queries.dim(1)?)?;
        let mut memory = self.projection.forward(cpu, &features.rows)?;
        for layer in &self.encoder {
            memory = layer.forward(cpu, &memory, &positions, None)?;
        }
        let (placed, mut hidden) = ((&memory + positions)?, self.queries.zeros_like()?);
        for layer in &self.decoder {
            hidden = layer.forward(cpu, &hidden, &self.queries, Some([&placed, &memory]))?;
        }
        let hidden = self.norm.forward(cpu, &hidden)?;
        let boxes = self.boxes.iter().try_fold(hidden.clone(), |rows, layer| layer.forward(cpu, &rows))?;
        Ok([self.classes.forward(cpu, &hidden)?.to_vec2()?, boxes.to_vec2()?])
    }
}

/// For each feature, waves of its row and then of its column.
fn sine_positions(size: Size, width: usize) -> Result<Tensor> {
    let waves = |length: usize| -> Vec<Vec<f32>> {
        let wave = |place: usize, pair: usize| {
            (TAU * place as f32 / length as f32 / 1e4f32.powf(4.0 * pair as f32 / width as f32)).sin_cos()
        };
        (1..=length)
            .map(|place| (0..width / 4).flat_map(|pair| <[f32; 2]>::from(wave(place, pair))).collect())
            .collect()
    };
    let (rows, columns) = (waves(size.height), waves(size.width));
    let values = rows.iter().flat_map(|row| columns.iter().flat_map(move |column| row.iter().chain(column)));
    Ok(Tensor::from_vec(values.copied().collect(), (size.area(), width), &Device::Cpu)?)
}
