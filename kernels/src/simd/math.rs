//! Functions of whole vectors, built from the primitives.

use std::f32::consts::LOG2_E;

use super::Simd;

/// Coefficients of 2^x on -0.5..=0.5, highest power first. Within 0.2%: enough for a result rounded to a byte.
pub const ROUGH: [f32; 3] = [0.238_429, 0.703_448, 1.000_443];
/// The same within 0.0005%.
pub const FINE: [f32; 5] = [0.009_570_102, 0.055_917_86, 0.240_247_4, 0.693_121_8, 0.999_999_3];

/// Powers of two are clamped here, so that neither they nor their squares are ever subnormal, which is slow.
const EXPONENT_LIMIT: f32 = 60.0;

/// 2^x for x up to [`EXPONENT_LIMIT`].
#[inline(always)]
pub fn exp2<S: Simd, const N: usize>(simd: S, x: S::V, polynomial: [f32; N]) -> S::V {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
    let rounder = simd.splat(12_582_912.0);
    let x = simd.max(x, simd.splat(-EXPONENT_LIMIT));
    let whole = simd.add(x, rounder);
    let fraction = simd.sub(x, simd.sub(whole, rounder));
    let mut power = simd.splat(polynomial[0]);
    for index in 1..N {
        power = simd.fma(power, fraction, simd.splat(polynomial[index]));
    }
    simd.add_int(power, simd.shift_left(whole, 23))
}

/// x / (1 + 2^exponent): the shape of both activations.
#[inline(always)]
fn gate<S: Simd>(simd: S, x: S::V, exponent: S::V) -> S::V {
    let power = exp2(simd, simd.min(exponent, simd.splat(EXPONENT_LIMIT)), FINE);
    simd.div(x, simd.add(power, simd.splat(1.0)))
}

#[inline(always)]
pub fn silu<S: Simd>(simd: S, x: S::V) -> S::V {
    gate(simd, x, simd.mul(x, simd.splat(-LOG2_E)))
}

/// GELU in its tanh form, as 0.5 (1 + tanh u) is the logistic function of 2u.
#[inline(always)]
pub fn gelu<S: Simd>(simd: S, x: S::V) -> S::V {
    const LINEAR: f32 = -1.595_769 * LOG2_E;
    let slope = simd.fma(simd.mul(x, x), simd.splat(0.044_715 * LINEAR), simd.splat(LINEAR));
    gate(simd, x, simd.mul(x, slope))
}

/// In each lane, the sum of the eight lanes of its half.
#[inline(always)]
pub fn half_sums<S: Simd>(simd: S, a: S::V) -> S::V {
    let a = simd.add(a, simd.swap(a, 4));
    let a = simd.add(a, simd.swap(a, 2));
    simd.add(a, simd.swap(a, 1))
}

#[inline(always)]
pub fn sum<S: Simd>(simd: S, a: S::V) -> f32 {
    simd.lanes(half_sums(simd, simd.add(a, simd.swap(a, 8))))[0]
}

/// In each lane, the largest of the eight lanes of its half.
#[inline(always)]
pub fn half_largest<S: Simd>(simd: S, a: S::V) -> S::V {
    let a = simd.max(a, simd.swap(a, 4));
    let a = simd.max(a, simd.swap(a, 2));
    simd.max(a, simd.swap(a, 1))
}

#[inline(always)]
pub fn largest<S: Simd>(simd: S, a: S::V) -> f32 {
    simd.lanes(half_largest(simd, simd.max(a, simd.swap(a, 8))))[0]
}
