//! How a matrix product is cut into tasks, so that each of the pool's lanes gets the same work.

use std::ops::Range;

/// Row tiles that one task takes across a strip: enough to repay fetching it, few enough to stay in the L2 cache.
const TILES_PER_TASK: usize = 44;
/// With this many for each thread, it repays each to read all the weights, and keep its rows to itself.
const TILES_TO_KEEP: usize = 20;

/// Bands of row tiles, each against every strip of the weights.
pub(crate) struct Plan {
    tiles: usize,
    strips: usize,
    bands: usize,
    lanes: usize,
}

impl Plan {
    pub fn new(tiles: usize, strips: usize, threads: usize) -> Self {
        let bands =
            tiles.div_ceil(TILES_PER_TASK).next_multiple_of(if tiles >= TILES_TO_KEEP * threads { threads } else { 1 });
        Self { tiles, strips, bands, lanes: if tiles >= 2 * bands * threads { threads } else { 1 } }
    }

    /// How many of the bands' strips each lane has whole, and how many are left over, which the lanes share by rows.
    fn shares(&self) -> (usize, usize) {
        (self.bands * self.strips / self.lanes, self.bands * self.strips % self.lanes)
    }

    pub fn tasks(&self) -> usize {
        let (whole, shared) = self.shares();
        self.lanes * (whole + shared)
    }

    /// Its tiles and its strip.
    pub fn task(&self, task: usize) -> (Range<usize>, usize) {
        let (whole, shared) = self.shares();
        let (lane, turn) = (task / (whole + shared), task % (whole + shared));
        let (index, pieces) = match turn.checked_sub(whole) {
            Some(past) => (self.lanes * whole + past, lane..lane + 1),
            None => (lane * whole + turn, 0..self.lanes),
        };
        let edge = |piece: usize| (index / self.strips * self.lanes + piece) * self.tiles / (self.bands * self.lanes);
        (edge(pieces.start)..edge(pieces.end), index % self.strips)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tile_meets_every_strip_once() {
        for (tiles, strips, threads) in
            (0..200).flat_map(|tiles| [(1, 1), (15, 2), (3, 4), (12, 5), (0, 2), (7, 16)].map(|(a, b)| (tiles, a, b)))
        {
            let (plan, mut meetings) = (Plan::new(tiles, strips, threads), vec![0; tiles * strips]);
            for (range, strip) in (0..plan.tasks()).map(|task| plan.task(task)) {
                assert!(!range.is_empty());
                range.for_each(|tile| meetings[tile * strips + strip] += 1);
            }
            assert!(meetings.iter().all(|&count| count == 1), "{tiles} tiles, {strips} strips, {threads} threads");
        }
    }
}
