//! HTTP: the model in the shapes of OpenAI's and Ollama's APIs, the review page, and metrics.

mod access;
mod cameras;
mod connections;
mod error;
mod events;
mod metrics;
mod model;

use std::net::TcpListener;
use std::sync::Arc;

pub use access::{Entrance, Role, User};
use anyhow::Result;
use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::routing::{get, post, put};
use axum::{Json, Router, middleware};
use error::ApiError;
pub use model::Checker;
use serde_json::json;

use crate::analyzer::Worker;
use crate::station::Station;

const MAX_FORM_BYTES: usize = 256 << 10;

/// Each one's path, type and content.
const PAGE: [(&str, &str, &str); 6] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css", include_str!("page/style.css")),
    ("/app.js", "text/javascript", include_str!("page/app.js")),
    ("/common.js", "text/javascript", include_str!("page/common.js")),
    ("/events.js", "text/javascript", include_str!("page/events.js")),
    ("/cameras.js", "text/javascript", include_str!("page/cameras.js")),
];

#[derive(Clone)]
struct Shared {
    worker: Worker,
    station: Arc<Station>,
}

impl Shared {
    /// Runs what may wait for the disk, away from the thread that serves.
    async fn aside<T: Send + 'static>(
        self,
        work: impl FnOnce(&Station) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        tokio::task::spawn_blocking(move || work(&self.station)).await.map_err(anyhow::Error::from)?
    }
}

/// Serves until the process ends.
pub fn serve(
    listener: TcpListener,
    entrance: Entrance,
    worker: Worker,
    checker: Checker,
    station: Arc<Station>,
) -> Result<()> {
    let ready = get(async || Json(json!({ "status": "ok" })));
    let page = PAGE.into_iter().fold(Router::new(), |routes, (path, kind, content)| {
        routes.route(path, get(move || async move { ([(header::CONTENT_TYPE, kind)], content) }))
    });
    let routes = page
        .route("/api/events", get(events::list))
        .route("/api/events.csv", get(events::export))
        .route("/api/events/{id}", get(events::show))
        .route("/api/events/{id}/thumbnail", get(events::thumbnail))
        .route("/api/events/{id}/clip", get(events::clip))
        .route("/api/events/{id}/frames/{order}", get(events::frame))
        .route("/api/events/{id}/marks", post(events::mark))
        .route("/api/events/{id}/confirm", post(events::confirm))
        .route("/api/station", get(cameras::station))
        .route("/api/camera/picture", get(cameras::picture))
        .route("/api/camera/armed", put(cameras::arm))
        .route("/api/camera/shapes", put(cameras::reshape))
        .route("/metrics", get(metrics::metrics))
        .route("/health", ready.clone())
        .route("/readyz", ready)
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(Shared { worker: worker.clone(), station })
        .merge(model::routes(worker, checker))
        .fallback(async || {
            ApiError::new(StatusCode::NOT_FOUND, "the page is at /, and the model at /v1/chat/completions")
        })
        .layer(middleware::from_fn_with_state(entrance, access::guard));
    connections::serve(listener, routes, connections::LIMITS)
}
