//! What the camera sees when nothing is happening, and how much each cell varies by itself.

use watchpost_kernels::pixels::Size;

use super::{
    grid::{Grid, around, pick_nearby},
    lighting::Lighting,
    phantom::{is_ghost, is_same_surface, may_be_overlay},
};

/// The smallest change that counts, in levels of 255, on black.
const FLOOR: f32 = 4.0;
/// What each level of brightness adds to the floor, since shadows and reflections scale with the light.
const FLOOR_PER_LEVEL: f32 = 0.04;
/// What local contrast adds to the floor, since foliage and fine detail shimmer.
const FLOOR_PER_CONTRAST: f32 = 0.3;
/// A change must exceed this many times the cell's usual deviation.
const NOISE_MARGIN: f32 = 4.0;
/// The share of the step to a neighbouring cell's level that is put down to sway or shake.
const SWAY: f32 = 0.5;
/// The share of a sudden change in light that the relit background may be wrong by.
const RELIGHT_DOUBT: f32 = 0.5;

/// Time constant of the background's levels.
const LEVEL_S: f32 = 4.0;
/// Time constant of a free cell's noise.
const NOISE_S: f32 = 5.0;
/// Time constant of the noise under a subject. Only what flickers in one place for long raises it much.
const COVERED_NOISE_S: f32 = 15.0;
/// The share of each jump in a possible overlay that becomes noise. Three jumps in one place hide it; a small subject
/// that passes makes only two.
const OVERLAY_NOISE_PER_JUMP: f32 = 0.1;

/// How long something that appeared at once, like a lamp or a clock's digit, stays foreground.
const MIN_HOLD_S: f32 = 1.0;
/// How long a subject may keep quite still before it becomes background, like a parked car.
const MAX_HOLD_S: f32 = 45.0;
/// Seconds of hold that a blob earns for each second of moving.
const HOLD_PER_MOVING_S: f32 = 30.0;
/// A blob moves when this share of its cells do.
const MOVING_SHARE: f32 = 0.05;
/// How long a phantom's cell must keep still before it is taken in.
const PHANTOM_HOLD_S: f32 = 0.5;

/// A cell's part in a blob.
#[derive(Clone, Copy, Default)]
struct Cover {
    covered: bool,
    /// In a blob or next to one. The faint rim of a subject must not be learned as background or as noise.
    shielded: bool,
    /// The level at which the cell came to rest. Comparing with it shows movement too slow for two frames.
    resting_level: f32,
    still_s: f32,
    /// How long the blob over this cell has been seen to move.
    moved_s: f32,
}

pub(super) struct Background {
    levels: Grid<f32>,
    /// The levels in the present light.
    relit: Grid<f32>,
    noise: Grid<f32>,
    previous: Grid<f32>,
    thresholds: Grid<f32>,
    darkest_near: Grid<f32>,
    brightest_near: Grid<f32>,
    cover: Grid<Cover>,
    next_cover: Grid<Cover>,
    lighting: Lighting,
    age_s: f32,
}

impl Background {
    pub fn new(size: Size, levels: &[f32]) -> Self {
        let zeros = || Grid::filled(size, 0.0);
        let mut background = Self {
            levels: zeros(),
            relit: zeros(),
            noise: zeros(),
            previous: zeros(),
            thresholds: zeros(),
            darkest_near: zeros(),
            brightest_near: zeros(),
            cover: Grid::filled(size, Cover::default()),
            next_cover: Grid::filled(size, Cover::default()),
            lighting: Lighting::new(size),
            age_s: 0.0,
        };
        background.relearn(levels);
        background
    }

    pub fn latest(&self) -> &[f32] {
        &self.previous
    }

    pub fn take_noise(&mut self, other: &Self) {
        self.noise.copy_from_slice(&other.noise);
    }

    /// Starts again from this picture. The noise is kept, as a tree sways in any light.
    pub fn relearn(&mut self, levels: &[f32]) {
        self.levels.copy_from_slice(levels);
        self.previous.copy_from_slice(levels);
        self.cover.fill(Cover::default());
        self.age_s = 0.0;
    }

