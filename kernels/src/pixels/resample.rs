//! Crop, resize, colour conversion and normalization in one pass over the decoder's planes.
//!
//! A task makes sixteen rows of the result. It filters down the columns first, which reads any layout as plain rows
//! of bytes, and then turns the band on its side, so that filtering across is again arithmetic on whole vectors.

use std::ops::Range as Span;

use super::filter::{Filter, Interpolation};
use super::picture::Site;
use super::{Colour, Format, Matrix, Picture, Plane, Range, Rect, Size};
use crate::Cpu;
use crate::sheet::Sheet;
use crate::simd::{LANES, Simd, dispatch, padded};

/// Which part of a picture to take, and how to scale it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub crop: Rect,
    /// The crop is resized to each of these in turn. Never empty.
    pub sizes: Vec<Size>,
    /// The part of the last size to keep.
    pub window: Rect,
    pub interpolation: Interpolation,
}

impl View {
    /// All of `crop`, resized once with a Lanczos filter.
    pub fn resized(crop: Rect, size: Size) -> Self {
        Self { crop, sizes: vec![size], window: size.into(), interpolation: Interpolation::Lanczos3 }
    }
}

/// Maps red, green and blue from 0..=1 to `(value - mean) / deviation`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalization {
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
    /// Stretched first.
    pub levels: Levels,
}

impl Normalization {
    pub const fn new(mean: [f32; 3], deviation: [f32; 3]) -> Self {
        Self { mean, deviation, levels: Levels::FULL }
    }
}

/// The levels, from 0 to 1, that become black and white.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    pub black: f32,
    pub white: f32,
}

impl Levels {
    pub const FULL: Self = Self { black: 0.0, white: 1.0 };
}

/// For red, green and blue in 0..=255: the weights of the three channels, and a constant.
fn to_rgb(format: Format, Colour { matrix, range }: Colour) -> [[f32; 4]; 3] {
    let (black, luma, chroma) = match range {
        Range::Limited => (16.0, 255.0 / 219.0, 255.0 / 224.0),
        Range::Full => (0.0, 1.0, 1.0),
    };
    let (red, blue) = match matrix {
        Matrix::Bt601 => (0.299, 0.114),
        Matrix::Bt709 => (0.2126, 0.0722),
    };
    let (v_in_red, u_in_blue, green) = (2.0 * (1.0 - red), 2.0 * (1.0 - blue), 1.0 - red - blue);
    let row = |u: f32, v: f32| [luma, u * chroma, v * chroma, -black * luma - 128.0 * (u + v) * chroma];
    match format {
        Format::Rgb => [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]],
        Format::Grey => [row(0.0, 0.0); 3],
        _ => [row(0.0, v_in_red), row(-u_in_blue * blue / green, -v_in_red * red / green), row(u_in_blue, 0.0)],
    }
}

struct Pass<'a> {
    picture: &'a Picture<'a>,
    /// For full-size channels, and then for the subsampled ones if there are any.
    across: Vec<Filter>,
    down: Vec<Filter>,
    window: Size,
    normalization: Normalization,
}

