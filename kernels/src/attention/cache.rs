//! The keys and values of the tokens so far, in half precision, laid out as the panels that attention reads.

use half::f16;

use super::{Heads, Rotary};
use crate::Cpu;
use crate::float::HalfLanes;
use crate::int8::{STRIP, STRIP_PANELS};
use crate::simd::{LANES, Simd, dispatch};

#[derive(Clone)]
pub(super) struct HeadCache {
    /// By panel of sixteen tokens, then by channel. Always whole strips.
    pub keys: Vec<HalfLanes>,
    /// By panel of sixteen channels, then by token. Always whole strips.
    pub values: Vec<Vec<HalfLanes>>,
}

/// One layer's cache. It grows with the tokens, so a short prompt takes little memory.
#[derive(Clone)]
pub struct KvCache {
    pub(super) heads: Heads,
    pub(super) each: Vec<HeadCache>,
    tokens: usize,
}

impl KvCache {
    pub fn new(heads: Heads) -> Self {
        assert!(heads.size.is_multiple_of(2), "rotary positions turn channels in pairs");
        let values = vec![Vec::new(); heads.size.div_ceil(STRIP) * STRIP_PANELS];
        Self { heads, each: vec![HeadCache { keys: Vec::new(), values }; heads.keys], tokens: 0 }
    }

    pub fn heads(&self) -> Heads {
        self.heads
    }

    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// Forgets all but the first `tokens`, and frees their room.
    pub fn truncate(&mut self, tokens: usize) {
        self.tokens = self.tokens.min(tokens);
        for HeadCache { keys, values } in &mut self.each {
            let keys = (keys, key_lanes(self.heads, self.tokens));
            for (lanes, kept) in values.iter_mut().map(|panel| (panel, tokens)).chain([keys]) {
                lanes.truncate(kept);
                lanes.shrink_to_fit();
            }
        }
    }
}

fn key_lanes(heads: Heads, tokens: usize) -> usize {
    tokens.div_ceil(STRIP) * STRIP_PANELS * heads.size
}

impl HeadCache {
    #[inline(always)]
    fn append<S: Simd>(&mut self, simd: S, heads: Heads, head: usize, rows: &[f32], rotary: &Rotary) {
        let (first, count, size) = (self.values[0].len(), heads.tokens_in(rows), heads.size);
        self.keys.resize(key_lanes(heads, first + count), [f16::ZERO; LANES]);
        let mut key = vec![0.0; size];
        for token in 0..count {
            rotary.turn(token, heads.key(rows, token, head), &mut key);
            let (panel, lane) = ((first + token) / LANES, (first + token) % LANES);
            for (index, channels) in self.keys[panel * size..][..size].chunks_mut(LANES).enumerate() {
                let halves = simd.narrow_to_halves(simd.load_padded(&key, index * LANES));
                for (channel, half) in channels.iter_mut().zip(halves) {
                    channel[lane] = half;
                }
            }
            for (index, panel) in self.values.iter_mut().enumerate() {
                panel.push(simd.narrow_to_halves(simd.load_padded(heads.value(rows, token, head), index * LANES)));
            }
        }
    }
}

impl Cpu {
    /// Adds the keys and values in `rows` to `cache`, with the keys turned by `rotary`.
    pub fn append(&self, cache: &mut KvCache, rows: &[f32], rotary: &Rotary) {
        let (heads, tokens) = (cache.heads, cache.heads.tokens_in(rows));
        self.pool.for_each(cache.each.iter_mut().enumerate(), |(head, each)| {
            dispatch!(self.isa, simd => each.append(simd, heads, head, rows, rotary));
        });
        cache.tokens += tokens;
    }
}
