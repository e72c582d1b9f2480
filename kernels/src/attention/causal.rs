//! Attention to cached tokens, in floats: the text decoder's attention.

use std::array::from_fn;
use std::ops::Range;

use super::cache::HeadCache;
use super::{Heads, KvCache, MASKED, Rotary};
use crate::Cpu;
use crate::float::dot_strip;
use crate::int8::{STRIP, STRIP_PANELS, TILE_ROWS};
use crate::sheet::Sheet;
use crate::simd::{LANES, Simd, dispatch, math};

/// The cached tokens that one query sees: a prefix that every branch shares, and then its own branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sight {
    /// The query's row among the projections, and in their [`Rotary`].
    pub row: usize,
    pub shared: usize,
    /// Starts at or after `shared`, and ends with the query's own token.
    pub own: Range<usize>,
}

/// The queries that share one key head, numbered by token and then by head.
struct Task<'a> {
    heads: Heads,
    key_head: usize,
    cache: &'a HeadCache,
    rows: &'a [f32],
    rotary: &'a Rotary,
    sights: &'a [Sight],
    output: &'a Sheet<'a>,
}

/// Replaces scores with unnormalized weights, and returns their sum.
#[inline(always)]
fn soften<S: Simd>(simd: S, scores: &mut [S::V], scale: f32) -> f32 {
    let mut peak = simd.splat(MASKED);
    for &score in scores.iter() {
        peak = simd.max(peak, score);
    }
    let (peak, mut total) = (simd.splat(math::largest(simd, peak)), simd.splat(0.0));
    for score in scores {
        *score = math::exp2(simd, simd.mul(simd.sub(*score, peak), simd.splat(scale)), math::FINE);
        total = simd.add(total, *score);
    }
    math::sum(simd, total)
}

impl Task<'_> {
    #[inline(always)]
    fn run<S: Simd, const R: usize>(&self, simd: S, queries: Range<usize>) {
        let (size, sharing) = (self.heads.size, self.heads.sharing());
        // A short tile repeats its last query.
        let members: [_; R] = from_fn(|row| (queries.start + row).min(queries.end - 1))
            .map(|query| (query / sharing, self.key_head * sharing + query % sharing));
        let seen = members.iter().map(|&(token, _)| self.sights[token].own.end).max().unwrap_or(0);

        let mut turned = vec![0.0; R * size];
        for (turned, (token, head)) in turned.chunks_mut(size).zip(members) {
            let row = self.sights[token].row;
            self.rotary.turn(row, self.heads.query(self.rows, row, head), turned);
        }
        let stride = seen.div_ceil(STRIP) * STRIP_PANELS;
        let mut scores = vec![simd.splat(0.0); R * stride];
        for first in (0..stride).step_by(STRIP_PANELS) {
            let panels = from_fn(|panel| &self.cache.keys[(first + panel) * size..]);
            let sums = dot_strip::<S, R>(simd, from_fn(|row| &turned[row * size..]), panels, size);
            for row in 0..R {
                scores[row * stride + first..][..STRIP_PANELS].copy_from_slice(&sums[row]);
            }
        }
        let mut totals = [0.0; R];
        for (row, scores) in scores.chunks_mut(stride).enumerate() {
            let (sight, values) = (&self.sights[members[row].0], bytemuck::cast_slice_mut::<_, f32>(scores));
            values[sight.shared..sight.own.start].fill(MASKED);
            values[sight.own.end..].fill(MASKED);
            totals[row] = soften(simd, scores, self.heads.score_scale());
        }

        let weights: [&[f32]; R] = from_fn(|row| bytemuck::cast_slice(&scores[row * stride..]));
        for (strip, panels) in self.cache.values.chunks(STRIP_PANELS).enumerate() {
            let sums = dot_strip(simd, weights, from_fn(|panel| &panels[panel][..]), seen);
            for (row, (token, head)) in members.into_iter().enumerate().take(queries.len()) {
                for (channel, sum) in (strip * STRIP..size).step_by(LANES).zip(sums[row]) {
                    let values = simd.mul(sum, simd.splat(1.0 / totals[row]));
                    // SAFETY: a head of a token belongs to one task, and the write ends with the head.
                    unsafe { self.output.write(simd, token, head * size + channel, size - channel, values) };
                }
            }
        }
    }
}

impl Cpu {
    /// Attention of the queries that `sights` picks from `rows`, whose tokens must already be in `cache`.
    /// Returns the heads' results side by side for each sight.
    pub fn causal_attention(&self, cache: &KvCache, rows: &[f32], rotary: &Rotary, sights: &[Sight]) -> Vec<f32> {
        let heads = cache.heads;
        let valid =
            |Sight { shared, own, .. }: &Sight| *shared <= own.start && !own.is_empty() && own.end <= cache.tokens();
        assert!(sights.iter().all(valid), "a query looks outside the cache");
        let seen = sights.iter().map(|sight| sight.shared + sight.own.len()).sum();
        self.count_product([seen, heads.queries, 2 * heads.size]);
        let queries = sights.len() * heads.sharing();
        let tiles = queries.div_ceil(TILE_ROWS);
        let fill = |output: &Sheet| {
            self.pool.run(heads.keys * tiles, |index| {
                // The latest queries see most, so they go first and the cores finish together.
                let (key_head, first) = (index / tiles, (tiles - 1 - index % tiles) * TILE_ROWS);
                let task = Task { heads, key_head, cache: &cache.each[key_head], rows, rotary, sights, output };
                let tile = first..queries.min(first + TILE_ROWS);
                if tile.len() <= TILE_ROWS / 2 {
                    dispatch!(self.isa, simd => task.run::<_, { TILE_ROWS / 2 }>(simd, tile));
                } else {
                    dispatch!(self.isa, simd => task.run::<_, TILE_ROWS>(simd, tile));
                }
            });
        };
        // SAFETY: the tasks write every channel of every head for every sight.
        unsafe { Sheet::build(sights.len(), heads.queries * heads.size, fill) }
    }
}
