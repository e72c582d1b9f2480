use candle_core::Tensor;
use watchpost_kernels::{Cpu, Heads, KvCache, Rotary, Sight};

use super::op;
use crate::Result;

/// Every row of stacked queries, keys and values attends to every other.
pub fn full_attention(cpu: &Cpu, heads: Heads, projections: &Tensor) -> Result<Tensor> {
    Ok(op::map("full attention", projections, heads.queries * heads.size, |rows| cpu.full_attention(heads, rows))?)
}

/// What all the layers' causal attention shares in one pass over some tokens.
pub struct CausalPass {
    heads: Heads,
    rotary: Rotary,
}

impl CausalPass {
    /// A token's position is the number of earlier tokens that it sees, so every branch follows the prefix directly.
    pub fn new(heads: Heads, sights: &[Sight], rope_base: f64) -> Self {
        let positions = sights.iter().map(|sight| sight.shared + sight.own.len() - 1);
        Self { heads, rotary: Rotary::new(positions, heads.size, rope_base) }
    }

    /// Caches every row's key and value, and attends for the rows in `sights`.
    pub fn forward(&self, cpu: &Cpu, cache: &mut KvCache, projections: &Tensor, sights: &[Sight]) -> Result<Tensor> {
        Ok(op::map("causal attention", projections, self.heads.queries * self.heads.size, |rows| {
            cpu.append(cache, rows, &self.rotary);
            cpu.causal_attention(cache, rows, &self.rotary, sights)
        })?)
    }
}
