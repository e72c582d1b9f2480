//! The hosted APIs on loopback. `sdk_types.py` holds what passes here against the providers' own SDKs.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub const KEY: &str = "hush-hush-and-very-secret";

/// What the stand-in does with one request.
#[derive(Clone, Copy, Debug)]
pub enum Turn {
    /// A yes to each of these kinds, in the middle of the picture, and a no to the others.
    Sees(&'static [&'static str]),
    Doubts(&'static str),
    Refusal,
    /// With the text of a whole answer, so that only the reason for its end tells.
    CutOff,
    Says(&'static str),
    NotJson,
    Stall,
    Status(u16),
    /// Status 429, with a pause of this many seconds.
    RateLimit(u32),
}

pub const PERSON: Turn = Turn::Sees(&["person"]);

#[derive(Clone)]
pub struct Exchange {
    pub time: Instant,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub reply: Value,
}

impl Exchange {
    pub fn api(&self) -> &'static str {
        match &*self.path {
            "/v1/chat/completions" => "openai",
            "/api/chat" => "ollama",
            "/v1/messages" => "anthropic",
            path if path.starts_with("/v1beta/models/seer:") => "gemini",
            path => panic!("no API has {path}"),
        }
    }

    pub fn picture(&self) -> image::RgbImage {
        let (message, contents) = (&self.body["messages"][0], self.body["contents"].as_array().into_iter().flatten());
        let mut parts = contents.flat_map(|content| content["parts"].as_array().unwrap());
        let data = match self.api() {
            "openai" => &message["content"][0]["image_url"]["url"],
            "ollama" => &message["images"][0],
            "anthropic" => &message["content"][0]["source"]["data"],
            _ => &parts.find_map(|part| part.get("inlineData")).unwrap()["data"],
        };
        let jpeg = BASE64_STANDARD.decode(data.as_str().unwrap().trim_start_matches("data:image/jpeg;base64,"));
        image::load_from_memory_with_format(&jpeg.unwrap(), image::ImageFormat::Jpeg).unwrap().into_rgb8()
    }
}

/// It answers more than is ever asked at once.
pub fn answers(kinds: &[&str], word: &str) -> String {
    let region = json!({ "left": 150, "top": 150, "right": 850, "bottom": 950 });
    let claim = |kind| match kinds.contains(&kind) {
        true => (kind, json!({ "answer": word, "frame": 1, "region": region })),
        false => (kind, json!({ "answer": "no", "frame": null, "region": null })),
    };
    let claims = ["person", "fall", "fire", "package", "vehicle", "animal"].map(claim);
    let details = ["animal.species", "person.posture", "person.colour", "vehicle.colour"];
    Value::from_iter(claims.into_iter().chain(details.map(|name| (name, json!("unsure"))))).to_string()
}

/// Each bills 1,000 tokens in and 100 out, in its own way.
fn reply(api: &str, turn: Turn) -> Value {
    let text = match turn {
        Turn::Sees(kinds) => answers(kinds, "yes"),
        Turn::Doubts(kind) => answers(&[kind], "unsure"),
        Turn::Says(text) => text.into(),
        _ => answers(&["person"], "yes"),
    };
    let end = |[whole, cut, refused]: [&'static str; 3]| match turn {
        Turn::CutOff => cut,
        Turn::Refusal => refused,
        _ => whole,
    };
    match api {
        "openai" => json!({
            "id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "seer-001",
            "choices": [{
                "index": 0, "finish_reason": end(["stop", "length", "content_filter"]),
                "message": { "role": "assistant", "content": text, "refusal": null },
            }],
            "usage": { "prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100 },
        }),
        "ollama" => json!({
            "model": "seer-001", "message": { "role": "assistant", "content": text },
            "done": true, "done_reason": end(["stop", "length", "stop"]), "prompt_eval_count": 1000, "eval_count": 100,
        }),
        "anthropic" => json!({
            "id": "msg_1", "type": "message", "role": "assistant", "model": "seer-001",
            "content": [{ "type": "thinking", "thinking": "Hm.", "signature": "" }, { "type": "text", "text": text }],
            "stop_reason": end(["end_turn", "max_tokens", "refusal"]), "stop_sequence": null,
            "usage": { "input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 100, "inference_geo": "us" },
        }),
        _ => json!({
            "candidates": [{
                "content": { "role": "model", "parts": [{ "text": "Hm.", "thought": true }, { "text": text }] },
                "finishReason": end(["STOP", "MAX_TOKENS", "SAFETY"]),
            }],
            "modelVersion": "seer-001",
            "usageMetadata": {
                "promptTokenCount": 1000, "candidatesTokenCount": 80, "thoughtsTokenCount": 20, "totalTokenCount": 1100,
                "promptTokensDetails": [{ "modality": "TEXT", "tokenCount": 742 }, { "modality": "IMAGE", "tokenCount": 258 }],
            },
        }),
    }
}

fn respond(exchange: &mut Exchange, turn: Turn) -> Option<Response> {
    let (api, message) = (exchange.api(), format!("{KEY} has done something wrong"));
    let error = |status: u16, details: Value| {
        let body = json!({ "error": { "code": status, "message": message, "details": details } });
        (StatusCode::from_u16(status).unwrap(), Json(body))
    };
    Some(match turn {
        Turn::Stall => return None,
        Turn::NotJson => "<html>Welcome to the guest network</html>".into_response(),
        Turn::Status(status) => error(status, json!([])).into_response(),
        Turn::RateLimit(seconds) if api == "gemini" => {
            let info =
                json!({ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": format!("{seconds}s") });
            error(429, json!([info])).into_response()
        }
        Turn::RateLimit(seconds) => (AppendHeaders([("retry-after", seconds)]), error(429, json!([]))).into_response(),
        _ => {
            exchange.reply = reply(api, turn);
            match exchange.path.ends_with(":streamGenerateContent") {
                true => {
                    ([("content-type", "text/event-stream")], format!("data: {}\n\n", exchange.reply)).into_response()
                }
                false => Json(exchange.reply.clone()).into_response(),
            }
        }
    })
}

pub struct StandIn {
    pub url: String,
    exchanges: Arc<Mutex<Vec<Exchange>>>,
}

impl StandIn {
    /// The last turn of the `script` is repeated for ever.
    pub fn start(script: &[Turn]) -> Self {
        let (script, exchanges) = (script.to_vec(), Arc::new(Mutex::new(Vec::new())));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let stand_in = Self { url: format!("http://{}", listener.local_addr().unwrap()), exchanges: exchanges.clone() };
        let handle = move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
            let mut exchange =
                Exchange { time: Instant::now(), path: uri.path().into(), headers, body, reply: Value::Null };
            let mut exchanges = exchanges.lock().unwrap();
            let response = respond(&mut exchange, script[exchanges.len().min(script.len() - 1)]);
            exchanges.push(exchange);
            async move {
                match response {
                    Some(response) => response,
                    None => std::future::pending().await,
                }
            }
        };
        // Gemini CLI has each picture's tokens counted first.
        let count = axum::routing::post(async || Json(json!({ "totalTokens": 1000 })));
        let routes = Router::new().route("/v1beta/models/seer:countTokens", count).fallback(handle);
        let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
        std::thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve));
        stand_in
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.exchanges.lock().unwrap().clone()
    }
}
