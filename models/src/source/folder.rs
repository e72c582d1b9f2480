//! A Hugging Face folder, as any version of transformers saves it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Order, Source, Stored, open_file};
use crate::pack::Storage;
use crate::{Error, Result};

const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// Each document that a pack holds, and the files that can give it, best first.
const DOCUMENTS: [(&str, &[&str]); 5] = [
    ("config.json", &["config.json"]),
    ("preprocessor_config.json", &["preprocessor_config.json", "processor_config.json"]),
    ("generation_config.json", &["generation_config.json"]),
    ("chat_template.json", &["chat_template.jinja", "chat_template.json", "tokenizer_config.json"]),
    ("tokenizer.json", &["tokenizer.json"]),
];

/// Those of the files at the top of a repository that its model is read from.
pub fn needed_files<'a>(names: &[&'a str]) -> Vec<&'a str> {
    let present = |name: &&str| names.iter().copied().find(|present| present == name);
    let documents = DOCUMENTS.iter().filter_map(|(_, givers)| givers.iter().find_map(present));
    let whole = names.contains(&WEIGHTS);
    let is_weights = |name: &&str| match whole {
        true => *name == WEIGHTS,
        false => *name == INDEX || name.contains("model") && name.ends_with(".safetensors"),
    };
    documents.chain(names.iter().copied().filter(is_weights)).collect()
}

pub(super) fn list(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let entries = fs::read_dir(folder).map_err(Error::file("read", folder))?;
    let names: Vec<String> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    if ![WEIGHTS, INDEX].iter().any(|weights| names.contains(weights)) {
        let remedy = match names.iter().any(|name| name.to_lowercase().ends_with(".gguf")) {
            true => "name its GGUF files with --model and --mmproj",
            false => "give the folder that holds config.json and the weights as safetensors",
        };
        return Err(Error::unusable(folder, format!("it has no {WEIGHTS}, and no {INDEX}; {remedy}")));
    }
    Ok(needed_files(&names).into_iter().map(|name| (name.into(), folder.join(name))).collect())
}

fn read_text(path: &Path) -> Result<String> {
    let ((mut file, length), mut text) = (open_file(path)?, String::new());
    if length > MAX_DOCUMENT_BYTES {
        return Err(Error::unusable(path, format!("it is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20)));
    }
    file.read_to_string(&mut text).map_err(Error::file("read", path))?;
    Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n"))
}

fn parse<T: for<'a> Deserialize<'a>>(path: &Path, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| Error::unusable(path, cause))
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

impl Source {
    pub(super) fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let files = list(folder)?;
        for (document, givers) in DOCUMENTS {
            let Some((giver, path)) = givers.iter().find_map(|giver| files.get_key_value(*giver)) else { continue };
            let text = read_text(path)?;
            let text = match giver.as_str() {
                "chat_template.jinja" => json!({ "chat_template": text }).to_string(),
                "processor_config.json" => parse::<Value>(path, &text)?["image_processor"].to_string(),
                _ => text,
            };
            self.documents.insert(document, text.into());
        }
        let config: Value =
            parse(&folder.join("config.json"), &String::from_utf8_lossy(&self.document("config.json")?))?;
        if config["quantization_config"].is_object() {
            return Err(self.fault("it is quantized for another runtime; use the original weights, or a GGUF pair"));
        }

        let mut shards = vec![WEIGHTS.to_owned()];
        if let Some(path) = files.get(INDEX) {
            shards = parse::<Index>(path, &read_text(path)?)?.weight_map.into_values().collect();
            shards.sort();
            shards.dedup();
        }
        for shard in shards {
            let path =
                files.get(&shard).ok_or_else(|| self.fault(format!("its index names {shard}, which is missing")))?;
            self.add_safetensors(path)?;
        }
        if [&config, &config["text_config"]].iter().any(|config| config["tie_word_embeddings"] == true) {
            self.tie_embeddings();
        }
        Ok(())
    }

    fn add_safetensors(&mut self, path: &Path) -> Result<()> {
        let ((file, length), mut count) = (open_file(path)?, [0; size_of::<u64>()]);
        let cut_short = || Error::unusable(path, "it is cut short or damaged; download it again");
        file.read_exact_at(&mut count, 0).map_err(|_| cut_short())?;
        if &count == b"version " {
            return Err(Error::unusable(path, "it is only a pointer to the weights; run `git lfs pull`"));
        }
        let count = Some(u64::from_le_bytes(count)).filter(|&count| count <= length.min(MAX_DOCUMENT_BYTES));
        let mut header = vec![0; count.ok_or_else(cut_short)? as usize];
        file.read_exact_at(&mut header, size_of::<u64>() as u64).map_err(|_| cut_short())?;
        let start = (size_of::<u64>() + header.len()) as u64;
        // Parsing checks each tensor's place against its shape.
        let index: Metadata = serde_json::from_slice(&header).map_err(|cause| Error::unusable(path, cause))?;
        if index.data_len() as u64 > length - start {
            return Err(cut_short());
        }
        for (name, info) in index.tensors() {
            let storage = match info.dtype {
                Dtype::F32 => Storage::F32,
                Dtype::F16 => Storage::F16,
                Dtype::BF16 => Storage::BF16,
                // Counters from training.
                Dtype::I64 => continue,
                other => {
                    return Err(Error::unusable(path, format!("{name} is stored as {other}, not as F32, F16 or BF16")));
                }
            };
            let Some((&rows, others)) = info.shape.split_first().filter(|_| !info.shape.contains(&0)) else { continue };
            let (offset, columns) = (start + info.data_offsets.0 as u64, others.iter().product());
            self.tensors
                .insert(name, Stored { file: self.opened.len(), offset, storage, rows, columns, order: Order::Same });
        }
        self.opened.push((path.into(), file));
        Ok(())
    }
}
