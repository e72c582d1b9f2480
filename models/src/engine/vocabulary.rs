//! The tokenizer and the chat template.

use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use tokenizers::Tokenizer;

use super::grammar::Grammars;
use crate::pack::{Part, Weights};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Template {
    chat_template: String,
}

#[derive(Deserialize)]
struct Generation {
    eos_token_id: Ids,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Ids {
    One(u32),
    Several(Vec<u32>),
}

/// A template is a program from the model's file. This many steps render the longest conversation, and end a loop.
const TEMPLATE_FUEL: u64 = 10_000_000;

pub struct Vocabulary {
    /// Reads special tokens as plain text, so nothing that a user writes can become one.
    tokenizer: Arc<Tokenizer>,
    /// Made when first needed, as it takes time and memory.
    grammars: OnceLock<Grammars>,
    special: Vec<(String, u32)>,
    templates: minijinja::Environment<'static>,
    /// The tokens that end an answer.
    pub ends: Vec<u32>,
}

impl Vocabulary {
    pub fn assemble(weights: &mut dyn Weights) -> Result<Self> {
        let tokenizer = Tokenizer::from_bytes(weights.file(Part::Tokenizer, "tokenizer.json")?);
        let mut tokenizer = tokenizer.map_err(|cause| weights.fault(format!("tokenizer.json: {cause}")))?;
        tokenizer.set_encode_special_tokens(true);
        // A tokenizer saved after training may still cut or pad what it is given.
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::inference)?;
        let added = tokenizer
            .get_added_tokens_decoder()
            .into_iter()
            .filter(|(_, token)| token.special && !token.content.is_empty());
        let special = added.map(|(id, token)| (token.content, id)).collect();

        let Template { chat_template } = weights.json(Part::Tokenizer, "chat_template.json")?;
        let mut templates = minijinja::Environment::new();
        // As transformers renders them.
        templates.set_trim_blocks(true);
        templates.set_lstrip_blocks(true);
        templates.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        templates.add_function("raise_exception", |cause: String| {
            Err::<(), _>(minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, cause))
        });
        templates.set_fuel(Some(TEMPLATE_FUEL));
        templates
            .add_template_owned("chat", chat_template)
            .map_err(|cause| weights.fault(format!("its chat template: {cause}")))?;
        let Generation { eos_token_id } = weights.json(Part::Tokenizer, "generation_config.json")?;
        let ends = match eos_token_id {
            Ids::One(id) => vec![id],
            Ids::Several(ids) => ids,
        };
        Ok(Self { tokenizer: tokenizer.into(), grammars: OnceLock::new(), special, templates, ends })
    }

    /// For a model with so many `tokens`.
    pub(super) fn grammars(&self, tokens: usize) -> Result<&Grammars> {
        if let Some(grammars) = self.grammars.get() {
            return Ok(grammars);
        }
        let grammars = Grammars::new(self.tokenizer.clone(), tokens, &self.ends)?;
        Ok(self.grammars.get_or_init(|| grammars))
    }

    pub fn render(&self, messages: &serde_json::Value) -> Result<String> {
        let context = minijinja::context! { messages, add_generation_prompt => true };
        self.templates.get_template("chat").and_then(|chat| chat.render(context)).map_err(Error::inference)
    }

    /// The first special token in `markup`: the text before it, the token and its id, and the text after.
    pub fn split_special<'a>(&self, markup: &'a str) -> Option<(&'a str, (&str, u32), &'a str)> {
        let found = self.special.iter().filter_map(|(token, id)| Some((markup.find(token)?, token.as_str(), *id)));
        let (start, token, id) = found.min_by_key(|&(start, token, _)| (start, std::cmp::Reverse(token.len())))?;
        Some((&markup[..start], (token, id), &markup[start + token.len()..]))
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, false).map_err(Error::inference)?.get_ids().to_vec())
    }

    /// The text of one token, special or not.
    pub fn spell(&self, id: u32) -> Result<String> {
        self.tokenizer.decode(&[id], false).map_err(Error::inference)
    }

    /// Turns tokens into text as they come, holding back the bytes of an unfinished character.
    pub fn text_stream(&self) -> impl FnMut(u32) -> Result<String> {
        let mut stream = self.tokenizer.decode_stream(true);
        move |id| Ok(stream.step(id).map_err(Error::inference)?.unwrap_or_default())
    }
}
