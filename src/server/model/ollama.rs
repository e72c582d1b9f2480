//! Ollama's `/api/chat` and `/api/generate`.

use std::time::Instant;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use watchpost_models::{Completion, Detail, Sampling};

use super::answer::{Outcome, Step};
use super::order::{Encoded, Knobs, Order, Piece, Said, Speaker, any_object, refuse_unsupported, require};
use super::{ApiError, Models};

/// The fields of both, since clients mix them.
#[derive(Deserialize)]
struct Call {
    model: Option<String>,
    system: Option<String>,
    /// LLM Vision sends an empty list here, beside its messages.
    #[serde(default)]
    prompt: Value,
    images: Option<Vec<String>>,
    messages: Option<Vec<Message>>,
    #[serde(default)]
    format: Value,
    options: Option<Options>,
    stream: Option<bool>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct Options {
    /// Below 1 for no limit.
    num_predict: Option<f64>,
    #[serde(flatten)]
    knobs: Knobs,
}

#[derive(Deserialize)]
struct Message {
    role: Speaker,
    content: Option<String>,
    images: Option<Vec<String>>,
}

impl From<Message> for Said {
    fn from(Message { role, content, images }: Message) -> Self {
        let images = images.into_iter().flatten().map(|data| Piece::Image(Encoded { data, detail: Detail::Low }));
        Self { speaker: role, pieces: images.chain([Piece::Text(content.unwrap_or_default())]).collect() }
    }
}

impl Call {
    /// None if it says nothing, which asks only that the model be loaded.
    fn order(self) -> Result<Option<Order>, ApiError> {
        refuse_unsupported(&self.others)?;
        let (mut messages, images) =
            (self.messages.unwrap_or_default(), self.images.filter(|images| !images.is_empty()));
        let prompt = self.prompt.as_str().filter(|prompt| !prompt.is_empty());
        require(
            prompt.is_some() || ["null", "\"\"", "[]"].contains(&&*self.prompt.to_string()),
            "`prompt` must be a string",
        )?;
        let system = self.system.filter(|system| !system.is_empty());
        if messages.is_empty() && prompt.is_none() && images.is_none() {
            return Ok(None);
        }
        messages.splice(..0, system.map(|text| Message { role: Speaker::System, content: Some(text), images: None }));
        // LLM Vision repeats its frames beside the messages, which tells them from its reference pictures.
        let scene = messages.iter().position(|message| images.is_some() && message.images == images);
        let images = images.filter(|_| scene.is_none());
        if prompt.is_some() || images.is_some() {
            messages.push(Message { role: Speaker::User, content: prompt.map(Into::into), images });
        }
        let schema = match self.format {
            Value::Object(schema) => Some(schema),
            format if format == "json" => Some(any_object()),
            format => {
                require(format.is_null() || format == "", "`format` must be \"json\" or a schema").map(|()| None)?
            }
        };
        let Options { num_predict, knobs } = self.options.unwrap_or_default();
        let max_tokens = num_predict.filter(|&count| count >= 1.0).map(|count| count as usize);
        let sampling = Sampling { max_tokens, ..knobs.sampling(schema)? };
        let order = Order::new(self.model.as_deref(), messages.into_iter().map(Said::from).collect(), sampling)?;
        Ok(Some(Order { scene: scene.or(order.scene), ..order }))
    }
}

struct Reply {
    model: String,
    chats: bool,
    began: Instant,
}

impl Reply {
    fn part(&self, text: &str, done_reason: Option<&str>) -> Value {
        let mut part =
            json!({ "model": self.model, "created_at": jiff::Timestamp::now(), "done": done_reason.is_some() });
        match self.chats {
            true => part["message"] = json!({ "role": "assistant", "content": text }),
            false => part["response"] = text.into(),
        }
        done_reason.into_iter().for_each(|reason| part["done_reason"] = reason.into());
        part
    }

    fn last(&self, text: &str, Outcome { completion: Completion { finish, cost, .. }, notes }: &Outcome) -> Value {
        let mut part = self.part(text, Some(finish.name()));
        let reading = cost.preprocess + cost.encode + cost.prefill;
        for (name, time) in [("total", self.began.elapsed()), ("prompt_eval", reading), ("eval", cost.decode)] {
            part[format!("{name}_duration")] = (time.as_nanos() as u64).into();
        }
        (part["prompt_eval_count"], part["eval_count"]) = (cost.input_tokens.into(), cost.output_tokens.into());
        (part["load_duration"], part["watchpost"]) = (0.into(), notes.clone());
        part
    }
}

async fn respond(models: Models, body: Body, chats: bool) -> Result<Response, ApiError> {
    let (call, place): (Call, _) = models.admit(body).await?;
    let (streams, reply) =
        (call.stream != Some(false), Reply { model: models.own_name().into(), chats, began: Instant::now() });
    let Some(order) = call.order()? else { return Ok(Json(reply.part("", Some("load"))).into_response()) };
    let answer = models.begin(order, place)?;
    let reply = Reply { model: answer.model.clone(), ..reply };
    if !streams {
        let outcome = answer.whole().await?;
        return Ok(Json(reply.last(&outcome.completion.text, &outcome)).into_response());
    }
    let render = move |step| {
        let line = match step {
            Step::Text(text) => reply.part(&text, None),
            Step::Done(outcome) => reply.last("", &outcome),
            Step::Failed(error) => error.as_ollama(),
        };
        format!("{line}\n")
    };
    answer.stream("application/x-ndjson", render).await
}

pub async fn chat(State(models): State<Models>, body: Body) -> Result<Response, ApiError> {
    respond(models, body, true).await
}

pub async fn generate(State(models): State<Models>, body: Body) -> Result<Response, ApiError> {
    respond(models, body, false).await
}
