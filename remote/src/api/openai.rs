//! Chat completions, which llama-server, vLLM and `watchpost serve` also speak.

use serde_json::{Value, json};

use super::{count, items, label};
use crate::{Answer, Failure, Receipt, Request, Usage};

/// The most that OpenAI gives.
const TOP_LOGPROBS: u32 = 20;

pub fn body(request: &Request, image: &str) -> Value {
    let image = json!({ "url": format!("data:image/jpeg;base64,{image}"), "detail": request.detail });
    // The picture comes first, so that a server can keep its work on it for the next question.
    let content = json!([{ "type": "image_url", "image_url": image }, { "type": "text", "text": request.prompt }]);
    // There is no temperature, since reasoning models refuse any but their own.
    let mut body = json!({
        "model": request.model,
        "messages": [{ "role": "user", "content": content }],
        "max_completion_tokens": request.max_tokens,
    });
    match request.schema {
        Some(schema) => {
            let format = json!({ "name": "answers", "strict": true, "schema": schema });
            body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
        }
        None => (body["logprobs"], body["top_logprobs"]) = (json!(true), json!(TOP_LOGPROBS)),
    }
    body
}

pub fn read(reply: &Value, receipt: &mut Receipt) -> Result<Answer, Failure> {
    let (choice, usage) = (&reply["choices"][0], &reply["usage"]);
    receipt.model = label(&reply["model"]);
    receipt.usage = usage.is_object().then(|| Usage {
        visual: count([&usage["prompt_tokens_details"]["image_tokens"]]),
        input: count([&usage["prompt_tokens"]]),
        // Some services count thinking only in the total.
        output: count([&usage["completion_tokens"]])
            .max(count([&usage["total_tokens"]]).saturating_sub(count([&usage["prompt_tokens"]]))),
    });
    let chance = |each: &Value| Some((each["token"].as_str()?.into(), each["logprob"].as_f64()?.max(-100.0) as f32));
    let first_tokens: Vec<_> = items(&choice["logprobs"]["content"][0]["top_logprobs"]).filter_map(chance).collect();
    match choice["finish_reason"].as_str() {
        _ if !choice.is_object() => Err(Failure::Malformed),
        _ if choice["message"]["refusal"].as_str().is_some_and(|why| !why.is_empty()) => Err(Failure::Refused),
        Some("content_filter") => Err(Failure::Refused),
        Some("length") if first_tokens.is_empty() => Err(Failure::CutOff),
        _ => Ok(Answer { text: choice["message"]["content"].as_str().unwrap_or_default().into(), first_tokens }),
    }
}
