//! Rounding floats to rows and panels within the limits that the parent module states.
//!
//! Quad `j` of a block is lane `j` of its four vectors, so packing and nearly all measuring stay within lanes.

use bytemuck::{cast, zeroed_vec};

use super::{CENTRE, PanelGroup, PanelHead, QUADS, RowGroup};
use crate::simd::{LANES, Simd, math};

/// Limits before rounding, which can add 1 to a pair and 2 to the length of a strand.
const ROW_LENGTH: f32 = 159.9;
pub(crate) const COLUMN_LENGTH: f32 = 199.9;
const LARGEST: f32 = 126.9;

/// Adding this rounds a float in 0..256 to an integer, and leaves it in the low byte.
const ROUNDER: f32 = 8_388_608.0;

/// The smallest step between levels that keeps `vectors` within the limits.
#[inline(always)]
fn step<S: Simd>(simd: S, vectors: &[S::V], length: f32, limit_pairs: bool) -> f32 {
    let (mut peak, mut squares) = (simd.splat(0.0), simd.splat(0.0));
    for &[a, b] in vectors.as_chunks().0 {
        let mut pair = simd.max(simd.abs(a), simd.abs(b));
        if limit_pairs {
            pair = simd.max(pair, simd.abs(simd.add(a, b)));
        }
        peak = simd.max(peak, pair);
        squares = simd.max(squares, math::half_sums(simd, simd.fma(a, a, simd.mul(b, b))));
    }
    let step = (math::largest(simd, peak) / LARGEST).max(math::largest(simd, squares).sqrt() / length);
    // Below this the squares underflow and the limits could not be kept. Such a row counts for nothing anyway.
    step.max(1e-18)
}

/// Rounds four vectors to bytes around `centre`. Returns their quads, and in each lane the two pairs' 16-bit sums.
#[inline(always)]
pub(crate) fn pack_quads<S: Simd>(simd: S, block: [S::V; 4], per_step: S::V, centre: u8) -> (S::V, S::V) {
    let rounder = simd.splat(ROUNDER + f32::from(centre));
    let mut bytes = block;
    for index in 0..4 {
        bytes[index] = simd.fma(block[index], per_step, rounder);
    }
    // Shifting drops the rounder's exponent from the others.
    let [a, b, c, d] = [simd.xor(bytes[0], simd.splat(ROUNDER)), bytes[1], bytes[2], bytes[3]];
    let even = simd.xor(a, simd.shift_left(c, 16));
    let odd = simd.xor(simd.xor(b, simd.splat(ROUNDER)), simd.shift_left(d, 16));
    (simd.xor(even, simd.shift_left(odd, 8)), simd.add_int(even, odd))
}

/// For each of a block's two groups, the 16-bit sums of its two strands.
#[inline(always)]
pub(crate) fn strand_sums<S: Simd>(simd: S, pairs: S::V) -> [u32; 2] {
    let sums = simd.add_int(pairs, simd.swap(pairs, 4));
    let sums = simd.add_int(sums, simd.swap(sums, 2));
    let sums: [u32; LANES] = cast(simd.add_int(sums, simd.swap(sums, 1)));
    [sums[0], sums[QUADS]]
}

/// `R` quantized rows, interleaved by group so that the inner loop reads one stream.
pub(crate) struct RowTile<const R: usize> {
    pub groups: Vec<[RowGroup; R]>,
    pub scales: [f32; R],
    /// What cancels the columns' offset over the whole depth, unless [`Simd::SHORT_SUMS`].
    pub starts: [i32; R],
}

impl<const R: usize> RowTile<R> {
    /// Rows that are never set have a scale of zero.
    pub fn new(groups: usize) -> Self {
        Self { groups: zeroed_vec(groups), scales: [0.0; R], starts: [0; R] }
    }

    /// Quantizes `vectors` into `row`, for columns in which the byte `column_centre` stands for zero.
    #[inline(always)]
    pub fn set<S: Simd>(&mut self, simd: S, row: usize, vectors: &[S::V], column_centre: u8) {
        let step = step(simd, vectors, ROW_LENGTH, true);
        let per_step = simd.splat(1.0 / step);
        let to_signed = simd.splat_int(if S::UNSIGNED_ROWS { 0 } else { 0x8080_8080 });
        // What cancels the columns' offset, for `count` bytes that add up to `sum`.
        let start = |sum: u32, count: usize| {
            (u32::from(CENTRE) * count as u32).wrapping_sub(sum).wrapping_mul(u32::from(column_centre))
        };
        let mut totals = simd.splat_int(0);
        for (&block, groups) in vectors.as_chunks().0.iter().zip(self.groups.as_chunks_mut::<2>().0) {
            let (quads, pairs) = pack_quads(simd, block, per_step, CENTRE);
            let quads: [[u32; QUADS]; 2] = cast(simd.xor(quads, to_signed));
            let mut starts = [0; 2];
            if S::SHORT_SUMS {
                starts = strand_sums(simd, pairs)
                    .map(|sums| (start(sums & 0xFFFF, LANES) & 0xFFFF) | start(sums >> 16, LANES) << 16);
            } else {
                let both = simd.add_int(simd.and(pairs, simd.splat_int(0xFFFF)), simd.shift_right(pairs, 16));
                totals = simd.add_int(totals, both);
            }
            for half in 0..2 {
                groups[half][row] = RowGroup { quads: quads[half], start: starts[half] };
            }
        }
        let total = cast::<_, [u32; LANES]>(totals).iter().sum();
        (self.scales[row], self.starts[row]) = (step, start(total, vectors.len() * LANES).cast_signed());
    }
}

/// Quantizes sixteen columns of signed values, given one after another, into `panel`.
#[inline(always)]
pub(crate) fn pack_columns<S: Simd>(simd: S, columns: &[S::V], panel: &mut [PanelGroup]) -> PanelHead {
    let depth = columns.len() / LANES;
    let mut head: PanelHead = bytemuck::Zeroable::zeroed();
    for column in 0..LANES {
        head.scales[column] = step(simd, &columns[column * depth..][..depth], COLUMN_LENGTH, false);
    }
    for (block, groups) in panel.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        let (mut quads, mut pairs) = ([simd.splat(0.0); LANES], [simd.splat(0.0); LANES]);
        for column in 0..LANES {
            let values = columns[column * depth..].as_chunks().0[block];
            (quads[column], pairs[column]) = pack_quads(simd, values, simd.splat(1.0 / head.scales[column]), CENTRE);
        }
        simd.transpose(&mut quads);
        *groups = cast(quads);
        simd.transpose(&mut pairs);
        let mut sums = pairs[0];
        for &pairs in &pairs[1..] {
            sums = simd.add_int(sums, pairs);
        }
        head.count(cast(sums));
    }
    head
}

impl PanelHead {
    /// Takes two 16-bit sums of each column's bytes into `starts`.
    #[inline(always)]
    pub(crate) fn count(&mut self, sums: [u32; LANES]) {
        for (start, sums) in self.starts.iter_mut().zip(sums) {
            *start = start.wrapping_sub(128 * ((sums & 0xFFFF) + (sums >> 16)).cast_signed());
        }
    }
}
