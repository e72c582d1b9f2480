//! The tiny checkpoint, as people really have it on disk.

use std::collections::BTreeMap;
use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use safetensors::SafeTensors;
use serde_json::{Value, json};
use tempfile::TempDir;
use watchpost_kernels::{Cpu, Isa};
use watchpost_models::{
    Error, Files, Footprint, Library, Memory, Pack, Precision, Progress, Result, convert_unchecked,
};

use crate::{seeded, tiny};

type Contents = BTreeMap<String, Vec<u8>>;

fn folder_of(contents: &Contents) -> TempDir {
    let folder = TempDir::new().unwrap();
    contents.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn convert_on(contents: &Contents, precision: Precision, cpu: &Cpu) -> Result<Pack> {
    let folder = folder_of(contents);
    convert_unchecked(&Files::Folder(folder.path().into()), precision, &folder.path().join("pack"), cpu)
}

fn convert(contents: &Contents) -> Result<Pack> {
    convert_on(contents, Precision::Int8, &Cpu::from_env().unwrap())
}

fn sharded() -> Contents {
    let (mut contents, mut places) = (tiny::files(), BTreeMap::new());
    let whole = contents.remove("model.safetensors").unwrap();
    for (index, tensors) in SafeTensors::deserialize(&whole).unwrap().tensors().chunks(20).enumerate() {
        let shard = format!("model-0000{}-of-00002.safetensors", index + 1);
        places.extend(tensors.iter().map(|(name, _)| (name.clone(), shard.clone())));
        contents.insert(shard, safetensors::serialize(tensors.to_vec(), None).unwrap());
    }
    contents.insert("model.safetensors.index.json".into(), json!({ "weight_map": places }).to_string().into());
    contents
}

#[test]
fn shards_newer_layouts_and_edited_files_give_the_same_model() {
    let mut newer = sharded();
    let images: Value = serde_json::from_slice(&newer.remove("preprocessor_config.json").unwrap()).unwrap();
    newer.insert("processor_config.json".into(), json!({ "image_processor": images }).to_string().into());
    newer.insert("chat_template.json".into(), b"overridden".into());
    newer.insert("chat_template.jinja".into(), tiny::TEMPLATE.into());
    newer.get_mut("config.json").unwrap().splice(..0, "\u{FEFF}".bytes());
    let [usual, newer] = [tiny::files(), newer].map(|contents| convert(&contents).unwrap().identity().clone());
    let parts = |pack: watchpost_models::Identity| {
        [pack.weights_sha256, pack.projector_sha256, pack.tokenizer_sha256, pack.preprocessing_sha256]
    };
    assert_eq!(parts(usual), parts(newer));
}

#[test]
fn each_fault_of_a_folder_is_named() {
    let (shard, config) =
        ("model-00002-of-00002.safetensors", String::from_utf8(sharded()["config.json"].clone()).unwrap());
    let edited = |old, new| Some(config.replace(old, new).into_bytes());
    for (name, bytes, cause) in [
        (shard, None, "its index names model-00002-of-00002.safetensors, which is missing"),
        (shard, Some(sharded()[shard][..3000].to_vec()), "00002.safetensors cannot be used: it is cut short"),
        (shard, Some(b"version https://git-lfs.github.com/spec/v1".into()), "git lfs pull"),
        ("model.safetensors.index.json", None, "it has no model.safetensors"),
        ("tokenizer.json", None, "it has no tokenizer.json"),
        ("config.json", edited("smolvlm", "llava"), "unknown variant `llava`"),
        ("config.json", edited("\"scale_factor\"", "\"quantization_config\":{},\"scale_factor\""), "another runtime"),
        ("config.json", edited("\"num_hidden_layers\":1", "\"num_hidden_layers\":0"), "do not fit together"),
    ] {
        let mut contents = sharded();
        contents.remove(name);
        contents.extend(bytes.map(|bytes| (name.into(), bytes)));
        let message = convert(&contents).err().expect(cause).to_string();
        assert!(message.contains(cause), "{message} should say {cause}");
    }
}

#[test]
fn every_instruction_set_rounds_to_the_same_four_bits() {
    let pack = |isa| convert_on(&tiny::files(), Precision::Int4, &Cpu::new(isa, 2)).unwrap().identity().clone();
    let reference = pack(Isa::REFERENCE);
    let same = |isa| pack(isa).weights_sha256 == reference.weights_sha256;
    assert!(reference.quantization == "int4" && Isa::available().into_iter().all(same));
}

#[test]
fn a_blind_model_is_refused_once_and_for_as_long_as_its_files_stay() {
    let (folder, models, cpu) = (folder_of(&tiny::files()), TempDir::new().unwrap(), Cpu::from_env().unwrap());
    let (library, files) = (Library::new(models.path(), Memory(u64::MAX)), Files::Folder(folder.path().into()));
    let import = || {
        let mut steps = Vec::new();
        let outcome = library.import(&files, Precision::Int8, &cpu, &mut |step| steps.push(step));
        assert!(matches!(outcome, Err(Error::Mismatch { .. })) && library.names().is_empty());
        [Progress::Reading, Progress::Checking].map(|step| steps.contains(&step))
    };
    assert_eq!([import(), import()], [[true, true], [false, false]]);
    // Replaced by renaming, since a file's time may not have ticked yet.
    let replace = |bytes: &[u8]| {
        fs::write(folder.path().join("new"), bytes)
            .and_then(|()| fs::rename(folder.path().join("new"), folder.path().join("generation_config.json")))
            .unwrap()
    };
    replace(&tiny::files()["generation_config.json"]);
    assert_eq!(import(), [true, false]);
    replace(br#"{"eos_token_id": [0, 4]}"#);
    assert_eq!(import(), [true, true]);
    assert!(!models.path().join(".import").exists());
}

#[test]
fn memory_bounds_the_context_and_too_little_is_refused() {
    let mut contents = tiny::files();
    let config = String::from_utf8(contents["config.json"].clone()).unwrap().replace(":1024", ":9000");
    contents.insert("config.json".into(), config.into());
    let pack = convert(&contents).unwrap();
    let footprint = Footprint::of(&pack).unwrap();
    let context =
        |bytes| Library::new("", Memory(bytes)).load(&pack, Cpu::from_env().unwrap()).map(|model| model.context());
    let contexts = [0, 76, 1 << 20].map(|tokens| context(footprint.least() + tokens * footprint.per_token).unwrap());
    assert_eq!(contexts, [1024, 1100, 9000]);
    assert!(matches!(context(footprint.least() - 1), Err(Error::TooLarge { .. })));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_digit_in_a_config_or_a_header_panics(name in "(preprocessor_|generation_)?config\\.json|model\\.safetensors", place: Index, digit in b'0'..=b'9') {
        let mut contents = tiny::files();
        let digits: Vec<&mut u8> = contents.get_mut(&name).unwrap().iter_mut().take(3000).filter(|byte| byte.is_ascii_digit()).collect();
        let chosen = place.index(digits.len());
        *digits.into_iter().nth(chosen).unwrap() = digit;
        if let Ok(pack) = convert(&contents) {
            prop_assert!(pack.verify().is_ok());
        }
    }
}
