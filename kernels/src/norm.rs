//! Layer and RMS norms: alone, or on the way into a linear layer.

use crate::Cpu;
use crate::sheet::Sheet;
use crate::simd::{LANES, Simd, dispatch, math};

#[derive(Clone, Copy, Debug)]
pub struct Norm<'a> {
    pub gain: &'a [f32],
    /// Present for a layer norm, which also removes the mean; absent for an RMS norm.
    pub bias: Option<&'a [f32]>,
    pub epsilon: f32,
}

/// Copies `row` into `vectors`, normalized if there is a norm, with zeros after it.
#[inline(always)]
pub(crate) fn load_row<S: Simd>(simd: S, row: &[f32], norm: Option<&Norm>, vectors: &mut [S::V]) {
    let (whole, tail) = row.as_chunks();
    let (filled, rest) = vectors.split_at_mut(whole.len());
    for (vector, lanes) in filled.iter_mut().zip(whole) {
        *vector = simd.load(lanes);
    }
    for (index, vector) in rest.iter_mut().enumerate() {
        *vector = simd.load_padded(tail, index * LANES);
    }
    let Some(norm) = norm else { return };
    if norm.bias.is_some() {
        let mean = simd.splat(total::<S, false>(simd, vectors) / row.len() as f32);
        for vector in vectors.iter_mut() {
            *vector = simd.sub(*vector, mean);
        }
        bytemuck::cast_slice_mut::<_, f32>(vectors)[row.len()..].fill(0.0);
    }
    let variance = total::<S, true>(simd, vectors) / row.len() as f32;
    let scale = simd.splat(1.0 / (variance + norm.epsilon).sqrt());
    for (index, vector) in vectors.iter_mut().enumerate() {
        let bias = match norm.bias {
            Some(bias) => simd.load_padded(bias, index * LANES),
            None => simd.splat(0.0),
        };
        *vector = simd.fma(simd.mul(*vector, scale), simd.load_padded(norm.gain, index * LANES), bias);
    }
}

/// The sum of the values, or of their `SQUARES`. Two sums run side by side, as one would wait on each addition.
#[inline(always)]
fn total<S: Simd, const SQUARES: bool>(simd: S, vectors: &[S::V]) -> f32 {
    let (mut even, mut odd) = (simd.splat(0.0), simd.splat(0.0));
    for &vector in vectors {
        (even, odd) = (odd, if SQUARES { simd.fma(vector, vector, even) } else { simd.add(even, vector) });
    }
    math::sum(simd, simd.add(even, odd))
}

impl Cpu {
    /// Normalizes each row of `input`.
    pub fn norm(&self, norm: &Norm, input: &[f32]) -> Vec<f32> {
        const ROWS_PER_TASK: usize = 32;
        let width = norm.gain.len();
        assert!(input.len().is_multiple_of(width), "the input is not whole rows");
        let fill = |output: &Sheet| {
            self.pool.for_each(input.chunks(ROWS_PER_TASK * width).enumerate(), |(task, rows)| {
                dispatch!(self.isa, simd => {
                    let mut vectors = vec![simd.splat(0.0); width.div_ceil(LANES)];
                    for (row, values) in (task * ROWS_PER_TASK..).zip(rows.chunks(width)) {
                        load_row(simd, values, Some(norm), &mut vectors);
                        for (index, &vector) in vectors.iter().enumerate() {
                            // SAFETY: a row belongs to one task.
                            unsafe { output.write(simd, row, index * LANES, LANES, vector) };
                        }
                    }
                });
            });
        };
        // SAFETY: the tasks write all of every row.
        unsafe { Sheet::build(input.len() / width, width, fill) }
    }
}
