//! NEON with the dot-product extension: Cortex-A55, A76 (Pi 5), A78 (Orin), Apple silicon and later.
//! With i8mm too: Cortex-A510, A710, Neoverse V1, N2 and later.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;
use half::f16;

use super::{LANES, Simd, in_sixteen_registers, per_register};
use crate::blocks::RowBlock;
use crate::int8::{PanelGroup, QUADS, RowGroup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Neon<const I8MM: bool>(());

impl<const I8MM: bool> Neon<I8MM> {
    pub fn detect() -> Option<Self> {
        (is_aarch64_feature_detected!("dotprod") && (!I8MM || is_aarch64_feature_detected!("i8mm"))).then_some(Self(()))
    }
}

/// Adds quad `LANE` of a row, times one quad of four columns, to their sums.
#[inline]
#[target_feature(enable = "dotprod")]
fn accumulate<const LANE: usize, const SIGNED: bool>(sum: &mut float32x4_t, columns: uint32x4_t, quads: uint32x4_t) {
    macro_rules! dot {
        ($instruction:literal) => {
            asm!(
                concat!($instruction, " {sum:v}.4s, {columns:v}.16b, {quads:v}.4b[{lane}]"),
                sum = inout(vreg) *sum,
                columns = in(vreg) columns,
                quads = in(vreg) quads,
                lane = const LANE,
                options(nomem, nostack, preserves_flags),
            )
        };
    }
    // SAFETY: the instructions are dotprod, which this function requires, and touch only the named registers.
    unsafe { if SIGNED { dot!("sdot") } else { dot!("udot") } }
}

/// Adds two quads of two rows, times the same quads of two columns, to their four sums.
#[inline]
#[target_feature(enable = "i8mm")]
fn accumulate_square(sums: &mut float32x4_t, rows: uint32x4_t, columns: uint32x4_t) {
    // SAFETY: the instruction is i8mm, which this function requires, and touches only the named registers.
    unsafe {
        asm!(
            "ummla {sums:v}.4s, {rows:v}.16b, {columns:v}.16b",
            sums = inout(vreg) *sums,
            rows = in(vreg) rows,
            columns = in(vreg) columns,
            options(nomem, nostack, preserves_flags),
        );
    }
}

/// Loads one quad of four columns and the next, as two quads of two columns each.
///
/// In assembly because the compiler would load all the columns first, and spill sums to make room.
#[inline(always)]
fn interleave(first: &[u32; 4], second: &[u32; 4]) -> [uint32x4_t; 2] {
    let (left, right);
    // SAFETY: NEON is part of every aarch64 target, and each load reads the 16 bytes behind a reference.
    unsafe {
        asm!(
            "ldr {right:q}, [{first}]",
            "ldr {next:q}, [{second}]",
            "zip1 {left:v}.4s, {right:v}.4s, {next:v}.4s",
            "zip2 {right:v}.4s, {right:v}.4s, {next:v}.4s",
            first = in(reg) first,
            second = in(reg) second,
            left = out(vreg) left,
            right = out(vreg) right,
            next = out(vreg) _,
            options(readonly, nostack, preserves_flags),
        );
    }
    [left, right]
}

impl<const I8MM: bool> Neon<I8MM> {
    /// Whether a tile of `rows` is multiplied in squares, two rows by two columns.
    const fn in_squares(rows: usize) -> bool {
        I8MM && rows.is_multiple_of(2)
    }

    /// Quads are paired up on the way in, so that the weights stay as every other set reads them.
    #[inline(always)]
    fn dot_squares<const R: usize, const P: usize>(
        self,
        sums: &mut [[[float32x4_t; 4]; P]; R],
        rows: &[RowGroup; R],
        panels: [&PanelGroup; P],
    ) {
        assert!(Self::in_squares(R));
        for pair in 0..QUADS / 2 {
            let mut quads: [uint32x4_t; R] = bytemuck::Zeroable::zeroed();
            for (quads, [upper, lower]) in quads.iter_mut().zip(rows.as_chunks().0) {
                *quads = cast([upper.quads.as_chunks::<2>().0[pair], lower.quads.as_chunks::<2>().0[pair]]);
            }
            for panel in 0..P {
                let [first, second] = &panels[panel].0.as_chunks().0[pair];
                for part in 0..4 {
                    let columns = interleave(&first.as_chunks().0[part], &second.as_chunks().0[part]);
                    for row in 0..R {
                        // SAFETY: `self` and `I8MM` prove that the CPU has i8mm.
                        unsafe { accumulate_square(&mut sums[row][panel][part], quads[row / 2], columns[row % 2]) };
                    }
                }
            }
        }
    }

    /// One quad of each panel against the same quad of every row.
    #[inline(always)]
    fn dot_quad<const LANE: usize, const SIGNED: bool, const R: usize, const P: usize>(
        self,
        sums: &mut [[[float32x4_t; 4]; P]; R],
        quads: &[uint32x4_t; R],
        panels: [&[[u32; LANES]; QUADS]; P],
        half: usize,
    ) {
        for panel in 0..P {
            for (part, columns) in panels[panel][4 * half + LANE].as_chunks::<4>().0.iter().enumerate() {
                for row in 0..R {
                    // SAFETY: `self` proves that the CPU has dotprod.
                    unsafe { accumulate::<LANE, SIGNED>(&mut sums[row][panel][part], cast(*columns), quads[row]) };
                }
            }
        }
    }

    /// All the quads.
    #[inline(always)]
    fn dot_quads<const SIGNED: bool, const R: usize, const P: usize>(
        self,
        sums: &mut [[[float32x4_t; 4]; P]; R],
        rows: [&[u32; QUADS]; R],
        panels: [&[[u32; LANES]; QUADS]; P],
    ) {
        for half in 0..2 {
            let mut quads: [uint32x4_t; R] = bytemuck::Zeroable::zeroed();
            for row in 0..R {
                quads[row] = cast(rows[row].as_chunks::<4>().0[half]);
            }
            self.dot_quad::<0, SIGNED, R, P>(sums, &quads, panels, half);
            self.dot_quad::<1, SIGNED, R, P>(sums, &quads, panels, half);
            self.dot_quad::<2, SIGNED, R, P>(sums, &quads, panels, half);
            self.dot_quad::<3, SIGNED, R, P>(sums, &quads, panels, half);
        }
    }
}

impl<const I8MM: bool> Simd for Neon<I8MM> {
    type V = [float32x4_t; 4];

    // 24 sums and four quads of six rows leave two registers for the columns to pass through.
    const WIDE: bool = false;
    // There is no mixed-sign dot product before i8mm. With `udot` the panels stay as x86 reads them.
    const UNSIGNED_ROWS: bool = true;

    #[inline(always)]
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "dotprod")]
        fn enabled<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        #[target_feature(enable = "dotprod,i8mm")]
        fn with_i8mm<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { if I8MM { with_i8mm(body) } else { enabled(body) } }
    }

    per_register! { 4:
        add(a, b) => vaddq_f32(a, b);
        sub(a, b) => vsubq_f32(a, b);
        mul(a, b) => vmulq_f32(a, b);
        div(a, b) => vdivq_f32(a, b);
        max(a, b) => vmaxq_f32(a, b);
        min(a, b) => vminq_f32(a, b);
        abs(a) => vabsq_f32(a);
        sqrt(a) => vsqrtq_f32(a);
        fma(a, b, c) => vfmaq_f32(c, a, b);
        and(a, b) => cast(vandq_u32(cast(a), cast(b)));
        xor(a, b) => cast(veorq_u32(cast(a), cast(b)));
        add_int(a, b) => cast(vaddq_u32(cast(a), cast(b)));
        shift_left(a; bits) => cast(vshlq_u32(cast(a), vdupq_n_s32(bits)));
        shift_right(a; bits) => cast(vshlq_u32(cast(a), vdupq_n_s32(-bits)));
        int_to_float(a) => vcvtq_f32_s32(cast(a));
    }

    #[inline(always)]
    fn swap(self, [a, b, c, d]: Self::V, distance: usize) -> Self::V {
        // SAFETY: NEON is part of every aarch64 target, and these instructions touch only registers.
        unsafe {
            match distance {
                1 => [vrev64q_f32(a), vrev64q_f32(b), vrev64q_f32(c), vrev64q_f32(d)],
                2 => [vextq_f32::<2>(a, a), vextq_f32::<2>(b, b), vextq_f32::<2>(c, c), vextq_f32::<2>(d, d)],
                4 => [b, a, d, c],
                _ => [c, d, a, b],
            }
        }
    }

    #[inline(always)]
    fn transpose(self, square: &mut [Self::V; LANES]) {
        let blocks = *square;
        for down in 0..4 {
            for across in 0..4 {
                let mut rows = [blocks[0][0]; 4];
                for (index, row) in rows.iter_mut().enumerate() {
                    *row = blocks[4 * down + index][across];
                }
                for _ in 0..2 {
                    let [a, b, c, d] = rows;
                    // SAFETY: NEON is part of every aarch64 target, and these instructions touch only registers.
                    rows = unsafe { [vzip1q_f32(a, c), vzip2q_f32(a, c), vzip1q_f32(b, d), vzip2q_f32(b, d)] };
                }
                for index in 0..4 {
                    square[4 * across + index][down] = rows[index];
                }
            }
        }
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: &[u8; LANES]) -> Self::V {
        let bytes: uint8x16_t = cast(*bytes);
        // SAFETY: NEON is part of every aarch64 target, and these instructions touch only registers.
        self.int_to_float(cast(unsafe {
            let (low, high) = (vmovl_u8(vget_low_u8(bytes)), vmovl_high_u8(bytes));
            [vmovl_u16(vget_low_u16(low)), vmovl_high_u16(low), vmovl_u16(vget_low_u16(high)), vmovl_high_u16(high)]
        }))
    }

    #[inline(always)]
    fn widen_halves(self, halves: &[f16; LANES]) -> Self::V {
        let mut result = self.splat(0.0);
        for (wide, narrow) in result.iter_mut().zip(cast::<_, [uint16x4_t; 4]>(*halves)) {
            // SAFETY: the instruction is part of every aarch64 target, and touches only the named registers.
            unsafe {
                asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) *wide, in(vreg) narrow, options(pure, nomem, nostack))
            };
        }
        result
    }

    #[inline(always)]
    fn narrow_to_halves(self, a: Self::V) -> [f16; LANES] {
        let mut result: [uint16x4_t; 4] = bytemuck::Zeroable::zeroed();
        for (narrow, wide) in result.iter_mut().zip(a) {
            // SAFETY: the instruction is part of every aarch64 target, and touches only the named registers.
            unsafe {
                asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) *narrow, in(vreg) wide, options(pure, nomem, nostack))
            };
        }
        cast(result)
    }

    #[inline(always)]
    fn dot_start(self, row_start: i32, column_start: Self::V) -> Self::V {
        self.add_int(self.splat_int(row_start.cast_unsigned()), column_start)
    }

    #[inline(always)]
    fn dot_group<const R: usize, const P: usize>(
        self,
        sums: &mut [[Self::V; P]; R],
        rows: &[RowGroup; R],
        panels: [&PanelGroup; P],
    ) {
        if Self::in_squares(R) {
            return self.dot_squares(sums, rows, panels);
        }
        self.dot_quads::<false, R, P>(sums, rows.each_ref().map(|row| &row.quads), panels.map(|panel| &panel.0));
    }

    /// In squares, the upper row's register holds two columns of both rows, and the lower row's the next two.
    #[inline(always)]
    fn dot_reorder<const R: usize, const P: usize>(self, sums: &mut [[Self::V; P]; R]) {
        for [upper, lower] in sums.as_chunks_mut().0.iter_mut().filter(|_| Self::in_squares(R)) {
            for (upper, lower) in upper.as_flattened_mut().iter_mut().zip(lower.as_flattened_mut()) {
                let (a, b) = (cast(*upper), cast(*lower));
                // SAFETY: NEON is part of every aarch64 target, and these instructions touch only registers.
                (*upper, *lower) = unsafe { (cast(vzip1q_u64(a, b)), cast(vzip2q_u64(a, b))) };
            }
        }
    }

    /// Codes are small enough to be read as signed.
    #[inline(always)]
    fn dot_codes<const R: usize>(self, rows: &[RowBlock; R], codes: &[Self::V; QUADS]) -> [[Self::V; 1]; R] {
        let mut sums = [[self.splat_int(0)]; R];
        self.dot_quads::<true, R, 1>(&mut sums, rows.each_ref().map(|row| &row.quads), [bytemuck::cast_ref(codes)]);
        sums
    }

    #[inline(always)]
    fn multiply_idly(self) -> usize {
        #[inline]
        #[target_feature(enable = "dotprod")]
        fn dots() -> usize {
            // SAFETY: this function requires the instruction, and every register that it writes is clobbered.
            unsafe { in_sixteen_registers!(r"udot v\r\().4s, v30.16b, v31.16b") };
            16 * 32
        }
        #[inline]
        #[target_feature(enable = "i8mm")]
        fn squares() -> usize {
            // SAFETY: as above.
            unsafe { in_sixteen_registers!(r"ummla v\r\().4s, v30.16b, v31.16b") };
            16 * 64
        }
        // SAFETY: `self` proves that the CPU has the feature.
        unsafe { if I8MM { squares() } else { dots() } }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) }
    }
}
