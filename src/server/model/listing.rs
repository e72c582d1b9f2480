//! What the server says of its models, in the shapes of OpenAI, llama-server and Ollama.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::{ApiError, Models, checked};

/// Frigate fills what this leaves over 4,100 tokens with frames: some 20, which a small board reads well within
/// Frigate's two minutes. Longer prompts are still taken.
const ADVERTISED_CONTEXT: usize = 5120;

impl Models {
    fn names(&self) -> [&str; 2] {
        [self.own_name(), checked::NAME]
    }

    fn context(&self) -> usize {
        self.worker.model().context().min(ADVERTISED_CONTEXT)
    }

    fn entry(&self, name: &str) -> Value {
        json!({
            "id": name,
            "object": "model",
            "created": 0,
            "owned_by": "watchpost",
            "aliases": [format!("{name}:latest")],
            "max_model_len": self.context(),
            "meta": { "n_ctx": self.context() },
            "architecture": { "input_modalities": ["text", "image"], "output_modalities": ["text"] },
        })
    }

    fn details(&self) -> Value {
        json!({ "format": "watchpost", "quantization_level": self.worker.model().identity().quantization })
    }
}

pub async fn models(State(models): State<Models>) -> Json<Value> {
    Json(json!({ "object": "list", "data": models.names().map(|name| models.entry(name)) }))
}

pub async fn model(State(models): State<Models>, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    models.names().contains(&&*name).then(|| Json(models.entry(&name))).ok_or_else(|| ApiError::missing("model"))
}

pub async fn props(State(models): State<Models>) -> Json<Value> {
    Json(json!({
        "default_generation_settings": { "n_ctx": models.context() },
        "total_slots": 1,
        "modalities": { "vision": true, "audio": false },
        "chat_template_caps": { "supports_tools": false },
    }))
}

pub async fn tags(State(models): State<Models>) -> Json<Value> {
    let digest = &models.worker.model().identity().weights_sha256;
    let entry = |name| json!({ "name": name, "model": name, "digest": digest, "details": models.details(), "context_length": models.context() });
    Json(json!({ "models": models.names().map(entry) }))
}

/// The same for every name, as any is answered.
pub async fn show(State(models): State<Models>) -> Json<Value> {
    Json(json!({
        "details": models.details(),
        "model_info": { "general.architecture": "watchpost", "watchpost.context_length": models.context() },
        "capabilities": ["completion", "vision"],
    }))
}

pub async fn version() -> Json<Value> {
    Json(json!({ "version": env!("CARGO_PKG_VERSION") }))
}
