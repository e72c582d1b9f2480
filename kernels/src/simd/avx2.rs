//! AVX2 with FMA and F16C: Haswell, Zen and later. With AVX-VNNI too: Alder Lake, the N100 and later.

use std::arch::asm;
use std::arch::x86_64::*;

use bytemuck::cast;
use half::f16;

use super::{LANES, Simd, in_sixteen_registers, per_register};
use crate::blocks::RowBlock;
use crate::int8::{PanelGroup, QUADS, RowGroup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let present =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        (present && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }
}

/// Adds one quad of a row, times one quad of sixteen columns, to 16-bit sums.
///
/// In assembly because the compiler would regroup the additions of an unrolled group and spill the sums.
#[inline]
#[target_feature(enable = "avx2")]
fn accumulate(sums: &mut [__m256i; 2], columns: [__m256i; 2], quad: __m256i) {
    // SAFETY: the instructions are AVX2, which this function requires, and touch only the named registers.
    unsafe {
        asm!(
            "vpmaddubsw {product}, {left}, {quad}",
            "vpmaddubsw {quad}, {right}, {quad}",
            "vpaddw {left_sum}, {left_sum}, {product}",
            "vpaddw {right_sum}, {right_sum}, {quad}",
            left = in(ymm_reg) columns[0],
            right = in(ymm_reg) columns[1],
            quad = inout(ymm_reg) quad => _,
            product = out(ymm_reg) _,
            left_sum = inout(ymm_reg) sums[0],
            right_sum = inout(ymm_reg) sums[1],
            options(nomem, nostack, preserves_flags),
        );
    }
}

/// The same to 32-bit sums, and in assembly for the same reason.
#[inline]
#[target_feature(enable = "avxvnni")]
fn accumulate_wide(sums: &mut [__m256; 2], columns: [__m256i; 2], quad: __m256i) {
    // SAFETY: the instruction is AVX-VNNI, which this function requires, and touches only the named registers.
    unsafe {
        asm!(
            "{{vex}} vpdpbusd {left_sum}, {left}, {quad}",
            "{{vex}} vpdpbusd {right_sum}, {right}, {quad}",
            left = in(ymm_reg) columns[0],
            right = in(ymm_reg) columns[1],
            quad = in(ymm_reg) quad,
            left_sum = inout(ymm_reg) sums[0],
            right_sum = inout(ymm_reg) sums[1],
            options(nomem, nostack, preserves_flags),
        );
    }
}

impl<const VNNI: bool> Avx2<VNNI> {
    /// Adds the products of one group in 32 bits. Only for `VNNI`.
    #[inline(always)]
    fn dot_quads<const R: usize, const P: usize>(
        self,
        sums: &mut [[[__m256; 2]; P]; R],
        rows: [&[u32; QUADS]; R],
        panels: [&[[u32; LANES]; QUADS]; P],
    ) {
        assert!(VNNI);
        for quad in 0..QUADS {
            for panel in 0..P {
                let columns = cast(panels[panel][quad]);
                for row in 0..R {
                    // SAFETY: `self` and `VNNI` prove that the CPU has AVX-VNNI.
                    unsafe { accumulate_wide(&mut sums[row][panel], columns, cast([rows[row][quad]; 8])) };
                }
            }
        }
    }

    /// Widens 16-bit sums, adding the two in each lane.
    #[inline(always)]
    fn add_pairs(self, [left, right]: [__m256i; 2]) -> [__m256; 2] {
        let ones = cast([1i16; 16]);
        // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
        cast(unsafe { [_mm256_madd_epi16(left, ones), _mm256_madd_epi16(right, ones)] })
    }
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    type V = [__m256; 2];

    // Twelve sums, one panel, a broadcast and a product fill all sixteen registers.
    const WIDE: bool = false;
    const SHORT_SUMS: bool = !VNNI;

