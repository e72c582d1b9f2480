use candle_core::Tensor;
use watchpost_kernels::{Cpu, Heads, KvCache, Projections, Rotary, Sight};

use super::op;
use crate::Result;

/// Every row of stacked queries, keys and values attends to every other.
pub fn full_attention(cpu: &Cpu, heads: Heads, projections: &Tensor) -> Result<Tensor> {
    Ok(op::map("full attention", projections, heads.queries * heads.size, |rows| {
        cpu.full_attention(Projections::stacked(heads, rows))
    })?)
}

/// Every query attends to every key. `inputs` are the queries, the keys and the values.
pub fn cross_attention(cpu: &Cpu, heads: Heads, inputs: [&Tensor; 3]) -> Result<Tensor> {
    let kernel =
        |[queries, keys, values]: [&[f32]; 3]| cpu.full_attention(Projections::apart(heads, queries, keys, values));
    Ok(op::map3("cross attention", inputs, heads.queries * heads.size, kernel)?)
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
