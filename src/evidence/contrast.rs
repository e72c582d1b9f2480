//! Infrared and dusk leave a subject a few levels from its background, and both models see far more once that is spread.

use watchpost_kernels::pixels::{Format, Levels, Picture, Range, Rect};

const SAMPLES_EACH_WAY: usize = 96;
/// The share of the pixels that may become pure black, and the same for white.
const CLIPPED: f32 = 0.003;
/// A crop that spans this much is left alone.
const ENOUGH: f32 = 0.75;
/// Beyond this gain there is only noise to see.
const MAX_GAIN: f32 = 4.0;

pub fn levels(picture: &Picture, crop: Rect) -> Levels {
    let (luma, mut counts) = (picture.luma(), [0u32; 256]);
    let along = |start: usize, length: usize| (start..start + length).step_by(length.div_ceil(SAMPLES_EACH_WAY));
    for row in along(crop.y, crop.height).map(|y| luma.row(y)) {
        along(crop.x, crop.width).for_each(|x| counts[usize::from(row[x * luma.step])] += 1);
    }
    let total: u32 = counts.iter().sum();
    let limited = picture.format() != Format::Rgb && picture.colour().range == Range::Limited;
    let level_at = |share: f32| {
        let mut below = 0;
        let level = counts.iter().position(|count| {
            below += count;
            below as f32 >= share * total as f32
        });
        let level = level.unwrap_or(255) as f32;
        if limited { ((level - 16.0) / 219.0).clamp(0.0, 1.0) } else { level / 255.0 }
    };
    let (black, white) = (level_at(CLIPPED), level_at(1.0 - CLIPPED));
    let spare = (1.0 / MAX_GAIN - (white - black)).max(0.0);
    let black = (black - spare / 2.0).max(0.0);
    if white - black >= ENOUGH { Levels::FULL } else { Levels { black, white: white.max(black + 1.0 / MAX_GAIN) } }
}
