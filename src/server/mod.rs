//! The model over HTTP, in the shape of OpenAI's API.

mod chat;
mod error;
mod request;

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use error::ApiError;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::analyzer::Worker;

const MAX_BODY_BYTES: usize = 32 << 20;
/// Requests being read, waiting or running. With the limit on a body, this bounds memory.
const MAX_REQUESTS: usize = 16;

#[derive(Clone)]
struct Shared {
    worker: Worker,
    places: Arc<Semaphore>,
}

/// Claims the address, so that a mistake in it shows before the model is fetched.
pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    ensure!(
        address.ip().is_loopback(),
        "cannot listen on {address}: the server has no login, so it keeps to this machine; \
         use 127.0.0.1 and reach it through an SSH tunnel"
    );
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}

/// Fails as [`bind`] would. A port is not held while the model loads, since callers would wait on it with no answer.
pub fn check_address(address: SocketAddr) -> Result<SocketAddr> {
    bind(address).map(|_| address)
}

/// Serves until the process ends.
pub fn serve(listener: TcpListener, worker: Worker) -> Result<()> {
    let routes = Router::new()
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .route("/v1/chat/completions", post(chat::complete))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "the paths are /health and /v1/chat/completions"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn(local_host_only))
        .with_state(Shared { worker, places: Arc::new(Semaphore::new(MAX_REQUESTS)) });
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await?) })
}

/// A web page can point its own name at this machine, but it cannot hide that name.
async fn local_host_only(request: Request, next: Next) -> Result<Response, ApiError> {
    let authority = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = authority.as_ref().map_or("", |authority| authority.host().trim_matches(['[', ']']));
    if host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok() {
        return Ok(next.run(request).await);
    }
    Err(ApiError::new(StatusCode::FORBIDDEN, "address this server as localhost or by its IP address"))
}
