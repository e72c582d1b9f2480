//! Products of 8-bit operands with no scale inside the loop.
//!
//! One operand is *rows* of signed bytes, broadcast four at a time (a *quad*). The other is *panels* of sixteen
//! columns of unsigned bytes. Each row and column has a single scale, which is accurate enough because both sides
//! first pass through the same orthogonal [`rotate`], which spreads outliers over the whole depth.
//!
//! Eight quads are a *group*. Within a group, the first two bytes of each quad form one *strand* of sixteen values
//! and the last two another. Scales are chosen so that a row's strand has a length of at most 162 and a column's at
//! most 202, so their dot product fits in 16 bits; and so that two neighbours in a row add up to at most 128, so
//! their products with any two bytes do too. AVX2 can then add in 16 bits and still be exact.

pub(crate) mod balance;
mod matrix;
mod quantize;
mod rotate;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};
pub use matrix::Matrix;
pub(crate) use quantize::{COLUMN_LENGTH, RowTile, pack_columns, pack_quads, strand_sums};
pub(crate) use rotate::{rotate, rotate_with};

use crate::simd::{LANES, Simd};

/// Quads in a group.
pub(crate) const QUADS: usize = 8;
/// Values that are quantized together: four vectors, two groups. Depths are padded to whole blocks.
pub(crate) const BLOCK: usize = 64;
/// Rows in a full tile.
pub(crate) const TILE_ROWS: usize = 6;
/// Panels in a strip, the widest tile. Columns are padded to whole strips.
pub(crate) const STRIP_PANELS: usize = 4;
pub(crate) const STRIP: usize = STRIP_PANELS * LANES;
/// The byte that stands for zero in a column of signed values.
pub(crate) const CENTRE: u8 = 128;

/// One group of one row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RowGroup {
    pub quads: [u32; QUADS],
    /// For each strand, in 16 bits, what cancels the columns' offset. Zero unless [`Simd::SHORT_SUMS`].
    pub start: u32,
}

/// One group of sixteen columns, by quad and then by column.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct PanelGroup(pub [[u32; LANES]; QUADS]);

/// What a panel has besides its bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct PanelHead {
    pub scales: [f32; LANES],
    /// -128 times each column's sum, which cancels the offset of unsigned rows.
    pub starts: [i32; LANES],
}

/// Vectors in `depth` values, once padded to whole blocks.
pub(crate) fn vectors_in(depth: usize) -> usize {
    depth.next_multiple_of(BLOCK) / LANES
}

/// Groups in `depth` values, once padded to whole blocks.
pub(crate) fn groups_in(depth: usize) -> usize {
    vectors_in(depth) / 2
}

/// The exact integer products of a tile of rows with `P` consecutive panels, each as deep as the rows.
///
/// With `STREAM`, the panels are expected to come from memory and are fetched ahead.
#[inline(always)]
pub(crate) fn dot_tile<S: Simd, const R: usize, const P: usize, const STREAM: bool>(
    simd: S,
    rows: &RowTile<R>,
    panels: &[PanelGroup],
    heads: &[PanelHead],
) -> [[S::V; P]; R] {
    const GROUPS_AHEAD: usize = 4;
    let depth = rows.groups.len();
    let mut sums = [[simd.splat_int(0); P]; R];
    let mut each = [panels; P];
    for panel in 0..P {
        each[panel] = &panels[panel * depth..][..depth];
        for row in 0..R {
            sums[row][panel] = simd.dot_start(rows.starts[row], bytemuck::cast(heads[panel].starts));
        }
    }
    simd.dot_reorder(&mut sums);
    for group in 0..depth {
        let mut current = [&each[0][group]; P];
        for panel in 0..P {
            current[panel] = &each[panel][group];
            if STREAM {
                // Past its end, each stream goes on with the same panel of the next `P`.
                let groups = GROUPS_AHEAD + if group + GROUPS_AHEAD < depth { 0 } else { (P - 1) * depth };
                let ahead = std::ptr::from_ref(current[panel]).wrapping_add(groups).cast::<[u32; LANES]>();
                for line in 0..QUADS {
                    simd.prefetch(ahead.wrapping_add(line).cast());
                }
            }
        }
        simd.dot_group(&mut sums, &rows.groups[group], current);
    }
    simd.dot_reorder(&mut sums);
    sums
}
