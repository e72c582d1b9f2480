//! Why there is no answer.

use std::fmt;

use watchpost_notify::Fault;

/// Shown with `{}`, it holds none of the provider's words, and so is fit for a record. `{:#}` adds them, for a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Unreachable(Fault),
    Status {
        status: u16,
        message: String,
    },
    /// The provider asked for a pause that outlasts the deadline.
    Paused,
    Late,
    Exited {
        status: String,
        message: String,
    },
    Refused,
    Empty,
    CutOff,
    Malformed,
    NoLogprobs,
}

/// Another service's words, without any of the `secrets`, and short enough for a log.
pub(crate) fn quote<'a>(text: &str, secrets: impl Iterator<Item = &'a str>) -> String {
    // A shorter value, such as the 1 of a switch, is no secret.
    let secrets = secrets.map(str::trim).filter(|secret| secret.len() >= 4);
    let text = secrets.fold(text.trim().to_owned(), |text, secret| text.replace(secret, "(hidden)"));
    text.chars().take(300).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

impl Failure {
    /// Whether the same request may well succeed shortly.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Status { status: 408 | 429 | 500.., .. })
    }

    /// Whether it is the service that failed, so that another picture would fare no better.
    pub fn is_outage(&self) -> bool {
        !matches!(self, Self::Refused | Self::Empty | Self::CutOff | Self::Malformed)
    }
}

fn remedy(status: u16) -> &'static str {
    match status {
        300..=399 => "redirects are not followed, so set `url` to the final address",
        401 | 403 => "check its `key`",
        404 | 405 => "check its `url` and `model`",
        429 => "raise its rate limit, or give the camera a `backup`",
        400..=499 => "check that its `model` takes pictures and JSON schemas",
        _ => "see its own log or status page",
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreachable(fault) => write!(out, "{fault}"),
            Self::Status { status, .. } => write!(out, "it answered with status {status} ({})", remedy(*status)),
            Self::Paused => out.write_str("it asked for a pause that outlasts the deadline"),
            Self::Late => out.write_str("it did not answer by the deadline (raise `deadline_s` if it is only slow)"),
            Self::Exited { status, .. } => write!(out, "its command ended with {status}"),
            Self::Refused => out.write_str("it refused to answer"),
            Self::Empty => out.write_str("its answer was empty"),
            Self::CutOff => out.write_str("its answer was cut off (raise `max_tokens`)"),
            Self::Malformed => out.write_str("its answer was not the JSON that was asked for"),
            Self::NoLogprobs => out.write_str("it gave no log probabilities (remove `logprobs`)"),
        }?;
        match self {
            Self::Status { message, .. } | Self::Exited { message, .. } if out.alternate() && !message.is_empty() => {
                write!(out, ": {message}")
            }
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}
