//! The motion gate: finds where a picture differs from the camera's usual view.
//!
//! The luma plane is shrunk to a `grid` of cells. `lighting` brings the `background` to the present light, the cells
//! that still differ are grouped into `blobs`, and each blob that is strong enough is reported. A blob
//! that keeps still joins the background in time, and soon if it is a `phantom`. In doubt the gate passes: a model
//! looks afterwards, but nothing can recover a subject that was missed here.

mod background;
mod blobs;
mod grid;
mod lighting;
mod phantom;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use background::Background;
use blobs::BlobFinder;
use grid::Grid;
use watchpost_kernels::pixels::{Format, Picture, Range, Rect, Shrinker, Shrunk, Size};

use crate::geometry::{Polygon, Region};

pub const MAX_BLOBS: usize = 16;

/// Cells along the picture's longer side.
const GRID_SIDE: usize = 160;
/// The summed strength that makes a blob count: several faint cells, or a few plain ones.
const MIN_BLOB_STRENGTH: f32 = 10.0;
/// The most that one cell adds to that sum, so that a lone glint is not enough.
const MAX_CELL_STRENGTH: f32 = 3.0;
/// When this share of the cells differs, the view itself has changed.
const SCENE_CHANGE_SHARE: f32 = 0.5;
/// A jump in overall light by this ratio is a change of scene.
const SCENE_CHANGE_GAIN: f32 = 1.4;
/// A gap in the video teaches no more than this, so that one picture never wipes out the background.
const MAX_STEP: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub struct MotionSettings {
    /// From 0 to 1. Thresholds are doubled at 0 and halved at 1.
    pub sensitivity: f32,
    /// Nothing inside these counts.
    pub masks: Arc<[Polygon]>,
}

impl Default for MotionSettings {
    fn default() -> Self {
        Self { sensitivity: 0.5, masks: Arc::default() }
    }
}

/// Something that differs from the background.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blob {
    pub region: Region,
    /// A chair that was moved differs, but does not move.
    pub moving: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Motion {
    /// Largest first. Beyond the limit, the smallest are left out.
    pub blobs: heapless::Vec<Blob, MAX_BLOBS>,
    /// A light switch, an exposure jump, a camera move or a new resolution: the background was learned afresh, with
    /// any subject that is in view, and `blobs` is empty.
    pub scene_changed: bool,
}

/// Allocates only when the resolution changes.
pub struct MotionGate {
    threshold_scale: f32,
    masks: Arc<[Polygon]>,
    shrinker: Shrinker,
    view: Option<View>,
    /// For comparing with an earlier picture.
    spare: Option<View>,
}

impl MotionGate {
    pub fn new(settings: MotionSettings) -> Self {
        let sensitivity = if settings.sensitivity.is_nan() { 0.5 } else { settings.sensitivity.clamp(0.0, 1.0) };
        Self {
            threshold_scale: (1.0 - 2.0 * sensitivity).exp2(),
            masks: settings.masks,
            shrinker: Shrinker::new(GRID_SIDE),
            view: None,
            spare: None,
        }
    }

    /// The first picture only becomes the background: a subject in it is found once it moves.
    pub fn observe(&mut self, picture: &Picture, time: Duration) -> Motion {
        let shrunk = shrink(&mut self.shrinker, picture);
        match &mut self.view {
            Some(view) if view.pixels == picture.size() => view.observe(shrunk.means, time, self.threshold_scale),
            view => {
                let scene_changed = view.replace(View::new(picture.size(), &shrunk, time, &self.masks)).is_some();
                Motion { scene_changed, ..Motion::default() }
            }
        }
    }

    /// The latest picture, as the levels of its cells.
    pub fn cells(&self) -> Option<(&[f32], Size)> {
        self.view.as_ref().map(|view| (view.background.latest(), view.strength.size))
    }

