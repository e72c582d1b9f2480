//! A user's own detector, run by rten.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rten::{DataType, Dimension, RunOptions, ThreadPool, Value, ValueType};
use rten_tensor::prelude::{AsView, Layout as _};
use sha2::{Digest, Sha256};
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Normalization, Size};

use super::layout::{Layout, Output};
use super::{Candidate, labels};
use crate::{Error, Result};

/// For a model that takes any size.
const DEFAULT_SIDE: usize = 320;
const SIDES: std::ops::RangeInclusive<usize> = 32..=2048;
/// ONNX's own limit.
const MAX_BYTES: u64 = 2 << 30;
/// The grey that YOLOs are trained to see beside a picture that is not square.
const PADDING: f32 = 114.0 / 255.0;

struct Graph {
    model: rten::Model,
    threads: Arc<ThreadPool>,
    size: Size,
    channels_last: bool,
    bytes: bool,
}

impl Graph {
    fn load(file: Vec<u8>, threads: usize) -> Result<Self, String> {
        let model = rten::Model::load(file).map_err(|cause| cause.to_string())?;
        let input = model.input_ids().first().and_then(|&id| model.node_info(id)).ok_or("it has no input")?;
        let fixed = |dimension: &Dimension| if let Dimension::Fixed(length) = *dimension { Some(length) } else { None };
        let shape: Vec<Option<usize>> = input.shape().unwrap_or_default().iter().map(fixed).collect();
        let (height, width, channels_last) = match shape[..] {
            [_, height, width, Some(3)] => (height, width, true),
            [_, Some(3) | None, height, width] => (height, width, false),
            _ => return Err("its first input is not a colour picture".into()),
        };
        let size = Size { width: width.unwrap_or(DEFAULT_SIDE), height: height.unwrap_or(DEFAULT_SIDE) };
        if !SIDES.contains(&size.width) || !SIDES.contains(&size.height) {
            return Err(format!("its input must have sides of {} to {} pixels", SIDES.start(), SIDES.end()));
        }
        let bytes = input.dtype() == Some(ValueType::Tensor(DataType::UInt8));
        Ok(Self { model, threads: ThreadPool::with_num_threads(threads).into(), size, channels_last, bytes })
    }

    /// `pixel` gives the value at a channel, a row and a column.
    fn run(&self, pixel: impl Fn(usize, usize, usize) -> f32) -> Result<Vec<Output>, String> {
        let (Size { width, height }, area) = (self.size, self.size.area());
        let place = |at: usize| if self.channels_last { (at % 3, at / 3) } else { (at / area, at % area) };
        let values = (0..3 * area).map(place).map(|(channel, at)| pixel(channel, at / width, at % width));
        let shape = if self.channels_last { [1, height, width, 3] } else { [1, 3, height, width] };
        let picture = match self.bytes {
            true => Value::from_shape(shape, values.map(|value| value.round() as u8).collect()).ok(),
            false => Value::from_shape(shape, values.collect()).ok(),
        };
        let other = |&id| match self.model.node_info(id)?.name()? {
            "orig_target_sizes" => Value::from_shape([1, 2], vec![width as i32, height as i32]).ok(),
            "pixel_mask" => {
                let side = |index| match self.model.node_info(id)?.shape()?.get(index)? {
                    Dimension::Fixed(length) => Some(*length).filter(|length| length <= SIDES.end()),
                    Dimension::Symbolic(_) => Some([1, height, width][index]),
                };
                Value::from_shape([1, side(1)?, side(2)?], vec![1i32; side(1)? * side(2)?]).ok()
            }
            _ => None,
        };
        let (input_ids, output_ids) = (self.model.input_ids(), self.model.output_ids());
        let inputs = std::iter::once(picture).chain(input_ids[1..].iter().map(other));
        let inputs = input_ids.iter().zip(inputs).map(|(&id, value)| Some((id, value?.into()))).collect::<Option<_>>();
        let options = RunOptions::default().with_thread_pool(Some(self.threads.clone()));
        let inputs = inputs.ok_or("it has an input other than a picture, orig_target_sizes and pixel_mask")?;
        let outputs = self.model.run(inputs, output_ids, Some(options)).map_err(|cause| cause.to_string())?;
        let output = |(value, &id)| {
            let name = self.model.node_info(id).and_then(|node| node.name()).unwrap_or_default().into();
            match value {
                Value::FloatTensor(tensor) => {
                    Ok(Output { name, shape: tensor.shape().into(), values: tensor.to_vec() })
                }
                Value::Int32Tensor(tensor) => Ok(Output {
                    name,
                    shape: tensor.shape().into(),
                    values: tensor.iter().map(|&value| value as f32).collect(),
                }),
                _ => Err(format!("its output {name} is not of floats; export it without quantized outputs")),
            }
        };
        outputs.into_iter().zip(output_ids).map(output).collect()
    }
}

