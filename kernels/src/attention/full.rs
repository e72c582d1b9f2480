//! Every token attends to every token, in 8 bits: the vision encoder's attention.
//!
//! Queries are the columns of both products, so the softmax never leaves its lanes and its weights are already a
//! panel. Keys and values have their mean removed first. The softmax ignores the keys' mean, and adding the values'
//! mean back at the end also stands in for the many small weights that round to zero.

use bytemuck::{Zeroable, cast, zeroed_vec};

use super::{Heads, MASKED};
use crate::Cpu;
use crate::int8::{
    BLOCK, CENTRE, COLUMN_LENGTH, PanelGroup, PanelHead, QUADS, RowTile, STRIP, STRIP_PANELS, TILE_ROWS, dot_tile,
    groups_in, pack_columns, pack_quads, rotate, vectors_in,
};
use crate::norm::load_row;
use crate::sheet::Sheet;
use crate::simd::math::{FINE, ROUGH, exp2};
use crate::simd::{LANES, Lanes, Simd, dispatch};

/// Keys whose weights share a scale: whole tiles and whole blocks, with scores that fit the L1 cache.
const SPAN: usize = 192;
const ROWS_AHEAD: usize = 8;

/// One of the three projections, with a row for each token.
#[derive(Clone, Copy)]
struct Columns<'a> {
    rows: &'a [f32],
    width: usize,
    first: usize,
}

impl Columns<'_> {
    fn tokens(&self) -> usize {
        self.rows.len() / self.width
    }

    fn head(&self, heads: Heads, token: usize, head: usize) -> &[f32] {
        &self.rows[token * self.width + self.first + head * heads.size..][..heads.size]
    }

    /// Rows are pages apart, which the CPU does not foresee. `token` need not exist.
    #[inline(always)]
    fn prefetch<S: Simd>(&self, simd: S, heads: Heads, token: usize, head: usize) {
        let first = self.rows.as_ptr().wrapping_add(token * self.width + self.first + head * heads.size);
        for channel in (0..heads.size).step_by(LANES) {
            simd.prefetch(first.wrapping_add(channel).cast());
        }
    }
}

#[derive(Clone, Copy)]
pub struct Projections<'a> {
    heads: Heads,
    queries: Columns<'a>,
    keys: Columns<'a>,
    values: Columns<'a>,
}

impl<'a> Projections<'a> {
    pub fn stacked(heads: Heads, rows: &'a [f32]) -> Self {
        heads.tokens_in(rows);
        let columns = |head: usize| Columns { rows, width: heads.row_width(), first: head * heads.size };
        Self { heads, queries: columns(0), keys: columns(heads.queries), values: columns(heads.queries + heads.keys) }
    }

    /// The queries may be of other tokens than the keys and values.
    pub fn apart(heads: Heads, queries: &'a [f32], keys: &'a [f32], values: &'a [f32]) -> Self {
        assert!(!keys.is_empty() && keys.len() == values.len(), "there must be keys, each with a value");
        let columns = |rows, count: usize| Columns { rows, width: count * heads.size, first: 0 };
        Self {
            heads,
            queries: columns(queries, heads.queries),
            keys: columns(keys, heads.keys),
            values: columns(values, heads.keys),
        }
    }
}

/// A span of one head's keys, a row each, and of its values, a row for each channel.
struct Span {
    tokens: usize,
    keys: Vec<RowTile<TILE_ROWS>>,
    values: Vec<RowTile<TILE_ROWS>>,
}

struct Memory {
    spans: Vec<Span>,
    value_mean: Vec<Lanes>,
}