    /// How the latest picture differs from an earlier one, however slowly that came about.
    pub fn changes_since(&mut self, earlier: &Picture) -> Motion {
        let Some(view) = self.view.as_ref().filter(|view| view.pixels == earlier.size()) else {
            return Motion { scene_changed: true, ..Motion::default() };
        };
        let shrunk = shrink(&mut self.shrinker, earlier);
        self.spare.take_if(|spare| spare.pixels != view.pixels);
        let then = self.spare.get_or_insert_with(|| View::new(view.pixels, &shrunk, view.time, &self.masks));
        then.time = view.time;
        then.background.relearn(shrunk.means);
        then.background.take_noise(&view.background);
        then.observe(view.background.latest(), view.time, self.threshold_scale)
    }
}

/// Levels run from 0 to 255, whatever the picture's range.
fn shrink<'a>(shrinker: &'a mut Shrinker, picture: &Picture) -> Shrunk<'a> {
    let shrunk = shrinker.shrink(&picture.luma());
    if picture.format() != Format::Rgb && picture.colour().range == Range::Limited {
        shrunk.means.iter_mut().for_each(|level| *level = ((*level - 16.0) * (255.0 / 219.0)).clamp(0.0, 255.0));
    }
    shrunk
}

impl Default for MotionGate {
    fn default() -> Self {
        Self::new(MotionSettings::default())
    }
}

/// Everything that depends on the resolution.
struct View {
    pixels: Size,
    cell_pixels: usize,
    background: Background,
    strength: Grid<f32>,
    masked: Vec<usize>,
    blobs: BlobFinder,
    time: Duration,
}

impl View {
    fn new(pixels: Size, first: &Shrunk, time: Duration, masks: &[Polygon]) -> Self {
        let is_masked = |&cell: &usize| {
            let cell = Rect { x: cell % first.size.width, y: cell / first.size.width, width: 1, height: 1 };
            masks.iter().any(|mask| mask.contains(region_of(cell, first.cell, pixels).centre()))
        };
        Self {
            pixels,
            masked: (0..first.means.len()).filter(is_masked).collect(),
            cell_pixels: first.cell,
            background: Background::new(first.size, first.means),
            strength: Grid::filled(first.size, 0.0),
            blobs: BlobFinder::new(first.size),
            time,
        }
    }

    fn observe(&mut self, levels: &[f32], time: Duration, threshold_scale: f32) -> Motion {
        let elapsed_s = time.saturating_sub(std::mem::replace(&mut self.time, time)).min(MAX_STEP).as_secs_f32();
        let gain = self.background.compare(levels, threshold_scale, &mut self.strength);
        self.masked.iter().for_each(|&cell| self.strength[cell] = 0.0);
        let changed_share =
            self.strength.iter().filter(|&&strength| strength > 1.0).count() as f32 / levels.len() as f32;
        if gain > SCENE_CHANGE_GAIN || changed_share > SCENE_CHANGE_SHARE {
            tracing::debug!(gain, changed_share, "the scene changed");
            self.background.relearn(levels);
            return Motion { scene_changed: true, ..Motion::default() };
        }

        let mut motion = Motion::default();
        self.blobs.for_each(&self.strength, |blob| {
            let total: f32 = blob.iter().map(|&cell| self.strength[cell].min(MAX_CELL_STRENGTH)).sum();
            if total >= MIN_BLOB_STRENGTH * threshold_scale {
                let moving = self.background.hold(blob, levels, &self.strength, elapsed_s);
                let cells = blobs::bounds(blob, self.strength.size.width);
                insert_by_area(
                    &mut motion.blobs,
                    Blob { region: region_of(cells, self.cell_pixels, self.pixels), moving },
                );
            }
        });
        self.background.learn(levels, elapsed_s);
        motion
    }
}

fn region_of(cells: Rect, cell_pixels: usize, pixels: Size) -> Region {
    let share = |cells: usize, length: usize| (cells * cell_pixels).min(length) as f32 / length as f32;
    Region {
        left: share(cells.x, pixels.width),
        top: share(cells.y, pixels.height),
        right: share(cells.x + cells.width, pixels.width),
        bottom: share(cells.y + cells.height, pixels.height),
    }
}

fn insert_by_area(blobs: &mut heapless::Vec<Blob, MAX_BLOBS>, blob: Blob) {
    let place = blobs.partition_point(|larger| larger.region.area() >= blob.region.area());
    if place < MAX_BLOBS {
        blobs.truncate(MAX_BLOBS - 1);
        blobs.insert(place, blob).ok();
    }
}
