//! Many yes/no questions about the same images, in one pass.

use super::prompt::Prompt;
use super::{Cost, Image, Message, Model};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Answers {
    /// For each question, the logit of "Yes" less that of "No".
    pub margins: Vec<f32>,
    pub cost: Cost,
}

impl Model {
    /// Gives the margins that asking each question alone would, but reads the images and any common opening once.
    pub fn ask_yes_no(&self, images: &[Image], questions: &[&str]) -> Result<Answers> {
        let prompts = questions.iter().map(|question| self.prompt(&[Message::about(images, question)]));
        let mut prompts = prompts.collect::<Result<Vec<Prompt>>>()?.into_iter();
        let Some(mut merged) = prompts.next() else {
            return Ok(Answers { margins: Vec::new(), cost: Cost::default() });
        };

        // Each branch keeps at least its last token, whose logits are the answer.
        let common = |other: &Prompt| {
            merged.slots.iter().zip(&other.slots[..other.slots.len() - 1]).take_while(|(a, b)| a == b).count()
        };
        let shared = prompts.as_slice().iter().map(common).fold(merged.slots.len() - 1, usize::min);
        let mut ends = vec![merged.slots.len()];
        for prompt in prompts {
            merged.slots.extend(&prompt.slots[shared..]);
            ends.push(merged.slots.len());
        }
        self.check_fits(merged.slots.len())?;

        let first_token = |word| self.vocabulary.encode(word)?.first().copied().ok_or_else(|| Error::inference(word));
        let (yes, no) = (first_token(" Yes")? as usize, first_token(" No")? as usize);
        let read = self.prefill(merged, shared, &ends)?;
        Ok(Answers { margins: read.logits.iter().map(|logits| logits[yes] - logits[no]).collect(), cost: read.cost })
    }
}
