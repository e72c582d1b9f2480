//! Writing an answer, a token at a time.

use std::ops::ControlFlow;
use std::time::Instant;

use candle_core::Tensor;
use watchpost_kernels::{KvCache, Sight};

use super::grammar::Grammar;
use super::prefill::Branch;
use super::prompt::{Content, Prompt, Slot};
use super::questions::log_total;
use super::recall::Read;
use super::sampling::Sampler;
use super::stops::Stops;
use super::{Cost, Image, Message, Model, Question, Sampling};
use crate::{Error, Result};

/// With no limit given, JSON is brought to a close within so many tokens.
const USUAL_JSON_TOKENS: usize = 1024;

/// A token and its log probability under the model, before any temperature.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenChance {
    pub id: u32,
    pub text: String,
    pub logprob: f32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub chosen: TokenChance,
    pub likeliest: Vec<TokenChance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The model ended its answer, or the caller stopped it.
    Stop,
    Length,
}

impl Finish {
    pub fn name(self) -> &'static str {
        if self == Self::Stop { "stop" } else { "length" }
    }
}

#[derive(Clone, Debug)]
pub struct Completion {
    pub text: String,
    /// Empty unless [`Sampling::top_logprobs`] asked for them.
    pub tokens: Vec<Token>,
    pub finish: Finish,
    pub cost: Cost,
}

impl Model {
    /// Answers `messages`. `on_text` gets the text that each token adds, and an empty one now and then while the
    /// prompt is read. It may stop the answer.
    pub fn generate(
        &self,
        messages: &[Message],
        sampling: &Sampling,
        on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Completion> {
        self.write(self.prompt(messages)?, sampling, on_text)
    }

    /// The likeliest `tokens` after the question's opening.
    pub(crate) fn finish_answer<'a>(
        &self,
        images: &[Image<'a>],
        question: &Question<'a>,
        tokens: usize,
    ) -> Result<String> {
        let sampling = Sampling { max_tokens: Some(tokens), ..Sampling::default() };
        Ok(self.write(self.asking(images, question)?, &sampling, |_| ControlFlow::Continue(()))?.text)
    }

    fn write(
        &self,
        prompt: Prompt,
        sampling: &Sampling,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Completion> {
        let (decoder, length, pause) = (&self.network.text, prompt.slots.len(), &mut || on_text(""));
        let grammar =
            sampling.schema.as_ref().map(|schema| self.vocabulary.grammars(decoder.layout.tokens)?.start(schema));
        let grammar = grammar.transpose()?;
        let mut answer =
            Completion { text: String::new(), tokens: Vec::new(), finish: Finish::Stop, cost: prompt.cost() };
        let Some(tiles) = self.see(&prompt, &mut answer.cost, pause)? else { return Ok(answer) };
        // The last token is read anew, for the state after it.
        let known = self.recall().take_prefix(&prompt.slots[..length - 1], &tiles);
        let mut cache = known.map_or_else(|| decoder.empty_cache(), |known| known.cache);
        let whole = [Branch { shared: 0, end: length }];
        let state = self.prefill((&prompt.slots, &tiles), &whole, &mut cache, &mut answer.cost, pause)?;
        let Some(state) = state else { return Ok(answer) };

        let (_span, began) = (tracing::debug_span!("decode").entered(), Instant::now());
        let pen = Pen { model: self, sampling, grammar, cache: &mut cache, state, position: prompt.next };
        pen.write(&mut answer, on_text)?;
        answer.cost.decode = began.elapsed();
        let tiles = tiles.iter().map(|tile| tile.digest).collect();
        self.recall().keep_prompt(Read { slots: prompt.slots, tiles, cache });
        Ok(answer)
    }

    fn chances(&self, logits: &[f32], chosen: u32, top: usize) -> Result<Token> {
        let log_total = log_total(logits);
        let chance = |id: u32| {
            Ok(TokenChance { id, text: self.vocabulary.spell(id)?, logprob: logits[id as usize] - log_total })
        };
        let likelier_first = |a: &u32, b: &u32| logits[*b as usize].total_cmp(&logits[*a as usize]).then(a.cmp(b));
        let mut ids: Vec<u32> = (0..logits.len() as u32).collect();
        let (likeliest, _, _) = ids.select_nth_unstable_by(top.min(logits.len() - 1), likelier_first);
        likeliest.sort_unstable_by(likelier_first);
        Ok(Token { chosen: chance(chosen)?, likeliest: likeliest.iter().copied().map(chance).collect::<Result<_>>()? })
    }
}

/// Writes on from a prompt that has been read.
struct Pen<'a> {
    model: &'a Model,
    sampling: &'a Sampling,
    grammar: Option<Grammar<'a>>,
    cache: &'a mut [KvCache],
    /// After the last token that was read, and the position of the next.
    state: Tensor,
    position: usize,
}

impl Pen<'_> {
    fn read(&mut self, ids: &[u32]) -> Result<()> {
        let (Model { network, cpu, .. }, known) = (self.model, self.cache[0].tokens());
        let slot = |(&id, position)| Slot { content: Content::Token(id), position: [position; 3] };
        let tokens = self.model.embed(&ids.iter().zip(self.position..).map(slot).collect::<Vec<_>>(), &[])?;
        let sights: Vec<Sight> = (0..ids.len()).map(|row| Sight { row, shared: 0, own: 0..known + row + 1 }).collect();
        let state = network.text.forward(cpu, self.cache, tokens, &sights, &sights[ids.len() - 1..])?;
        self.state = state.ok_or_else(|| Error::inference("the decoder gave no state"))?;
        self.position += ids.len();
        Ok(())
    }

