//! A tiny GGUF pair of noise, whole and spoiled in every way.

use std::collections::BTreeMap;
use std::fs;
use std::io::Cursor;

use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{Device, Tensor};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tempfile::TempDir;
use watchpost_kernels::Cpu;
use watchpost_models::{Files, Footprint, Model, Pack, Precision, Question, Result, convert_unchecked};

use crate::{seeded, tiny};

#[derive(Clone)]
struct Gguf {
    settings: BTreeMap<String, Value>,
    tensors: BTreeMap<String, Vec<usize>>,
    matrices: GgmlDType,
}

fn text(text: &str) -> Value {
    Value::String(text.into())
}

impl Gguf {
    fn new(prefix: &str, sizes: &[(&str, u32)], others: Vec<(&str, Value)>, tensors: &[(&str, &[usize])]) -> Self {
        let sizes = sizes.iter().map(|&(key, size)| (format!("{prefix}.{key}"), Value::U32(size)));
        Self {
            settings: sizes.chain(others.into_iter().map(|(key, value)| (key.into(), value))).collect(),
            tensors: tensors.iter().map(|(name, shape)| (format!("{name}.weight"), shape.to_vec())).collect(),
            matrices: GgmlDType::F32,
        }
    }

    fn model(width: usize) -> Self {
        let words = ["<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>", "a", "b", "ab", "Ġ"];
        let sizes = [
            ("embedding_length", width as u32),
            ("feed_forward_length", width as u32),
            ("block_count", 1),
            ("context_length", 2048),
            ("attention.head_count", 2),
        ];
        let others = vec![
            ("general.architecture", text("llama")),
            ("llama.attention.layer_norm_rms_epsilon", Value::F32(1e-5)),
            ("tokenizer.ggml.model", text("gpt2")),
            ("tokenizer.ggml.pre", text("smollm")),
            ("tokenizer.ggml.tokens", Value::Array(words.map(text).into())),
            ("tokenizer.ggml.token_type", Value::Array([3, 3, 3, 3, 1, 1, 1, 1].map(Value::I32).into())),
            ("tokenizer.ggml.merges", Value::Array(vec![text("a b")])),
            ("tokenizer.ggml.eos_token_id", Value::U32(0)),
            ("tokenizer.chat_template", text(&format!("{}{{{{ '\\n' }}}}", tiny::TEMPLATE))),
        ];
        let (norm, square) = (&[width][..], &[width, width][..]);
        let mut model = Self::new(
            "llama",
            &sizes,
            others,
            &[("token_embd", &[8, width]), ("output_norm", norm), ("blk.0.attn_norm", norm), ("blk.0.ffn_norm", norm)],
        );
        let matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"];
        model.tensors.extend(matrices.map(|name| (format!("blk.0.{name}.weight"), square.into())));
        model
    }

    fn projector(width: usize) -> Self {
        let sizes = [
            ("embedding_length", 4),
            ("patch_size", 2),
            ("image_size", 4),
            ("block_count", 1),
            ("attention.head_count", 1),
            ("projector.scale_factor", 2),
            ("projection_dim", width as u32),
        ];
        let others = vec![
            ("general.architecture", text("clip")),
            ("clip.projector_type", text("idefics3")),
            ("clip.vision.attention.layer_norm_epsilon", Value::F32(1e-6)),
            ("clip.vision.image_mean", Value::Array(vec![Value::F32(0.5); 3])),
            ("clip.vision.image_std", Value::Array(vec![Value::F32(0.5); 3])),
        ];
        let tensors = [
            ("v.patch_embd", &[4, 3, 2, 2][..]),
            ("v.post_ln", &[4]),
            ("v.blk.0.ln1", &[4]),
            ("v.blk.0.ln2", &[4]),
            ("v.blk.0.ffn_up", &[6, 4]),
            ("v.blk.0.ffn_down", &[4, 6]),
        ];
        let mut projector = Self::new("clip.vision", &sizes, others, &tensors);
        projector
            .tensors
            .extend(["q", "k", "v", "out"].map(|name| (format!("v.blk.0.attn_{name}.weight"), vec![4, 4])));
        let biases =
            projector.tensors.clone().into_iter().map(|(name, shape)| (name.replace("weight", "bias"), vec![shape[0]]));
        projector.tensors.extend(
            biases
                .chain([("v.position_embd.weight".into(), vec![4, 4]), ("mm.model.fc.weight".into(), vec![width, 16])]),
        );
        projector
    }

