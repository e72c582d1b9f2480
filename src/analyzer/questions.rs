//! The model's words cannot be trusted, but how far it leans toward "Yes" can. So it is only asked yes/no questions.

use std::collections::BTreeMap;

use watchpost_kernels::pixels::{Picture, Rect};
use watchpost_models::{Cost, Detail, Image, Model};

use crate::kind::Kind;

/// Changes with any question, since calibrations are fitted to the exact words.
pub const PROMPT_REVISION: u32 = 1;

/// For each kind that was asked about, the logit of "Yes" less that of "No".
pub type Margins = BTreeMap<Kind, f32>;

pub fn question(kind: Kind) -> String {
    let subject = match kind {
        Kind::Fire => "fire or smoke",
        Kind::Fall => "a person lying on the floor",
        Kind::Person => "a person",
        Kind::Package => "a package or cardboard box",
        Kind::Vehicle => "a car or truck",
        Kind::Dog => "a dog",
        Kind::Cat => "a cat",
        Kind::Wildlife => "a wild animal",
        Kind::Animal => "an animal",
    };
    format!("Is there {subject} in this image? Answer yes or no.")
}

/// Asks about `kinds` in one part of a picture, shown as one tile.
pub fn look(model: &Model, picture: Picture, crop: Rect, kinds: &[Kind]) -> watchpost_models::Result<(Margins, Cost)> {
    let questions: Vec<String> = kinds.iter().copied().map(question).collect();
    let questions: Vec<_> = questions.iter().map(|text| watchpost_models::Question::yes_no(text)).collect();
    let answers = model.weigh(&[Image { picture, crop, detail: Detail::Low }], &questions)?;
    Ok((kinds.iter().copied().zip(answers.logprobs.iter().map(|pair| pair[0] - pair[1])).collect(), answers.cost))
}
