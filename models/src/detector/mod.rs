//! Object detectors: DETR on our own kernels, or a user's ONNX file.

mod labels;
mod layout;
mod onnx;

use std::path::Path;

use candle_core::{Device, Tensor};
use layout::{Scores, sigmoid};
use onnx::Onnx;
use serde::Serialize;
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Levels, Normalization, Picture, Rect, Size, View};

use crate::families::Detr;
use crate::layers::FeatureMap;
use crate::{Error, Pack, Result};

/// Lower scores are left out.
const MIN_SCORE: f32 = 0.01;

/// One box, as the detector proposed it. Boxes may repeat one another.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// The left, top, right and bottom edges, as shares of the crop.
    pub edges: [f32; 4],
    /// Indices into [`Detector::labels`], each with its score from 0 to 1.
    pub scores: Vec<(usize, f32)>,
}

impl Candidate {
    fn new(edges: [f32; 4], scores: impl IntoIterator<Item = (usize, f32)>) -> Option<Self> {
        let scores = scores.into_iter().filter(|&(_, score)| score >= MIN_SCORE);
        let scores: Vec<_> = scores.map(|(label, score)| (label, score.min(1.0))).collect();
        (!scores.is_empty()).then_some(Self { edges, scores })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DetectorIdentity {
    pub name: String,
    /// Of the original weights file.
    pub source_sha256: String,
}

enum Network {
    Detr(Box<Detr>),
    Onnx(Box<Onnx>),
}

pub struct Detector {
    identity: DetectorIdentity,
    cpu: Cpu,
    network: Network,
}

/// `size`, scaled by `factor` and rounded to whole steps.
fn scaled(size: Size, factor: f32, step: usize) -> Size {
    let side = |length: usize| step * ((length as f32 * factor / step as f32).round() as usize).max(1);
    Size { width: side(size.width), height: side(size.height) }
}

impl Detector {
    pub fn load(pack: &Pack, cpu: Cpu) -> Result<Self> {
        let (name, source_sha256) = (pack.identity().name.clone(), pack.identity().source_sha256.clone());
        let network = Network::Detr(Detr::assemble(&mut &*pack)?.into());
        Ok(Self { identity: DetectorIdentity { name, source_sha256 }, cpu, network })
    }

    /// `labels` is a text file of class names. Without one they come from the model's metadata, or are COCO's.
    pub fn load_onnx(path: &Path, labels: Option<&Path>, cpu: Cpu) -> Result<Self> {
        let (onnx, source_sha256) = Onnx::load(path, labels, &cpu)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self { identity: DetectorIdentity { name, source_sha256 }, cpu, network: Network::Onnx(onnx.into()) })
    }

    pub fn identity(&self) -> &DetectorIdentity {
        &self.identity
    }

    pub fn labels(&self) -> &[String] {
        match &self.network {
            Network::Detr(detr) => &detr.labels,
            Network::Onnx(onnx) => &onnx.labels,
        }
    }

    /// What `crop` is scaled to: about the area of a square of `side` pixels, unless the model has a size of its own.
    pub fn scaled_size(&self, crop: Size, side: usize) -> Size {
        let (width, height) = (crop.width as f32, crop.height as f32);
        match &self.network {
            // A sliver of a picture must not become a mile of pixels.
            Network::Detr(_) => {
                scaled(crop, side as f32 / (width * height).sqrt().max(width.max(height) / 2.0), Detr::STRIDE)
            }
            Network::Onnx(onnx) => {
                scaled(crop, f32::min(onnx.input().width as f32 / width, onnx.input().height as f32 / height), 1)
            }
        }
    }

    /// Looks at `crop`, at its [`Detector::scaled_size`].
    pub fn detect(&self, picture: &Picture, crop: Rect, levels: Levels, side: usize) -> Result<Vec<Candidate>> {
        let _span = tracing::debug_span!("detect").entered();
        if !crop.lies_in(picture.size()) {
            return Err(Error::Request("a crop is not inside its picture".into()));
        }
        let size = self.scaled_size(crop.size(), side);
        let view = View::resized(crop, size);
        let render = |normalization| self.cpu.resample(picture, &view, Normalization { levels, ..normalization });
        let mut found = match &self.network {
            Network::Detr(detr) => self.run_detr(detr, render(detr.normalization), size)?,
            Network::Onnx(onnx) => onnx.detect(render(onnx.normalization()), size)?,
        };
        found.retain_mut(|Candidate { edges, .. }| {
            *edges = edges.map(|edge| edge.clamp(0.0, 1.0));
            edges[0] < edges[2] && edges[1] < edges[3]
        });
        Ok(found)
    }

    fn run_detr(&self, detr: &Detr, pixels: Vec<f32>, size: Size) -> Result<Vec<Candidate>> {
        let rows = Tensor::from_vec(pixels, (size.height, 3, size.width), &Device::Cpu)?.transpose(1, 2)?;
        let [logits, boxes] = detr.forward(&self.cpu, &FeatureMap { rows: rows.reshape((size.area(), 3))?, size })?;
        let candidate = |(logits, place): (&Vec<f32>, &Vec<f32>)| {
            Candidate::new(
                layout::around(std::array::from_fn(|index| sigmoid(place[index]))),
                Scores::Softmax.of(logits),
            )
        };
        Ok(logits.iter().zip(&boxes).filter_map(candidate).collect())
    }
}
