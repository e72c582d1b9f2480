//! The tokenizer and the chat template that a GGUF file holds.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Gguf;
use crate::Result;

const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;
const QWEN_SPLIT: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

impl Gguf {
    pub(super) fn tokenizer_documents(&self) -> Result<[(&'static str, Value); 3]> {
        let bytes = |split: bool| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": split });
        // The file gives only a name for the way that text is split. These are the originals of those names.
        let (normalizer, splitters, ends) = match (self.get("tokenizer.ggml.model")?, self.get("tokenizer.ggml.pre")?) {
            ("gpt2", "smollm") => (
                json!(null),
                [json!({ "type": "Digits", "individual_digits": true }), bytes(true)],
                &["<end_of_utterance>"][..],
            ),
            ("gpt2", "qwen2") => {
                let split = json!({ "type": "Split", "pattern": { "Regex": QWEN_SPLIT }, "behavior": "Isolated", "invert": false });
                (json!({ "type": "NFC" }), [split, bytes(false)], &["<|im_end|>", "<|endoftext|>"][..])
            }
            (kind, name) => {
                return Err(
                    self.fault(format!("its tokenizer is {kind:.40} as {name:.40} uses it, which is not supported"))
                );
            }
        };
        let (tokens, kinds): (Vec<&str>, Vec<i64>) =
            (self.get("tokenizer.ggml.tokens")?, self.get("tokenizer.ggml.token_type")?);
        let added = (0u32..).zip(&tokens).zip(kinds).filter(|(_, kind)| matches!(*kind, CONTROL | USER_DEFINED));
        let added = added.map(|((id, content), kind)| {
            json!({
                "id": id, "content": content, "special": kind == CONTROL,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        });
        let vocab: BTreeMap<&str, u32> = tokens.iter().copied().zip(0..).collect();
        let merges: Vec<&str> = self.get("tokenizer.ggml.merges")?;
        // The tokenizer's library takes it on trust that a merge makes a token.
        if let Some(merge) = merges.iter().find(|merge| !vocab.contains_key(merge.replace(' ', "").as_str())) {
            return Err(self.fault(format!("it is damaged: its tokenizer merges \"{merge:.40}\" into no token")));
        }
        let mut ends: Vec<u32> = ends.iter().filter_map(|end| vocab.get(end)).copied().collect();
        ends.push(self.get("tokenizer.ggml.eos_token_id")?);
        let tokenizer = json!({
            "version": "1.0", "added_tokens": added.collect::<Vec<_>>(), "normalizer": normalizer,
            "pre_tokenizer": { "type": "Sequence", "pretokenizers": splitters }, "decoder": bytes(false),
            "model": { "type": "BPE", "vocab": vocab, "merges": merges },
        });
        Ok([
            ("tokenizer.json", tokenizer),
            ("chat_template.json", json!({ "chat_template": self.get::<&str>("tokenizer.chat_template")? })),
            ("generation_config.json", json!({ "eos_token_id": ends })),
        ])
    }
}
