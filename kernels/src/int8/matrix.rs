//! A weight matrix in its stored form, which every instruction set reads as it is.

use super::{
    CENTRE, PanelGroup, PanelHead, RowTile, STRIP, STRIP_PANELS, balance, dot_tile, groups_in, pack_columns,
    rotate_with, vectors_in,
};
use crate::linear::Operand;
use crate::norm::load_row;
use crate::simd::{LANES, Lanes, Simd, dispatch};
use crate::{Cpu, Packed};

/// Rotated 8-bit weights: all the panels, then all their heads, then the inputs' factors, little-endian.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    panels: &'a [PanelGroup],
    heads: &'a [PanelHead],
    factors: &'a [Lanes],
    pub(crate) outputs: usize,
    pub(crate) inputs: usize,
}

/// Bytes of panels, of heads and of factors.
fn sizes(outputs: usize, inputs: usize) -> [usize; 3] {
    let panels = outputs.div_ceil(STRIP) * STRIP_PANELS;
    [
        panels * groups_in(inputs) * size_of::<PanelGroup>(),
        panels * size_of::<PanelHead>(),
        vectors_in(inputs) * size_of::<Lanes>(),
    ]
}

impl<'a> Matrix<'a> {
    /// Changes whenever the same weights would be stored as other bytes.
    pub const VERSION: u32 = 1;
    /// The most inputs whose products cannot overflow a 32-bit sum, with room to spare.
    pub const MAX_INPUTS: usize = 1 << 19;

    /// Reads what [`Cpu::pack`] wrote. `None` if `bytes` has the wrong length or alignment.
    pub fn from_bytes(bytes: &'a [u8], outputs: usize, inputs: usize) -> Option<Self> {
        if !(1..=Self::MAX_INPUTS).contains(&inputs) || !(1..=bytes.len()).contains(&outputs) {
            return None;
        }
        let [panel_bytes, head_bytes, factor_bytes] = sizes(outputs, inputs);
        let (panels, rest) = bytes.split_at_checked(panel_bytes)?;
        let (heads, factors) =
            rest.split_at_checked(head_bytes).filter(|(_, factors)| factors.len() == factor_bytes)?;
        let (panels, heads) = (bytemuck::try_cast_slice(panels).ok()?, bytemuck::try_cast_slice(heads).ok()?);
        Some(Self { panels, heads, factors: bytemuck::try_cast_slice(factors).ok()?, outputs, inputs })
    }

    /// The stored size of a matrix.
    pub fn bytes(outputs: usize, inputs: usize) -> usize {
        sizes(outputs, inputs).iter().sum()
    }

    /// The outputs of [`Matrix::interleave`] for projections with `width` each.
    pub fn interleaved_outputs(width: usize) -> usize {
        (2 * width).next_multiple_of(STRIP)
    }

    /// Orders the outputs of a gate and an up projection as [`Activation::SwiGlu`](crate::Activation) wants them:
    /// half a strip of each in turn, with zeros to fill the last.
    pub fn interleave<T: Copy + Default>(gate: &[T], up: &[T], per_output: usize) -> Vec<T> {
        let half = STRIP / 2 * per_output;
        let mut both = Vec::with_capacity(2 * gate.len().next_multiple_of(half));
        for part in gate.chunks(half).zip(up.chunks(half)).flat_map(<[_; 2]>::from) {
            both.extend(part);
            both.resize(both.len().next_multiple_of(half), T::default());
        }
        both
    }
}

