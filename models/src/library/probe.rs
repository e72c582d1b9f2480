//! Runs a draft of a model, to learn what each layer's inputs are like. The quantizer then rounds to suit them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use half::bf16;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;
use watchpost_kernels::Cpu;

use super::Progress;
use crate::drawing::Drawing;
use crate::pack::{Blob, Observer, Part, Recipe, Weights};
use crate::{Error, Message, Model, Pack, Question, Result, Sampling};

// The loud channels belong to the model and hardly depend on what it is shown. Changing these changes every pack.
const PROMPT: &str = "Describe this image. Is there a door in it? Answer yes or no.";
const ANSWER_TOKENS: usize = 24;

// Rounding to 4 bits needs more rows than a layer has inputs. Changing these changes every such pack.
const SCENES: usize = 48;
/// About how many rows those give each layer.
pub const SAMPLE_ROWS: usize = 210 * SCENES;
const SUBJECTS: [&str; 13] = [
    "a person",
    "a vehicle",
    "an animal",
    "a delivery package or a cardboard box",
    "fire or smoke",
    "a dog",
    "a child on a bicycle",
    "a person lying on the floor",
    "a car or truck",
    "something burning",
    "a cat",
    "a tree",
    "an open gate",
];
const OPEN_QUESTIONS: [(&str, &str); 5] = [
    ("What animal is in this image?", "The animal is a"),
    ("What is the person doing?", "The person is"),
    ("What color is the vehicle?", "The vehicle is"),
    ("What is the person lying on?", "The person is lying on the"),
    ("How many people are there?", "There are"),
];
const REQUESTS: [&str; 4] = [
    "Describe this image in detail.",
    "This is a frame from a security camera. Write a short alert about any people, vehicles or animals.",
    "Tell a short story about a visitor who comes to this place with a dog.",
    "List what you can see, as JSON.",
];

struct Observed<'a> {
    draft: &'a Pack,
    observer_for: &'a mut (dyn FnMut(&Recipe) -> Option<Observer> + Send),
}

impl Weights for Observed<'_> {
    fn file(&mut self, part: Part, name: &str) -> Result<Vec<u8>> {
        self.draft.file(part, name)
    }

    fn tensor(&mut self, recipe: &Recipe) -> Result<Blob> {
        let mut blob = self.draft.tensor(recipe)?;
        blob.observer = (self.observer_for)(recipe);
        Ok(blob)
    }

    fn fault(&self, cause: String) -> Error {
        self.draft.fault(cause)
    }
}

/// By the name of the stored tensor that multiplies them.
#[derive(Default)]
pub struct Inputs {
    peaks: HashMap<String, Vec<f32>>,
    /// All the layers' samples would not fit a small board's memory, so they wait in files.
    samples: HashMap<String, PathBuf>,
}

fn answer(model: &Model, drawing: &Drawing, prompt: &str, sampling: Sampling) -> Result<()> {
    let message = Message::about(&[drawing.image()], prompt);
    model.generate(&[message], &Sampling { ignore_eos: true, ..sampling }, |_| ControlFlow::Continue(())).map(drop)
}

impl Inputs {
    /// Keeps samples for the tensors that are to be `rounded` to 4 bits, beside the draft.
    pub fn probe(
        draft: &Pack,
        rounded: &(dyn Fn(&Recipe) -> bool + Sync),
        cpu: &Cpu,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self> {
        let (peaks, mut samples) = (Self::find_peaks(draft, cpu)?, HashMap::new());
        let observer_for = &mut |recipe: &Recipe| -> Option<Observer> {
            let path = rounded(recipe).then(|| draft.path().with_file_name(format!("samples-{}", samples.len())))?;
            // An earlier try may have left one.
            let _ = fs::remove_file(&path);
            samples.insert(recipe.name().to_owned(), path.clone());
            Some(Arc::new(move |rows| {
                let (file, rows) =
                    (File::options().create(true).append(true).open(&path), Vec::<bf16>::from_f32_slice(rows));
                file.and_then(|mut file| file.write_all(bytemuck::cast_slice(&rows)))
                    .map_err(Error::file("write", &path))
            }))
        };
        let model = Model::assemble(draft, &mut Observed { draft, observer_for }, cpu.clone())?;

        for scene in (0..SCENES).filter(|_| !samples.is_empty()) {
            model.forget();
            Self::show_scene(&model, scene)?;
            progress(Progress::Sampling { done: scene as u64 + 1, total: SCENES as u64 });
        }
        Ok(Self { peaks, samples })
    }

    fn find_peaks(draft: &Pack, cpu: &Cpu) -> Result<HashMap<String, Vec<f32>>> {
        let all = Arc::new(Mutex::new(HashMap::new()));
        let observer_for = &mut |recipe: &Recipe| -> Option<Observer> {
            let (all, name, inputs) = (all.clone(), recipe.name().to_owned(), recipe.inputs);
            Some(Arc::new(move |rows| {
                let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
                let peaks: &mut Vec<f32> = all.entry(name.clone()).or_insert_with(|| vec![0.0; inputs]);
                for row in rows.chunks(inputs) {
                    peaks.iter_mut().zip(row).for_each(|(peak, value)| *peak = peak.max(value.abs()));
                }
                Ok(())
            }))
        };
        let model = Model::assemble(draft, &mut Observed { draft, observer_for }, cpu.clone())?;
        let ramps = Drawing::new(|x, y| [x / 2, y / 2, x * y / 128].map(|level| level as u8));
        answer(&model, &ramps, PROMPT, Sampling { max_tokens: Some(ANSWER_TOKENS), ..Sampling::default() })?;
        Ok(std::mem::take(&mut *all.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Asks about a scene as a camera's owner would.
    fn show_scene(model: &Model, scene: usize) -> Result<()> {
        let drawing = Drawing::clutter(scene as u64);
        if scene.is_multiple_of(2) {
            let sampling = Sampling { max_tokens: Some(3 * ANSWER_TOKENS), ..Sampling::default() };
            return answer(model, &drawing, REQUESTS[scene / 2 % REQUESTS.len()], sampling);
        }
        let closed = |(index, subject)| match (scene / 2 + index) % 3 {
            0 => format!("Is there {subject} in this image? Answer yes or no."),
            _ => format!("Does this image show {subject}?"),
        };
        let closed: Vec<String> = SUBJECTS.iter().enumerate().map(closed).collect();
        let asked = closed.iter().map(|text| (text.as_str(), "")).chain(OPEN_QUESTIONS);
        let questions: Vec<_> = asked.map(|(text, opening)| Question { text, opening, words: &[] }).collect();
        model.weigh(&[drawing.image()], &questions).map(drop)
    }

    /// The largest magnitude that each input took.
    pub fn peaks(&self, name: &str) -> Option<&[f32]> {
        self.peaks.get(name).map(Vec::as_slice)
    }

    /// Rows of inputs. They can be taken once.
    pub fn samples(&self, name: &str) -> Result<Vec<f32>> {
        let Some(path) = self.samples.get(name) else { return Ok(Vec::new()) };
        let bytes = fs::read(path)
            .and_then(|bytes| fs::remove_file(path).map(|()| bytes))
            .map_err(Error::file("read", path))?;
        Ok(bytemuck::pod_collect_to_vec::<_, bf16>(&bytes).to_f32_vec())
    }
}
