//! Ollama's own chat API.

use serde_json::{Value, json};

use super::{count, label};
use crate::{Answer, Failure, Receipt, Request, Usage};

pub fn body(request: &Request, image: &str) -> Value {
    json!({
        "model": request.model,
        "messages": [{ "role": "user", "content": request.prompt, "images": [image] }],
        "format": request.schema,
        "options": { "temperature": 0, "num_predict": request.max_tokens },
        "stream": false,
    })
}

pub fn read(reply: &Value, receipt: &mut Receipt) -> Result<Answer, Failure> {
    receipt.model = label(&reply["model"]);
    receipt.usage = reply["eval_count"].is_u64().then(|| Usage {
        visual: 0,
        input: count([&reply["prompt_eval_count"]]),
        output: count([&reply["eval_count"]]),
    });
    match reply["message"]["content"].as_str() {
        None => Err(Failure::Malformed),
        Some(_) if reply["done_reason"] == "length" || reply["done"] == false => Err(Failure::CutOff),
        Some(text) => Ok(Answer { text: text.into(), ..Answer::default() }),
    }
}
