use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use watchpost_capture::{Frame, Still};
use watchpost_kernels::pixels::{Canvas, Picture, Size};

use crate::geometry::Polygon;

#[derive(Clone, Debug)]
enum Pixels {
    Frame(Frame),
    Still(Arc<Still>),
}

/// A picture, and where and when it was taken. Clones share the pixels.
#[derive(Clone, Debug)]
pub struct Shot {
    /// Its number among its source's frames.
    pub order: usize,
    pub time: Duration,
    /// The file or the camera's address, without any password.
    pub source: Arc<str>,
    pixels: Pixels,
}

/// Of the rows of each plane in turn, in hexadecimal.
pub fn sha256(picture: &Picture) -> String {
    hex::encode(picture.rows().fold(Sha256::new(), Digest::chain_update).finalize())
}

impl Shot {
    pub fn of_frame(frame: Frame, order: usize, time: Duration, source: Arc<str>) -> Self {
        Self { order, time, source, pixels: Pixels::Frame(frame) }
    }

    pub fn of_still(still: Still, order: usize, source: &str) -> Self {
        Self { order, time: Duration::ZERO, source: source.into(), pixels: Pixels::Still(still.into()) }
    }

    pub fn picture(&self) -> Picture<'_> {
        match &self.pixels {
            Pixels::Frame(frame) => frame.picture(),
            Pixels::Still(still) => still.picture(),
        }
    }

    pub fn size(&self) -> Size {
        self.picture().size()
    }

    /// The EXIF orientation that was applied; 1 is none.
    pub fn orientation(&self) -> u8 {
        match &self.pixels {
            Pixels::Frame(frame) => frame.orientation(),
            Pixels::Still(still) => still.orientation(),
        }
    }

    /// Lends the picture with `masks` painted, which is the only way that it may be kept or shown.
    pub fn with_masks<T>(&self, masks: &[Polygon], work: impl FnOnce(&Picture) -> T) -> T {
        work(&self.masked(masks).as_ref().map_or_else(|| self.picture(), Canvas::picture))
    }

    /// Of the decoded, upright and masked pixels.
    pub fn sha256(&self, masks: &[Polygon]) -> String {
        self.with_masks(masks, sha256)
    }

    /// None if there is nothing to paint.
    pub fn masked(&self, masks: &[Polygon]) -> Option<Canvas> {
        let Size { width, height } = self.size();
        let covered = |y: usize| {
            let spans = masks.iter().flat_map(|mask| mask.spans((y as f32 + 0.5) / height as f32));
            spans.map(|[from, to]| (from * width as f32) as usize..(to * width as f32).ceil() as usize).collect()
        };
        (!masks.is_empty()).then(|| Canvas::painted(&self.picture(), covered))
    }
}
