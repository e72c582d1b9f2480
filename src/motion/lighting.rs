//! Follows changes of light that are smooth across the picture, so that they do not count as motion.

use watchpost_kernels::pixels::Size;

use super::grid::{Grid, around};

/// The side, in cells, of the tiles in which the light is measured.
const TILE: usize = 12;
/// Added to levels before they are divided, which keeps the ratios of dark cells steady.
const PEDESTAL: f32 = 16.0;
/// A tile with fewer usable samples takes the whole picture's gain.
const MIN_SAMPLES: usize = 8;

pub(super) struct Lighting {
    measured: Grid<Option<f32>>,
    gains: Grid<f32>,
    samples: Vec<f32>,
    row_gains: Vec<f32>,
}

impl Lighting {
    pub fn new(cells: Size) -> Self {
        let tiles = Size { width: cells.width.div_ceil(TILE), height: cells.height.div_ceil(TILE) };
        Self {
            measured: Grid::filled(tiles, None),
            gains: Grid::filled(tiles, 1.0),
            samples: Vec::with_capacity((TILE * TILE).max(tiles.width * tiles.height)),
            row_gains: vec![1.0; tiles.width],
        }
    }

    /// Measures the light of `levels` against `background`, by the cells that are free of subjects.
    pub fn measure(&mut self, background: &Grid<f32>, levels: &[f32], is_free: impl Fn(usize) -> bool) {
        let (cells, tiles) = (background.size, self.gains.size);
        for (tile, gain) in self.measured.iter_mut().enumerate() {
            let every_other = |tile: usize, length: usize| (tile * TILE..length.min((tile + 1) * TILE)).step_by(2);
            self.samples.clear();
            for y in every_other(tile / tiles.width, cells.height) {
                let row = every_other(tile % tiles.width, cells.width).map(|x| y * cells.width + x);
                let ratio = |cell: usize| (levels[cell] + PEDESTAL) / (background[cell] + PEDESTAL);
                self.samples.extend(row.filter(|&cell| is_free(cell)).map(ratio));
            }
            *gain = median(&mut self.samples).filter(|_| self.samples.len() >= MIN_SAMPLES);
        }

        self.samples.clear();
        self.samples.extend(self.measured.iter().flatten());
        let overall = median(&mut self.samples).unwrap_or(1.0);
        // A subject can fill a tile, but seldom most of the tiles around it.
        for (tile, gain) in self.gains.iter_mut().enumerate() {
            self.samples.clear();
            self.samples.extend(around(tiles, tile, 1).map(|near| self.measured[near].unwrap_or(overall)));
            if self.samples.len().is_multiple_of(2) {
                self.samples.push(overall);
            }
            *gain = median(&mut self.samples).unwrap_or(overall);
        }
    }

    /// The ratio, 1 or more, by which the light has risen or fallen in at least a quarter of the picture.
    pub fn change(&mut self) -> f32 {
        self.samples.clear();
        self.samples.extend(self.gains.iter().map(|gain| gain.max(gain.recip())));
        let upper_quartile = self.samples.len() * 3 / 4;
        *self.samples.select_nth_unstable_by(upper_quartile, f32::total_cmp).1
    }

    /// Brings a copy of the background to the measured light.
    pub fn relight(&mut self, background: &mut Grid<f32>) {
        let (width, tiles) = (background.size.width, self.gains.size);
        for (y, row) in background.chunks_exact_mut(width).enumerate() {
            for (x, gain) in self.row_gains.iter_mut().enumerate() {
                *gain = between_tiles(y, tiles.height, |tile| self.gains[tile * tiles.width + x]);
            }
            for (x, level) in row.iter_mut().enumerate() {
                let gain = between_tiles(x, tiles.width, |tile| self.row_gains[tile]);
                *level = ((*level + PEDESTAL) * gain - PEDESTAL).clamp(0.0, 255.0);
            }
        }
    }
}

/// Interpolates between the values at the centres of the two tiles nearest to a cell.
fn between_tiles(cell: usize, tiles: usize, value: impl Fn(usize) -> f32) -> f32 {
    let past_first_centre = cell.saturating_sub(TILE / 2);
    let (tile, weight) = (past_first_centre / TILE, (past_first_centre % TILE) as f32 / TILE as f32);
    value(tile) + weight * (value((tile + 1).min(tiles - 1)) - value(tile))
}

fn median(values: &mut [f32]) -> Option<f32> {
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(values.len() / 2, f32::total_cmp).1)
}
