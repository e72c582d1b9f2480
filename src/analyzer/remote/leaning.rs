//! One request for each question, read from the chances of its first token. A small model's words cannot be trusted,
//! so this is how to ask one.

use watchpost_remote::Failure;

use super::{Inquiry, Remote, Unanswered};
use crate::analyzer::{Reading, Topic};
use crate::record::Work;

/// A shorter token could begin too many words.
const SHORTEST_STEM: usize = 3;

/// The log probability of `word`. One that is not listed is at most as likely as the last that is.
fn chance(word: &str, first_tokens: &[(String, f32)]) -> f32 {
    let word = word.to_lowercase();
    let begins = |token: &str| token == word || (token.len() >= SHORTEST_STEM && word.starts_with(token));
    let listed = first_tokens.iter().filter(|(token, _)| begins(&token.trim().to_lowercase()));
    let least = first_tokens.iter().map(|(_, logprob)| *logprob).fold(0.0, f32::min);
    listed.map(|(_, logprob)| *logprob).fold(least, f32::max)
}

/// With less than this share on yes and no together, the model is saying something else, and their ratio means nothing.
/// The default model, which often prefers a sentence, still gives them 0.08 or more.
const LEAST_ON_ANSWERS: f32 = 0.02;

fn chances(topic: Topic, first_tokens: &[(String, f32)]) -> Result<Vec<f32>, Failure> {
    let chances: Vec<f32> = topic.words().map(|word| chance(word, first_tokens)).collect();
    let listed = first_tokens.iter().filter(|(token, _)| ["yes", "no"].contains(&&*token.trim().to_lowercase()));
    let evades = listed.map(|(_, logprob)| logprob.exp()).sum::<f32>() < LEAST_ON_ANSWERS;
    if evades && matches!(topic, Topic::Is(_) | Topic::Burning) { Err(Failure::Refused) } else { Ok(chances) }
}

impl Remote {
    pub(super) fn ask_leaning(&self, inquiry: &Inquiry, work: &mut Work) -> Result<Reading, Unanswered> {
        let mut logprobs = Vec::new();
        for &topic in inquiry.topics {
            // Few servers let a caller begin the answer.
            let prompt = match inquiry.questions.text(topic) {
                (question, "") => question.into(),
                (question, _) => format!("{question} Answer in one word."),
            };
            work.questions.insert(format!("{}.{}", self.settings.name, topic.name()), prompt.clone());
            let answer = self.send(inquiry, (&prompt, None), work)?;
            logprobs.push(chances(topic, &answer.first_tokens)?);
        }
        Ok(Reading::new(self.witness(), inquiry.topics, logprobs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_has_the_chance_of_its_likeliest_first_token() {
        let tokens = [(" Yes", -0.5), ("yes", -2.0), ("Squ", -3.0), ("N", -4.0), ("The", -9.0)];
        let tokens = tokens.map(|(token, logprob)| (token.to_owned(), logprob));
        assert_eq!(["Yes", "squirrel", "No"].map(|word| chance(word, &tokens)), [-0.5, -3.0, -9.0]);
    }

    #[test]
    fn an_answer_that_is_neither_yes_nor_no_is_a_refusal() {
        let read = |first: &str| chances(Topic::Burning, &[(first.into(), -0.1), ("Sorry".into(), -3.0)]);
        assert_eq!([read("I"), read(" No")], [Err(Failure::Refused), Ok(vec![-3.0, -0.1])]);
    }
}
