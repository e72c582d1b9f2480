//! What happens to queries and keys before they meet: norms and rotary positions.

use super::Heads;
use crate::norm::load_row;
use crate::simd::{LANES, Simd, dispatch};
use crate::{Cpu, Norm};

/// The cosines and sines of rotary positions: half a head's worth for each token.
pub struct Rotary {
    half: usize,
    cosines: Vec<f32>,
    sines: Vec<f32>,
}

impl Rotary {
    /// Channel `i` turns with channel `i + turns.len()`. Its entry in `turns` gives the axis of `positions` that it
    /// follows, and its angle for each step along that axis.
    pub fn new<const AXES: usize>(positions: impl IntoIterator<Item = [usize; AXES]>, turns: &[(usize, f64)]) -> Self {
        let angles = positions
            .into_iter()
            .flat_map(|position| turns.iter().map(move |&(axis, rate)| position[axis] as f64 * rate));
        let (sines, cosines) = angles.map(f64::sin_cos).map(|(sine, cosine)| (sine as f32, cosine as f32)).unzip();
        Self { half: turns.len(), cosines, sines }
    }

    /// The usual `count` angles, which fall from 1 toward `1 / base`.
    pub fn rates(count: usize, base: f64) -> impl Iterator<Item = f64> + Clone {
        (0..count).map(move |index| base.powf(-(index as f64) / count as f64))
    }

    /// Writes one head of `token`, turned to its position, to `turned`.
    #[inline(always)]
    pub(super) fn turn(&self, token: usize, head: &[f32], turned: &mut [f32]) {
        let half = self.half;
        let (cosines, sines) = (&self.cosines[token * half..][..half], &self.sines[token * half..][..half]);
        let (first, second) = (&head[..half], &head[half..][..half]);
        let (new_first, new_second) = turned[..2 * half].split_at_mut(half);
        for index in 0..half {
            new_first[index] = first[index] * cosines[index] - second[index] * sines[index];
            new_second[index] = second[index] * cosines[index] + first[index] * sines[index];
        }
    }
}

impl Cpu {
    /// Turns the queries and keys in stacked `rows`, in place.
    pub fn turn_heads(&self, heads: Heads, rows: &mut [f32], rotary: &Rotary) {
        self.each_row(heads, rows, |token, row| {
            dispatch!(self.isa, _simd => {
                let mut turned = vec![0.0; heads.size];
                for head in row.chunks_mut(heads.size) {
                    rotary.turn(token, head, &mut turned);
                    head.copy_from_slice(&turned);
                }
            });
        });
    }

    /// Normalizes each query head and each key head in stacked `rows`, in place.
    pub fn norm_heads(&self, heads: Heads, rows: &mut [f32], [for_queries, for_keys]: [Norm; 2]) {
        self.each_row(heads, rows, |_, row| {
            dispatch!(self.isa, simd => {
                let mut vectors = vec![simd.splat(0.0); heads.size.div_ceil(LANES)];
                for (index, head) in row.chunks_mut(heads.size).enumerate() {
                    load_row(simd, head, Some(if index < heads.queries { &for_queries } else { &for_keys }), &mut vectors);
                    head.copy_from_slice(&bytemuck::cast_slice(&vectors)[..heads.size]);
                }
            });
        });
    }

    /// Calls `task` with each token's number, and its queries and keys.
    fn each_row(&self, heads: Heads, rows: &mut [f32], task: impl Fn(usize, &mut [f32]) + Sync) {
        const ROWS_PER_TASK: usize = 16;
        heads.tokens_in(rows);
        self.pool.for_each(rows.chunks_mut(ROWS_PER_TASK * heads.row_width()).enumerate(), |(index, rows)| {
            for (token, row) in (index * ROWS_PER_TASK..).zip(rows.chunks_mut(heads.row_width())) {
                task(token, &mut row[..(heads.queries + heads.keys) * heads.size]);
            }
        });
    }
}
