//! Kernels as candle's custom ops.

use std::cell::RefCell;

use candle_core::{CpuStorage, CustomOp1, CustomOp3, Error, InplaceOp1, InplaceOp2, Layout, Result, Shape, Tensor};

fn span(layout: &Layout) -> Result<std::ops::Range<usize>> {
    let (start, end) = layout.contiguous_offsets().ok_or_else(|| Error::msg("a kernel needs contiguous rows"))?;
    Ok(start..end)
}

fn floats<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    Ok(&storage.as_slice()?[span(layout)?])
}

fn floats_mut<'a>(storage: &'a mut CpuStorage, layout: &Layout) -> Result<&'a mut [f32]> {
    let CpuStorage::F32(floats) = storage else { return Err(Error::msg("a kernel needs 32-bit floats")) };
    Ok(&mut floats[span(layout)?])
}

struct Map<F> {
    name: &'static str,
    width: usize,
    kernel: RefCell<F>,
}

impl<F> Map<F> {
    fn rows(&self, output: Vec<f32>) -> (CpuStorage, Shape) {
        let shape = (output.len() / self.width, self.width).into();
        (CpuStorage::F32(output), shape)
    }
}

impl<F: FnMut(&[f32]) -> Vec<f32>> CustomOp1 for Map<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cpu_fwd(&self, input: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok(self.rows((self.kernel.borrow_mut())(floats(input, layout)?)))
    }
}

/// Runs a kernel that turns the rows of `input` into rows of `width` values.
pub fn map(name: &'static str, input: &Tensor, width: usize, kernel: impl FnMut(&[f32]) -> Vec<f32>) -> Result<Tensor> {
    input.apply_op1_no_bwd(&Map { name, width, kernel: RefCell::new(kernel) })
}

impl<F: FnMut([&[f32]; 3]) -> Vec<f32>> CustomOp3 for Map<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cpu_fwd(
        &self,
        a: &CpuStorage,
        a_layout: &Layout,
        b: &CpuStorage,
        b_layout: &Layout,
        c: &CpuStorage,
        c_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        Ok(self.rows((self.kernel.borrow_mut())([floats(a, a_layout)?, floats(b, b_layout)?, floats(c, c_layout)?])))
    }
}

/// As [`map`], for three inputs.
pub fn map3(
    name: &'static str,
    [a, b, c]: [&Tensor; 3],
    width: usize,
    kernel: impl FnMut([&[f32]; 3]) -> Vec<f32>,
) -> Result<Tensor> {
    a.apply_op3_no_bwd(b, c, &Map { name, width, kernel: RefCell::new(kernel) })
}

struct InPlace<F> {
    name: &'static str,
    kernel: F,
}

impl<F: Fn(&[f32], &mut [f32])> InplaceOp2 for InPlace<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cpu_fwd(&self, sum: &mut CpuStorage, sum_layout: &Layout, input: &CpuStorage, layout: &Layout) -> Result<()> {
        (self.kernel)(floats(input, layout)?, floats_mut(sum, sum_layout)?);
        Ok(())
    }
}

/// Runs a kernel that adds a function of `input` to `sum`, in place.
pub fn accumulate(name: &'static str, input: &Tensor, sum: &Tensor, kernel: impl Fn(&[f32], &mut [f32])) -> Result<()> {
    sum.inplace_op2(input, &InPlace { name, kernel })
}

impl<F: Fn(&mut [f32])> InplaceOp1 for InPlace<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cpu_fwd(&self, rows: &mut CpuStorage, layout: &Layout) -> Result<()> {
        (self.kernel)(floats_mut(rows, layout)?);
        Ok(())
    }
}

/// Runs a kernel that changes `rows` in place.
pub fn update(name: &'static str, rows: &Tensor, kernel: impl Fn(&mut [f32])) -> Result<()> {
    rows.inplace_op1(&InPlace { name, kernel })
}
