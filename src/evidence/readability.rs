//! Shown a black frame, the model describes a face. So frames with nothing to read are caught from their pixels.

use watchpost_kernels::pixels::{Picture, Shrinker};

/// Cells along the longer side: coarse enough to average sensor noise away.
const GRID_SIDE: usize = 160;
/// The share of the height, at the top and at the bottom, where cameras draw their clock.
const OVERLAY_SHARE: f32 = 0.12;
/// A readable frame has a few cells that stand out from their four neighbours by this many levels in all.
const MIN_DETAIL: f32 = 14.0;
const DETAILED_SHARE: f32 = 0.002;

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
}

pub fn readability(picture: &Picture) -> Result<(), Unreadable> {
    let mut shrinker = Shrinker::new(GRID_SIDE);
    let cells = shrinker.shrink(&picture.luma());
    if cells.size.width.min(cells.size.height) < 16 {
        return Err(Unreadable::Tiny);
    }
    let margin = (cells.size.height as f32 * OVERLAY_SHARE) as usize * cells.size.width;
    let (levels, width) = (&cells.means[margin..cells.means.len() - margin], cells.size.width);
    let inner = (width..levels.len() - width).filter(|cell| (1..width - 1).contains(&(cell % width)));
    let stands_out = |&cell: &usize| {
        let around = levels[cell - 1] + levels[cell + 1] + levels[cell - width] + levels[cell + width];
        (4.0 * levels[cell] - around).abs() >= MIN_DETAIL
    };
    if inner.filter(stands_out).count() as f32 > DETAILED_SHARE * levels.len() as f32 {
        return Ok(());
    }
    Err(match levels.iter().sum::<f32>() / levels.len() as f32 {
        ..32.0 => Unreadable::Dark,
        224.0.. => Unreadable::BlownOut,
        _ => Unreadable::Featureless,
    })
}

#[cfg(test)]
mod tests {
    use watchpost_kernels::pixels::{Colour, Format, Plane, Size};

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