#[inline(always)]
fn remember<S: Simd>(simd: S, input: &Projections, head: usize) -> Memory {
    let heads = input.heads;
    let (tokens, depth, zero) = (input.keys.tokens(), vectors_in(heads.size), simd.splat(0.0));
    let (mut keys, mut values) = (vec![zero; tokens * depth], vec![zero; tokens * depth]);
    let (mut key_mean, mut value_mean) = (vec![zero; depth], vec![zero; depth]);
    let share = simd.splat(1.0 / tokens as f32);
    for (token, (key, value)) in keys.chunks_mut(depth).zip(values.chunks_mut(depth)).enumerate() {
        input.keys.prefetch(simd, heads, token + ROWS_AHEAD, head);
        input.values.prefetch(simd, heads, token + ROWS_AHEAD, head);
        load_row(simd, input.keys.head(heads, token, head), None, key);
        load_row(simd, input.values.head(heads, token, head), None, value);
        for index in 0..depth {
            key_mean[index] = simd.fma(key[index], share, key_mean[index]);
            value_mean[index] = simd.fma(value[index], share, value_mean[index]);
        }
    }
    let mut spans = Vec::new();
    for (keys, values) in keys.chunks_mut(SPAN * depth).zip(values.chunks(SPAN * depth)) {
        let mut span = Span { tokens: keys.len() / depth, keys: Vec::new(), values: Vec::new() };
        span.keys.resize_with(span.tokens.div_ceil(TILE_ROWS), || RowTile::new(groups_in(heads.size)));
        for (token, key) in keys.chunks_mut(depth).enumerate() {
            for index in 0..depth {
                key[index] = simd.sub(key[index], key_mean[index]);
            }
            rotate(simd, key);
            span.keys[token / TILE_ROWS].set(simd, token % TILE_ROWS, key, CENTRE);
        }

        let length = vectors_in(span.tokens);
        let mut channels = vec![zero; depth * LANES * length];
        for (along, values) in values.chunks(LANES * depth).enumerate() {
            for index in 0..depth {
                let mut square = [zero; LANES];
                for (row, value) in square.iter_mut().zip(values.chunks(depth)) {
                    *row = simd.sub(value[index], value_mean[index]);
                }
                simd.transpose(&mut square);
                for lane in 0..LANES {
                    channels[(index * LANES + lane) * length + along] = square[lane];
                }
            }
        }
        span.values.resize_with(heads.size.div_ceil(TILE_ROWS), || RowTile::new(groups_in(span.tokens)));
        for (index, channel) in channels.chunks(length).take(heads.size).enumerate() {
            span.values[index / TILE_ROWS].set(simd, index % TILE_ROWS, channel, 0);
        }
        spans.push(span);
    }
    Memory { spans, value_mean: bytemuck::pod_collect_to_vec(&value_mean) }
}

/// `P` panels of queries on their way through the spans.
struct Queries<S: Simd, const P: usize> {
    panels: Vec<PanelGroup>,
    heads: [PanelHead; P],
    scores: Vec<[S::V; P]>,
    weights: Vec<PanelGroup>,
    /// The highest score so far, the sum of the weights relative to it, and their sum of values by channel.
    peak: [S::V; P],
    total: [S::V; P],
    sums: Vec<[S::V; P]>,
}

impl<S: Simd, const P: usize> Queries<S, P> {
    #[inline(always)]
    fn new(simd: S, input: &Projections, head: usize, first: usize) -> Self {
        let heads = input.heads;
        let (tokens, depth, zero) = (input.queries.tokens(), vectors_in(heads.size), simd.splat(0.0));
        let mut queries = Self {
            panels: zeroed_vec(P * groups_in(heads.size)),
            heads: [PanelHead::zeroed(); P],
            scores: vec![[zero; P]; SPAN],
            weights: zeroed_vec(P * groups_in(SPAN)),
            peak: [simd.splat(MASKED); P],
            total: [zero; P],
            sums: vec![[zero; P]; (depth * LANES).next_multiple_of(TILE_ROWS)],
        };
        let mut columns = vec![zero; LANES * depth];
        for (panel, groups) in queries.panels.chunks_mut(groups_in(heads.size)).enumerate() {
            for (token, column) in (first + panel * LANES..).zip(columns.chunks_mut(depth)) {
                input.queries.prefetch(simd, heads, token + ROWS_AHEAD, head);
                load_row(simd, input.queries.head(heads, token.min(tokens - 1), head), None, column);
                rotate(simd, column);
            }
            queries.heads[panel] = pack_columns(simd, &columns, groups);
            queries.heads[panel].scales = queries.heads[panel].scales.map(|scale| scale * heads.score_scale());
        }
        queries
    }

