//! A row-major matrix of floats that many threads fill at once, each in its own cells.

use std::marker::PhantomData;

use crate::simd::{LANES, Simd, padded};

pub(crate) struct Sheet<'a> {
    cells: *mut f32,
    height: usize,
    width: usize,
    stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: cells are reached only through unsafe methods, whose callers promise not to share a cell between threads.
unsafe impl Sync for Sheet<'_> {}

impl<'a> Sheet<'a> {
    pub fn over(cells: &'a mut [f32], width: usize) -> Self {
        Self { cells: cells.as_mut_ptr(), height: cells.len() / width, width, stride: width, borrow: PhantomData }
    }

    /// Builds a matrix without first zeroing it, which would take one core as long as some kernels take in all.
    ///
    /// # Safety
    /// `fill` must write every cell, and read none before writing it.
    pub unsafe fn build(height: usize, width: usize, fill: impl FnOnce(&Sheet)) -> Vec<f32> {
        let mut cells = Vec::with_capacity(height * width);
        fill(&Sheet { cells: cells.as_mut_ptr(), height, width, stride: width, borrow: PhantomData });
        // SAFETY: the capacity is there, and the caller promises that it is now initialized.
        unsafe { cells.set_len(height * width) };
        cells
    }

    pub fn height(&self) -> usize {
        self.height
    }

    /// The cells from `row` and `column` on.
    #[inline(always)]
    pub fn corner(&self, row: usize, column: usize) -> Self {
        let (height, width) = (self.height.saturating_sub(row), self.width.saturating_sub(column));
        Self { cells: self.locate(row, column, 0).0, height, width, ..*self }
    }

    /// The first cells, if there are so many. With constant sizes, reads and writes of them need no checks.
    #[inline(always)]
    pub fn exactly(&self, height: usize, width: usize) -> Option<Self> {
        (height <= self.height && width <= self.width).then_some(Self { height, width, ..*self })
    }

    /// The address of a cell, and how many of the `wanted` lanes from there on are inside the matrix.
    #[inline(always)]
    fn locate(&self, row: usize, column: usize, wanted: usize) -> (*mut f32, usize) {
        let inside = if row < self.height { self.width.saturating_sub(column).min(wanted) } else { 0 };
        (self.cells.wrapping_add(row * self.stride + column), inside)
    }

    #[inline(always)]
    pub fn prefetch<S: Simd>(&self, simd: S, row: usize, column: usize) {
        simd.prefetch(self.locate(row, column, 0).0.cast());
    }

    /// Writes at most the first `lanes` of `values`, leaving out those that fall outside the matrix.
    ///
    /// # Safety
    /// No other thread may use these cells.
    #[inline(always)]
    pub unsafe fn write<S: Simd>(&self, simd: S, row: usize, column: usize, lanes: usize, values: S::V) {
        let (cell, inside) = self.locate(row, column, lanes);
        // SAFETY: `locate` keeps to the matrix, and the caller has these cells to itself.
        unsafe {
            if inside >= LANES {
                cell.cast::<S::V>().write_unaligned(values);
            } else if inside > 0 {
                cell.copy_from_nonoverlapping(simd.lanes(values).as_ptr(), inside);
            }
        }
    }

    /// Reads a vector, with zeros outside the matrix.
    ///
    /// # Safety
    /// The cells must be initialized, and no other thread may write them.
    #[inline(always)]
    pub unsafe fn read<S: Simd>(&self, simd: S, row: usize, column: usize) -> S::V {
        // SAFETY: `locate` keeps to the matrix, and the caller has these cells to itself.
        unsafe {
            match self.locate(row, column, LANES) {
                (cell, LANES) => cell.cast::<S::V>().read_unaligned(),
                (_, 0) => simd.splat(0.0),
                (cell, inside) => simd.load(&padded(std::slice::from_raw_parts(cell, inside))),
            }
        }
    }
}
