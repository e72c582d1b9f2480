//! One value for each cell of the shrunk picture.

use std::ops::{Deref, DerefMut};

use watchpost_kernels::pixels::Size;

/// Values row by row.
pub(super) struct Grid<T> {
    pub size: Size,
    values: Vec<T>,
}

impl<T: Clone> Grid<T> {
    pub fn filled(size: Size, value: T) -> Self {
        Self { size, values: vec![value; size.width * size.height] }
    }
}

impl<T> Deref for Grid<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl<T> DerefMut for Grid<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values
    }
}

/// The indices of the cells within `reach` of a cell, itself included.
pub(super) fn around(size: Size, index: usize, reach: usize) -> impl Iterator<Item = usize> {
    let span = move |centre: usize, length: usize| centre.saturating_sub(reach)..length.min(centre + reach + 1);
    let columns = span(index % size.width, size.width);
    span(index / size.width, size.height).flat_map(move |y| columns.clone().map(move |x| y * size.width + x))
}

/// Sets each cell of `output` to `pick` over the 3x3 cells around it, as for a local minimum or maximum.
pub(super) fn pick_nearby(input: &Grid<f32>, output: &mut [f32], pick: impl Fn(f32, f32) -> f32) {
    let Size { width, height } = input.size;
    output.copy_from_slice(input);
    for (y, picked) in output.chunks_exact_mut(width).enumerate() {
        for row in input[y.saturating_sub(1) * width..height.min(y + 2) * width].chunks_exact(width) {
            for (from, to) in [(0, 0), (1, 0), (0, 1)] {
                for (picked, &value) in picked[to..].iter_mut().zip(&row[from..]) {
                    *picked = pick(*picked, value);
                }
            }
        }
    }
}
