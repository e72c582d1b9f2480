//! How a record came about: which model saw which pixels, and what that took.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use watchpost_models::{DetectorIdentity, Identity, Model};

use super::remote::RemoteTrail;
use super::work::{FrameTrail, Work};
use crate::analyzer::{Analyzer, PROMPT_REVISION, RemoteSettings, Route};

/// Besides those that claims cite, an event remembers this many of its latest frames, which later claims may.
const RECENT_FRAMES: usize = 48;
/// Of this many it holds the pixels too.
const HELD_FRAMES: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Trail {
    /// The camera's primary, with its model. Each claim's signal names the one that answered.
    pub analyzer: &'static str,
    pub model: Option<ModelTrail>,
    /// Where that is a backup or a second opinion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_model: Option<Identity>,
    /// Every one in the camera's route.
    pub remotes: BTreeMap<&'static str, RemoteTrail>,
    pub detector: Option<DetectorIdentity>,
    /// Of the local model, if the route has it.
    pub context_size: Option<usize>,
    pub device: String,
    pub pipeline_version: &'static str,
    pub prompt_revision: u32,
    /// All the text that was sent beside the pixels.
    pub questions: BTreeMap<String, String>,
    /// In time order.
    pub frames: Vec<FrameTrail>,
    /// These and the figures below count every look so far, including those whose frames no claim cites.
    pub looks: usize,
    pub tokens: Tokens,
    /// The multiplications and additions in matrix products. An ONNX detector's are not counted.
    pub operations: u64,
    pub time_ms: Times,
    pub peak_memory_bytes: Option<u64>,
    pub cost_usd: f64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum ModelTrail {
    Local(Box<Identity>),
    Remote { name: String, quantization: &'static str },
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tokens {
    pub visual: usize,
    pub input: usize,
    pub output: usize,
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.visual += more.visual;
        self.input += more.input;
        self.output += more.output;
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Times {
    pub queue: u64,
    pub detect: u64,
    pub preprocess: u64,
    pub encode: u64,
    pub prefill: u64,
    pub decode: u64,
    /// Waiting for remote analyzers.
    pub remote: u64,
    /// From asking for the first look that ran the model to its first answers, which are first tokens.
    pub first_token: Option<u64>,
    pub total: u64,
}

impl Trail {
    /// `local` and `remotes` are the analyzers in `route`.
    pub fn new<'a>(
        route: &Route,
        local: Option<&Model>,
        remotes: impl Iterator<Item = &'a RemoteSettings>,
        detector: Option<&DetectorIdentity>,
    ) -> Self {
        let remotes: BTreeMap<_, _> =
            remotes.map(|each| (each.name, RemoteTrail::new(each, route.blur_heads))).collect();
        let primary = remotes.iter().find(|(name, _)| route.primary == Analyzer::named(name));
        let mut identity = local.map(|model| model.identity().clone());
        let device = |model: &Model| format!("cpu {}, {} threads", model.cpu().isa(), model.cpu().threads());
        Self {
            analyzer: primary.map_or(Analyzer::LOCAL_NAME, |(name, _)| name),
            model: match primary {
                Some((_, remote)) => Some(ModelTrail::Remote { name: remote.model.clone(), quantization: "unknown" }),
                None => identity.take().map(|identity| ModelTrail::Local(identity.into())),
            },
            local_model: identity,
            device: primary.map(|(_, remote)| remote.endpoint.clone()).or(local.map(device)).unwrap_or_default(),
            remotes,
            detector: detector.cloned(),
            context_size: local.map(Model::context),
            pipeline_version: env!("CARGO_PKG_VERSION"),
            prompt_revision: PROMPT_REVISION,
            questions: BTreeMap::new(),
            frames: Vec::new(),
            looks: 0,
            tokens: Tokens::default(),
            operations: 0,
            time_ms: Times::default(),
            peak_memory_bytes: None,
            cost_usd: 0.0,
        }
    }

    /// Counts one look: its work, and its time in all.
    pub fn add(&mut self, work: Work, total: Duration) {
        let queue = work.queued;
        let (time, milliseconds) = (&mut self.time_ms, |time: Duration| time.as_millis() as u64);
        for cost in &work.passes {
            self.tokens += Tokens { visual: cost.visual_tokens, input: cost.input_tokens, output: cost.output_tokens };
            time.preprocess += milliseconds(cost.preprocess);
            time.encode += milliseconds(cost.encode);
            time.prefill += milliseconds(cost.prefill);
            time.decode += milliseconds(cost.decode);
            time.first_token
                .get_or_insert(milliseconds(queue + work.detecting + cost.preprocess + cost.encode + cost.prefill));
        }
        for (name, tally) in work.remotes {
            self.tokens += tally.tokens;
            self.cost_usd += tally.cost_usd.unwrap_or(0.0);
            time.remote += tally.wait_ms;
            self.remotes.entry(name).and_modify(|remote| remote.tally.add(tally));
        }
        time.queue += milliseconds(queue);
        time.detect += milliseconds(work.detecting);
        time.total += milliseconds(total);
        self.questions.extend(work.questions);
        for frame in work.frames {
            match self.frames.binary_search_by_key(&frame.order, |known| known.order) {
                Ok(index) => {
                    let known = &mut self.frames[index];
                    known.shot = known.shot.take().or(frame.shot);
                    known.views.extend(frame.views);
                }
                Err(index) => self.frames.insert(index, frame),
            }
        }
        self.looks += 1;
        self.operations += work.operations;
        self.peak_memory_bytes = peak_memory_bytes();
    }

    /// The `order` of the first frame here that has the same pixels as this one.
    pub fn original_of(&self, order: usize) -> usize {
        let own = self.frames.iter().find(|frame| frame.order == order);
        let first = own.and_then(|own| self.frames.iter().find(|frame| frame.sha256 == own.sha256));
        first.map_or(order, |first| first.order)
    }

    pub fn has_frame(&self, order: usize) -> bool {
        self.frames.iter().any(|frame| frame.order == order)
    }

    /// Lets go of the pixels of all frames but those that are `cited`, the latest few, and their quiet views.
    pub fn release_pixels(&mut self, cited: &[usize]) {
        let latest = self.frames.iter().rev().take(HELD_FRAMES).map(|frame| frame.order);
        let held: Vec<usize> = latest.chain(cited.iter().copied()).collect();
        for frame in &mut self.frames {
            let mut orders = frame.views.iter().filter_map(|view| view.baseline_for).chain([frame.order]);
            if !orders.any(|order| held.contains(&order)) {
                frame.shot = None;
            }
        }
    }

    /// An event can last for days. This keeps the frames that are `cited`, a few `recent` ones, and their quiet views.
    pub fn trim(&mut self, cited: &[usize], recent: bool) {
        let latest = self.frames.iter().rev().take(if recent { RECENT_FRAMES } else { usize::from(cited.is_empty()) });
        let kept: Vec<usize> = latest.map(|frame| frame.order).chain(cited.iter().copied()).collect();
        self.frames.retain_mut(|frame| {
            frame.views.retain(|view| kept.contains(&view.baseline_for.unwrap_or(frame.order)));
            kept.contains(&frame.order) || !frame.views.is_empty()
        });
    }
}

fn peak_memory_bytes() -> Option<u64> {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the pointer is valid for a whole `rusage`, which the call fills in whenever it returns zero.
    let usage = unsafe { (libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) == 0).then(|| usage.assume_init()) }?;
    Some(u64::try_from(usage.ru_maxrss).ok()? * if cfg!(target_os = "macos") { 1 } else { 1024 })
}
