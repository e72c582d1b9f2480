//! Holds an answer to a JSON schema, and brings it to a close when it loops or its tokens run short.

use std::collections::HashMap;
use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{SimpleVob, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{JsonCompileOptions, Matcher, ParserFactory};
use serde_json::{Map, Value};
use tokenizers::{DecoderWrapper, Tokenizer};

use crate::{Error, Result};

/// A longer way to the end than this is not looked for.
const LONGEST_CLOSE: usize = 512;
/// While there are tokens to spare, the way to the end is measured only this often.
const MEASURE_EVERY: usize = 16;
/// A loop is a run of at least this many tokens that repeats itself three times or more.
const LOOP_TOKENS: usize = 24;
const LONGEST_PERIOD: usize = 64;

struct Spelling {
    trie: TokTrie,
    tokenizer: Arc<Tokenizer>,
}

impl TokenizerEnv for Spelling {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let encode = |text: &str| self.tokenizer.encode_fast(text, false).map(|tokens| tokens.get_ids().to_vec());
        self.trie.tokenize_with_greedy_fallback(bytes, |text| encode(text).unwrap_or_default())
    }
}

/// A byte-level tokenizer writes each printable byte as itself, and the others as the letters from U+0100 on.
fn bytes_by_letter() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=255).partition(|byte| matches!(byte, 33..=126 | 161..=172 | 174..=255));
    printable.into_iter().map(|byte| (char::from(byte), byte)).chain(('\u{100}'..).zip(others)).collect()
}

/// What every grammar for one vocabulary shares.
pub(super) struct Grammars(ParserFactory);

impl Grammars {
    /// `tokens` is the number of the model's logits.
    pub fn new(tokenizer: Arc<Tokenizer>, tokens: usize, ends: &[u32]) -> Result<Self> {
        let ends: Vec<u32> = ends.iter().copied().filter(|&end| (end as usize) < tokens).collect();
        let (Some(DecoderWrapper::ByteLevel(_)), Some(&end)) = (tokenizer.get_decoder(), ends.first()) else {
            return Err(Error::Request("this model's tokenizer cannot be held to JSON".into()));
        };
        let (letters, added) = (bytes_by_letter(), tokenizer.get_added_tokens_decoder());
        let bytes = |id: u32| match added.get(&id) {
            Some(token) => Some([&[TokTrie::SPECIAL_TOKEN_MARKER], token.content.as_bytes()].concat()),
            None => tokenizer.id_to_token(id)?.chars().map(|letter| letters.get(&letter).copied()).collect(),
        };
        let words: Vec<Vec<u8>> = (0..tokens as u32).map(|id| bytes(id).unwrap_or_default()).collect();
        let trie = TokTrie::from(&TokRxInfo::new(tokens as u32, end), &words).with_eos_tokens(&ends);
        let mut factory =
            ParserFactory::new_simple(&(Arc::new(Spelling { trie, tokenizer }) as _)).map_err(Error::inference)?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }

    pub fn start(&self, schema: &Map<String, Value>) -> Result<Grammar<'_>> {
        let compile = |mut schema| {
            // Free white space would let a small model write nothing else.
            let (item_separator, key_separator) = (", ".into(), ": ".into());
            JsonCompileOptions { item_separator, key_separator, whitespace_flexible: false, ..Default::default() }
                .apply_to(&mut schema);
            self.0.create_parser(TopLevelGrammar::from_json_schema(schema))
        };
        let mut closed = schema.clone().into();
        close_objects(&mut closed);
        // Objects that a schema merges cannot each be closed.
        let parser = compile(closed).or_else(|_| compile(schema.clone().into())).map_err(unusable)?;
        let place =
            Place { matcher: Matcher::new(Ok(parser)), trie: self.0.tok_env().tok_trie(), within: Within::Structure };
        Ok(Grammar { place, to_close: 0, next_measure: 0, closing: false, stuck: false })
    }
}

/// Allows no keys besides those that an object lists, unless it says so. A small model would make up more for ever.
fn close_objects(schema: &mut Value) {
    if schema["type"] == "object" && schema["properties"].is_object() && schema["additionalProperties"].is_null() {
        schema["additionalProperties"] = false.into();
    }
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(close_objects)
            }
            ("anyOf" | "prefixItems", Value::Array(listed)) => listed.iter_mut().for_each(close_objects),
            ("items" | "additionalProperties", inner) => close_objects(inner),
            _ => {}
        }
    }
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::Request(format!("its schema cannot be followed: {:.300}", format!("{cause:#}").replace('\n', " ")))
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Structure,
    String,
    Escape,
}

/// A place in a JSON document.
struct Place<'a> {
    matcher: Matcher,
    trie: &'a TokTrie,
    within: Within,
}

