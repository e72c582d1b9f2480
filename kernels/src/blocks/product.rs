//! Rows rounded in blocks, times the codes.

use bytemuck::{Pod, Zeroable, cast, zeroed_vec};

use super::{Block, BlockMatrix};
use crate::int8::{CENTRE, QUADS, STRIP_PANELS, groups_in, pack_quads, rotate_with, strand_sums};
use crate::linear::Operand;
use crate::simd::{LANES, Simd, math};

/// One block of one row, in signed bytes. Byte `i` of quad `j` is value `8 i + j`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RowBlock {
    pub quads: [u32; QUADS],
    scale: f32,
    /// Of the values as they were rounded, so that a centre cancels exactly.
    sum: f32,
}

impl BlockMatrix<'_> {
    /// The codes of one block of sixteen outputs, a byte each, by quad.
    #[inline(always)]
    fn unpack<S: Simd>(&self, simd: S, lines: &[[u32; LANES]], codes: &mut [S::V; QUADS]) {
        let nibbles = simd.splat_int(0x0F0F_0F0F);
        for pair in 0..QUADS / 2 {
            codes[2 * pair] = simd.and(cast(lines[pair]), nibbles);
            codes[2 * pair + 1] = simd.and(simd.shift_right(cast(lines[pair]), 4), nibbles);
        }
        if let Some(&bits) = lines.get(QUADS / 2) {
            for (quad, shift) in (0..QUADS).zip(-4i32..) {
                let bit =
                    if shift < 0 { simd.shift_left(cast(bits), -shift) } else { simd.shift_right(cast(bits), shift) };
                codes[quad] = simd.xor(codes[quad], simd.and(bit, simd.splat_int(0x1010_1010)));
            }
        }
    }

    #[inline(always)]
    fn panel<S: Simd, const R: usize>(&self, simd: S, rows: &[[RowBlock; R]], panel: usize) -> [S::V; R] {
        const LINES_AHEAD: usize = 64;
        let (first, lines) = (panel * rows.len(), self.coding.lines());
        let (codes, scales) = (self.codes[first * lines..].chunks_exact(lines), &self.scales[first..]);
        let centre = simd.splat(-self.coding.centre());
        let (mut sums, mut unpacked) = ([simd.splat(0.0); R], [centre; QUADS]);
        for (place, ((rows, lines), scales)) in (first..).zip(rows.iter().zip(codes).zip(scales)) {
            for line in 0..=QUADS / 2 {
                simd.prefetch(lines.as_ptr().wrapping_add(LINES_AHEAD + line).cast());
            }
            for halves in [self.scales, self.offsets].into_iter().filter(|halves| !halves.is_empty()) {
                simd.prefetch(halves.as_ptr().wrapping_add(place + LINES_AHEAD).cast());
            }
            let scales = simd.widen_halves(scales);
            let offsets = match self.offsets.get(place) {
                Some(offsets) => simd.widen_halves(offsets),
                None => simd.mul(scales, centre),
            };
            // After the branches, or the compiler would load every row before them and spill it.
            self.unpack(simd, lines, &mut unpacked);
            let products = simd.dot_codes(rows, &unpacked);
            for row in 0..R {
                let product = simd.mul(simd.int_to_float(products[row][0]), simd.splat(rows[row].scale));
                let block = simd.fma(offsets, simd.splat(rows[row].sum), sums[row]);
                sums[row] = simd.fma(product, scales, block);
            }
        }
        sums
    }
}

impl Operand for BlockMatrix<'_> {
    type Tile<const R: usize> = Vec<[RowBlock; R]>;

    fn empty_tile<const R: usize>(&self) -> Self::Tile<R> {
        zeroed_vec(groups_in(self.inputs))
    }

    #[inline(always)]
    fn set_row<S: Simd, const R: usize>(&self, simd: S, tile: &mut Self::Tile<R>, row: usize, vectors: &mut [S::V]) {
        if self.coding.rotated {
            rotate_with(simd, vectors, self.factors);
        }
        let pairs: &[[[[f32; QUADS]; 4]; 2]] = bytemuck::cast_slice(vectors);
        for ([first, second], blocks) in pairs.iter().zip(tile.as_chunks_mut::<2>().0) {
            // Each block takes one half of four vectors.
            let mut values = [simd.splat(0.0); 4];
            let mut peak = simd.splat(1e-18);
            for index in 0..4 {
                values[index] = cast([first[index], second[index]]);
                peak = simd.max(peak, simd.abs(values[index]));
            }
            let steps = simd.mul(math::half_largest(simd, peak), simd.splat(1.0 / 127.0));
            let (quads, sums) = pack_quads(simd, values, simd.div(simd.splat(1.0), steps), CENTRE);
            let quads: [[u32; QUADS]; 2] = cast(simd.xor(quads, simd.splat_int(0x8080_8080)));
            for (half, sums) in strand_sums(simd, sums).into_iter().enumerate() {
                let scale = simd.lanes(steps)[half * QUADS];
                let sum = ((sums & 0xFFFF) + (sums >> 16)) as f32 - f32::from(CENTRE) * Block::WEIGHTS as f32;
                blocks[half][row] = RowBlock { quads: quads[half], scale, sum: sum * scale };
            }
        }
    }

    fn strip_bytes(&self, strip: usize) -> &[u8] {
        let lines = STRIP_PANELS * groups_in(self.inputs) * self.coding.lines();
        bytemuck::cast_slice(&self.codes[strip * lines..][..lines])
    }

    #[inline(always)]
    fn products<S: Simd, const R: usize>(
        &self,
        simd: S,
        tile: &Self::Tile<R>,
        strip: usize,
        _: bool,
    ) -> [[S::V; STRIP_PANELS]; R] {
        let mut sums = [[simd.splat(0.0); STRIP_PANELS]; R];
        for panel in 0..STRIP_PANELS {
            let narrow = self.panel(simd, tile, strip * STRIP_PANELS + panel);
            for row in 0..R {
                sums[row][panel] = narrow[row];
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<S: Simd, const R: usize>(
        &self,
        simd: S,
        _: &Self::Tile<R>,
        _: usize,
        sums: &mut [[S::V; STRIP_PANELS]; R],
        bias: &[S::V; STRIP_PANELS],
    ) {
        for sums in sums {
            for panel in 0..STRIP_PANELS {
                sums[panel] = simd.add(sums[panel], bias[panel]);
            }
        }
    }
}
