//! A checkpoint of noise, with sizes that fit no tile.

use std::collections::BTreeMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

const SPECIAL: [&str; 5] = ["<end>", "<image>", "<fake_token_around_image>", "<global-img>", "<row_1_col_1>"];

pub const TEMPLATE: &str = "{% for part in messages[0].content %}{{ part.text or '<image>' }}{% endfor %}";

/// Values in -0.5..0.5, which differ for each `seed`.
pub fn noise(seed: usize) -> impl Iterator<Item = f32> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(seed as u64), next).skip(2).map(|state| (state >> 52) as f32 / 4096.0 - 0.5)
}

fn tokenizer() -> Value {
    let words = SPECIAL.iter().chain(&["?", "Yes", "No"]);
    let special = |(id, content)| json!({ "id": id, "content": content, "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false });
    json!({
        "version": "1.0",
        "added_tokens": SPECIAL.iter().enumerate().map(special).collect::<Vec<_>>(),
        "pre_tokenizer": { "type": "Whitespace" },
        "model": { "type": "WordLevel", "unk_token": "?", "vocab": words.zip(0..).collect::<BTreeMap<_, u32>>() },
    })
}

fn weights() -> Vec<u8> {
    let mut shapes = vec![("lm_head.weight".to_owned(), vec![8, 20])];
    let mut add = |prefix: &str, biased: bool, modules: &[(&str, &[usize])]| {
        for (name, shape) in modules {
            shapes.push((format!("model.{prefix}{name}.weight"), shape.to_vec()));
            shapes.extend(biased.then(|| (format!("model.{prefix}{name}.bias"), vec![shape[0]])));
        }
    };
    add("connector.modality_projection.", false, &[("proj", &[20, 72])]);
    add("text_model.", false, &[("embed_tokens", &[8, 20]), ("norm", &[20])]);
    add("text_model.layers.0.", false, &[("input_layernorm", &[20]), ("post_attention_layernorm", &[20])]);
    add(
        "text_model.layers.0.self_attn.",
        false,
        &[("q_proj", &[12, 20]), ("k_proj", &[6, 20]), ("v_proj", &[6, 20]), ("o_proj", &[20, 12])],
    );
    add(
        "text_model.layers.0.mlp.",
        false,
        &[("gate_proj", &[35, 20]), ("up_proj", &[35, 20]), ("down_proj", &[20, 35])],
    );
    add("vision_model.", true, &[("embeddings.patch_embedding", &[18, 3, 7, 7]), ("post_layernorm", &[18])]);
    add("vision_model.", false, &[("embeddings.position_embedding", &[16, 18])]);
    add(
        "vision_model.encoder.layers.0.",
        true,
        &[("layer_norm1", &[18]), ("layer_norm2", &[18]), ("mlp.fc1", &[70, 18]), ("mlp.fc2", &[18, 70])],
    );
    add(
        "vision_model.encoder.layers.0.self_attn.",
        true,
        &["q_proj", "k_proj", "v_proj", "out_proj"].map(|name| (name, &[18, 18][..])),
    );

    let noise: Vec<f32> = noise(0).take(8000).collect();
    let tensors = shapes.into_iter().enumerate().map(|(index, (name, shape))| {
        let values = &noise[index * 7..][..shape.iter().product()];
        (name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values)).unwrap())
    });
    safetensors::serialize(tensors, None).unwrap()
}

/// Each file's name and content.
pub fn files() -> BTreeMap<String, Vec<u8>> {
    let text = json!({
        "hidden_size": 20, "intermediate_size": 35, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1,
        "head_dim": 6, "rms_norm_eps": 1e-5, "rope_theta": 1e4, "max_position_embeddings": 1024, "vocab_size": 8,
    });
    let vision = json!({
        "hidden_size": 18, "intermediate_size": 70, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28, "patch_size": 7,
    });
    let (edge, halves) = (json!({ "longest_edge": 28 }), [0.5; 3]);
    let documents = [
        (
            "config.json",
            json!({ "model_type": "smolvlm", "scale_factor": 2, "text_config": text, "vision_config": vision }),
        ),
        (
            "preprocessor_config.json",
            json!({ "size": edge, "max_image_size": edge, "image_mean": halves, "image_std": halves }),
        ),
        ("generation_config.json", json!({ "eos_token_id": 0 })),
        ("chat_template.json", json!({ "chat_template": TEMPLATE })),
        ("tokenizer.json", tokenizer()),
    ];
    let documents = documents.map(|(name, value)| (name.to_owned(), value.to_string().into_bytes()));
    documents.into_iter().chain([("model.safetensors".into(), weights())]).collect()
}
