//! `POST /v1/chat/completions`.

use std::ops::ControlFlow;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use watchpost_models::{Completion, Finish, Model, Sampling, Token, TokenChance};

use super::request::ChatRequest;
use super::{ApiError, Shared};
use crate::analyzer::{Busy, Priority, Turn};

/// A caller that stops sending must not keep its place for ever.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn complete(State(shared): State<Shared>, request: Request) -> Result<Json<Value>, ApiError> {
    let busy = || ApiError::new(StatusCode::TOO_MANY_REQUESTS, Busy);
    let place = shared.places.try_acquire_owned().map_err(|_| busy())?;
    let body = tokio::time::timeout(BODY_TIMEOUT, Json::<ChatRequest>::from_request(request, &())).await;
    let body = body.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive"))?;
    let Json(request) = body.map_err(|refusal| match refusal.status() {
        StatusCode::UNPROCESSABLE_ENTITY => ApiError::invalid(refusal.body_text()),
        StatusCode::PAYLOAD_TOO_LARGE => ApiError::new(refusal.status(), "the body is over the limit of 32 MiB"),
        status => ApiError::new(status, refusal.body_text()),
    })?;
    let sampling = request.sampling()?;

    let (reply, answer) = oneshot::channel();
    let job = move |turn: &Turn<Model>| {
        // The reply closes when the caller hangs up, and then nobody is left to tell.
        if !reply.is_closed() {
            let answer = answer_with(turn, &request, &sampling, || reply.is_closed());
            drop(place);
            let _ = reply.send(answer);
        }
    };
    shared.worker.submit(Priority::Request, job).map_err(|Busy| busy())?;
    answer.await.map_err(|_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the model failed"))?.map(Json)
}

fn answer_with(
    turn: &Turn<Model>,
    request: &ChatRequest,
    sampling: &Sampling,
    abandoned: impl Fn() -> bool,
) -> Result<Value, ApiError> {
    let (model, stills) = (turn.model, request.decode_images()?);
    let go_on = |_: &str| {
        turn.give_way();
        if abandoned() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let Completion { text, tokens, finish, cost } = model.generate(&request.messages(&stills), sampling, go_on)?;
    let logprobs = sampling.top_logprobs.map(|_| json!({ "content": tokens.iter().map(token).collect::<Vec<_>>() }));
    Ok(json!({
        "id": format!("chatcmpl-{}", uuid::Uuid::now_v7().simple()),
        "object": "chat.completion",
        "created": jiff::Timestamp::now().as_second(),
        "model": model.identity().name,
        "choices": [{
            "index": 0,
            "message": { "role": "assistant", "content": text },
            "logprobs": logprobs,
            "finish_reason": if finish == Finish::Stop { "stop" } else { "length" },
        }],
        "usage": {
            "prompt_tokens": cost.input_tokens,
            "completion_tokens": cost.output_tokens,
            "total_tokens": cost.input_tokens + cost.output_tokens,
            "prompt_tokens_details": { "image_tokens": cost.visual_tokens },
        },
    }))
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