    /// `logits`, less the tokens that may not come next.
    fn allowed(&mut self, mut logits: Vec<f32>, written: &[u32], left: usize) -> Result<Vec<f32>> {
        if let Some(grammar) = &mut self.grammar {
            grammar.restrict(&mut logits, written, left)?;
        } else if self.sampling.ignore_eos {
            for &end in &self.model.vocabulary.ends {
                logits.get_mut(end as usize).into_iter().for_each(|logit| *logit = f32::NEG_INFINITY);
            }
        }
        Ok(logits)
    }

    fn write(mut self, answer: &mut Completion, mut on_text: impl FnMut(&str) -> ControlFlow<()>) -> Result<()> {
        let (model, sampling) = (self.model, self.sampling);
        let usual = if self.grammar.is_some() { USUAL_JSON_TOKENS } else { usize::MAX };
        let limit = sampling.max_tokens.unwrap_or(usual).clamp(1, model.context() - answer.cost.input_tokens);
        let (mut sampler, mut stops) = (Sampler::new(sampling), Stops::new(&sampling.stop));
        let (mut text_of, mut written, mut begun) = (model.vocabulary.text_stream(), Vec::new(), false);
        answer.finish = loop {
            let (first, logits) = (written.len(), model.network.text.logits(&model.cpu, &self.state)?);
            let id = sampler.choose(self.allowed(logits.clone(), &written, limit - first)?, &written)?;
            written.push(id);
            if model.vocabulary.ends.contains(&id) {
                break Finish::Stop;
            }
            if let Some(top) = sampling.top_logprobs {
                answer.tokens.push(model.chances(&logits, id, top)?);
            }
            if let Some(grammar) = &mut self.grammar {
                written.extend(grammar.advance(id, sampling.top_logprobs.is_none())?);
            }
            let whole = written.len() <= limit && self.grammar.as_ref().is_some_and(Grammar::is_whole);
            written.truncate(limit);
            let text = written[first..].iter().map(|&id| text_of(id)).collect::<Result<String>>()?;
            // Where the template ends in a colon, answers begin with a space.
            let text = if begun { &text } else { text.trim_start() };
            begun |= !text.is_empty();
            let (text, stopped) = stops.pass(text);
            answer.text += &text;
            if on_text(&text).is_break() || stopped || whole {
                break Finish::Stop;
            } else if written.len() >= limit {
                break Finish::Length;
            }
            self.read(&written[first..])?;
        };
        answer.cost.output_tokens = written.len();
        let rest = stops.rest();
        if !rest.is_empty() {
            answer.text += &rest;
            let _ = on_text(&rest);
        }
        Ok(())
    }
}