pub struct Onnx {
    path: PathBuf,
    graph: Graph,
    layout: Layout,
    pub labels: Vec<String>,
}

impl Onnx {
    /// Gives the file's SHA-256 too.
    pub fn load(path: &Path, labels: Option<&Path>, cpu: &Cpu) -> Result<(Self, String)> {
        let fault = |cause: String| Error::Detector { path: path.into(), cause };
        let about = path.metadata().map_err(Error::file("read", path))?;
        if !about.is_file() || about.len() > MAX_BYTES {
            return Err(fault("it is not a file of at most 2 GiB".into()));
        }
        let file = std::fs::read(path).map_err(Error::file("read", path))?;
        let sha256 = hex::encode(Sha256::digest(&file));
        let graph = Graph::load(file, cpu.threads()).map_err(fault)?;
        let named = labels.map(labels::read).transpose().map_err(fault)?;
        let named = named.or_else(|| labels::from_metadata(graph.model.metadata().get("names")?));

        let outputs = graph.run(|_, _, _| 0.0).map_err(fault)?;
        let layout = Layout::of(&outputs, graph.size, named.as_ref().map(Vec::len), graph.bytes).ok_or_else(|| {
            let shapes: Vec<_> = outputs.iter().map(|output| &output.shape).collect();
            fault(format!("its outputs have the shapes {shapes:?}, which is no YOLO or DETR layout"))
        })?;
        let classes = layout.classes().or(named.as_ref().map(Vec::len)).unwrap_or(80);
        // Names that are out of step with the classes would call a cat a dog.
        let labels = named.or_else(|| labels::coco(classes)).filter(|labels| labels.len() == classes);
        let labels =
            labels.ok_or_else(|| fault(format!("it has {classes} classes; name just as many in `detector.labels`")))?;
        Ok((Self { path: path.into(), graph, layout, labels }, sha256))
    }

    pub fn input(&self) -> Size {
        self.graph.size
    }

    pub fn normalization(&self) -> Normalization {
        self.layout.pixels().0
    }

    /// `pixels` are as the kernels render them. Their `size` fits in the input, and the rest is padded.
    pub fn detect(&self, pixels: Vec<f32>, size: Size) -> Result<Vec<Candidate>> {
        let (input, (normalization, blue_first)) = (self.graph.size, self.layout.pixels());
        let pixel = |channel: usize, y: usize, x: usize| {
            let colour = if blue_first { 2 - channel } else { channel };
            match x < size.width && y < size.height {
                true => pixels[(3 * y + colour) * size.width + x],
                false => (PADDING - normalization.mean[colour]) / normalization.deviation[colour],
            }
        };
        let fault = |cause: String| Error::Detector { path: self.path.clone(), cause };
        let outputs = self.graph.run(pixel).map_err(fault)?;
        if Layout::of(&outputs, input, Some(self.labels.len()), self.graph.bytes) != Some(self.layout) {
            return Err(fault("the shapes of its outputs have changed".into()));
        }
        let mut found = self.layout.decode(&outputs, input);
        for Candidate { edges, scores } in &mut found {
            *edges = std::array::from_fn(|index| edges[index] / [size.width, size.height][index % 2] as f32);
            scores.retain(|&(label, _)| label < self.labels.len());
        }
        Ok(found)
    }
}
