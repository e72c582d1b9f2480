//! Groups changed cells into connected blobs.

use watchpost_kernels::pixels::{Rect, Size};

use super::grid::{Grid, around};

/// Changed cells this close belong together, which bridges the parts of a subject that match the background.
const REACH: usize = 2;

pub(super) struct BlobFinder {
    seen: Grid<bool>,
    members: Vec<usize>,
}

impl BlobFinder {
    pub fn new(size: Size) -> Self {
        Self { seen: Grid::filled(size, false), members: Vec::with_capacity(size.width * size.height) }
    }

    /// Calls `visit` with the cells of each group whose `strength` is over 1.
    pub fn for_each(&mut self, strength: &[f32], mut visit: impl FnMut(&[usize])) {
        self.seen.fill(false);
        for seed in (0..strength.len()).filter(|&cell| strength[cell] > 1.0) {
            if std::mem::replace(&mut self.seen[seed], true) {
                continue;
            }
            self.members.clear();
            self.members.push(seed);
            let mut next = 0;
            while let Some(&member) = self.members.get(next) {
                around(self.seen.size, member, REACH).for_each(|near| {
                    if strength[near] > 1.0 && !std::mem::replace(&mut self.seen[near], true) {
                        self.members.push(near);
                    }
                });
                next += 1;
            }
            visit(&self.members);
        }
    }
}

/// The box around a blob's cells, of which there must be at least one.
pub(super) fn bounds(cells: &[usize], grid_width: usize) -> Rect {
    let (mut left, mut top, mut right, mut bottom) = (usize::MAX, usize::MAX, 0, 0);
    for (x, y) in cells.iter().map(|cell| (cell % grid_width, cell / grid_width)) {
        (left, top, right, bottom) = (left.min(x), top.min(y), right.max(x + 1), bottom.max(y + 1));
    }
    Rect { x: left, y: top, width: right - left, height: bottom - top }
}