impl Pass<'_> {
    fn across(&self, site: &Site) -> &Filter {
        &self.across[site.across - 1]
    }

    /// The bytes of a row of `plane` that the result depends on.
    fn bytes_read(&self, plane: usize) -> Span<usize> {
        let sites = self.picture.format().sites().iter().filter(|site| site.plane == plane);
        let spans = sites.map(|site| {
            let reach = self.across(site).reach();
            site.offset + reach.start * site.step..site.offset + (reach.end - 1) * site.step + 1
        });
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// Filters a plane down to the band's rows. Returns a vector for each of `bytes`, with a row in each lane.
    #[inline(always)]
    fn filter_down<S: Simd>(&self, simd: S, site: &Site, bytes: Span<usize>, first_row: usize) -> Vec<S::V> {
        // Four sums at once, as each must wait for its previous tap.
        const AT_ONCE: usize = 4;
        let Plane { bytes: plane, stride } = self.picture.plane(site.plane);
        let mut columns = Vec::with_capacity(bytes.len().next_multiple_of(AT_ONCE * LANES));
        for start in bytes.step_by(AT_ONCE * LANES) {
            let mut squares = [[simd.splat(0.0); LANES]; AT_ONCE];
            for lane in 0..LANES.min(self.window.height - first_row) {
                let (first, weights) = self.down[site.down - 1].get(first_row + lane);
                let mut sums = [simd.splat(0.0); AT_ONCE];
                for (row, &weight) in (first..).zip(weights) {
                    // Reading on past the row's end is harmless, as no filter uses those columns.
                    let rest = &plane[row * stride + start..];
                    let tail;
                    let chunks: &[[u8; LANES]; AT_ONCE] = match rest.as_chunks().0.first_chunk() {
                        Some(chunks) => chunks,
                        None => {
                            tail =
                                std::array::from_fn(|index| padded(rest.chunks(LANES).nth(index).unwrap_or_default()));
                            &tail
                        }
                    };
                    for index in 0..AT_ONCE {
                        sums[index] = simd.fma(simd.widen_bytes(&chunks[index]), simd.splat(weight), sums[index]);
                    }
                }
                for index in 0..AT_ONCE {
                    squares[index][lane] = sums[index];
                }
            }
            for square in &mut squares {
                simd.transpose(square);
                columns.extend_from_slice(square);
            }
        }
        columns
    }

    #[inline(always)]
    fn band<S: Simd>(&self, simd: S, first_row: usize, output: &Sheet) {
        let (sites, width) = (self.picture.format().sites(), self.window.width);
        let mut planes = Vec::new();
        for site in sites {
            if site.plane == planes.len() {
                let bytes = self.bytes_read(site.plane);
                planes.push((bytes.start, self.filter_down(simd, site, bytes, first_row)));
            }
        }
        let Levels { black, white } = self.normalization.levels;
        let stretched =
            |[a, b, c, offset]: [f32; 4]| [a, b, c, offset - 255.0 * black].map(|weight| weight / (white - black));
        let mixes = to_rgb(self.picture.format(), self.picture.colour()).map(stretched);
        for first_column in (0..width).step_by(LANES) {
            let mut channels = [[simd.splat(0.0); LANES]; 3];
            for (site, channel) in sites.iter().zip(&mut channels) {
                let (first_byte, columns) = &planes[site.plane];
                for (x, sum) in (first_column..width).zip(channel) {
                    let (first, weights) = self.across(site).get(x);
                    let columns = &columns[site.offset + first * site.step - first_byte..];
                    let mut sums = [simd.splat(0.0); 2];
                    for (tap, &weight) in weights.iter().enumerate() {
                        sums = [sums[1], simd.fma(columns[tap * site.step], simd.splat(weight), sums[0])];
                    }
                    *sum = simd.add(sums[0], sums[1]);
                }
            }
            for (colour, mix) in mixes.iter().enumerate() {
                let (mean, deviation) = (self.normalization.mean[colour], self.normalization.deviation[colour]);
                let mut square = [simd.splat(mix[3]); LANES];
                for (x, value) in square.iter_mut().enumerate() {
                    for channel in 0..3 {
                        *value = simd.fma(channels[channel][x], simd.splat(mix[channel]), *value);
                    }
                    let level = simd.min(simd.max(*value, simd.splat(0.0)), simd.splat(255.0));
                    *value = simd.fma(level, simd.splat(1.0 / (255.0 * deviation)), simd.splat(-mean / deviation));
                }
                simd.transpose(&mut square);
                for (row, values) in (first_row..).zip(square) {
                    // SAFETY: a row of the result belongs to one band.
                    unsafe { output.write(simd, 3 * row + colour, first_column, LANES, values) };
                }
            }
        }
    }
}

impl Cpu {
    /// Renders `view` of `picture`. For each row of the window come its reds, its greens and then its blues.
    pub fn resample(&self, picture: &Picture, view: &View, normalization: Normalization) -> Vec<f32> {
        let View { crop, sizes, window, interpolation } = view;
        assert!(crop.lies_in(picture.size()), "the crop is not inside the picture");
        assert!(sizes.last().is_some_and(|&size| window.lies_in(size)), "the window is not inside the last size");
        let filters = |start: usize, length: usize, lengths: Vec<usize>, wanted: Span<usize>, most_shared: usize| {
            self.pool.map(most_shared, |index| {
                let shared = (index + 1) as f64;
                Filter::new(
                    *interpolation,
                    start as f64 / shared..(start + length) as f64 / shared,
                    &lengths,
                    wanted.clone(),
                )
            })
        };
        let chroma = picture.format().sites().last().expect("every format has a channel");
        let (widths, heights) = sizes.iter().map(|size| (size.width, size.height)).unzip();
        let pass = Pass {
            picture,
            across: filters(crop.x, crop.width, widths, window.x..window.x + window.width, chroma.across),
            down: filters(crop.y, crop.height, heights, window.y..window.y + window.height, chroma.down),
            window: window.size(),
            normalization,
        };
        let fill = |output: &Sheet| {
            self.pool.run(window.height.div_ceil(LANES), |band| {
                dispatch!(self.isa, simd => pass.band(simd, band * LANES, output));
            });
        };
        // SAFETY: the bands write every column of every row, in each colour.
        unsafe { Sheet::build(3 * window.height, window.width, fill) }
    }
}
