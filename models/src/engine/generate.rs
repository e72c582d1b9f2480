//! Writing an answer, a token at a time.

use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::time::Instant;

use candle_core::{Device, Tensor};
use candle_transformers::generation::LogitsProcessor;
use watchpost_kernels::Sight;

use super::prefill::Branch;
use super::prompt::{Content, Prompt, Slot};
use super::questions::log_total;
use super::recall::Read;
use super::{Cost, Image, Message, Model, Question};
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Sampling {
    /// None runs until the answer or the context ends.
    pub max_tokens: Option<usize>,
    /// Zero always takes the likeliest token.
    pub temperature: f64,
    pub top_p: Option<f64>,
    /// None draws a new one.
    pub seed: Option<u64>,
    /// Never choose the token that ends the answer.
    pub ignore_eos: bool,
    /// Report each token's log probability, and those of this many of the likeliest.
    pub top_logprobs: Option<usize>,
}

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
        let (length, next) = (prompt.slots.len(), prompt.next);
        let limit = sampling.max_tokens.unwrap_or(usize::MAX).min(self.context() - length);
        let (decoder, mut cost, pause) = (&self.network.text, prompt.cost(), &mut || on_text(""));
        let unanswered = |cost| Completion { text: String::new(), tokens: Vec::new(), finish: Finish::Stop, cost };
        let Some(tiles) = self.see(&prompt, &mut cost, pause)? else { return Ok(unanswered(cost)) };
        // The last token is read anew, for the state after it.
        let known = self.recall().take_prefix(&prompt.slots[..length - 1], &tiles);
        let mut cache = known.map_or_else(|| decoder.empty_cache(), |known| known.cache);
        let whole = [Branch { shared: 0, end: length }];
        let mut state = self.prefill((&prompt.slots, &tiles), &whole, &mut cache, &mut cost, pause)?;
        if state.is_none() {
            return Ok(unanswered(cost));
        }

        let _span = tracing::debug_span!("decode").entered();
        let began = Instant::now();
        let seed = sampling.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        // The sampler reads a share of zero as no limit, where it should leave only the likeliest token.
        let top_p = sampling.top_p.map(|share| share.max(f64::from(f32::EPSILON)));
        let mut sampler = LogitsProcessor::new(seed, Some(sampling.temperature), top_p);
        let mut text_of = self.vocabulary.text_stream();
        let mut answer = Completion { finish: Finish::Length, ..unanswered(cost) };
        for count in 1..=limit {
            let last = state.take().ok_or_else(|| Error::inference("the decoder gave no state"))?;
            let scores = decoder.logits(&self.cpu, &last)?;
            let mut allowed = scores.clone();
            for &end in self.vocabulary.ends.iter().filter(|&&end| sampling.ignore_eos && (end as usize) < scores.len())
            {
                allowed[end as usize] = f32::NEG_INFINITY;
            }
            let id = sampler.sample(&Tensor::from_vec(allowed, scores.len(), &Device::Cpu)?)?;
            answer.cost.output_tokens = count;
            if self.vocabulary.ends.contains(&id) {
                answer.finish = Finish::Stop;
                break;
            }
            if let Some(top) = sampling.top_logprobs {
                answer.tokens.push(self.chances(&scores, id, top)?);
            }
            let text = text_of(id)?;
            // Where the template ends in a colon, answers begin with a space.
            let text = if answer.text.is_empty() { text.trim_start() } else { &text };
            answer.text += text;
            if on_text(text).is_break() {
                answer.finish = Finish::Stop;
                break;
            }
            if count < limit {
                let token =
                    self.embed(&[Slot { content: Content::Token(id), position: [next + count - 1; 3] }], &[])?;
                let sight = [Sight { row: 0, shared: 0, own: 0..length + count }];
                state = decoder.forward(&self.cpu, &mut cache, token, &sight, &sight)?;
            }
        }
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