    fn with(mut self, key: &str, value: Value) -> Self {
        self.settings.insert(key.into(), value);
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let tensor = |(start, shape): (usize, &Vec<usize>)| {
            let values = Tensor::from_iter(tiny::noise(start).take(shape.iter().product()), &Device::Cpu).unwrap();
            let values = if let [_, inputs] = shape[..] { (values / (inputs as f64).sqrt()).unwrap() } else { values };
            QTensor::quantize(
                &values.reshape(&shape[..]).unwrap(),
                if shape.len() == 2 { self.matrices } else { GgmlDType::F32 },
            )
            .unwrap()
        };
        let tensors: Vec<QTensor> = self.tensors.values().enumerate().map(tensor).collect();
        let settings: Vec<_> = self.settings.iter().map(|(key, value)| (key.as_str(), value)).collect();
        let mut file = Cursor::new(Vec::new());
        gguf_file::write(
            &mut file,
            &settings,
            &self.tensors.keys().map(String::as_str).zip(&tensors).collect::<Vec<_>>(),
        )
        .unwrap();
        file.into_inner()
    }
}

fn convert(model: &[u8], projector: &[u8]) -> Result<Pack> {
    let folder = TempDir::new().unwrap();
    let [model_path, projector_path, pack] = ["first.gguf", "second.gguf", "pack"].map(|name| folder.path().join(name));
    fs::write(&model_path, model).and_then(|()| fs::write(&projector_path, projector)).unwrap();
    let files = Files::Gguf { model: model_path, projector: projector_path };
    convert_unchecked(&files, Precision::Int8, &pack, &Cpu::from_env().unwrap())
}

#[test]
fn every_type_gives_about_the_same_answer_and_keeps_its_size() {
    let run = |matrices| {
        let pack = convert(&Gguf { matrices, ..Gguf::model(256) }.bytes(), &Gguf::projector(256).bytes()).unwrap();
        let question = Question { text: "ab a b", opening: "", words: &["a", "b", "ab"] };
        let answers = Model::load(&pack, Cpu::from_env().unwrap()).unwrap().weigh(&[], &[question]).unwrap();
        (answers.logprobs.concat(), Footprint::of(&pack).unwrap().weights as f32, pack.identity().quantization.clone())
    };
    let (expected, whole, _) = run(GgmlDType::F32);
    assert!((expected[0] - expected[1]).abs() > 0.1, "{expected:?}");
    use GgmlDType::*;
    for (matrices, name, share) in [
        (F16, "int8", 1.0),
        (BF16, "int8", 1.0),
        (Q8_0, "int8", 1.0),
        (Q6K, "int8", 1.0),
        (Q5K, "Q5_K", 0.77),
        (Q5_1, "Q5_1", 0.77),
        (Q5_0, "Q5_0", 0.71),
        (Q4K, "Q4_K", 0.65),
        (Q4_1, "Q4_1", 0.65),
        (Q4_0, "Q4_0", 0.59),
    ] {
        let (found, bytes, quantization) = run(matrices);
        assert!(
            found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 0.04),
            "{matrices:?}: {found:?}, {expected:?}"
        );
        assert!(bytes / whole <= share && quantization == name, "{matrices:?}: {}, {quantization}", bytes / whole);
    }
}

/// `bytes` with `new` written `skip` bytes after the first `mark`.
fn overwritten(mut bytes: Vec<u8>, mark: &str, skip: usize, new: &[u8]) -> Vec<u8> {
    let start = bytes.windows(mark.len()).position(|window| window == mark.as_bytes()).unwrap() + mark.len() + skip;
    bytes[start..][..new.len()].copy_from_slice(new);
    bytes
}