    /// Fills `scores`, short of the queries' own scales, and returns the highest.
    #[inline(always)]
    fn score(&mut self, simd: S, span: &Span) -> [S::V; P] {
        let mut peak = [simd.splat(MASKED); P];
        for (index, (keys, scores)) in span.keys.iter().zip(self.scores.as_chunks_mut::<TILE_ROWS>().0).enumerate() {
            let sums = dot_tile::<S, TILE_ROWS, P, false>(simd, keys, &self.panels, &self.heads);
            for row in 0..TILE_ROWS {
                if index * TILE_ROWS + row < span.tokens {
                    for panel in 0..P {
                        scores[row][panel] =
                            simd.mul(simd.int_to_float(sums[row][panel]), simd.splat(keys.scales[row]));
                        peak[panel] = simd.max(peak[panel], scores[row][panel]);
                    }
                }
            }
        }
        self.scores[span.tokens..span.tokens.next_multiple_of(BLOCK)].fill([simd.splat(MASKED); P]);
        peak
    }

    /// Turns one panel's scores into 8-bit weights relative to `peak`. Returns their head and their exact sum.
    #[inline(always)]
    fn weigh(&mut self, simd: S, span: &Span, panel: usize, peak: S::V) -> (PanelHead, S::V) {
        let blocks = &mut self.scores.as_chunks_mut::<BLOCK>().0[..span.tokens.div_ceil(BLOCK)];
        let scale = simd.load(&self.heads[panel].scales);
        let (mut total, mut longest) = (simd.splat(0.0), simd.splat(1.0));
        for block in blocks.iter_mut() {
            for strand in [0, QUADS, 2 * LANES, 2 * LANES + QUADS] {
                let mut squares = simd.splat(0.0);
                for key in strand..strand + QUADS {
                    let a = exp2(simd, simd.mul(simd.sub(block[key][panel], peak), scale), ROUGH);
                    let b = exp2(simd, simd.mul(simd.sub(block[key + LANES][panel], peak), scale), ROUGH);
                    (block[key][panel], block[key + LANES][panel]) = (a, b);
                    total = simd.add(total, simd.add(a, b));
                    squares = simd.fma(a, a, simd.fma(b, b, squares));
                }
                longest = simd.max(longest, squares);
            }
        }
        let step = simd.div(simd.sqrt(longest), simd.splat(COLUMN_LENGTH));
        let per_step = simd.div(simd.splat(1.0), step);
        let weights = self.weights[panel * groups_in(span.tokens)..].as_chunks_mut::<2>().0;
        let mut sums = simd.splat_int(0);
        for (block, groups) in blocks.iter().zip(weights) {
            for quad in 0..LANES {
                let mut keys = [per_step; 4];
                for index in 0..4 {
                    keys[index] = block[quad + index * LANES][panel];
                }
                let (quads, pairs) = pack_quads(simd, keys, per_step, 0);
                groups[quad / QUADS].0[quad % QUADS] = cast(quads);
                sums = simd.add_int(sums, pairs);
            }
        }
        let mut head = PanelHead { scales: simd.lanes(step), starts: [0; LANES] };
        if S::UNSIGNED_ROWS {
            head.count(cast(sums));
        }
        (head, total)
    }

