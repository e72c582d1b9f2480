//! How a layer's inputs vary together: the Cholesky factor of their second moments.

use bytemuck::cast;

use crate::Cpu;
use crate::int8::{STRIP, STRIP_PANELS, rotate_with, vectors_in};
use crate::norm::load_row;
use crate::simd::{Lanes, Simd, dispatch};

/// One row of a strip of columns.
pub(super) type Wide = [f32; STRIP];
/// Rows that are summed at once.
pub(super) const AT_ONCE: usize = 4;

/// The share of the mean power that every input is taken to have besides, since samples miss many directions.
const DAMPING: f32 = 0.3;

/// Adds each of `rows` to each of `sums`, times its factor for that sum.
#[inline(always)]
pub(super) fn add_rows<S: Simd, const N: usize>(
    simd: S,
    sums: &mut [Wide; N],
    rows: &[Wide],
    factors: impl Iterator<Item = [f32; N]>,
) {
    let mut totals = [[simd.splat(0.0); STRIP_PANELS]; N];
    for index in 0..N {
        totals[index] = cast(sums[index]);
    }
    for (row, factors) in rows.iter().zip(factors) {
        let row: [S::V; STRIP_PANELS] = cast(*row);
        for index in 0..N {
            for panel in 0..STRIP_PANELS {
                totals[index][panel] = simd.fma(row[panel], simd.splat(factors[index]), totals[index][panel]);
            }
        }
    }
    for index in 0..N {
        sums[index] = cast(totals[index]);
    }
}

/// Adds the product of `left`, transposed, and `right` to `square`, times `sign`.
#[inline(always)]
fn add_product<S: Simd>(simd: S, square: &mut [Wide], left: &[Wide], right: &[Wide], sign: f32) {
    // Few enough rows to stay in the L1 cache.
    for (left, right) in left.chunks(STRIP).zip(right.chunks(STRIP)) {
        for (index, sums) in square.as_chunks_mut::<AT_ONCE>().0.iter_mut().enumerate() {
            add_rows(simd, sums, right, left.iter().map(|row| row.as_chunks().0[index].map(|value| sign * value)));
        }
    }
}

/// Finishes one row of the factor, given the rows above it in its square, and their entries over its diagonal.
#[inline(always)]
fn eliminate<S: Simd>(simd: S, above: &[Wide], row: &mut Wide, column: impl Iterator<Item = f32>) {
    add_rows(simd, std::array::from_mut(row), above, column.map(|value| [-value]));
}

impl Cpu {
    /// The upper triangular `R` whose `RᵀR` is the second moments of `samples` once rotated with `factors`, each
    /// sample counting the same. By strip of columns and then by row, down to the diagonal.
    pub(super) fn cholesky_factor(&self, samples: &[f32], inputs: usize, factors: &[Lanes]) -> Vec<Vec<Wide>> {
        let width = inputs.next_multiple_of(STRIP);
        let mut strips: Vec<Vec<Wide>> = vec![Vec::with_capacity(samples.len() / inputs); width / STRIP];
        dispatch!(self.isa, simd => {
            let mut vectors = vec![simd.splat(0.0); vectors_in(inputs)];
            for sample in samples.chunks_exact(inputs) {
                load_row(simd, sample, None, &mut vectors);
                rotate_with(simd, &mut vectors, factors);
                let row: &[Wide] = bytemuck::cast_slice(&vectors);
                let length = row.as_flattened().iter().map(|value| value * value).sum::<f32>().sqrt();
                if length.is_normal() {
                    strips.iter_mut().zip(row).for_each(|(strip, part)| strip.push(part.map(|value| value / length)));
                }
            }
        });
        let damping = DAMPING * strips[0].len().max(1) as f32 / width as f32;

        let mut factor: Vec<Vec<Wide>> = vec![Vec::new(); strips.len()];
        for band in 0..strips.len() {
            let mut squares = self.pool.map(strips.len() - band, |index| {
                let mut square = vec![[0.0; STRIP]; STRIP];
                dispatch!(self.isa, simd => {
                    add_product(simd, &mut square, &strips[band], &strips[band + index], 1.0);
                    add_product(simd, &mut square, &factor[band], &factor[band + index], -1.0);
                });
                square
            });
            let (diagonal, others) = squares.split_at_mut(1);
            let diagonal = &mut diagonal[0];
            dispatch!(self.isa, simd => for index in 0..STRIP {
                let (above, rest) = diagonal.split_at_mut(index);
                eliminate(simd, above, &mut rest[0], above.iter().map(|row| row[index]));
                let root = (rest[0][index].max(0.0) + damping).sqrt();
                rest[0] = rest[0].map(|value| value / root);
                rest[0][index] = root;
                for square in others.iter_mut() {
                    let (earlier, rest) = square.split_at_mut(index);
                    eliminate(simd, earlier, &mut rest[0], above.iter().map(|row| row[index]));
                    rest[0] = rest[0].map(|value| value / root);
                }
            });
            factor[band..].iter_mut().zip(squares).for_each(|(strip, square)| strip.extend(square));
        }
        factor
    }
}
