//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{count, items, label};
use crate::{Answer, Failure, Receipt, Request, Usage};

pub fn body(request: &Request, image: &str) -> Value {
    let source = json!({ "type": "base64", "media_type": "image/jpeg", "data": image });
    let content = json!([{ "type": "image", "source": source }, { "type": "text", "text": request.prompt }]);
    json!({
        "model": request.model,
        "max_tokens": request.max_tokens,
        "messages": [{ "role": "user", "content": content }],
        "output_config": { "format": { "type": "json_schema", "schema": request.schema } },
    })
}

pub fn read(reply: &Value, receipt: &mut Receipt) -> Result<Answer, Failure> {
    let usage = &reply["usage"];
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"].map(|name| &usage[name]);
    (receipt.model, receipt.region) = (label(&reply["model"]), label(&usage["inference_geo"]));
    receipt.usage =
        usage.is_object().then(|| Usage { visual: 0, input: count(inputs), output: count([&usage["output_tokens"]]) });
    let texts = items(&reply["content"]).filter(|block| block["type"] == "text");
    match reply["stop_reason"].as_str() {
        Some("end_turn") => {
            Ok(Answer { text: texts.filter_map(|block| block["text"].as_str()).collect(), ..Answer::default() })
        }
        Some("refusal") => Err(Failure::Refused),
        Some(_) => Err(Failure::CutOff),
        None => Err(Failure::Malformed),
    }
}
