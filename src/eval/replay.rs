//! Rebuilds what the model was shown of an event, from the stored frames and the transforms in its record.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use watchpost_kernels::pixels::{Canvas, Interpolation, Levels, Picture, Rect, Size, View};
use watchpost_models::{Detail, Image, Model};

use crate::analyzer::{Questions, Topic};
use crate::evidence::{encode, sha256};
use crate::kind::Kind;
use crate::record::Transform;
use crate::store::{Class, Store};

#[derive(Deserialize)]
pub struct Recorded {
    pub trail: RecordedTrail,
}

#[derive(Deserialize)]
pub struct RecordedTrail {
    pub model: serde_json::Value,
    pub frames: Vec<RecordedFrame>,
}

#[derive(Deserialize)]
pub struct RecordedFrame {
    pub order: usize,
    pub sha256: String,
    pub views: Vec<RecordedView>,
}

#[derive(Deserialize)]
pub struct RecordedView {
    transforms: Vec<Transform>,
    /// None for the detector's, and for a remote analyzer's.
    pub detail: Option<Detail>,
    #[serde(default)]
    topics: Vec<String>,
    #[serde(default)]
    pub margins: BTreeMap<String, Option<f32>>,
}

impl RecordedFrame {
    /// None if it was not kept, or has expired.
    pub fn pixels(&self, store: &Store, event: &str) -> Result<Option<Canvas>> {
        let Some(bytes) = store.media(event, Class::Original, Some(&self.sha256))? else { return Ok(None) };
        let canvas = encode::restore(&bytes)?;
        ensure!(sha256(&canvas.picture()) == self.sha256, "stored frame {} is damaged", self.order);
        Ok(Some(canvas))
    }
}

impl RecordedView {
    /// The transforms, as the pixel kernels take them.
    pub fn rebuild(&self, picture: &Picture) -> Result<(View, Levels)> {
        let (mut view, mut levels) =
            (View { sizes: Vec::new(), ..View::resized(picture.size().into(), picture.size()) }, Levels::FULL);
        for transform in &self.transforms {
            match *transform {
                Transform::Crop { x, y, width, height } => view.crop = Rect { x, y, width, height },
                Transform::Stretch { black, white } => levels = Levels { black, white },
                Transform::Blur { .. } => bail!("a view that was sent to a remote analyzer cannot be rebuilt"),
                Transform::Resize { width, height, ref filter } => {
                    let known = [Interpolation::Lanczos3, Interpolation::Bicubic]
                        .into_iter()
                        .find(|known| known.name() == filter);
                    view.interpolation = known.context("the record names a filter that this version lacks")?;
                    view.window = Size { width, height }.into();
                    view.sizes.push(Size { width, height });
                }
            }
        }
        ensure!(
            view.crop.lies_in(picture.size()) && !view.sizes.is_empty(),
            "the record's transforms do not fit its frame"
        );
        Ok((view, levels))
    }

    /// The margins that `model` gives for the same crop and the same topics. It scales the crop in its own way.
    pub fn ask_again(&self, model: &Model, questions: &Questions, picture: Picture) -> Result<BTreeMap<Kind, f32>> {
        let (View { crop, .. }, levels) = self.rebuild(&picture)?;
        let topics: Vec<Topic> =
            self.topics.iter().filter_map(|name| Topic::named(name, questions.own().keys().copied())).collect();
        let image = Image { picture, crop, levels, detail: self.detail.unwrap_or(Detail::Low) };
        Ok(questions.ask(model, image, &topics)?.0.margins())
    }
}
