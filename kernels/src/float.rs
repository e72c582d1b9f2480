//! Products of float rows with half-precision panels, for the few places where 8 bits are too coarse.

use half::f16;

use crate::int8::{STRIP, STRIP_PANELS, TILE_ROWS};
use crate::sheet::Sheet;
use crate::simd::{LANES, Simd, dispatch};
use crate::{Cpu, Packed};

/// Sixteen columns at one depth.
pub(crate) type HalfLanes = [f16; LANES];

#[inline(always)]
fn tile<S: Simd, const R: usize, const P: usize>(
    simd: S,
    mut rows: [&[f32]; R],
    mut panels: [&[HalfLanes]; P],
    depth: usize,
) -> [[S::V; P]; R] {
    // Slicing to the depth here takes the bounds checks out of the loop.
    for row in &mut rows {
        *row = &row[..depth];
    }
    for panel in &mut panels {
        *panel = &panel[..depth];
    }
    let mut sums = [[simd.splat(0.0); P]; R];
    for step in 0..depth {
        for panel in 0..P {
            let columns = simd.widen_halves(&panels[panel][step]);
            for row in 0..R {
                sums[row][panel] = simd.fma(simd.splat(rows[row][step]), columns, sums[row][panel]);
            }
        }
    }
    sums
}

/// The products of `R` rows with a strip of panels, over their first `depth` values.
#[inline(always)]
pub(crate) fn dot_strip<S: Simd, const R: usize>(
    simd: S,
    rows: [&[f32]; R],
    panels: [&[HalfLanes]; STRIP_PANELS],
    depth: usize,
) -> [[S::V; STRIP_PANELS]; R] {
    if S::WIDE {
        return tile(simd, rows, panels, depth);
    }
    let mut sums = [[simd.splat(0.0); STRIP_PANELS]; R];
    for panel in 0..STRIP_PANELS {
        let narrow = tile(simd, rows, [panels[panel]], depth);
        for row in 0..R {
            sums[row][panel] = narrow[row][0];
        }
    }
    sums
}

/// Half-precision weights, as panels of sixteen outputs.
#[derive(Clone, Copy)]
pub struct HalfMatrix<'a> {
    panels: &'a [HalfLanes],
    outputs: usize,
    inputs: usize,
}

impl<'a> HalfMatrix<'a> {
    /// Rounds `weights`, which holds `inputs` values for each output in turn.
    pub fn pack(weights: &[f32], inputs: usize) -> Packed {
        let mut packed = Packed::zeroed((weights.len() / inputs).next_multiple_of(STRIP) * inputs * size_of::<f16>());
        let panels: &mut [HalfLanes] = bytemuck::cast_slice_mut(packed.bytes_mut());
        for (output, row) in weights.chunks_exact(inputs).enumerate() {
            for (lanes, &weight) in panels[output / LANES * inputs..].iter_mut().zip(row) {
                lanes[output % LANES] = f16::from_f32(weight);
            }
        }
        packed
    }

    /// Reads what [`HalfMatrix::pack`] wrote. `None` if `bytes` has the wrong length or alignment.
    pub fn from_bytes(bytes: &'a [u8], outputs: usize, inputs: usize) -> Option<Self> {
        let panels: &[HalfLanes] = bytemuck::try_cast_slice(bytes).ok()?;
        let expected = (outputs.div_ceil(STRIP) * STRIP_PANELS).checked_mul(inputs)?;
        (expected > 0 && panels.len() == expected).then_some(Self { panels, outputs, inputs })
    }
}

impl Cpu {
    /// Multiplies each row of `input` by `weights`, and adds the result to `residual`.
    pub fn half_linear_into(&self, weights: &HalfMatrix, input: &[f32], residual: &mut [f32]) {
        const ROWS_PER_TASK: usize = 8 * TILE_ROWS;
        let HalfMatrix { panels, outputs, inputs } = *weights;
        assert_eq!(input.len() * outputs, residual.len() * inputs, "the residual has another shape");
        let output = Sheet::over(residual, outputs);
        let height = output.height();
        self.count_product([height, inputs, outputs]);
        self.pool.run(height.div_ceil(ROWS_PER_TASK), |task| {
            dispatch!(self.isa, simd => for (strip, panels) in panels.chunks(STRIP_PANELS * inputs).enumerate() {
                let panels = std::array::from_fn(|panel| &panels[panel * inputs..]);
                for first in (task * ROWS_PER_TASK..height).take(ROWS_PER_TASK).step_by(TILE_ROWS) {
                    let rows = std::array::from_fn(|row| &input[(first + row).min(height - 1) * inputs..]);
                    let sums = dot_strip::<_, TILE_ROWS>(simd, rows, panels, inputs);
                    for (row, sums) in (first..).zip(sums) {
                        for (column, sum) in (strip * STRIP..).step_by(LANES).zip(sums) {
                            // SAFETY: the residual is initialized, and a row belongs to one task.
                            unsafe { output.write(simd, row, column, LANES, simd.add(sum, output.read(simd, row, column))) };
                        }
                    }
                }
            });
        });
    }
}