    #[inline(always)]
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn with_vnni<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { if VNNI { with_vnni(body) } else { enabled(body) } }
    }

    per_register! { 2:
        add(a, b) => _mm256_add_ps(a, b);
        sub(a, b) => _mm256_sub_ps(a, b);
        mul(a, b) => _mm256_mul_ps(a, b);
        div(a, b) => _mm256_div_ps(a, b);
        max(a, b) => _mm256_max_ps(a, b);
        min(a, b) => _mm256_min_ps(a, b);
        abs(a) => _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
        sqrt(a) => _mm256_sqrt_ps(a);
        fma(a, b, c) => _mm256_fmadd_ps(a, b, c);
        and(a, b) => _mm256_and_ps(a, b);
        xor(a, b) => _mm256_xor_ps(a, b);
        add_int(a, b) => cast(_mm256_add_epi32(cast(a), cast(b)));
        shift_left(a; bits) => cast(_mm256_sllv_epi32(cast(a), _mm256_set1_epi32(bits)));
        shift_right(a; bits) => cast(_mm256_srlv_epi32(cast(a), _mm256_set1_epi32(bits)));
        int_to_float(a) => _mm256_cvtepi32_ps(cast(a));
    }

    #[inline(always)]
    fn swap(self, [a, b]: Self::V, distance: usize) -> Self::V {
        // SAFETY: `self` proves that the CPU has these instructions, which touch only registers.
        unsafe {
            match distance {
                1 => [_mm256_permute_ps::<0b10_11_00_01>(a), _mm256_permute_ps::<0b10_11_00_01>(b)],
                2 => [_mm256_permute_ps::<0b01_00_11_10>(a), _mm256_permute_ps::<0b01_00_11_10>(b)],
                4 => [_mm256_permute2f128_ps::<1>(a, a), _mm256_permute2f128_ps::<1>(b, b)],
                _ => [b, a],
            }
        }
    }

    #[inline(always)]
    fn transpose(self, square: &mut [Self::V; LANES]) {
        // As 4x4 blocks of four floats. A register takes one block from each of two rows, four apart.
        let blocks: [[__m128; 4]; LANES] = cast(*square);
        for half in 0..2 {
            for block in 0..4 {
                let mut rows = [square[0][0]; 4];
                for (index, row) in rows.iter_mut().enumerate() {
                    *row = cast([blocks[8 * half + index][block], blocks[8 * half + index + 4][block]]);
                }
                for _ in 0..2 {
                    let [a, b, c, d] = rows;
                    // SAFETY: `self` proves that the CPU has these instructions, which touch only registers.
                    rows = unsafe {
                        [
                            _mm256_unpacklo_ps(a, c),
                            _mm256_unpackhi_ps(a, c),
                            _mm256_unpacklo_ps(b, d),
                            _mm256_unpackhi_ps(b, d),
                        ]
                    };
                }
                for index in 0..4 {
                    square[4 * block + index][half] = rows[index];
                }
            }
        }
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: &[u8; LANES]) -> Self::V {
        let [low, high]: [u64; 2] = cast(*bytes);
        // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
        self.int_to_float(cast(unsafe {
            [_mm256_cvtepu8_epi32(cast([low, 0])), _mm256_cvtepu8_epi32(cast([high, 0]))]
        }))
    }

    #[inline(always)]
    fn widen_halves(self, halves: &[f16; LANES]) -> Self::V {
        let [low, high]: [__m128i; 2] = cast(*halves);
        // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
        unsafe { [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)] }
    }

    #[inline(always)]
    fn narrow_to_halves(self, [a, b]: Self::V) -> [f16; LANES] {
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        // SAFETY: `self` proves that the CPU has the instruction, which touches only registers.
        cast(unsafe { [_mm256_cvtps_ph::<NEAREST>(a), _mm256_cvtps_ph::<NEAREST>(b)] })
    }

    #[inline(always)]
    fn dot_start(self, row_start: i32, _: Self::V) -> Self::V {
        self.splat_int(if VNNI { row_start.cast_unsigned() } else { 0 })
    }

    /// Without VNNI, sums a whole group in 16 bits before widening, which nearly halves the multiplications. The operands' limits
    /// (see `int8`) keep each pair from saturating and each true sum in range, so wrapping on the way is harmless.
    #[inline(always)]
    fn dot_group<const R: usize, const P: usize>(
        self,
        sums: &mut [[Self::V; P]; R],
        rows: &[RowGroup; R],
        panels: [&PanelGroup; P],
    ) {
        if VNNI {
            return self.dot_quads(sums, rows.each_ref().map(|row| &row.quads), panels.map(|panel| &panel.0));
        }
        let mut short: [[[__m256i; 2]; P]; R] = [[cast(self.splat_int(0)); P]; R];
        for row in 0..R {
            short[row] = [cast(self.splat_int(rows[row].start)); P];
        }
        for quad in 0..QUADS {
            for panel in 0..P {
                let columns = cast(panels[panel].0[quad]);
                for row in 0..R {
                    // SAFETY: `self` proves that the CPU has AVX2.
                    unsafe { accumulate(&mut short[row][panel], columns, cast([rows[row].quads[quad]; 8])) };
                }
            }
        }
        for row in 0..R {
            for panel in 0..P {
                sums[row][panel] = self.add_int(sums[row][panel], self.add_pairs(short[row][panel]));
            }
        }
    }

    /// Eight products of a code and a byte fit in 16 bits, so half a block is summed before widening.
    #[inline(always)]
    fn dot_codes<const R: usize>(self, rows: &[RowBlock; R], codes: &[Self::V; QUADS]) -> [[Self::V; 1]; R] {
        let mut sums = [[self.splat_int(0)]; R];
        if VNNI {
            self.dot_quads(&mut sums, rows.each_ref().map(|row| &row.quads), [bytemuck::cast_ref(codes)]);
            return sums;
        }
        for half in [0, QUADS / 2] {
            let mut short: [[__m256i; 2]; R] = [cast(self.splat_int(0)); R];
            for quad in half..half + QUADS / 2 {
                for row in 0..R {
                    // SAFETY: `self` proves that the CPU has AVX2.
                    unsafe { accumulate(&mut short[row], cast(codes[quad]), cast([rows[row].quads[quad]; 8])) };
                }
            }
            for row in 0..R {
                sums[row][0] = self.add_int(sums[row][0], self.add_pairs(short[row]));
            }
        }
        sums
    }

    /// Without VNNI, this leaves out the additions that a real product needs.
    #[inline(always)]
    fn multiply_idly(self) -> usize {
        // SAFETY: `self` proves that the CPU has the instruction, and every register that it writes is clobbered.
        unsafe {
            match VNNI {
                true => in_sixteen_registers!(r"{{vex}} vpdpbusd ymm\r, ymm\r, ymm\r"),
                false => in_sixteen_registers!(r"vpmaddubsw ymm\r, ymm\r, ymm\r"),
            }
        }
        16 * 64
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}
