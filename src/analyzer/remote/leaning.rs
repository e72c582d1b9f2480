//! One request for each question, read from the chances of its first token. A small model's words cannot be trusted,
//! so this is how to ask one.

use super::{Inquiry, Remote, Unanswered};
use crate::analyzer::Reading;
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
            logprobs.push(topic.words().map(|word| chance(word, &answer.first_tokens)).collect());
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
}
