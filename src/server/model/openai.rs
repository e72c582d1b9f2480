//! OpenAI's chat completions.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use watchpost_models::{Completion, Cost, Detail, Sampling, Token, TokenChance};

use super::answer::{Outcome, Step};
use super::order::{Encoded, Knobs, Order, Piece, Said, Speaker, any_object, require};
use super::{ApiError, Models};

const MAX_TOP_LOGPROBS: usize = 20;

#[derive(Deserialize)]
struct Chat {
    model: Option<String>,
    messages: Vec<Message>,
    max_tokens: Option<usize>,
    max_completion_tokens: Option<usize>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    response_format: Option<Format>,
    logprobs: Option<bool>,
    top_logprobs: Option<usize>,
    ignore_eos: Option<bool>,
    #[serde(flatten)]
    knobs: Knobs,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format {
    Text,
    /// llama-server takes a schema here too.
    JsonObject {
        schema: Option<Map<String, Value>>,
    },
    JsonSchema {
        json_schema: NamedSchema,
    },
}

#[derive(Deserialize)]
struct NamedSchema {
    schema: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct Message {
    role: Speaker,
    content: Content,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "content must be a string, or a list of `text` and `image_url` parts with a detail of low, high or auto"
)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text { text: String },
    ImageUrl { image_url: ImageUrl },
}

#[derive(Deserialize)]
struct ImageUrl {
    url: String,
    detail: Option<WantedDetail>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WantedDetail {
    Low,
    High,
    Auto,
}

impl From<Message> for Said {
    fn from(Message { role, content }: Message) -> Self {
        let piece = |part| match part {
            Part::Text { text } => Piece::Text(text),
            Part::ImageUrl { image_url: ImageUrl { url, detail } } => Piece::Image(Encoded {
                data: url,
                detail: if detail == Some(WantedDetail::High) { Detail::High } else { Detail::Low },
            }),
        };
        let pieces = match content {
            Content::Text(text) => vec![Piece::Text(text)],
            Content::Parts(parts) => parts.into_iter().map(piece).collect(),
        };
        Self { speaker: role, pieces }
    }
}

impl Chat {
    fn order(self) -> Result<Order, ApiError> {
        let max_tokens = self.max_completion_tokens.or(self.max_tokens);
        let (logprobs, top) = (self.logprobs.unwrap_or(false), self.top_logprobs.unwrap_or(0));
        require(max_tokens != Some(0), "`max_tokens` must be at least 1")?;
        require(top <= MAX_TOP_LOGPROBS, "`top_logprobs` must be from 0 to 20")?;
        require(logprobs || top == 0, "`top_logprobs` needs `logprobs` to be true")?;
        let schema = match self.response_format {
            None | Some(Format::Text) => None,
            Some(Format::JsonObject { schema } | Format::JsonSchema { json_schema: NamedSchema { schema } }) => {
                Some(schema.unwrap_or_else(any_object))
            }
        };
        let (ignore_eos, top_logprobs) = (self.ignore_eos.unwrap_or(false), logprobs.then_some(top));
        let sampling = Sampling { max_tokens, ignore_eos, top_logprobs, ..self.knobs.sampling(schema)? };
        Order::new(self.model.as_deref(), self.messages.into_iter().map(Said::from).collect(), sampling)
    }
}

fn chance(TokenChance { text, logprob, .. }: &TokenChance) -> Value {
    // A token that is part of a character has no text of its own.
    let bytes = (!text.contains(char::REPLACEMENT_CHARACTER)).then_some(text.as_bytes());
    json!({ "token": text, "logprob": logprob, "bytes": bytes })
}

fn token(token: &Token) -> Value {
    let mut entry = chance(&token.chosen);
    entry["top_logprobs"] = token.likeliest.iter().map(chance).collect();
    entry
}

fn usage(cost: &Cost) -> Value {
    json!({
        "prompt_tokens": cost.input_tokens,
        "completion_tokens": cost.output_tokens,
        "total_tokens": cost.input_tokens + cost.output_tokens,
        "prompt_tokens_details": { "image_tokens": cost.visual_tokens },
    })
}

/// What a reply, or each of its chunks, has in common.
struct Reply {
    head: Value,
    logprobs: bool,
}

impl Reply {
    fn with(&self, choices: Value) -> Value {
        let mut reply = self.head.clone();
        reply["choices"] = choices;
        reply
    }

    /// `field` holds the `message`.
    fn last(
        &self,
        Outcome { completion: Completion { tokens, finish, .. }, notes }: &Outcome,
        field: &str,
        message: Value,
    ) -> Value {
        let logprobs = self.logprobs.then(|| json!({ "content": tokens.iter().map(token).collect::<Vec<_>>() }));
        let mut reply =
            self.with(json!([{ "index": 0, field: message, "logprobs": logprobs, "finish_reason": finish.name() }]));
        reply["watchpost"] = notes.clone();
        reply
    }
}

pub async fn chat(State(models): State<Models>, request: Request) -> Result<Response, ApiError> {
    let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    if !kind.is_some_and(|kind| kind.to_lowercase().contains("json")) {
        return Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the header Content-Type: application/json",
        ));
    }
    let (chat, place): (Chat, _) = models.admit(request.into_body()).await?;
    let (streams, logprobs) = (chat.stream == Some(true), chat.logprobs == Some(true));
    let with_usage = chat.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true));
    let answer = models.begin(chat.order()?, place)?;
    let head = json!({
        "id": format!("chatcmpl-{}", uuid::Uuid::now_v7().simple()),
        "object": if streams { "chat.completion.chunk" } else { "chat.completion" },
        "created": jiff::Timestamp::now().as_second(),
        "model": answer.model,
    });
    let reply = Reply { head, logprobs };
    if !streams {
        let outcome = answer.whole().await?;
        let mut reply =
            reply.last(&outcome, "message", json!({ "role": "assistant", "content": outcome.completion.text }));
        reply["usage"] = usage(&outcome.completion.cost);
        return Ok(Json(reply).into_response());
    }
    let mut delta = json!({ "role": "assistant" });
    let render = move |step| match step {
        Step::Text(text) => {
            delta["content"] = text.into();
            let choice = json!({ "index": 0, "delta": std::mem::take(&mut delta), "finish_reason": null });
            format!("data: {}\n\n", reply.with(json!([choice])))
        }
        Step::Done(outcome) => {
            let mut chunks = vec![reply.last(&outcome, "delta", json!({}))];
            // Unasked, it rides on the last choice, since a chunk with none trips up some clients.
            chunks.extend(with_usage.then(|| reply.with(json!([]))));
            chunks[usize::from(with_usage)]["usage"] = usage(&outcome.completion.cost);
            chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).chain(["data: [DONE]\n\n".into()]).collect()
        }
        Step::Failed(error) => format!("data: {}\n\n", error.as_openai()),
    };
    answer.stream("text/event-stream", render).await
}
