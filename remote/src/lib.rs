//! Asks a model in another process about one picture. It knows the providers' formats, and nothing of cameras.

mod api;
mod command;
mod failure;
mod gemini_cli;
mod http;

use std::time::{Duration, Instant};

pub use api::Api;
pub use command::{Command, Dialect};
pub use failure::Failure;
pub use http::Http;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use watchpost_notify::Fault;

/// The most that is read of a reply.
const MAX_REPLY_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    #[default]
    #[serde(alias = "Low", alias = "LOW")]
    Low,
    #[serde(alias = "High", alias = "HIGH")]
    High,
}

pub struct Request<'a> {
    pub model: &'a str,
    pub jpeg: &'a [u8],
    pub detail: Detail,
    pub prompt: &'a str,
    /// What the answer must fit. With none, the chances of its first token are asked for, as only [`Api::OpenAi`] can.
    pub schema: Option<&'a Value>,
    pub max_tokens: u32,
}

#[derive(Debug, Default)]
pub struct Answer {
    pub text: String,
    /// The likeliest first tokens, with their log probabilities.
    pub first_tokens: Vec<(String, f32)>,
}

/// Tokens, as the provider bills them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// Zero unless the provider counts them apart.
    pub visual: u32,
    /// With the visual and the cached ones.
    pub input: u32,
    /// With those spent on thinking.
    pub output: u32,
}

/// What a request took, whether or not it was answered.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    /// None if the provider did not say.
    pub usage: Option<Usage>,
    /// Whether the provider may have done the work, and so may bill for it.
    pub billable: bool,
    /// As the provider names them.
    pub model: Option<String>,
    pub region: Option<String>,
    pub tries: u32,
    pub rate_limits: u32,
    pub bytes_sent: usize,
    /// From the start of each try until its last byte was handed to the system.
    pub upload: Duration,
    /// Of the tries that were followed by another.
    pub setbacks: Vec<Failure>,
}

pub enum Provider {
    Http(Box<Http>),
    Command(Command),
}

impl Provider {
    /// Returns by the `deadline`.
    pub fn ask(&self, request: &Request, deadline: Instant) -> (Result<Answer, Failure>, Receipt) {
        let mut receipt = Receipt::default();
        let answer = match self {
            _ if Instant::now() >= deadline => Err(Failure::Late),
            Self::Http(http) => http.ask(request, deadline, &mut receipt),
            Self::Command(command) => command.ask(request, deadline, &mut receipt),
        };
        let answer = answer.and_then(|answer| match request.schema {
            Some(_) if answer.text.trim().is_empty() => Err(Failure::Empty),
            None if answer.first_tokens.is_empty() => Err(Failure::NoLogprobs),
            _ => Ok(answer),
        });
        (answer, receipt)
    }

    /// A host and port, or a program. It holds no login, path or argument, since any of those may be a secret.
    pub fn endpoint(&self) -> &str {
        match self {
            Self::Http(http) => http.endpoint(),
            Self::Command(command) => &command.program,
        }
    }

    /// Whether it can be reached. Nothing is asked, so nothing is billed.
    pub fn check(&self) -> Result<(), Fault> {
        match self {
            Self::Http(http) => http.check(),
            Self::Command(command) => command.locate().map(drop),
        }
    }
}
