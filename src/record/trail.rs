//! How a record came about: which model saw which pixels, and what that took.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use sha2::{Digest, Sha256};
use watchpost_kernels::pixels::{Picture, Rect, Size};
use watchpost_models::{Cost, Detail, Identity, Model, Rendering};

use super::seconds;
use crate::analyzer::{PROMPT_REVISION, question};
use crate::kind::Kind;

#[derive(Clone, Debug, Serialize)]
pub struct Trail {
    pub analyzer: &'static str,
    pub model: Identity,
    pub context_size: usize,
    pub device: String,
    pub pipeline_version: &'static str,
    pub prompt_revision: u32,
    /// All the text that was sent beside the pixels.
    pub questions: BTreeMap<Kind, String>,
    pub frames: Vec<FrameTrail>,
    /// These and the figures below count every look so far, including those whose frames no claim cites.
    pub looks: usize,
    pub tokens: Tokens,
    pub time_ms: Times,
    pub peak_memory_bytes: Option<u64>,
    pub cost_usd: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tokens {
    pub visual: usize,
    pub input: usize,
    pub output: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Times {
    pub queue: u64,
    pub preprocess: u64,
    pub encode: u64,
    pub prefill: u64,
    pub decode: u64,
    /// From asking for the first look to its answers, which are first tokens.
    pub first_token: Option<u64>,
    pub total: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct FrameTrail {
    pub order: usize,
    /// The file or the camera's address, without any password.
    pub source: String,
    /// Of the decoded, upright pixels, plane by plane.
    pub sha256: String,
    pub pixel_format: String,
    pub time_s: f64,
    pub original_size: [usize; 2],
    /// The EXIF orientation that was applied before any transform; 1 is none.
    pub orientation: u8,
    /// For a frame from before the event: the `order` of the frame that it was compared with.
    pub baseline_for: Option<usize>,
    /// Empty, with no detail, for a frame that the model was not shown.
    pub transforms: Vec<Transform>,
    pub detail: Option<Detail>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Transform {
    Crop { x: usize, y: usize, width: usize, height: usize },
    Resize { width: usize, height: usize, filter: &'static str },
}

impl FrameTrail {
    pub fn new(order: usize, source: String, picture: &Picture, time: Duration, orientation: u8) -> Self {
        let (mut hash, Size { width, height }) = (Sha256::new(), picture.size());
        picture.rows().for_each(|row| hash.update(row));
        Self {
            order,
            source,
            sha256: hex::encode(hash.finalize()),
            pixel_format: format!("{:?}", picture.format()).to_lowercase(),
            time_s: seconds(time),
            // Orientations from 5 on exchange the sides.
            original_size: if orientation >= 5 { [height, width] } else { [width, height] },
            orientation,
            baseline_for: None,
            transforms: Vec::new(),
            detail: None,
        }
    }

    /// Notes how the frame was shown, as one tile.
    pub fn shown(&mut self, rendering: &Rendering) {
        self.detail = Some(rendering.detail);
        for view in &rendering.tiles {
            let Rect { x, y, width, height } = view.crop;
            self.transforms.push(Transform::Crop { x, y, width, height });
            let resize = |&Size { width, height }| Transform::Resize { width, height, filter: "lanczos3" };
            self.transforms.extend(view.sizes.iter().map(resize));
        }
    }
}

impl Trail {
    pub fn new(model: &Model) -> Self {
        Self {
            analyzer: "local",
            model: model.identity().clone(),
            context_size: model.context(),
            device: format!("cpu {}, {} threads", model.cpu().isa(), model.cpu().threads()),
            pipeline_version: env!("CARGO_PKG_VERSION"),
            prompt_revision: PROMPT_REVISION,
            questions: Kind::ALL.map(|kind| (kind, question(kind))).into(),
            frames: Vec::new(),
            looks: 0,
            tokens: Tokens::default(),
            time_ms: Times::default(),
            peak_memory_bytes: None,
            cost_usd: 0.0,
        }
    }

    /// Counts one look: its passes of the model, its wait for the model, and its time in all.
    pub fn count(&mut self, passes: &[Cost], queue: Duration, total: Duration) {
        let (time, milliseconds) = (&mut self.time_ms, |time: Duration| time.as_millis() as u64);
        for cost in passes {
            self.tokens.visual += cost.visual_tokens;
            self.tokens.input += cost.input_tokens;
            self.tokens.output += cost.output_tokens;
            time.preprocess += milliseconds(cost.preprocess);
            time.encode += milliseconds(cost.encode);
            time.prefill += milliseconds(cost.prefill);
            time.decode += milliseconds(cost.decode);
            time.first_token.get_or_insert(milliseconds(queue + cost.preprocess + cost.encode + cost.prefill));
        }
        time.queue += milliseconds(queue);
        time.total += milliseconds(total);
        self.looks += 1;
        self.peak_memory_bytes = peak_memory_bytes();
    }
}

fn peak_memory_bytes() -> Option<u64> {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the pointer is valid for a whole `rusage`, which the call fills in whenever it returns zero.
    let usage = unsafe { (libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) == 0).then(|| usage.assume_init()) }?;
    Some(u64::try_from(usage.ru_maxrss).ok()? * if cfg!(target_os = "macos") { 1 } else { 1024 })
}
