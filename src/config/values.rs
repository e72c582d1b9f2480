//! Values that are checked as they are read, so that a mistake is named with its line.

use std::time::Duration;

use serde::Deserialize;

use crate::wording::word_count;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f32")]
pub struct Sensitivity(pub f32);

impl TryFrom<f32> for Sensitivity {
    type Error = String;

    fn try_from(value: f32) -> Result<Self, String> {
        if (0.0..=1.0).contains(&value) { Ok(Self(value)) } else { Err(format!("{value} is not from 0 to 1")) }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        if (0.0..=86_400.0).contains(&value) {
            Ok(Self(Duration::from_secs_f64(value)))
        } else {
            Err(format!("{value} is not from 0 to 86400 seconds"))
        }
    }
}

/// At most `WORDS` words, on one line.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Phrase<const WORDS: usize>(pub String);

impl<const WORDS: usize> TryFrom<String> for Phrase<WORDS> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (1..=WORDS).contains(&word_count(&text)) && text.len() <= 24 * WORDS {
            true => Ok(Self(text.split_whitespace().collect::<Vec<_>>().join(" "))),
            false => Err(format!("this must be 1 to {WORDS} words, in at most {} bytes", 24 * WORDS)),
        }
    }
}