impl Place<'_> {
    fn take(&mut self, ids: &[u32]) -> Result<()> {
        for byte in ids.iter().flat_map(|&id| self.trie.token(id)) {
            self.within = match (self.within, byte) {
                (Within::Structure, b'"') | (Within::Escape, _) => Within::String,
                (Within::String, b'"') => Within::Structure,
                (Within::String, b'\\') => Within::Escape,
                (within, _) => within,
            };
        }
        self.matcher.consume_tokens(ids).map_err(unusable)
    }

    /// Takes the tokens that alone can come next, such as those of a key, and gives them.
    fn take_forced(&mut self) -> Result<Vec<u32>> {
        let forced = if self.matcher.is_stopped() { Vec::new() } else { self.matcher.compute_ff_tokens() };
        if !forced.is_empty() {
            self.take(&forced)?;
        }
        Ok(forced)
    }

    fn first_of(&self, bytes: &[u8], allowed: &SimpleVob) -> Option<u32> {
        bytes.iter().filter_map(|&byte| self.trie.token_id(&[byte])).find(|&id| allowed.is_allowed(id))
    }

    /// The token that ends what is being written, if it may end here.
    fn closer(&self, allowed: &SimpleVob) -> Option<u32> {
        match self.within {
            _ if allowed.is_allowed(self.trie.eos_token()) => Some(self.trie.eos_token()),
            Within::Structure => self.first_of(b"]},", allowed),
            Within::String => self.first_of(b"\"", allowed),
            Within::Escape => self.first_of(b"n", allowed),
        }
    }

    /// The tokens that it takes to close everything, counting one for each letter that a string must still have.
    fn distance_to_end(&self) -> Result<usize> {
        let (mut trial, mut tokens) = (Place { matcher: self.matcher.deep_clone(), ..*self }, 0);
        while tokens < LONGEST_CLOSE && !trial.matcher.is_stopped() {
            let allowed = trial.matcher.compute_mask().map_err(unusable)?;
            let next = trial.closer(&allowed).or_else(|| trial.first_of(b"a0", &allowed));
            let Some(id) = next.or_else(|| Some(allowed.first_bit_set()? as u32)) else { break };
            trial.take(&[id])?;
            tokens += 1 + trial.take_forced()?.len();
        }
        Ok(tokens)
    }
}

fn loops(written: &[u32]) -> bool {
    (1..=LONGEST_PERIOD).any(|period| {
        let run = written.len().checked_sub(LOOP_TOKENS.max(3 * period)).map(|start| &written[start..]);
        run.is_some_and(|run| run[period..] == run[..run.len() - period])
    })
}

pub(super) struct Grammar<'a> {
    place: Place<'a>,
    to_close: usize,
    /// In tokens written.
    next_measure: usize,
    closing: bool,
    /// From a loop until the end of its string.
    stuck: bool,
}

impl Grammar<'_> {
    /// Rules out the tokens that cannot come next. The answer may have `left` more.
    pub fn restrict(&mut self, logits: &mut [f32], written: &[u32], left: usize) -> Result<()> {
        let near = left <= 2 * (self.to_close + MEASURE_EVERY);
        if !self.closing && left <= 2 * LONGEST_CLOSE && (near || written.len() >= self.next_measure) {
            (self.to_close, self.next_measure) = (self.place.distance_to_end()?, written.len() + MEASURE_EVERY);
            // One more token can open a value that must then be filled.
            self.closing = left <= self.to_close + self.to_close / 4 + MEASURE_EVERY / 2;
        }
        let allowed = self.place.matcher.compute_mask().map_err(unusable)?;
        self.stuck = loops(written) || (self.stuck && self.place.within != Within::Structure);
        let only = self.place.closer(&allowed).filter(|_| self.closing || self.stuck);
        // A token such as `{"` leaves no chance to close what it opens.
        let digs = |id| self.place.trie.token(id).iter().rev().skip(1).any(|byte| b"{[".contains(byte));
        let shallow = self.closing && self.place.within == Within::Structure && allowed.iter().any(|id| !digs(id));
        for (id, logit) in (0..).zip(logits) {
            if !allowed.is_allowed(id) || only.is_some_and(|only| only != id) || (shallow && digs(id)) {
                *logit = f32::NEG_INFINITY;
            }
        }
        Ok(())
    }

    /// Takes the token that was chosen. With `skip`, gives those that must follow it, so that one pass reads them all.
    pub fn advance(&mut self, id: u32, skip: bool) -> Result<Vec<u32>> {
        self.place.take(&[id])?;
        if skip { self.place.take_forced() } else { Ok(Vec::new()) }
    }

    pub fn is_whole(&self) -> bool {
        self.place.matcher.is_stopped() && !self.place.matcher.is_error()
    }
}