#[test]
fn each_fault_is_named_with_its_file() {
    let (model, projector, huge) = (Gguf::model(32), Gguf::projector(32), (1u64 << 60).to_le_bytes());
    let (good, eyes) = (model.bytes(), projector.bytes());
    let with = |key, value| model.clone().with(key, value).bytes();
    let patched = |mark, skip, new: &[u8]| overwritten(good.clone(), mark, skip, new);
    let mut biased = model.clone();
    biased.tensors.insert("blk.0.attn_q.bias".into(), vec![32]);
    let mut whole = model.clone();
    whole.tensors.insert("v.patch_embed.weight".into(), vec![32]);
    let last_value = good.len() - 4;
    for (first, cause) in [
        (good[..good.len() - 40].to_vec(), "cut short"),
        (good[..200].to_vec(), "cut short"),
        (Vec::new(), "not a GGUF file"),
        (patched("GGUF", 0, &[9]), "GGUF version 9"),
        (patched("GGUF", 4, &huge), "counts 1152921504606846976 tensors"),
        (patched("GGUF", 12, &huge), "counts 1152921504606846976 values"),
        (patched("GGUF", 20, &huge), "reaches past"),
        (patched("tokenizer.ggml.tokens", 8, &huge), "counts 1152921504606846976 values"),
        (patched("tokenizer.ggml.tokens", 4, &[9]), "value of type 9"),
        (patched("output_norm.weight", 0, &[5]), "has 5 dimensions"),
        (patched("output_norm.weight", 4, &[255; 8]), "output_norm.weight has the shape"),
        (patched("output_norm.weight", 12, &[99]), "output_norm.weight is stored as an unknown type (type 99)"),
        (patched("output_norm.weight", 12, &[11]), "stored as Q3_K"),
        (patched("output_norm.weight", 16, &huge), "its tensors reach to"),
        (patched("output_norm.weight", 16, &[0; 8]), "overlap"),
        ([&good[..last_value], &f32::NAN.to_le_bytes()].concat(), "not numbers"),
        (with("general.alignment", Value::U32(0)), "alignment"),
        (with("general.architecture", text("gemma3")), "its architecture is gemma3"),
        (with("split.count", Value::U16(3)), "one part of several"),
        (with("tokenizer.ggml.pre", text("llama-bpe")), "llama-bpe"),
        (with("llama.block_count", Value::U32(60_000)), "layers.1.self_attn.q_proj.weight is missing"),
        (with("llama.block_count", text("one")), "llama.block_count is of the wrong kind"),
        (with("llama.feed_forward_length", Value::U32(64)), "is 32x32, and the config says 64x32"),
        (with("llama.rope.scaling.type", text("yarn")), "scaled by \"yarn\""),
        (whole.bytes(), "holds its projector too"),
        (biased.bytes(), "q_proj.bias has no place"),
        (Gguf::model(64).bytes(), "second.gguf do not belong together: the model takes 1x64 values"),
        (eyes.clone(), "it is a projector"),
    ] {
        let message = convert(&first, &eyes).err().expect(cause).to_string();
        assert!(message.contains("first.gguf") && message.contains(cause), "{message} should say {cause}");
    }
    let of_type = |kind| projector.clone().with("clip.projector_type", text(kind)).bytes();
    for (first, second, cause) in [
        (&eyes, &good, "swap --model and --mmproj"),
        (&good, &good, "it is a model"),
        (&good, &of_type("mlp"), "of type mlp"),
        (&good, &of_type("qwen3vl_merger"), "do not belong together"),
    ] {
        let message = convert(first, second).err().expect(cause).to_string();
        assert!(message.contains("second.gguf") && message.contains(cause), "{message} should say {cause}");
    }
}

#[test]
fn a_template_can_neither_loop_for_ever_nor_drop_the_picture() {
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    for (template, cause) in
        [(endless, "fuel"), ("ab", "no place for an image"), ("<image>{{ raise_exception('no') }}", "no")]
    {
        let model = Gguf::model(32).with("tokenizer.chat_template", text(template));
        let message = convert(&model.bytes(), &Gguf::projector(32).bytes()).err().expect(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_damage_to_a_header_panics(which in 0..2usize, changes in prop::collection::vec((any::<Index>(), any::<u8>(), select(&[1usize, 4, 8][..])), 1..3)) {
        let mut files = [Gguf { matrices: GgmlDType::Q4_0, ..Gguf::model(32) }.bytes(), Gguf::projector(32).bytes()];
        let header = gguf_file::Content::read(&mut Cursor::new(&files[which])).unwrap().tensor_data_offset as usize;
        for (place, byte, count) in changes {
            files[which][place.index(header)..][..count].fill(byte);
        }
        if let Ok(pack) = convert(&files[0], &files[1]) {
            prop_assert!(pack.verify().is_ok());
        }
    }

    #[test]
    fn no_size_in_a_header_panics(which in 0..2usize, key: Index, size in prop_oneof![0..70u64, (6..64u32).prop_map(|bits| 1 << bits), Just(u64::MAX)]) {
        let mut files = [Gguf::model(32), Gguf::projector(32)];
        let optional = ["llama.attention.key_length", "llama.attention.head_count_kv", "llama.rope.freq_base", "clip.vision.preproc_image_size", "general.alignment"];
        let numbers = files[which].settings.iter().filter(|(_, value)| matches!(value, Value::U32(_) | Value::F32(_)));
        let keys: Vec<String> = numbers.map(|(key, _)| key.clone()).chain(optional.map(String::from)).collect();
        files[which].settings.insert(key.get(&keys).clone(), Value::U64(size));
        if let Ok(pack) = convert(&files[0].bytes(), &files[1].bytes()) {
            prop_assert!(pack.verify().is_ok());
        }
    }
}
