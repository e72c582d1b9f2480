//! A fast orthogonal transform that turns a row with a few huge values into one that looks Gaussian.
//!
//! It flips signs at random, applies a 16-point Hadamard transform across each vector's lanes, and then mixes the
//! vectors in sets of 4, 3, 5 and 2, which reaches across all of the usual widths (576, 768, 960, 2560, 3072).
//! Stored weights depend on every detail here: a change needs a new [`Matrix::VERSION`](super::Matrix::VERSION).

use crate::simd::{LANES, Lanes, Simd};

/// Random signs, so that a constant row does not gather in one value. A quarter makes the Hadamard step orthonormal.
pub(super) static SIGNS: [Lanes; 64] = {
    let (mut signs, mut state, mut index) = ([[0.0; LANES]; 64], 1u32, 0);
    while index < 64 * LANES {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        signs[index / LANES][index % LANES] = if state >> 31 == 0 { 0.25 } else { -0.25 };
        index += 1;
    }
    signs
};

#[inline(always)]
fn butterfly<S: Simd, const DISTANCE: usize>(simd: S, a: S::V) -> S::V {
    let signs = const {
        let (mut signs, mut lane) = ([1.0; LANES], 0);
        while lane < LANES {
            if lane & DISTANCE != 0 {
                signs[lane] = -1.0;
            }
            lane += 1;
        }
        signs
    };
    simd.fma(a, simd.load(&signs), simd.swap(a, DISTANCE))
}

/// Mixes sets of `N` vectors, `stride` apart, for as long as whole sets fit. Returns the span now mixed.
#[inline(always)]
fn mix<S: Simd, const N: usize>(simd: S, vectors: &mut [S::V], mut stride: usize) -> usize {
    while vectors.len().is_multiple_of(N * stride) {
        for span in vectors.chunks_exact_mut(N * stride) {
            for first in 0..stride {
                let mut set = [span[first]; N];
                let mut sum = set[0];
                for member in 1..N {
                    set[member] = span[first + member * stride];
                    sum = simd.add(sum, set[member]);
                }
                if N == 2 {
                    let scale = simd.splat(std::f32::consts::FRAC_1_SQRT_2);
                    span[first] = simd.mul(sum, scale);
                    span[first + stride] = simd.mul(simd.sub(set[0], set[1]), scale);
                } else {
                    // A reflection about the set's diagonal: two operations a vector, and nearly flat.
                    for member in 0..N {
                        span[first + member * stride] = simd.fma(sum, simd.splat(-2.0 / N as f32), set[member]);
                    }
                }
            }
        }
        stride *= N;
    }
    stride
}

#[inline(always)]
pub(crate) fn rotate<S: Simd>(simd: S, vectors: &mut [S::V]) {
    rotate_with(simd, vectors, &SIGNS);
}

/// `factors` stand in for the signs, and so can scale each value for nothing. They repeat if there are too few.
#[inline(always)]
pub(crate) fn rotate_with<S: Simd>(simd: S, vectors: &mut [S::V], factors: &[Lanes]) {
    assert!(!vectors.is_empty() && !factors.is_empty());
    for (vector, factors) in vectors.iter_mut().zip(factors.iter().cycle()) {
        let a = simd.mul(*vector, simd.load(factors));
        let a = butterfly::<S, 2>(simd, butterfly::<S, 1>(simd, a));
        *vector = butterfly::<S, 8>(simd, butterfly::<S, 4>(simd, a));
    }
    let stride = mix::<S, 4>(simd, vectors, 1);
    let stride = mix::<S, 3>(simd, vectors, stride);
    let stride = mix::<S, 5>(simd, vectors, stride);
    mix::<S, 2>(simd, vectors, stride);
}
