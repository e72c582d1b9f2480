//! What each primitive means, in plain Rust.

use std::array::from_fn;

use half::f16;

use super::{LANES, Lanes, Simd};
use crate::blocks::RowBlock;
use crate::int8::{PanelGroup, QUADS, RowGroup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reference;

fn on_bits(a: Lanes, b: Lanes, operation: impl Fn(u32, u32) -> u32) -> Lanes {
    from_fn(|lane| f32::from_bits(operation(a[lane].to_bits(), b[lane].to_bits())))
}

/// Adds a row's signed bytes, times each column's unsigned ones, to the columns' sums.
fn dot(sums: &mut Lanes, quads: &[u32; QUADS], columns: &[[u32; LANES]; QUADS]) {
    let sums: &mut [i32; LANES] = bytemuck::cast_mut(sums);
    for (quad, columns) in quads.iter().zip(columns) {
        for (sum, column) in sums.iter_mut().zip(columns) {
            for (signed, unsigned) in quad.to_le_bytes().into_iter().zip(column.to_le_bytes()) {
                *sum = sum.wrapping_add(i32::from(signed.cast_signed()) * i32::from(unsigned));
            }
        }
    }
}

impl Simd for Reference {
    type V = Lanes;

    // The wide tile, so that the loops AVX-512 uses are tested on every machine.
    const WIDE: bool = true;

    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        body()
    }

    fn add(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|lane| a[lane] + b[lane])
    }

    fn sub(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|lane| a[lane] - b[lane])
    }

    fn mul(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|lane| a[lane] * b[lane])
    }

    fn div(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|lane| a[lane] / b[lane])
    }

    fn max(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|lane| a[lane].max(b[lane]))
    }

    fn min(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|lane| a[lane].min(b[lane]))
    }

    fn abs(self, a: Lanes) -> Lanes {
        a.map(f32::abs)
    }

    fn sqrt(self, a: Lanes) -> Lanes {
        a.map(f32::sqrt)
    }

    fn fma(self, a: Lanes, b: Lanes, c: Lanes) -> Lanes {
        from_fn(|lane| a[lane].mul_add(b[lane], c[lane]))
    }

    fn and(self, a: Lanes, b: Lanes) -> Lanes {
        on_bits(a, b, |a, b| a & b)
    }

    fn xor(self, a: Lanes, b: Lanes) -> Lanes {
        on_bits(a, b, |a, b| a ^ b)
    }

    fn add_int(self, a: Lanes, b: Lanes) -> Lanes {
        on_bits(a, b, u32::wrapping_add)
    }

    fn shift_left(self, a: Lanes, bits: i32) -> Lanes {
        a.map(|a| f32::from_bits(a.to_bits() << bits))
    }

    fn shift_right(self, a: Lanes, bits: i32) -> Lanes {
        a.map(|a| f32::from_bits(a.to_bits() >> bits))
    }

    fn int_to_float(self, a: Lanes) -> Lanes {
        a.map(|a| a.to_bits().cast_signed() as f32)
    }

    fn swap(self, a: Lanes, distance: usize) -> Lanes {
        from_fn(|lane| a[lane ^ distance])
    }

    fn transpose(self, square: &mut [Lanes; LANES]) {
        *square = from_fn(|row| from_fn(|column| square[column][row]));
    }

    fn widen_bytes(self, bytes: &[u8; LANES]) -> Lanes {
        bytes.map(f32::from)
    }

    fn widen_halves(self, halves: &[f16; LANES]) -> Lanes {
        halves.map(f16::to_f32)
    }

    fn narrow_to_halves(self, a: Lanes) -> [f16; LANES] {
        a.map(f16::from_f32)
    }

    fn dot_start(self, row_start: i32, _: Lanes) -> Lanes {
        self.splat_int(row_start.cast_unsigned())
    }

    fn dot_group<const R: usize, const P: usize>(
        self,
        sums: &mut [[Lanes; P]; R],
        rows: &[RowGroup; R],
        panels: [&PanelGroup; P],
    ) {
        for (sums, row) in sums.iter_mut().zip(rows) {
            for (sums, panel) in sums.iter_mut().zip(panels) {
                dot(sums, &row.quads, &panel.0);
            }
        }
    }

    fn multiply_idly(self) -> usize {
        let (quads, columns) = std::hint::black_box(([1; QUADS], [[1; LANES]; QUADS]));
        dot(std::hint::black_box(&mut [0.0; LANES]), &quads, &columns);
        2 * size_of_val(&columns)
    }

    fn dot_codes<const R: usize>(self, rows: &[RowBlock; R], codes: &[Lanes; QUADS]) -> [[Lanes; 1]; R] {
        let mut sums = [[[0.0; LANES]]; R];
        sums.iter_mut().zip(rows).for_each(|([sums], row)| dot(sums, &row.quads, bytemuck::cast_ref(codes)));
        sums
    }
}
