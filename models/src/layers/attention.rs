use candle_core::Tensor;
use watchpost_kernels::{Cpu, Heads, KvCache, Projections, Rotary, Sight};

use super::{Norm, op};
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

/// Caches the key and value of every row of stacked `projections`, and attends for the rows in `sights`.
pub fn causal_attention(
    cpu: &Cpu,
    cache: &mut KvCache,
    projections: &Tensor,
    rotary: &Rotary,
    sights: &[Sight],
) -> Result<Tensor> {
    let heads = cache.heads();
    Ok(op::map("causal attention", projections, heads.queries * heads.size, |rows| {
        cpu.append(cache, rows, rotary);
        cpu.causal_attention(cache, rows, rotary, sights)
    })?)
}

/// Turns the queries and keys of stacked `projections` to their positions, in place.
pub fn turn_heads(cpu: &Cpu, heads: Heads, projections: &Tensor, rotary: &Rotary) -> Result<()> {
    Ok(op::update("rotary", projections, |rows| cpu.turn_heads(heads, rows, rotary))?)
}

/// Normalizes each head of the queries and of the keys in stacked `projections`, in place.
pub fn norm_heads(cpu: &Cpu, heads: Heads, projections: &Tensor, [queries, keys]: &[Norm; 2]) -> Result<()> {
    let norms = [queries.kernel()?, keys.kernel()?];
    Ok(op::update("head norms", projections, |rows| cpu.norm_heads(heads, rows, norms))?)
}
