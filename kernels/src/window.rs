//! A square window that slides over an image whose pixels are rows of channels.

use std::ops::Range;

use crate::Cpu;
use crate::pixels::Size;

/// The image is padded by half a window on every side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub image: Size,
    /// Odd.
    pub side: usize,
    pub stride: usize,
}

impl Window {
    /// The places that the window takes.
    pub fn places(&self) -> Size {
        Size { width: self.image.width.div_ceil(self.stride), height: self.image.height.div_ceil(self.stride) }
    }

    /// Along one axis: the pixels under the window, and how much padding comes before them.
    fn span(&self, place: usize, length: usize) -> (Range<usize>, usize) {
        let (centre, reach) = (place * self.stride, self.side / 2);
        (centre.saturating_sub(reach)..length.min(centre + reach + 1), reach.saturating_sub(centre))
    }

    /// The runs of pixels under the window at `place`, each with its position in the window.
    #[inline(always)]
    pub(crate) fn runs(&self, place: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (Size { width, height }, across, side) = (self.image, self.places().width, self.side);
        let ((columns, left), (rows, top)) = (self.span(place % across, width), self.span(place / across, height));
        (top..).zip(rows).map(move |(row, y)| (row * side + left, y * width + columns.start..y * width + columns.end))
    }
}

impl Cpu {
    /// The largest value of each channel under the window, at each of its places.
    pub fn max_pool(&self, window: Window, input: &[f32]) -> Vec<f32> {
        let (channels, places) = (input.len() / window.image.area(), window.places());
        let mut output = vec![f32::MIN; places.area() * channels];
        self.pool.for_each(output.chunks_mut(places.width * channels).enumerate(), |(y, row)| {
            for (place, peaks) in (y * places.width..).zip(row.chunks_mut(channels)) {
                for pixel in window.runs(place).flat_map(|(_, pixels)| pixels) {
                    for (peak, &value) in peaks.iter_mut().zip(&input[pixel * channels..]) {
                        *peak = if value > *peak { value } else { *peak };
                    }
                }
            }
        });
        output
    }
}
