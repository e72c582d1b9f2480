//! Many closed questions about the same images, in one pass.

use std::ops::ControlFlow;

use super::prefill::{Branch, timed};
use super::prompt::Prompt;
use super::{Cost, Image, Message, Model};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub text: &'a str,
    /// How the answer begins, or nothing.
    pub opening: &'a str,
    /// What may come next. Words are told apart by their first tokens.
    pub words: &'a [&'a str],
}

impl<'a> Question<'a> {
    pub fn yes_no(text: &'a str) -> Self {
        Self { text, opening: "", words: &["Yes", "No"] }
    }
}

#[derive(Clone, Debug)]
pub struct Answers {
    /// For each question, the log probability of each of its words, given that one of them comes next.
    pub logprobs: Vec<Vec<f32>>,
    pub cost: Cost,
}

impl Model {
    /// The tokens of `text`, where it comes next after `prompt`.
    fn following(&self, prompt: &Prompt, text: &str) -> Result<Vec<u32>> {
        self.vocabulary.encode(&format!("{}{text}", if prompt.mid_line { " " } else { "" }))
    }

    /// The prompt for one question, with its answer begun.
    pub(super) fn asking<'a>(&self, images: &[Image<'a>], question: &Question<'a>) -> Result<Prompt<'a>> {
        let mut prompt = self.prompt(&[Message::about(images, question.text)])?;
        if prompt.thinks {
            prompt.push_tokens(self.vocabulary.encode("\n</think>\n\n")?);
        }
        if !question.opening.is_empty() {
            prompt.push_tokens(self.following(&prompt, question.opening)?);
            prompt.mid_line = true;
        }
        self.check_fits(prompt.slots.len()).map(|()| prompt)
    }

    /// Gives what asking each question alone would, but reads the images once, and whatever else each has in
    /// common with the first.
    pub fn weigh<'a>(&self, images: &[Image<'a>], questions: &[Question<'a>]) -> Result<Answers> {
        let prompts = questions.iter().map(|question| self.asking(images, question)).collect::<Result<Vec<_>>>()?;
        let first_tokens = |(question, prompt): (&Question, &Prompt)| {
            let first = |word: &&str| {
                self.following(prompt, word)?
                    .first()
                    .map(|&id| id as usize)
                    .ok_or_else(|| Error::inference(format!("{word:?} has no token")))
            };
            question.words.iter().map(first).collect()
        };
        let words: Vec<Vec<usize>> = questions.iter().zip(&prompts).map(first_tokens).collect::<Result<_>>()?;
        let mut prompts = prompts.into_iter();
        let Some(mut merged) = prompts.next() else {
            return Ok(Answers { logprobs: Vec::new(), cost: Cost::default() });
        };

        let mut branches = vec![Branch { shared: 0, end: merged.slots.len() }];
        for Prompt { slots, .. } in prompts {
            // Each keeps at least its last token, whose logits are the answer.
            let trunk = &merged.slots[..branches[0].end];
            let shared = trunk.iter().zip(&slots[..slots.len() - 1]).take_while(|(a, b)| a == b).count();
            merged.slots.extend(&slots[shared..]);
            branches.push(Branch { shared, end: merged.slots.len() });
        }
        self.check_fits(merged.slots.len())?;
        self.recall().leave_room(self.context() - merged.slots.len());

        let (text, mut cost, pause) = (&self.network.text, merged.cost(), &mut || ControlFlow::Continue(()));
        let tiles = self.see(&merged, &mut cost, pause)?.unwrap_or_default();
        let states = self.prefill((&merged.slots, &tiles), &branches, &mut text.empty_cache(), &mut cost, pause)?;
        let states = states.ok_or_else(|| Error::inference("the decoder gave no state"))?;
        let logits = timed(&mut cost.prefill, || text.logits_of(&self.cpu, &states, &words.concat()))?;
        let mut first = 0;
        let weigh = |(ids, logits): (&Vec<usize>, Vec<f32>)| {
            let own = &logits[first..first + ids.len()];
            first += ids.len();
            let total = log_total(own);
            own.iter().map(|logit| logit - total).collect()
        };
        Ok(Answers { logprobs: words.iter().zip(logits).map(weigh).collect(), cost })
    }
}

/// What turns `logits` into log probabilities, when taken from each.
pub(super) fn log_total(logits: &[f32]) -> f32 {
    let peak = logits.iter().copied().fold(f32::MIN, f32::max);
    peak + logits.iter().map(|logit| f64::from((logit - peak).exp())).sum::<f64>().ln() as f32
}
