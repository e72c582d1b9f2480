//! A crop as it may leave the box: small, and with heads blurred.

use anyhow::Result;
use image::imageops::{self, FilterType};
use watchpost_kernels::pixels::{Levels, Picture, Rect, Size, View};

use super::encode;
use crate::geometry::Region;

/// A head keeps this many cells each way, which is far too few for a face.
const CELLS: u32 = 3;

pub struct Export {
    pub jpeg: Vec<u8>,
    pub view: View,
    /// In the pixels of the JPEG.
    pub blurred: Vec<Rect>,
}

/// The top of a body's box. The wider the box, the nearer the body, and the more of it is head.
pub fn head_of(body: Region, frame: Size) -> Region {
    let share = (0.6 / body.tallness(frame)).clamp(0.25, 0.6);
    body.part(Region::new([-0.1, -0.05, 1.1, share]))
}

/// `picture` must be masked already. No side is longer than `longest`.
pub fn export(picture: &Picture, crop: Rect, levels: Levels, longest: usize, heads: &[Region]) -> Result<Export> {
    let (view, within) = (encode::shrunk(crop, longest), Region::of(crop, picture.size()));
    let mut image = encode::render(picture, &view, levels)?;
    let inside = heads.iter().filter(|head| head.overlaps(within));
    let blurred: Vec<Rect> = inside.map(|&head| within.measure(head).pixels(view.window.size())).collect();
    for head in &blurred {
        let [x, y, width, height] = [head.x, head.y, head.width, head.height].map(|value| value as u32);
        let cells =
            imageops::resize(&*imageops::crop_imm(&image, x, y, width, height), CELLS, CELLS, FilterType::Triangle);
        imageops::replace(
            &mut image,
            &imageops::resize(&cells, width, height, FilterType::Triangle),
            x.into(),
            y.into(),
        );
    }
    Ok(Export { jpeg: encode::compress(&image)?, view, blurred })
}
