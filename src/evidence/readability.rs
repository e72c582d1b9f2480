//! Shown a black frame, the model describes a face. So frames with nothing to read are caught from their pixels.

use watchpost_kernels::pixels::{Picture, Rect, Shrinker, Size};

/// Cells along the longer side: coarse enough to average sensor noise away.
const GRID_SIDE: usize = 160;
/// The share of the height, at the top and at the bottom, where cameras draw their clock.
const OVERLAY_SHARE: f32 = 0.12;
/// A readable frame has a few cells that stand out from their four neighbours by this many levels in all.
const MIN_DETAIL: f32 = 14.0;
const DETAILED_SHARE: f32 = 0.002;
/// A clear frame has this many times more again.
const CLEAR: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clarity {
    Clear,
    Faint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the picture is too dark to read")]
    Dark,
    #[error("the picture is blown out")]
    BlownOut,
    #[error("the picture has no detail: it is blurred, covered or blank")]
    Featureless,
    #[error("the picture is too small to read")]
    Tiny,
    #[error("the picture is corrupt")]
    Corrupt,
}

pub fn readability(picture: &Picture) -> Result<(), Unreadable> {
    let mut shrinker = Shrinker::new(GRID_SIDE);
    let cells = shrinker.shrink(&picture.luma());
    readability_of_cells(cells.means, cells.size)?;
    if is_corrupt(picture) { Err(Unreadable::Corrupt) } else { Ok(()) }
}

/// The cheap part of the test, on a picture shrunk to some 160 cells across.
pub fn readability_of_cells(means: &[f32], size: Size) -> Result<Clarity, Unreadable> {
    if size.width.min(size.height) < 16 {
        return Err(Unreadable::Tiny);
    }
    let margin = (size.height as f32 * OVERLAY_SHARE) as usize * size.width;
    let (levels, width) = (&means[margin..means.len() - margin], size.width);
    let inner = (width..levels.len() - width).filter(|cell| (1..width - 1).contains(&(cell % width)));
    let stands_out = |&cell: &usize| {
        let around = levels[cell - 1] + levels[cell + 1] + levels[cell - width] + levels[cell + width];
        (4.0 * levels[cell] - around).abs() >= MIN_DETAIL
    };
    let (mut detailed, least) = (inner.filter(stands_out), (DETAILED_SHARE * levels.len() as f32) as usize);
    if detailed.nth(least).is_some() {
        return Ok(if detailed.nth(CLEAR * least).is_some() { Clarity::Clear } else { Clarity::Faint });
    }
    Err(match levels.iter().sum::<f32>() / levels.len() as f32 {
        ..32.0 => Unreadable::Dark,
        224.0.. => Unreadable::BlownOut,
        _ => Unreadable::Featureless,
    })
}

/// The mean difference in level between the pixels of `area` and those at a `step` from them.
fn change(picture: &Picture, area: Rect, [across, down]: [usize; 2]) -> f32 {
    const SAMPLES_EACH_WAY: usize = 96;
    let luma = picture.luma();
    let along = |start: usize, length: usize, step: usize| {
        (start..(start + length).saturating_sub(step)).step_by(length.div_ceil(SAMPLES_EACH_WAY))
    };
    let level = |x: usize, y: usize| luma.row(y)[x * luma.step];
    let pixels = along(area.y, area.height, down).flat_map(|y| along(area.x, area.width, across).map(move |x| (x, y)));
    let steps = pixels.map(|(x, y)| u32::from(level(x, y).abs_diff(level(x + across, y + down))));
    let (sum, count) = steps.fold((0, 0), |(sum, count), step| (sum + step, count + 1));
    sum as f32 / count.max(1) as f32
}

/// Higher for the sharper of two views of one subject.
pub fn sharpness(picture: &Picture, area: Rect) -> f32 {
    change(picture, area, [1, 0]).min(change(picture, area, [0, 1]))
}

/// Whether the picture is snow, or a decoder has lost its way and smeared one row down the lower half.
pub fn is_corrupt(picture: &Picture) -> bool {
    const SNOW: f32 = 40.0;
    let Size { width, height } = picture.size();
    let lower = Rect { x: 0, y: height / 2, width, height: height - height / 2 };
    let smeared = change(picture, lower, [0, height / 8]) < 0.3 && change(picture, lower, [width / 8, 0]) > 6.0;
    smeared || sharpness(picture, picture.size().into()) > SNOW
}

#[cfg(test)]
mod tests {
    use watchpost_kernels::pixels::{Colour, Format, Plane};

    use super::*;

    fn judge(width: usize, height: usize, level: impl Fn(usize, usize) -> usize) -> Result<(), Unreadable> {
        let bytes: Vec<u8> = (0..width * height).map(|at| level(at % width, at / width) as u8).collect();
        let planes = [Plane { bytes: &bytes, stride: width }];
        readability(&Picture::new(Format::Grey, Colour::JPEG, Size { width, height }, &planes).unwrap())
    }

    #[test]
    fn each_fault_has_its_reason() {
        assert_eq!(judge(640, 480, |x, y| (x * 7 + y * 13) % 5), Err(Unreadable::Dark));
        assert_eq!(judge(640, 480, |x, y| if y < 30 { x / 8 % 2 * 255 } else { 3 }), Err(Unreadable::Dark));
        assert_eq!(judge(640, 480, |_, _| 255), Err(Unreadable::BlownOut));
        assert_eq!(judge(640, 480, |x, y| 40 + (x + y) / 8), Err(Unreadable::Featureless));
        let speckle = |x: usize, y: usize| ((x * 7919 + y * 104_729).pow(2) % 65_521) % 256;
        assert_eq!(judge(640, 480, speckle), Err(Unreadable::Corrupt));
        assert_eq!(judge(640, 480, |x, y| speckle(x / 16, y.min(200) / 16)), Err(Unreadable::Corrupt));
        assert_eq!(judge(640, 480, |x, y| speckle(x / 16, y / 16)), Ok(()));
        assert_eq!(judge(1, 1, |_, _| 90), Err(Unreadable::Tiny));
    }

    #[test]
    fn a_small_dim_subject_in_the_dark_is_readable() {
        assert_eq!(
            judge(640, 480, |x, y| if (300..332).contains(&x) && (200..240).contains(&y) { 30 } else { 5 }),
            Ok(())
        );
    }
}