impl Operand for Matrix<'_> {
    type Tile<const R: usize> = RowTile<R>;

    fn empty_tile<const R: usize>(&self) -> RowTile<R> {
        RowTile::new(groups_in(self.inputs))
    }

    #[inline(always)]
    fn set_row<S: Simd, const R: usize>(&self, simd: S, tile: &mut RowTile<R>, row: usize, vectors: &mut [S::V]) {
        rotate_with(simd, vectors, self.factors);
        tile.set(simd, row, vectors, CENTRE);
    }

    fn strip_bytes(&self, strip: usize) -> &[u8] {
        let groups = STRIP_PANELS * groups_in(self.inputs);
        bytemuck::cast_slice(&self.panels[strip * groups..][..groups])
    }

    #[inline(always)]
    fn products<S: Simd, const R: usize>(
        &self,
        simd: S,
        tile: &RowTile<R>,
        strip: usize,
        cached: bool,
    ) -> [[S::V; STRIP_PANELS]; R] {
        let groups = STRIP_PANELS * tile.groups.len();
        let (panels, heads) =
            (&self.panels[strip * groups..][..groups], &self.heads[strip * STRIP_PANELS..][..STRIP_PANELS]);
        if S::WIDE && cached {
            return dot_tile::<S, R, STRIP_PANELS, false>(simd, tile, panels, heads);
        } else if S::WIDE || R == 1 {
            // Memory gives more to four streams than to one.
            return dot_tile::<S, R, STRIP_PANELS, true>(simd, tile, panels, heads);
        }
        let mut sums = [[simd.splat(0.0); STRIP_PANELS]; R];
        for panel in 0..STRIP_PANELS {
            let (groups, head) = (&panels[panel * tile.groups.len()..], &heads[panel..]);
            let narrow = match cached {
                true => dot_tile::<S, R, 1, false>(simd, tile, groups, head),
                false => dot_tile::<S, R, 1, true>(simd, tile, groups, head),
            };
            for row in 0..R {
                sums[row][panel] = narrow[row][0];
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<S: Simd, const R: usize>(
        &self,
        simd: S,
        tile: &RowTile<R>,
        strip: usize,
        sums: &mut [[S::V; STRIP_PANELS]; R],
        bias: &[S::V; STRIP_PANELS],
    ) {
        let heads = &self.heads[strip * STRIP_PANELS..][..STRIP_PANELS];
        for row in 0..R {
            for panel in 0..STRIP_PANELS {
                let scale = simd.mul(simd.load(&heads[panel].scales), simd.splat(tile.scales[row]));
                sums[row][panel] = simd.fma(simd.int_to_float(sums[row][panel]), scale, bias[panel]);
            }
        }
    }
}

impl Cpu {
    /// Quantizes `weights`, which holds `inputs` values for each output in turn.
    /// Products are more exact with `peaks`: the largest magnitude that each input was seen to take.
    pub fn pack(&self, weights: &[f32], inputs: usize, peaks: Option<&[f32]>) -> Packed {
        assert!(weights.len().is_multiple_of(inputs), "the weights are not whole rows");
        let [panel_bytes, head_bytes, factor_bytes] = sizes(weights.len() / inputs, inputs);
        let mut packed = Packed::zeroed(panel_bytes + head_bytes + factor_bytes);
        let (panels, rest) = packed.bytes_mut().split_at_mut(panel_bytes);
        let (heads, factors) = rest.split_at_mut(head_bytes);
        let [for_inputs, for_weights] = balance::factors(weights, inputs, peaks);
        factors.copy_from_slice(bytemuck::cast_slice(&for_inputs));
        let panels = bytemuck::cast_slice_mut::<_, PanelGroup>(panels).chunks_mut(groups_in(inputs));
        let heads = bytemuck::cast_slice_mut::<_, PanelHead>(heads);
        self.pool.for_each(panels.zip(heads).enumerate(), |(index, (panel, head))| {
            let rows = weights.chunks(inputs).skip(index * LANES);
            dispatch!(self.isa, simd => {
                let mut columns = vec![simd.splat(0.0); LANES * vectors_in(inputs)];
                for (column, row) in columns.chunks_mut(vectors_in(inputs)).zip(rows) {
                    load_row(simd, row, None, column);
                    rotate_with(simd, column, &for_weights);
                }
                *head = pack_columns(simd, &columns, panel);
            });
        });
        packed
    }
}
