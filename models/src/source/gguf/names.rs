//! transformers' names for llama.cpp's tensors.

use crate::families::Family;

/// Pairs of module names, in which `#` stands for a layer's number.
type Table = &'static [(&'static str, &'static str)];

const DECODER: Table = &[
    ("token_embd", "embed_tokens"),
    ("output_norm", "norm"),
    ("blk.#.attn_norm", "layers.#.input_layernorm"),
    ("blk.#.attn_q", "layers.#.self_attn.q_proj"),
    ("blk.#.attn_k", "layers.#.self_attn.k_proj"),
    ("blk.#.attn_v", "layers.#.self_attn.v_proj"),
    ("blk.#.attn_q_norm", "layers.#.self_attn.q_norm"),
    ("blk.#.attn_k_norm", "layers.#.self_attn.k_norm"),
    ("blk.#.attn_output", "layers.#.self_attn.o_proj"),
    ("blk.#.ffn_norm", "layers.#.post_attention_layernorm"),
    ("blk.#.ffn_gate", "layers.#.mlp.gate_proj"),
    ("blk.#.ffn_up", "layers.#.mlp.up_proj"),
    ("blk.#.ffn_down", "layers.#.mlp.down_proj"),
];

const SMOLVLM: Table = &[
    ("mm.model.fc", "connector.modality_projection.proj"),
    ("v.patch_embd", "vision_model.embeddings.patch_embedding"),
    ("v.position_embd", "vision_model.embeddings.position_embedding"),
    ("v.post_ln", "vision_model.post_layernorm"),
    ("v.blk.#.ln1", "vision_model.encoder.layers.#.layer_norm1"),
    ("v.blk.#.ln2", "vision_model.encoder.layers.#.layer_norm2"),
    ("v.blk.#.attn_q", "vision_model.encoder.layers.#.self_attn.q_proj"),
    ("v.blk.#.attn_k", "vision_model.encoder.layers.#.self_attn.k_proj"),
    ("v.blk.#.attn_v", "vision_model.encoder.layers.#.self_attn.v_proj"),
    ("v.blk.#.attn_out", "vision_model.encoder.layers.#.self_attn.out_proj"),
    ("v.blk.#.ffn_up", "vision_model.encoder.layers.#.mlp.fc1"),
    ("v.blk.#.ffn_down", "vision_model.encoder.layers.#.mlp.fc2"),
];

const QWEN3VL: Table = &[
    ("mm.0", "visual.merger.linear_fc1"),
    ("mm.2", "visual.merger.linear_fc2"),
    ("v.post_ln", "visual.merger.norm"),
    ("v.patch_embd", "visual.patch_embed.proj"),
    ("v.position_embd", "visual.pos_embed"),
    ("v.blk.#.ln1", "visual.blocks.#.norm1"),
    ("v.blk.#.ln2", "visual.blocks.#.norm2"),
    ("v.blk.#.attn_qkv", "visual.blocks.#.attn.qkv"),
    ("v.blk.#.attn_out", "visual.blocks.#.attn.proj"),
    ("v.blk.#.ffn_up", "visual.blocks.#.mlp.linear_fc1"),
    ("v.blk.#.ffn_down", "visual.blocks.#.mlp.linear_fc2"),
];

/// Numbered by the layer that they read in llama.cpp, and from zero in transformers.
const DEEP_MERGERS: Table = &[
    ("v.deepstack.#.norm", "visual.deepstack_merger_list.#.norm"),
    ("v.deepstack.#.fc1", "visual.deepstack_merger_list.#.linear_fc1"),
    ("v.deepstack.#.fc2", "visual.deepstack_merger_list.#.linear_fc2"),
];

fn translate(table: Table, name: &str, renumber: impl Fn(usize) -> Option<usize>) -> Option<String> {
    let (module, field) = name.rsplit_once('.')?;
    table.iter().find_map(|(theirs, ours)| {
        let Some((before, after)) = theirs.split_once('#') else {
            return (module == *theirs).then(|| format!("{ours}.{field}"));
        };
        let number = renumber(module.strip_prefix(before)?.strip_suffix(after)?.parse().ok()?)?;
        Some(format!("{}.{field}", ours.replace('#', &number.to_string())))
    })
}

pub fn in_decoder(family: Family, name: &str) -> Option<String> {
    let body = || Some(format!("{}.{}", family.decoder_prefix(), translate(DECODER, name, Some)?));
    translate(&[("output", "lm_head")], name, Some).or_else(body)
}

/// `deep` holds the layers that have a merger of their own.
pub fn in_projector(family: Family, deep: &[usize], name: &str) -> Option<String> {
    let name = match family {
        Family::SmolVlm => translate(SMOLVLM, name, Some),
        Family::Qwen3Vl => translate(QWEN3VL, name, Some)
            .or_else(|| translate(DEEP_MERGERS, name, |layer| deep.iter().position(|&deep| deep == layer))),
    };
    Some(format!("model.{}", name?))
}
