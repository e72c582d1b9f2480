//! Many closed questions about the same images, in one pass.

use super::prefill::Branch;
use super::prompt::{Prompt, Slot};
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
    /// For each question, the log probability of each of its words.
    pub logprobs: Vec<Vec<f32>>,
    pub cost: Cost,
}

impl Model {
    /// Gives what asking each question alone would, but reads the images once, and whatever else each has in
    /// common with the first.
    pub fn weigh<'a>(&self, images: &[Image<'a>], questions: &[Question<'a>]) -> Result<Answers> {
        let spaced = |text: &str| self.vocabulary.encode(&format!(" {text}"));
        let prompt = |question: &Question<'a>| {
            let mut prompt = self.prompt(&[Message::about(images, question.text)])?;
            if !question.opening.is_empty() {
                prompt.slots.extend(spaced(question.opening)?.into_iter().map(Slot::Token));
            }
            Ok(prompt)
        };
        let mut prompts = questions.iter().map(prompt).collect::<Result<Vec<Prompt>>>()?.into_iter();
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

        let read = self.prefill(merged, &branches)?;
        let weigh = |(question, logits): (&Question, &Vec<f32>)| {
            let total = log_total(logits);
            let logprob = |word: &&str| {
                let logit = spaced(word)?.first().and_then(|&id| logits.get(id as usize));
                logit.map(|logit| logit - total).ok_or_else(|| Error::inference(format!("{word:?} has no token")))
            };
            question.words.iter().map(logprob).collect()
        };
        Ok(Answers { logprobs: questions.iter().zip(&read.logits).map(weigh).collect::<Result<_>>()?, cost: read.cost })
    }
}

/// What turns `logits` into log probabilities, when taken from each.
pub(super) fn log_total(logits: &[f32]) -> f32 {
    let peak = logits.iter().copied().fold(f32::MIN, f32::max);
    peak + logits.iter().map(|logit| f64::from((logit - peak).exp())).sum::<f64>().ln() as f32
}