    #[inline(always)]
    fn attend(&mut self, simd: S, span: &Span) {
        let peaks = self.score(simd, span);
        let mut heads = [PanelHead::zeroed(); P];
        // What the earlier spans and this one count for, relative to the new peak.
        let (mut earlier, mut current) = (peaks, peaks);
        for panel in 0..P {
            let (head, total) = self.weigh(simd, span, panel, peaks[panel]);
            let (peak, scale) = (simd.max(self.peak[panel], peaks[panel]), simd.load(&self.heads[panel].scales));
            earlier[panel] = exp2(simd, simd.mul(simd.sub(self.peak[panel], peak), scale), FINE);
            let share = exp2(simd, simd.mul(simd.sub(peaks[panel], peak), scale), FINE);
            self.total[panel] = simd.fma(self.total[panel], earlier[panel], simd.mul(total, share));
            (self.peak[panel], current[panel], heads[panel]) = (peak, simd.mul(share, simd.load(&head.scales)), head);
        }
        for (values, sums) in span.values.iter().zip(self.sums.as_chunks_mut::<TILE_ROWS>().0) {
            let products = dot_tile::<S, TILE_ROWS, P, false>(simd, values, &self.weights, &heads);
            for row in 0..TILE_ROWS {
                for panel in 0..P {
                    let scale = simd.mul(current[panel], simd.splat(values.scales[row]));
                    let product = simd.mul(simd.int_to_float(products[row][panel]), scale);
                    sums[row][panel] = simd.fma(sums[row][panel], earlier[panel], product);
                }
            }
        }
    }
}

/// One head's attention for a strip of queries.
struct Task<'a> {
    input: Projections<'a>,
    memory: &'a Memory,
    head: usize,
    first: usize,
    output: &'a Sheet<'a>,
}

impl Task<'_> {
    #[inline(always)]
    fn run<S: Simd, const P: usize>(&self, simd: S) {
        let size = self.input.heads.size;
        for first in (self.first..self.output.height().min(self.first + STRIP)).step_by(P * LANES) {
            let mut queries = Queries::<S, P>::new(simd, &self.input, self.head, first);
            for span in &self.memory.spans {
                queries.attend(simd, span);
            }
            for panel in 0..P {
                let share = simd.div(simd.splat(1.0), queries.total[panel]);
                for (channel, mean) in (0..size).step_by(LANES).zip(&self.memory.value_mean) {
                    let mut square = [share; LANES];
                    for lane in 0..LANES {
                        square[lane] = simd.mul(queries.sums[channel + lane][panel], share);
                    }
                    simd.transpose(&mut square);
                    for (token, values) in (first + panel * LANES..).zip(square) {
                        let (column, values) = (self.head * size + channel, simd.add(values, simd.load(mean)));
                        // SAFETY: tasks differ in their tokens or their head, and the write ends with the head.
                        unsafe { self.output.write(simd, token, column, size - channel, values) };
                    }
                }
            }
        }
    }
}

impl Cpu {
    /// Attention of every query to every key. Returns the heads' results side by side for each query.
    pub fn full_attention(&self, input: Projections) -> Vec<f32> {
        let (heads, tokens) = (input.heads, input.queries.tokens());
        self.count_product([tokens, input.keys.tokens(), 2 * heads.queries * heads.size]);
        let memories = self.pool.map(heads.keys, |head| dispatch!(self.isa, simd => remember(simd, &input, head)));
        let strips = tokens.div_ceil(STRIP);
        let fill = |output: &Sheet| {
            self.pool.run(heads.queries * strips, |index| {
                let (head, first) = (index / strips, index % strips * STRIP);
                let task = Task { input, memory: &memories[head / heads.sharing()], head, first, output };
                dispatch!(self.isa, simd => run_widest(simd, &task));
            });
        };
        // SAFETY: the tasks write every channel of every head for every token.
        unsafe { Sheet::build(tokens, heads.queries * heads.size, fill) }
    }
}

#[inline(always)]
fn run_widest<S: Simd>(simd: S, task: &Task) {
    if S::WIDE { task.run::<S, STRIP_PANELS>(simd) } else { task.run::<S, 1>(simd) }
}
