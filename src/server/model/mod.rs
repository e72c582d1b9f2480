//! The model over HTTP. `openai` and `ollama` turn their requests into one `order`, which gets an `answer`: the
//! model's own words, or for the second model name what `checked` finds, in one of the `shapes`.

mod answer;
mod checked;
mod listing;
mod ollama;
mod openai;
mod order;
mod shapes;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{any, get, post};
pub use checked::Checker;
use tokio::sync::Semaphore;

use super::ApiError;
use crate::analyzer::Worker;

/// Requests being read, waiting or running. With the limit on a body, this bounds memory.
const MAX_REQUESTS: usize = 16;
const OLLAMA: [&str; 6] = ["chat", "generate", "tags", "show", "version", "ps"];
const OLLAMA_UNSUPPORTED: [&str; 7] = ["pull", "push", "create", "copy", "delete", "embed", "embeddings"];

#[derive(Clone)]
struct Models {
    worker: Worker,
    checker: Arc<Checker>,
    places: Arc<Semaphore>,
}

impl Models {
    fn own_name(&self) -> &str {
        &self.worker.model().identity().name
    }
}

pub fn is_ollamas(path: &str) -> bool {
    path.strip_prefix("/api/").is_some_and(|name| OLLAMA.contains(&name) || OLLAMA_UNSUPPORTED.contains(&name))
}

/// Whether `path` is one that a key opens.
pub fn serves(path: &str) -> bool {
    is_ollamas(path) || path.starts_with("/v1/") || path == "/props"
}

pub fn routes(worker: Worker, checker: Checker) -> Router {
    let unsupported = any(async || {
        let cause = "this server only chats, with the models that it lists; `watchpost models` installs others";
        ApiError::new(StatusCode::NOT_IMPLEMENTED, cause)
    });
    let paths = OLLAMA_UNSUPPORTED.map(|name| format!("/api/{name}")).into_iter().chain(["/v1/{*other}".into()]);
    paths
        .fold(Router::new(), |routes, path| routes.route(&path, unsupported.clone()))
        .route("/v1/chat/completions", post(openai::chat))
        .route("/v1/models", get(listing::models))
        .route("/v1/models/{name}", get(listing::model))
        .route("/props", get(listing::props))
        .route("/api/chat", post(ollama::chat))
        .route("/api/generate", post(ollama::generate))
        .route("/api/tags", get(listing::tags))
        .route("/api/ps", get(listing::tags))
        .route("/api/show", post(listing::show))
        .route("/api/version", get(listing::version))
        .with_state(Models { worker, checker: checker.into(), places: Semaphore::new(MAX_REQUESTS).into() })
}
