//! Admits a request, runs its order, and hands on the answer whole or as it comes.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use watchpost_models::{Completion, Model};

use super::order::Order;
use super::{ApiError, Models, checked};
use crate::analyzer::{Busy, Priority, Turn};

const MAX_BODY_BYTES: usize = 32 << 20;
/// Each value takes some hundred bytes to parse, however short it is.
const MAX_BODY_VALUES: usize = 100_000;
/// A caller that stops sending must not keep its place for ever.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// A stream with nothing to say sends an empty chunk this often. Clients give up after 30 s of silence.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// One of the places for a request.
pub struct Place(#[expect(dead_code, reason = "it is held until it is dropped")] OwnedSemaphorePermit);

pub struct Outcome {
    pub completion: Completion,
    /// What neither API has a field for.
    pub notes: Value,
}

pub enum Step {
    /// Empty where there is nothing to add.
    Text(String),
    Done(Box<Outcome>),
    Failed(ApiError),
}

pub struct Answer {
    /// The name of the model that really answers.
    pub model: String,
    /// Closes when the caller hangs up, which ends the work.
    steps: UnboundedReceiver<Step>,
}

fn busy() -> ApiError {
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, Busy)
}

fn failed() -> ApiError {
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the model failed")
}

fn own_words(turn: &Turn<Model>, order: &Order, steps: &UnboundedSender<Step>) -> Result<Outcome, ApiError> {
    let stills = order.decode_images(|| turn.give_way())?;
    let completion = turn.model.generate(&order.messages(&stills), &order.sampling, |text| {
        let heard = steps.send(Step::Text(text.into())).is_ok();
        turn.give_way();
        if heard { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    let images =
        completion.cost.renderings.iter().map(|image| json!({ "detail": image.detail, "tiles": image.tiles.len() }));
    Ok(Outcome { notes: json!({ "checked": false, "images": images.collect::<Vec<_>>() }), completion })
}

impl Models {
    pub async fn admit<T: DeserializeOwned>(&self, body: Body) -> Result<(T, Place), ApiError> {
        let mut body = Limited::new(body, MAX_BODY_BYTES);
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            // A caller that is cut off while it sends never sees the status.
            let _ = timeout(BODY_TIMEOUT, async { while let Some(Ok(_)) = body.frame().await {} }).await;
            return Err(busy());
        };
        let bytes = match timeout(BODY_TIMEOUT, body.collect()).await {
            Ok(Ok(bytes)) => bytes.to_bytes(),
            Ok(Err(cause)) if cause.is::<LengthLimitError>() => {
                let cause = format!("the body is over the limit of {} MiB", MAX_BODY_BYTES >> 20);
                return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
            }
            Ok(Err(cause)) => return Err(ApiError::invalid(format!("cannot read the body: {cause}"))),
            Err(_) => return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive")),
        };
        if bytes.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() > MAX_BODY_VALUES {
            let cause = format!("the body has over {MAX_BODY_VALUES} commas and brackets");
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
        }
        let axum::Json(request) =
            axum::Json::from_bytes(&bytes).map_err(|refusal| ApiError::invalid(refusal.body_text()))?;
        Ok((request, Place(place)))
    }

    pub fn begin(&self, order: Order, place: Place) -> Result<Answer, ApiError> {
        let (sender, steps) = unbounded_channel();
        let end = move |sender: UnboundedSender<Step>, outcome: Result<Outcome, ApiError>| {
            // First, so that the caller's next request finds it free.
            drop(place);
            let _ = sender.send(outcome.map_or_else(Step::Failed, |outcome| Step::Done(outcome.into())));
        };
        if order.checked {
            let checker = self.checker.clone();
            let check = move || {
                let outcome = checker.answer(&order, || sender.is_closed());
                outcome.iter().for_each(|outcome| _ = sender.send(Step::Text(outcome.completion.text.clone())));
                end(sender, outcome);
            };
            std::thread::Builder::new().name("check".into()).spawn(check).map_err(|_| busy())?;
            return Ok(Answer { model: checked::NAME.into(), steps });
        }
        let job = move |turn: &Turn<Model>| {
            if !sender.is_closed() {
                let outcome = own_words(turn, &order, &sender);
                end(sender, outcome);
            }
        };
        self.worker.submit(Priority::Request, job).map_err(|Busy| busy())?;
        Ok(Answer { model: self.own_name().into(), steps })
    }
}

impl Answer {
    async fn next(&mut self) -> Step {
        match timeout(KEEP_ALIVE, self.steps.recv()).await {
            Ok(step) => step.unwrap_or_else(|| Step::Failed(failed())),
            Err(_) => Step::Text(String::new()),
        }
    }

    pub async fn whole(mut self) -> Result<Outcome, ApiError> {
        loop {
            match self.next().await {
                Step::Text(_) => {}
                Step::Done(outcome) => return Ok(*outcome),
                Step::Failed(error) => return Err(error),
            }
        }
    }

    /// A fault that shows before the first step gets its own status. Later ones go to `render`.
    pub async fn stream(
        mut self,
        content_type: &'static str,
        mut render: impl FnMut(Step) -> String + Send + 'static,
    ) -> Result<Response, ApiError> {
        let first = match self.next().await {
            Step::Failed(error) => return Err(error),
            first => first,
        };
        let goes_on = |step: &Step, answer| matches!(step, Step::Text(_)).then_some(answer);
        let rest = stream::unfold(goes_on(&first, self), move |answer: Option<Self>| async move {
            let mut answer = answer?;
            let step = answer.next().await;
            let answer = goes_on(&step, answer);
            Some((step, answer))
        });
        let chunks = stream::iter([first]).chain(rest).map(move |step| Ok::<_, Infallible>(render(step)));
        // nginx would otherwise hold the chunks back.
        let headers = [(header::CONTENT_TYPE.as_str(), content_type), ("x-accel-buffering", "no")];
        Ok((headers, Body::from_stream(chunks)).into_response())
    }
}
