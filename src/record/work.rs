//! What one look did with its frames.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use watchpost_kernels::pixels::{self, Levels, Rect, Size};
use watchpost_models::{Cost, Detail};

use super::remote::Tally;
use super::seconds;
use crate::analyzer::{Reading, Topic};
use crate::evidence::{Export, Shot};
use crate::geometry::Polygon;
use crate::kind::Kind;
use crate::validation::Citation;

#[derive(Clone, Debug, Serialize)]
pub struct FrameTrail {
    /// Its number among its source's frames.
    pub order: usize,
    /// The file or the camera's address, without any password.
    pub source: String,
    pub time_s: f64,
    /// Of the pixels once they are masked.
    pub sha256: String,
    pub pixel_format: String,
    pub original_size: [usize; 2],
    /// The EXIF orientation that was applied before anything else; 1 is none.
    pub orientation: u8,
    /// Painted grey before any view was taken.
    pub masks: Vec<Polygon>,
    /// Empty for a frame that no model was shown.
    pub views: Vec<View>,
    /// Held until it has been stored, or is unlikely to be cited. It is not masked.
    #[serde(skip)]
    pub shot: Option<Shot>,
}

#[derive(Clone, Debug, Serialize)]
pub struct View {
    /// "model", "detector" or "remote".
    pub shown_to: &'static str,
    /// The name of the remote one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analyzer: Option<&'static str>,
    pub transforms: Vec<Transform>,
    /// Only for the local model.
    pub detail: Option<Detail>,
    /// For a view of the quiet frame: the `order` of the frame that it was compared with.
    pub baseline_for: Option<usize>,
    #[serde(flatten)]
    pub asked: Option<Asked>,
}

/// What the model was asked of a view, and how it leaned.
#[derive(Clone, Debug, Serialize)]
pub struct Asked {
    pub topics: Vec<&'static str>,
    pub margins: BTreeMap<Kind, f32>,
    /// For each yes that was said in words.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub citations: BTreeMap<Kind, Citation>,
}

impl Asked {
    /// `reading` is None if no answer came.
    pub fn new(topics: &[Topic], reading: Option<&Reading>) -> Self {
        let margins = reading.map(Reading::margins).unwrap_or_default();
        Self { topics: topics.iter().map(|topic| topic.name()).collect(), margins, citations: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Transform {
    Crop {
        x: usize,
        y: usize,
        width: usize,
        height: usize,
    },
    Resize {
        width: usize,
        height: usize,
        filter: String,
    },
    /// The levels, from 0 to 1, that were made black and white.
    Stretch {
        black: f32,
        white: f32,
    },
    /// In the pixels that the other transforms leave.
    Blur {
        x: usize,
        y: usize,
        width: usize,
        height: usize,
    },
}

fn transforms(view: &pixels::View, levels: Levels) -> Vec<Transform> {
    let pixels::View { crop: Rect { x, y, width, height }, ref sizes, interpolation, .. } = *view;
    let resize = |&Size { width, height }| Transform::Resize { width, height, filter: interpolation.name().into() };
    let stretch = (levels != Levels::FULL).then_some(Transform::Stretch { black: levels.black, white: levels.white });
    std::iter::once(Transform::Crop { x, y, width, height }).chain(sizes.iter().map(resize)).chain(stretch).collect()
}

#[derive(Debug, Default)]
pub struct Work {
    pub frames: Vec<FrameTrail>,
    pub questions: BTreeMap<String, String>,
    pub passes: Vec<Cost>,
    pub remotes: BTreeMap<&'static str, Tally>,
    /// The wait for the worker.
    pub queued: Duration,
    pub detecting: Duration,
    pub operations: u64,
}

impl Work {
    /// Enters `shot`, unless it is there already.
    pub fn frame(&mut self, shot: &Shot, masks: &[Polygon]) -> &mut FrameTrail {
        let index = self.frames.iter().position(|frame| frame.order == shot.order).unwrap_or_else(|| {
            let (Size { width, height }, orientation) = (shot.size(), shot.orientation());
            self.frames.push(FrameTrail {
                order: shot.order,
                source: shot.source.to_string(),
                time_s: seconds(shot.time),
                sha256: shot.sha256(masks),
                pixel_format: format!("{:?}", shot.picture().format()).to_lowercase(),
                // Orientations from 5 on exchange the sides.
                original_size: if orientation >= 5 { [height, width] } else { [width, height] },
                orientation,
                masks: masks.into(),
                views: Vec::new(),
                shot: Some(shot.clone()),
            });
            self.frames.len() - 1
        });
        &mut self.frames[index]
    }

    pub fn detected(
        &mut self,
        shot: &Shot,
        masks: &[Polygon],
        (crop, size): (Rect, Size),
        levels: Levels,
        time: Duration,
    ) {
        let view = View {
            shown_to: "detector",
            analyzer: None,
            transforms: transforms(&pixels::View::resized(crop, size), levels),
            detail: None,
            baseline_for: None,
            asked: None,
        };
        self.frame(shot, masks).views.push(view);
        self.detecting += time;
    }

    pub fn asked(
        &mut self,
        shot: &Shot,
        masks: &[Polygon],
        (asked, cost): (Asked, Cost),
        levels: Levels,
        baseline_for: Option<usize>,
    ) {
        for (rendering, tile) in cost.renderings.iter().flat_map(|each| each.tiles.iter().map(move |tile| (each, tile)))
        {
            let view = View {
                shown_to: "model",
                analyzer: None,
                transforms: transforms(tile, levels),
                detail: Some(rendering.detail),
                baseline_for,
                asked: Some(asked.clone()),
            };
            self.frame(shot, masks).views.push(view);
        }
        self.passes.push(cost);
    }

    pub fn sent(
        &mut self,
        shot: &Shot,
        masks: &[Polygon],
        (analyzer, asked): (&'static str, Asked),
        (export, levels): (&Export, Levels),
        baseline_for: Option<usize>,
    ) {
        let blurs = export.blurred.iter().map(|&Rect { x, y, width, height }| Transform::Blur { x, y, width, height });
        let view = View {
            shown_to: "remote",
            analyzer: Some(analyzer),
            transforms: transforms(&export.view, levels).into_iter().chain(blurs).collect(),
            detail: None,
            baseline_for,
            asked: Some(asked),
        };
        self.frame(shot, masks).views.push(view);
    }

    pub fn tally(&mut self, analyzer: &'static str) -> &mut Tally {
        self.remotes.entry(analyzer).or_default()
    }
}
