//! Tells blobs that have nothing behind them: where something used to be, a patch of light, the camera's clock.

use watchpost_kernels::pixels::Size;

use super::grid::{Grid, around};

/// A blob whose outline is this much sharper in the background than in the picture is where something used to be.
const GHOST_OUTLINE_RATIO: f32 = 1.5;
/// A blob whose detail correlates this well with the background's is the same surface in another light.
const SAME_SURFACE_CORRELATION: f32 = 0.7;
/// Cameras write their clock within this share of the picture's height from the top or the bottom.
const OVERLAY_BAND: f32 = 0.12;

pub(super) fn is_ghost(blob: &[usize], levels: &[f32], background: &Grid<f32>, strength: &[f32]) -> bool {
    let (mut in_picture, mut in_background) = (0.0, 0.0);
    for &cell in blob {
        around(background.size, cell, 1).filter(|&near| strength[near] <= 1.0).for_each(|outside| {
            in_picture += (levels[cell] - levels[outside]).abs();
            in_background += (background[cell] - background[outside]).abs();
        });
    }
    in_background > GHOST_OUTLINE_RATIO * in_picture
}

pub(super) fn is_same_surface(blob: &[usize], levels: &[f32], background: &Grid<f32>) -> bool {
    let width = background.size.width;
    let (mut shared, mut in_picture, mut in_background) = (0.0, 0.0, 0.0_f32);
    for &cell in blob {
        for before in [cell.checked_sub(width), (cell % width > 0).then(|| cell - 1)].into_iter().flatten() {
            let (seen, usual) = (levels[cell] - levels[before], background[cell] - background[before]);
            shared += seen * usual;
            in_picture += seen * seen;
            in_background += usual * usual;
        }
    }
    shared > SAME_SURFACE_CORRELATION * (in_picture * in_background).sqrt()
}

pub(super) fn may_be_overlay(blob: &[usize], size: Size) -> bool {
    let band_rows = (OVERLAY_BAND * size.height as f32) as usize;
    blob.iter().all(|cell| !(band_rows..size.height - band_rows).contains(&(cell / size.width)))
}
