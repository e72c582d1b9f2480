//! Fused attention. Stacked rows hold a token's queries, then its keys, then its values.

mod cache;
mod causal;
mod full;
mod rotary;

pub use cache::KvCache;
pub use causal::Sight;
pub use full::Projections;
pub use rotary::Rotary;

/// Stands for a score that must get no weight. Finite, so that differences of two are never NaN.
const MASKED: f32 = -1e30;

/// How a token's projections divide into heads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heads {
    pub queries: usize,
    /// Divides `queries`: consecutive query heads share a key and value head.
    pub keys: usize,
    pub size: usize,
}

impl Heads {
    /// Values in a row of queries, keys and values.
    pub fn row_width(self) -> usize {
        (self.queries + 2 * self.keys) * self.size
    }

    fn tokens_in(self, rows: &[f32]) -> usize {
        assert!(self.queries.is_multiple_of(self.keys), "query heads must share key heads evenly");
        assert!(rows.len().is_multiple_of(self.row_width()), "the projections are not whole rows");
        rows.len() / self.row_width()
    }

    fn query(self, rows: &[f32], token: usize, head: usize) -> &[f32] {
        &rows[token * self.row_width() + head * self.size..][..self.size]
    }

    fn key(self, rows: &[f32], token: usize, head: usize) -> &[f32] {
        self.query(rows, token, self.queries + head)
    }

    fn value(self, rows: &[f32], token: usize, head: usize) -> &[f32] {
        self.query(rows, token, self.queries + self.keys + head)
    }

    fn sharing(self) -> usize {
        self.queries / self.keys
    }

    /// Turns a dot product into a power of two for the softmax.
    fn score_scale(self) -> f32 {
        std::f32::consts::LOG2_E / (self.size as f32).sqrt()
    }
}
