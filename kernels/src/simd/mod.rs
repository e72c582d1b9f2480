//! The one vector type that every kernel is written in, and the instruction sets that provide it.
//!
//! A vector is sixteen 32-bit lanes on every set: one register on AVX-512, two on AVX2, four on NEON. Sums therefore
//! run in the same order everywhere, and every set gives the same bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod isa;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod reference;

use half::f16;
pub use isa::{Isa, IsaError};
pub(crate) use isa::{Token, dispatch};

use crate::blocks::RowBlock;
use crate::int8::{PanelGroup, QUADS, RowGroup};

pub const LANES: usize = 16;

/// One vector's worth of floats in memory.
pub type Lanes = [f32; LANES];

/// An instruction set. Holding a value of the type proves that the CPU has it, so the methods are safe.
///
/// Code that is generic over this trait must be `#[inline(always)]` and free of closures over vectors: only what is
/// inlined into [`Simd::enter`] is compiled with the set's instructions.
pub(crate) trait Simd: Copy + Send + Sync {
    /// Sixteen floats or, for the methods that say so, sixteen integers.
    type V: bytemuck::Pod;

    /// Whether the registers hold a tile four panels wide, rather than one.
    const WIDE: bool;
    /// Whether [`Simd::dot_group`] wants row bytes offset by 128, because it multiplies unsigned by unsigned.
    const UNSIGNED_ROWS: bool = false;
    /// Whether it adds in 16 bits, and so reads each [`RowGroup::start`].
    const SHORT_SUMS: bool = false;

    /// Runs `body` compiled for this set.
    fn enter<T>(self, body: impl FnOnce() -> T) -> T;

    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn div(self, a: Self::V, b: Self::V) -> Self::V;
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    fn min(self, a: Self::V, b: Self::V) -> Self::V;
    fn abs(self, a: Self::V) -> Self::V;
    fn sqrt(self, a: Self::V) -> Self::V;
    /// `a * b + c`, rounded once.
    fn fma(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;

    fn and(self, a: Self::V, b: Self::V) -> Self::V;
    fn xor(self, a: Self::V, b: Self::V) -> Self::V;
    /// Adds integers, wrapping.
    fn add_int(self, a: Self::V, b: Self::V) -> Self::V;
    fn shift_left(self, a: Self::V, bits: i32) -> Self::V;
    fn shift_right(self, a: Self::V, bits: i32) -> Self::V;
    fn int_to_float(self, a: Self::V) -> Self::V;

    /// Exchanges each lane `i` with lane `i ^ distance`, for a distance of 1, 2, 4 or 8.
    fn swap(self, a: Self::V, distance: usize) -> Self::V;
    fn transpose(self, square: &mut [Self::V; LANES]);

    fn widen_bytes(self, bytes: &[u8; LANES]) -> Self::V;
    fn widen_halves(self, halves: &[f16; LANES]) -> Self::V;
    fn narrow_to_halves(self, a: Self::V) -> [f16; LANES];

    /// The value that a sum starts from, so that the operands' offsets cancel in [`Simd::dot_group`].
    fn dot_start(self, row_start: i32, column_start: Self::V) -> Self::V;
    /// Adds one group's products to a tile of integer sums.
    fn dot_group<const R: usize, const P: usize>(
        self,
        sums: &mut [[Self::V; P]; R],
        rows: &[RowGroup; R],
        panels: [&PanelGroup; P],
    );

    /// Moves a tile of sums into the order that [`Simd::dot_group`] keeps them in, or back.
    #[inline(always)]
    fn dot_reorder<const R: usize, const P: usize>(self, _sums: &mut [[Self::V; P]; R]) {}

    /// The integer products of one block of some rows with sixteen columns of `codes`, which are bytes below 32.
    fn dot_codes<const R: usize>(self, rows: &[RowBlock; R], codes: &[Self::V; QUADS]) -> [[Self::V; 1]; R];

    /// Issues the set's byte multiplication sixteen times, with nothing to wait for. Returns the operations done.
    fn multiply_idly(self) -> usize;

    /// Hints that `address` will be read soon. It need not be valid.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    #[inline(always)]
    fn load(self, lanes: &Lanes) -> Self::V {
        bytemuck::cast(*lanes)
    }

    #[inline(always)]
    fn lanes(self, a: Self::V) -> Lanes {
        bytemuck::cast(a)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::V {
        bytemuck::cast([value; LANES])
    }

    #[inline(always)]
    fn splat_int(self, value: u32) -> Self::V {
        bytemuck::cast([value; LANES])
    }

    /// Loads the lanes of `values` from `start` on, with zeros past its end.
    #[inline(always)]
    fn load_padded(self, values: &[f32], start: usize) -> Self::V {
        let tail;
        self.load(match values.get(start..start + LANES).and_then(<[f32]>::first_chunk) {
            Some(lanes) => lanes,
            None => {
                tail = padded(values.get(start..).unwrap_or_default());
                &tail
            }
        })
    }
}

/// A short tail, filled up with zeros. Out of line, so that the loops around it keep their registers.
#[cold]
#[inline(never)]
pub(crate) fn padded<T: Copy + Default>(tail: &[T]) -> [T; LANES] {
    let mut lanes = [T::default(); LANES];
    lanes[..tail.len()].copy_from_slice(tail);
    lanes
}

/// Assembly that repeats `$line` with `\r` as each of the first sixteen registers.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! in_sixteen_registers {
    ($line:literal) => {
        std::arch::asm!(
            ".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            $line,
            ".endr",
            clobber_abi("C"),
            options(nomem, nostack, preserves_flags),
        )
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use in_sixteen_registers;

/// Defines methods that apply one intrinsic expression to each register of their operands.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! per_register {
    ($registers:literal: $($name:ident($($operand:ident),+ $(; $scalar:ident)?) => $body:expr;)+) => {$(
        #[inline(always)]
        fn $name(self, $($operand: Self::V),+ $(, $scalar: i32)?) -> Self::V {
            let mut result: Self::V = bytemuck::Zeroable::zeroed();
            for index in 0..$registers {
                $(let $operand = $operand[index];)+
                // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
                result[index] = unsafe { $body };
            }
            result
        }
    )+};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use per_register;
