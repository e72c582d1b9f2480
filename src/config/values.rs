//! Values that are checked as they are read, so that a mistake is named with its line.

use std::time::Duration;

use serde::Deserialize;

use crate::wording::word_count;

fn up_to(value: f64, most: f64, unit: &str) -> Result<f64, String> {
    if (0.0..=most).contains(&value) { Ok(value) } else { Err(format!("{value} is not from 0 to {most}{unit}")) }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Sensitivity(pub f32);

impl TryFrom<f64> for Sensitivity {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        up_to(value, 1.0, "").map(|share| Self(share as f32))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        up_to(value, 86_400.0, " seconds").map(|seconds| Self(Duration::from_secs_f64(seconds)))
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

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Days(pub Duration);

impl TryFrom<f64> for Days {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        up_to(value, 36_500.0, " days").map(|days| Self(Duration::from_secs_f64(days * 86_400.0)))
    }
}

/// Held in bytes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Gigabytes(pub u64);

impl TryFrom<f64> for Gigabytes {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        up_to(value, 100_000.0, " GB").map(|gigabytes| Self((gigabytes * 1e9) as u64))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        up_to(value, 1_000_000.0, " dollars").map(Self)
    }
}
