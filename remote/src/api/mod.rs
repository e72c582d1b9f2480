//! What each provider is sent, and how its reply is read.

mod anthropic;
mod gemini;
mod ollama;
mod openai;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Answer, Failure, Receipt, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenAi,
    Ollama,
    Gemini,
    Anthropic,
}

/// The sum of those `fields` that are counts.
pub(crate) fn count<'a>(fields: impl IntoIterator<Item = &'a Value>) -> u32 {
    let counts = fields.into_iter().filter_map(Value::as_u64);
    counts.fold(0, u64::saturating_add).try_into().unwrap_or(u32::MAX)
}

/// A short name that the provider gives, such as its model's.
pub(crate) fn label(field: &Value) -> Option<String> {
    field.as_str().filter(|text| text.len() <= 128).map(Into::into)
}

fn items(field: &Value) -> impl Iterator<Item = &Value> {
    field.as_array().into_iter().flatten()
}

impl Api {
    pub(crate) fn usual_url(self) -> &'static str {
        match self {
            Self::OpenAi => "https://api.openai.com",
            Self::Ollama => "http://127.0.0.1:11434",
            Self::Gemini => "https://generativelanguage.googleapis.com",
            Self::Anthropic => "https://api.anthropic.com",
        }
    }

    /// Its first part, and the rest.
    pub(crate) fn path(self, model: &str) -> (&'static str, String) {
        match self {
            Self::OpenAi => ("/v1", "/chat/completions".into()),
            Self::Ollama => ("/api", "/chat".into()),
            Self::Gemini => ("/v1beta", format!("/models/{}:generateContent", model.trim_start_matches("models/"))),
            Self::Anthropic => ("/v1", "/messages".into()),
        }
    }

    /// None where the key is a bearer's token.
    pub(crate) fn key_header(self) -> Option<&'static str> {
        match self {
            Self::OpenAi | Self::Ollama => None,
            Self::Gemini => Some("x-goog-api-key"),
            Self::Anthropic => Some("x-api-key"),
        }
    }

    pub(crate) fn version_header(self) -> Option<(&'static str, &'static str)> {
        (self == Self::Anthropic).then_some(("anthropic-version", "2023-06-01"))
    }

    pub(crate) fn body(self, request: &Request) -> Value {
        let image = BASE64_STANDARD.encode(request.jpeg);
        match self {
            Self::OpenAi => openai::body(request, &image),
            Self::Ollama => ollama::body(request, &image),
            Self::Gemini => gemini::body(request, &image),
            Self::Anthropic => anthropic::body(request, &image),
        }
    }

    /// A reply that is of no use is still billed, so the `receipt` is filled in first.
    pub(crate) fn read(self, reply: &Value, receipt: &mut Receipt) -> Result<Answer, Failure> {
        match self {
            Self::OpenAi => openai::read(reply, receipt),
            Self::Ollama => ollama::read(reply, receipt),
            Self::Gemini => gemini::read(reply, receipt),
            Self::Anthropic => anthropic::read(reply, receipt),
        }
    }

    /// The seconds that an error's body says to wait.
    pub(crate) fn pause(self, error: &Value) -> Option<&str> {
        (self == Self::Gemini).then(|| gemini::pause(error))?
    }
}
