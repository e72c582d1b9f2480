//! The model name that gets the analysis of `check` in place of the model's own words.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use heapless::HistoryBuf;
use serde_json::json;
use watchpost_models::{Completion, Cost, Finish};

use super::ApiError;
use super::answer::Outcome;
use super::order::{Encoded, Order, require};
use super::shapes::{Finding, Shape};
use crate::lock;
use crate::pipeline::{CameraView, Pipeline, StillEvent};
use crate::record::Record;
use crate::wording::Words;

pub const NAME: &str = "watchpost-alert";
/// Each takes five passes or more. They are spread over the request's images, in this order of its parts.
const PARTS: [usize; 4] = [1, 2, 0, 3];
/// No further image is begun after this long. LLM Vision waits a minute.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn is_named(model: &str) -> bool {
    model.strip_suffix(":latest").unwrap_or(model).eq_ignore_ascii_case(NAME)
}

/// The images to read out of `count`, the most telling first.
fn spread(count: usize) -> Vec<usize> {
    let middle = |part: usize| (2 * part + 1) * count / (2 * PARTS.len());
    let mut chosen = Vec::new();
    for index in PARTS.map(middle) {
        if index < count && !chosen.contains(&index) {
            chosen.push(index);
        }
    }
    chosen
}

type Load = Box<dyn Fn() -> Result<Arc<Pipeline>> + Send + Sync>;

pub struct Checker {
    load: Load,
    view: Arc<CameraView>,
    /// Held through a check, so that only one request's image is decoded at a time.
    pipeline: Mutex<Option<Arc<Pipeline>>>,
    /// LLM Vision asks for a title in a second request, which quotes the description.
    told: Mutex<HistoryBuf<Words, 32>>,
}

impl Checker {
    /// `load` is called when the first image is to be checked.
    pub fn new(view: Arc<CameraView>, load: impl Fn() -> Result<Arc<Pipeline>> + Send + Sync + 'static) -> Self {
        Self { load: Box::new(load), view, pipeline: Mutex::default(), told: Mutex::default() }
    }

    /// Also gives the indices of the images that were read.
    fn check(&self, images: &[&Encoded], abandoned: impl Fn() -> bool) -> Result<(Record, Vec<usize>), ApiError> {
        let (began, mut loaded) = (Instant::now(), lock(&self.pipeline));
        let pipeline = match &mut *loaded {
            Some(pipeline) => pipeline,
            empty => empty.insert((self.load)()?),
        };
        let (mut event, mut read) = (StillEvent::new(pipeline, self.view.clone(), None), Vec::new());
        for index in spread(images.len()) {
            if abandoned() || (!read.is_empty() && began.elapsed() >= PATIENCE) {
                break;
            }
            event.add(images[index].decode(index + 1)?, &format!("image {}", index + 1))?;
            read.push(index);
        }
        Ok((event.finish(), read))
    }

    fn without_images(&self, order: &Order, shape: Shape) -> String {
        let told = lock(&self.told);
        let quoted = || told.iter().filter(|words| order.mentions(&words.description));
        // A report on a period quotes descriptions too, but in one message, and no title may stand for them all.
        let covers = |words: &&Words| quoted().all(|other| words.description.contains(&other.description));
        match quoted().find(covers) {
            Some(words) if matches!(shape, Shape::Prose) && order.conversation.len() > 1 => words.title.clone(),
            _ => shape
                .fill(&Finding::of_nothing("Nothing checked", "No picture was given, so nothing was checked.".into())),
        }
    }

    pub(super) fn answer(&self, order: &Order, abandoned: impl Fn() -> bool) -> Result<Outcome, ApiError> {
        require(order.sampling.top_logprobs.is_none(), "this model's words are composed, and have no `logprobs`")?;
        let shape = Shape::wanted_by(order)?;
        let images: Vec<&Encoded> = order.scene.iter().flat_map(|&scene| order.conversation[scene].images()).collect();
        let completion = |text, cost| Completion { text, tokens: Vec::new(), finish: Finish::Stop, cost };
        if images.is_empty() {
            let notes = json!({ "checked": true, "images_read": [] });
            return Ok(Outcome { completion: completion(self.without_images(order, shape), Cost::default()), notes });
        }
        let (record, read) = self.check(&images, abandoned)?;
        let (finding, tokens) = (Finding::of(&record, read.len(), images.len()), record.trail.tokens);
        lock(&self.told).write(finding.words.clone());
        let cost = Cost { input_tokens: tokens.input, visual_tokens: tokens.visual, ..Cost::default() };
        let Record { kinds, verdict, reason, claims, .. } = record;
        let notes = json!({ "checked": true, "images_read": read, "kinds": kinds, "verdict": verdict, "reason": reason, "claims": claims });
        Ok(Outcome { completion: completion(shape.fill(&finding), cost), notes })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_few_images_are_all_read_and_many_are_sampled_evenly() {
        assert_eq!(
            [0, 1, 2, 3, 4, 20].map(super::spread),
            [vec![], vec![0], vec![0, 1], vec![1, 0, 2], vec![1, 2, 0, 3], vec![7, 12, 2, 17]]
        );
    }
}
