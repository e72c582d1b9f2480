//! Runs a draft of a model once, to learn which inputs of each layer are loud. The quantizer then makes room for them.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::PoisonError;

use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Colour, Format, Picture, Plane, Size};

use crate::pack::{Blob, Part, Peaks, Recipe, Weights};
use crate::{Detail, Error, Image, Message, Model, Pack, Result, Sampling};

// The loud channels belong to the model and hardly depend on what it is shown. Changing these changes every pack.
const PROMPT: &str = "Describe this image. Is there a door in it? Answer yes or no.";
const SIDE: usize = 512;
const ANSWER_TOKENS: usize = 24;

struct Probed<'a> {
    draft: &'a Pack,
    peaks: HashMap<String, Peaks>,
}

impl Weights for Probed<'_> {
    fn file(&mut self, part: Part, name: &str) -> Result<Vec<u8>> {
        self.draft.file(part, name)
    }

    fn tensor(&mut self, recipe: &Recipe) -> Result<Blob> {
        let (mut blob, peaks) = (self.draft.tensor(recipe)?, Peaks::new(vec![0.0; recipe.inputs].into()));
        self.peaks.insert(recipe.name().into(), peaks.clone());
        blob.peaks = Some(peaks);
        Ok(blob)
    }

    fn fault(&self, cause: String) -> Error {
        self.draft.fault(cause)
    }
}

/// For each stored tensor, the peaks of its layer's inputs.
pub fn probe(draft: &Pack, cpu: &Cpu) -> Result<HashMap<String, Vec<f32>>> {
    let mut probed = Probed { draft, peaks: HashMap::new() };
    let model = Model::assemble(draft, &mut probed, cpu.clone())?;
    let pixel = |(x, y): (usize, usize)| [x / 2, y / 2, x * y / 128].map(|level| level as u8);
    let bytes: Vec<u8> = (0..SIDE * SIDE).map(|at| (at % SIDE, at / SIDE)).flat_map(pixel).collect();
    let (size, planes) = (Size { width: SIDE, height: SIDE }, [Plane { bytes: &bytes, stride: 3 * SIDE }]);
    let picture = Picture::new(Format::Rgb, Colour::JPEG, size, &planes).map_err(Error::inference)?;
    let sampling = Sampling { max_tokens: Some(ANSWER_TOKENS), ignore_eos: true, ..Sampling::default() };
    let message = Message::about(&[Image::whole(picture, Detail::Low)], PROMPT);
    model.generate(&[message], &sampling, |_| ControlFlow::Continue(()))?;
    let taken = |peaks: Peaks| std::mem::take(&mut *peaks.lock().unwrap_or_else(PoisonError::into_inner));
    Ok(probed.peaks.into_iter().map(|(name, peaks)| (name, taken(peaks))).collect())
}
