//! What the model has just read, so that a further question about the same pictures or text does not read it again.

use std::collections::VecDeque;

use candle_core::Tensor;
use watchpost_kernels::KvCache;

use super::prompt::{Content, Slot};

const FEATURE_BYTES: usize = 8 << 20;
/// Of a longer prompt only the start is kept, so that its memory is given back.
const PROMPT_TOKENS: usize = 2048;

/// One tile as the encoder gave it.
#[derive(Clone)]
pub(super) struct Features {
    /// Of the tile's pixels. It is cryptographic, so that no caller can be given another's picture.
    pub digest: blake3::Hash,
    pub rows: Vec<Tensor>,
}

/// The decoder's cache, and the prompt that it begins with.
pub(super) struct Read {
    pub slots: Vec<Slot>,
    pub tiles: Vec<blake3::Hash>,
    pub cache: Vec<KvCache>,
}

impl Read {
    fn cut(mut self, tokens: usize) -> Self {
        self.slots.truncate(tokens);
        self.cache.iter_mut().for_each(|layer| layer.truncate(self.slots.len()));
        self
    }
}

#[derive(Default)]
pub(super) struct Recall {
    /// The latest first.
    tiles: VecDeque<Features>,
    prompt: Option<Read>,
}

impl Recall {
    pub fn take_tile(&mut self, digest: blake3::Hash) -> Option<Features> {
        self.tiles.remove(self.tiles.iter().position(|tile| tile.digest == digest)?)
    }

    pub fn keep_tile(&mut self, tile: Features) {
        self.tiles.push_front(tile);
        let mut room = FEATURE_BYTES;
        self.tiles.retain(|tile| {
            let bytes = tile.rows.iter().map(Tensor::elem_count).sum::<usize>() * size_of::<f32>();
            room.checked_sub(bytes).map(|left| room = left).is_some()
        });
    }

    /// Keeps no more of the last prompt than `tokens`, as the memory set aside for the context is needed.
    pub fn leave_room(&mut self, tokens: usize) {
        self.prompt = self.prompt.take().map(|last| if last.slots.len() > tokens { last.cut(tokens) } else { last });
    }

    /// The last prompt, as far as `slots` begin in the same way.
    pub fn take_prefix(&mut self, slots: &[Slot], tiles: &[Features]) -> Option<Read> {
        let last = self.prompt.take()?;
        let same = |(old, new): &(&Slot, &Slot)| match new.content {
            Content::Tile { tile, .. } => old == new && last.tiles[tile] == tiles[tile].digest,
            Content::Token(_) => old == new,
        };
        let shared = last.slots.iter().zip(slots).take_while(same).count();
        Some(last.cut(shared))
    }

    pub fn keep_prompt(&mut self, read: Read) {
        self.prompt = Some(read.cut(PROMPT_TOKENS));
    }
}