    /// Writes how far each cell is from the background, where 1 is its threshold. Gives the change in overall light,
    /// as a ratio of 1 or more.
    pub fn compare(&mut self, levels: &[f32], threshold_scale: f32, strength: &mut [f32]) -> f32 {
        // The gains are measured afresh each time. Folded into the background, their errors would feed on themselves.
        self.lighting.measure(&self.levels, levels, |cell| !self.cover[cell].covered);
        self.relit.copy_from_slice(&self.levels);
        self.lighting.relight(&mut self.relit);
        pick_nearby(&self.relit, &mut self.darkest_near, |a, b| if a < b { a } else { b });
        pick_nearby(&self.relit, &mut self.brightest_near, |a, b| if a > b { a } else { b });
        // A branch seldom swings to quite the same place twice, so noise counts for its neighbours too.
        pick_nearby(&self.noise, &mut self.thresholds, |a, b| if a > b { a } else { b });

        // Slices of one length let the compiler drop the bounds checks and vectorize.
        let count = strength.len();
        let cover = &self.cover[..count];
        let [levels, relit, unlit, darkest, brightest, own_noise] =
            [levels, &self.relit, &self.levels, &self.darkest_near, &self.brightest_near, &self.noise]
                .map(|grid| &grid[..count]);
        for (cell, (strength, threshold)) in strength.iter_mut().zip(&mut *self.thresholds).enumerate() {
            let usual = relit[cell];
            // The noise around a subject may be its own doing, and would eat into it.
            let noise = if cover[cell].shielded { own_noise[cell] } else { *threshold };
            let floor = FLOOR
                + FLOOR_PER_LEVEL * usual
                + FLOOR_PER_CONTRAST * (brightest[cell] - darkest[cell])
                + RELIGHT_DOUBT * (usual - unlit[cell]).abs();
            *threshold = threshold_scale * floor.max(NOISE_MARGIN * noise);
            let above = levels[cell] - usual - SWAY * (brightest[cell] - usual);
            let below = usual - levels[cell] - SWAY * (usual - darkest[cell]);
            *strength = above.max(below) / *threshold;
        }
        self.lighting.change()
    }

    /// Keeps the cells of a blob out of the background for as long as it has earned. Says whether it moves.
    pub fn hold(&mut self, blob: &[usize], levels: &[f32], strength: &[f32], elapsed_s: f32) -> bool {
        let before =
            |cell: usize| if self.cover[cell].covered { self.cover[cell].resting_level } else { self.previous[cell] };
        let has_moved = |cell: usize| (levels[cell] - before(cell)).abs() > self.thresholds[cell];
        let is_moving = blob.iter().filter(|&&cell| has_moved(cell)).count() as f32 > MOVING_SHARE * blob.len() as f32;
        // Appearing is not yet moving, so a blob with no past starts from nothing.
        let past = blob.iter().map(|&cell| self.cover[cell]).filter(|cover| cover.covered);
        let moved_s = past.map(|cover| cover.moved_s).reduce(f32::max);
        let moved_s = moved_s.map_or(0.0, |moved_s| if is_moving { moved_s + elapsed_s } else { moved_s });

        let hold_s = if is_ghost(blob, levels, &self.relit, strength) || is_same_surface(blob, levels, &self.relit) {
            PHANTOM_HOLD_S
        } else {
            (MIN_HOLD_S + HOLD_PER_MOVING_S * moved_s).min(MAX_HOLD_S)
        };
        for &cell in blob {
            let (resting_level, still_s) = if has_moved(cell) {
                (levels[cell], 0.0)
            } else {
                (before(cell), self.cover[cell].still_s + elapsed_s)
            };
            self.next_cover[cell] = Cover { covered: true, shielded: true, resting_level, still_s, moved_s };
        }
        if may_be_overlay(blob, self.levels.size) {
            for &cell in blob {
                let jump = (levels[cell] - self.previous[cell]).abs();
                if jump > self.thresholds[cell] {
                    self.noise[cell] += OVERLAY_NOISE_PER_JUMP * jump;
                }
            }
        }
        for &cell in blob {
            around(self.levels.size, cell, 1).for_each(|near| self.next_cover[near].shielded = true);
            if self.next_cover[cell].still_s > hold_s {
                // The blob's faint rim goes with it, or it would be left behind as a ring.
                around(self.levels.size, cell, 1)
                    .filter(|&near| near == cell || strength[near] <= 1.0)
                    .for_each(|near| (self.levels[near], self.relit[near]) = (levels[near], levels[near]));
            }
        }
        is_moving
    }

    /// Learns from the cells that no blob was held over.
    pub fn learn(&mut self, levels: &[f32], elapsed_s: f32) {
        std::mem::swap(&mut self.cover, &mut self.next_cover);
        self.next_cover.fill(Cover::default());
        self.age_s += elapsed_s;
        // A young background learns faster, having little to forget.
        let rate = |time_constant_s: f32| 1.0 - (-elapsed_s / time_constant_s.min(self.age_s + 1.0)).exp();
        let (level_rate, noise_rate) = (rate(LEVEL_S), rate(NOISE_S));
        let covered_noise_rate = 1.0 - (-elapsed_s / COVERED_NOISE_S).exp();

        let learned = self.levels.iter_mut().zip(&mut *self.noise);
        let seen = levels.iter().zip(&*self.previous).zip(&*self.relit).zip(&*self.cover);
        for ((usual, noise), (((level, previous), relit), cover)) in learned.zip(seen) {
            let flicker = (level - previous).abs();
            if cover.shielded {
                *noise += covered_noise_rate * (flicker - *noise);
                *usual += level_rate * (relit - *usual);
            } else {
                *noise += noise_rate * ((level - relit).abs() - *noise);
                *usual += level_rate * (level - *usual);
            }
        }
        self.previous.copy_from_slice(levels);
    }
}
