//! AVX-512 with VNNI: Zen 4, Ice Lake and later.

use std::arch::x86_64::*;

use bytemuck::cast;
use half::f16;

use super::{LANES, Simd, in_sixteen_registers, per_register};
use crate::blocks::RowBlock;
use crate::int8::{PanelGroup, QUADS, RowGroup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx512Vnni(());

impl Avx512Vnni {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512vnni")
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        present.then_some(Self(()))
    }
}

impl Simd for Avx512Vnni {
    type V = [__m512; 1];

    // 24 sums, four panels and one broadcast fill 29 of the 32 registers.
    const WIDE: bool = true;

    #[inline(always)]
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn enabled<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(body) }
    }

    per_register! { 1:
        add(a, b) => _mm512_add_ps(a, b);
        sub(a, b) => _mm512_sub_ps(a, b);
        mul(a, b) => _mm512_mul_ps(a, b);
        div(a, b) => _mm512_div_ps(a, b);
        max(a, b) => _mm512_max_ps(a, b);
        min(a, b) => _mm512_min_ps(a, b);
        abs(a) => _mm512_abs_ps(a);
        sqrt(a) => _mm512_sqrt_ps(a);
        fma(a, b, c) => _mm512_fmadd_ps(a, b, c);
        and(a, b) => _mm512_and_ps(a, b);
        xor(a, b) => _mm512_xor_ps(a, b);
        add_int(a, b) => cast(_mm512_add_epi32(cast(a), cast(b)));
        shift_left(a; bits) => cast(_mm512_sllv_epi32(cast(a), _mm512_set1_epi32(bits)));
        shift_right(a; bits) => cast(_mm512_srlv_epi32(cast(a), _mm512_set1_epi32(bits)));
        int_to_float(a) => _mm512_cvtepi32_ps(cast(a));
    }

    #[inline(always)]
    fn swap(self, [a]: Self::V, distance: usize) -> Self::V {
        // SAFETY: `self` proves that the CPU has these instructions, which touch only registers.
        [unsafe {
            match distance {
                1 => _mm512_permute_ps::<0b10_11_00_01>(a),
                2 => _mm512_permute_ps::<0b01_00_11_10>(a),
                4 => _mm512_shuffle_f32x4::<0b10_11_00_01>(a, a),
                _ => _mm512_shuffle_f32x4::<0b01_00_11_10>(a, a),
            }
        }]
    }

    #[inline(always)]
    fn transpose(self, square: &mut [Self::V; LANES]) {
        let low = cast([0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23]);
        let high = cast([8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31]);
        // Four perfect shuffles of the rows rotate a cell's eight index bits by four.
        for _ in 0..4 {
            let rows = *square;
            for row in 0..8 {
                let ([a], [b]) = (rows[row], rows[row + 8]);
                // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
                unsafe {
                    square[2 * row] = [_mm512_permutex2var_ps(a, low, b)];
                    square[2 * row + 1] = [_mm512_permutex2var_ps(a, high, b)];
                }
            }
        }
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: &[u8; LANES]) -> Self::V {
        // SAFETY: `self` proves that the CPU has these instructions, which touch only registers.
        [unsafe { _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(cast(*bytes))) }]
    }

    #[inline(always)]
    fn widen_halves(self, halves: &[f16; LANES]) -> Self::V {
        // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
        [unsafe { _mm512_cvtph_ps(cast(*halves)) }]
    }

    #[inline(always)]
    fn narrow_to_halves(self, [a]: Self::V) -> [f16; LANES] {
        // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
        cast(unsafe { _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a) })
    }

    #[inline(always)]
    fn dot_start(self, row_start: i32, _: Self::V) -> Self::V {
        self.splat_int(row_start.cast_unsigned())
    }

    #[inline(always)]
    fn dot_group<const R: usize, const P: usize>(
        self,
        sums: &mut [[Self::V; P]; R],
        rows: &[RowGroup; R],
        panels: [&PanelGroup; P],
    ) {
        for quad in 0..QUADS {
            for row in 0..R {
                let signed = cast(self.splat_int(rows[row].quads[quad]));
                for panel in 0..P {
                    let (sum, unsigned) = (&mut sums[row][panel], cast(panels[panel].0[quad]));
                    // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
                    *sum = cast(unsafe { _mm512_dpbusd_epi32(cast(*sum), unsigned, signed) });
                }
            }
        }
    }

    #[inline(always)]
    fn dot_codes<const R: usize>(self, rows: &[RowBlock; R], codes: &[Self::V; QUADS]) -> [[Self::V; 1]; R] {
        let mut sums = [[self.splat_int(0)]; R];
        for quad in 0..QUADS {
            for row in 0..R {
                let signed = cast(self.splat_int(rows[row].quads[quad]));
                // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
                sums[row] = cast(unsafe { _mm512_dpbusd_epi32(cast(sums[row]), cast(codes[quad]), signed) });
            }
        }
        sums
    }

    #[inline(always)]
    fn multiply_idly(self) -> usize {
        // SAFETY: `self` proves that the CPU has the instruction, and every register that it writes is clobbered.
        unsafe { in_sixteen_registers!(r"vpdpbusd zmm\r, zmm30, zmm31") };
        16 * 128
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}
