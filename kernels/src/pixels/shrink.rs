//! A box shrink of one channel, for stages that need only a coarse view of every frame.

use super::{Channel, Size};

/// More rows than this add memory traffic and little else. It also keeps a column's sum within 16 bits.
const MAX_ROWS_PER_CELL: usize = 6;

/// Averages square cells of samples. It keeps its buffers, so it allocates only when the input's size changes.
#[derive(Clone, Debug)]
pub struct Shrinker {
    longest_side: usize,
    column_sums: Vec<u16>,
    means: Vec<f32>,
}

/// The mean of each cell, row by row. Cells at the right and bottom edges may cover fewer samples.
#[derive(Debug)]
pub struct Shrunk<'a> {
    pub means: &'a mut [f32],
    pub size: Size,
    /// The side of a cell, in samples.
    pub cell: usize,
}

impl Shrinker {
    /// The result has at most `longest_side` cells each way.
    pub fn new(longest_side: usize) -> Self {
        Self { longest_side: longest_side.max(1), column_sums: Vec::new(), means: Vec::new() }
    }

    pub fn shrink(&mut self, channel: &Channel) -> Shrunk<'_> {
        let Size { width, height } = channel.size;
        let cell = width.max(height).div_ceil(self.longest_side);
        let size = Size { width: width.div_ceil(cell), height: height.div_ceil(cell) };
        self.column_sums.resize(width, 0);
        self.means.resize(size.width * size.height, 0.0);

        for (means, top) in self.means.chunks_exact_mut(size.width).zip((0..).step_by(cell)) {
            let rows = (top..height.min(top + cell)).step_by(cell.div_ceil(MAX_ROWS_PER_CELL));
            let row_count = rows.len();
            self.column_sums.fill(0);
            for row in rows.map(|y| channel.row(y)) {
                // A step that is known when compiling lets the loop vectorize.
                match channel.step {
                    1 => add_row(&mut self.column_sums, row, 1),
                    2 => add_row(&mut self.column_sums, row, 2),
                    step => add_row(&mut self.column_sums, row, step),
                }
            }
            for (mean, sums) in means.iter_mut().zip(self.column_sums.chunks(cell)) {
                *mean = sums.iter().map(|&sum| u32::from(sum)).sum::<u32>() as f32 / (sums.len() * row_count) as f32;
            }
        }
        Shrunk { means: &mut self.means, size, cell }
    }
}

#[inline(always)]
fn add_row(sums: &mut [u16], row: &[u8], step: usize) {
    let pixels = row.chunks_exact(step);
    // A row ends at its last sample, which may be short of a whole step.
    if let (Some(sum), Some(&sample)) = (sums.last_mut(), pixels.remainder().first()) {
        *sum += u16::from(sample);
    }
    for (sum, pixel) in sums.iter_mut().zip(pixels) {
        *sum += u16::from(pixel[0]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pixels::{Colour, Format, Picture, Plane};

    fn reference_mean(channel: &Channel, cell: usize, column: usize, row: usize) -> f32 {
        let (mut sum, mut count) = (0, 0);
        for y in (row * cell..channel.size.height).take(cell).step_by(cell.div_ceil(MAX_ROWS_PER_CELL)) {
            for x in (column * cell..channel.size.width).take(cell) {
                sum += u32::from(channel.row(y)[x * channel.step]);
                count += 1;
            }
        }
        sum as f32 / count as f32
    }

    #[test]
    fn matches_the_reference_for_every_step_and_edge() {
        let mut shrinker = Shrinker::new(16);
        for (format, pixel_bytes) in [(Format::Grey, 1), (Format::Yuyv, 2), (Format::Rgb, 3)] {
            for (width, height) in [(1, 1), (16, 9), (17, 33), (97, 3), (2, 500), (321, 243)] {
                let stride = (width + 3) * pixel_bytes;
                let noise = (0..stride * height).map(|index| ((index as u32).wrapping_mul(0x9E37_79B9) >> 24) as u8);
                for bytes in [noise.collect(), vec![255; stride * height]] {
                    let planes = [Plane { bytes: &bytes, stride }];
                    let luma = Picture::new(format, Colour::JPEG, Size { width, height }, &planes).unwrap().luma();
                    let Shrunk { means, size, cell } = shrinker.shrink(&luma);
                    assert!(size.width.max(size.height) <= 16 && size.width * cell >= width);
                    assert_eq!(means.len(), size.width * height.div_ceil(cell));
                    for (index, &mean) in means.iter().enumerate() {
                        assert_eq!(mean, reference_mean(&luma, cell, index % size.width, index / size.width));
                    }
                }
            }
        }
    }
}
