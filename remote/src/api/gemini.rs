//! The Gemini API's `generateContent`.

use serde_json::{Value, json};

use super::{count, items, label};
use crate::{Answer, Detail, Failure, Receipt, Request, Usage};

pub fn body(request: &Request, image: &str) -> Value {
    let parts = json!([{ "inlineData": { "mimeType": "image/jpeg", "data": image } }, { "text": request.prompt }]);
    json!({
        "contents": [{ "role": "user", "parts": parts }],
        "generationConfig": {
            "maxOutputTokens": request.max_tokens,
            "responseMimeType": "application/json",
            "responseJsonSchema": request.schema,
            "mediaResolution": match request.detail {
                Detail::Low => "MEDIA_RESOLUTION_LOW",
                Detail::High => "MEDIA_RESOLUTION_HIGH",
            },
        },
    })
}

pub fn read(reply: &Value, receipt: &mut Receipt) -> Result<Answer, Failure> {
    let (candidate, usage) = (&reply["candidates"][0], &reply["usageMetadata"]);
    let images = items(&usage["promptTokensDetails"]).filter(|each| each["modality"] == "IMAGE");
    receipt.model = label(&reply["modelVersion"]);
    receipt.usage = usage.is_object().then(|| Usage {
        visual: count(images.map(|each| &each["tokenCount"])),
        input: count([&usage["promptTokenCount"]]),
        output: count([&usage["candidatesTokenCount"], &usage["thoughtsTokenCount"]]),
    });
    let parts = items(&candidate["content"]["parts"]).filter(|part| part["thought"] != true);
    match candidate["finishReason"].as_str() {
        Some("STOP") => {
            Ok(Answer { text: parts.filter_map(|part| part["text"].as_str()).collect(), ..Answer::default() })
        }
        Some("MAX_TOKENS") => Err(Failure::CutOff),
        // The many other reasons are nearly all filters.
        Some(_) => Err(Failure::Refused),
        None if reply["promptFeedback"]["blockReason"].is_string() => Err(Failure::Refused),
        None => Err(Failure::Malformed),
    }
}

/// Google puts it in a `RetryInfo`, as "7s", and may send no header.
pub fn pause(error: &Value) -> Option<&str> {
    items(&error["error"]["details"]).find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'))
}
