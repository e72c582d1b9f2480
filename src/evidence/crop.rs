use watchpost_kernels::pixels::{Rect, Size};

use crate::geometry::Region;

/// A subject is shown with this much of its surroundings, as a multiple of its own size.
const CONTEXT: f32 = 1.6;

/// The least that a crop takes: a share of the frame's shorter side, and a number of pixels.
#[derive(Clone, Copy, Debug)]
pub struct Framing(f32, f32);

impl Framing {
    /// Around a box that holds the whole subject.
    pub const CLOSE: Self = Self(0.25, 160.0);
    /// Around motion, which may be only a part of it.
    pub const LOOSE: Self = Self(0.4, 224.0);
}

/// They overlap, so that a small subject is whole in at least one.
pub const QUARTERS: [Region; 4] = [
    Region::new([0.0, 0.0, 0.6, 0.6]),
    Region::new([0.4, 0.0, 1.0, 0.6]),
    Region::new([0.0, 0.4, 0.6, 1.0]),
    Region::new([0.4, 0.4, 1.0, 1.0]),
];

/// A square around `region`, or as much of one as the frame holds, so that a small subject fills more of the tile.
pub fn crop_around(region: Region, frame: Size, Framing(share, pixels): Framing) -> Rect {
    let (width, height) = (frame.width as f32, frame.height as f32);
    let subject = (region.width() * width).max(region.height() * height);
    let side = (subject * CONTEXT).max(share * width.min(height)).max(pixels) as usize;
    let span = |from: f32, to: f32, whole: usize| {
        let length = side.min(whole);
        let centre = ((from + to) / 2.0 * whole as f32) as usize;
        (centre.saturating_sub(length / 2).min(whole - length), length)
    };
    let ((x, width), (y, height)) =
        (span(region.left, region.right, frame.width), span(region.top, region.bottom, frame.height));
    Rect { x, y, width, height }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_crop_lies_in_the_frame_and_holds_the_region(width in 1..5000usize, height in 1..5000usize, edges in [0.0..=1.0f32, 0.0..=1.0f32, 0.0..=1.0f32, 0.0..=1.0f32]) {
            let (frame, [a, b, c, d]) = (Size { width, height }, edges);
            let region = Region { left: a.min(b), right: a.max(b), top: c.min(d), bottom: c.max(d) };
            let crop = crop_around(region, frame, Framing::CLOSE);
            prop_assert!(crop.lies_in(frame));
            prop_assert_eq!(Region::of(crop, frame).union(region), Region::of(crop, frame));
            prop_assert_eq!(crop_around(Region::WHOLE, frame, Framing::LOOSE), frame.into());
        }
    }
}
