//! The larger families against transformers, as folders and as llama.cpp's converter writes them.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::Deserialize;
use tempfile::TempDir;
use watchpost_kernels::Cpu;
use watchpost_models::{Files, Model, Precision, Sampling, convert_unchecked};

use crate::engine::Conversation;

/// For the mean drift of log probabilities, whose own deviation is about 1.3. Eight bits alone give 0.055 with pictures
/// and 0.1 without. A position that is off by one, swapped axes or a lost deep feature gives 0.1 or more with pictures.
const WITH_PICTURES: f32 = 0.075;
const WITHOUT: f32 = 0.14;

#[derive(Deserialize)]
struct Expected {
    answers: Vec<Answer>,
    texts: Vec<(String, Vec<u32>)>,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(flatten)]
    conversation: Conversation,
    tokens: usize,
    /// The likeliest tokens at each step of the greedy answer.
    steps: Vec<Vec<(u32, f32)>>,
}

fn compare(files: &Files, expected: &Expected) {
    let (scratch, cpu) = (TempDir::new().unwrap(), Cpu::from_env().unwrap());
    let pack = convert_unchecked(files, Precision::Int8, &scratch.path().join("pack"), &cpu).unwrap();
    let model = Model::load(&pack, cpu).unwrap();
    for (text, ids) in &expected.texts {
        assert_eq!(&model.tokenize(text).unwrap(), ids, "{text:?} in {files:?}");
    }
    let sampling = Sampling { max_tokens: Some(3), top_logprobs: Some(1000), ..Sampling::default() };
    // By the number of pictures, up to several. For the first token, and for later ones.
    let mut drifts: [[Vec<f32>; 2]; 3] = Default::default();
    for answer in &expected.answers {
        let found = answer.conversation.answer(&model, &sampling);
        assert_eq!(found.cost.input_tokens, answer.tokens, "{files:?}");
        for (step, (token, likeliest)) in found.tokens.iter().zip(&answer.steps).enumerate() {
            let logprob = |id| token.likeliest.iter().find(|each| each.id == id).map_or(f32::MIN, |each| each.logprob);
            let drift = likeliest.iter().map(|&(id, expected)| (logprob(id) - expected).abs());
            drifts[found.cost.renderings.len().min(2)][step.min(1)].extend(drift);
            // After a near tie the two answer different things.
            if token.chosen.id != likeliest[0].0 {
                break;
            }
        }
    }
    let [text, one, several] = drifts;
    let decoding = [&one[1][..], &several[1]].concat();
    for (name, drifts, limit) in [
        ("text", text.concat(), WITHOUT),
        ("one picture", one.concat(), WITH_PICTURES),
        ("several pictures", several.concat(), WITH_PICTURES),
        ("decoding", decoding, WITH_PICTURES),
    ] {
        let mean = drifts.iter().sum::<f32>() / drifts.len() as f32;
        println!("{}, {name}: {mean:.3}", files.model().display());
        assert!(mean < limit, "{name} in {files:?}: {mean}");
    }
}

fn matches_transformers(name: &str) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let folder: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/conformance").join(name);
    let expected = serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    compare(&Files::Gguf { model: folder.join("model.gguf"), projector: folder.join("mmproj.gguf") }, &expected);
    compare(&Files::Folder(folder), &expected);
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn smolvlm2_2_2b() {
    matches_transformers("smolvlm2-2.2b");
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn qwen3_vl_2b() {
    matches_transformers("qwen3-vl-2b");
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn qwen3_vl_4b() {
    matches_transformers("qwen3-vl-4b");
}
