//! The body of a chat request.

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value};
use watchpost_capture::{CaptureError, Fault, MAX_PIXELS, Still};
use watchpost_models::{Detail, Image, Message, Part, Role, Sampling};

use super::ApiError;

const MAX_TOP_LOGPROBS: usize = 20;
/// More one-tile images than this never fit the context.
const MAX_IMAGES: usize = 128;
/// For all the images of a request together.
const MAX_REQUEST_PIXELS: usize = 3 * MAX_PIXELS;

#[derive(Deserialize)]
pub struct ChatRequest {
    messages: Vec<WireMessage>,
    max_tokens: Option<usize>,
    max_completion_tokens: Option<usize>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    seed: Option<i64>,
    logprobs: Option<bool>,
    top_logprobs: Option<usize>,
    ignore_eos: Option<bool>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
struct WireMessage {
    role: WireRole,
    content: Content,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WireRole {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "content must be a string, or a list of `text` and `image_url` parts with a detail of low, high or auto"
)]
enum Content {
    Text(String),
    Parts(Vec<WirePart>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum WirePart {
    Text { text: String },
    ImageUrl { image_url: ImageUrl },
}

#[derive(Deserialize)]
struct ImageUrl {
    url: String,
    detail: Option<WireDetail>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WireDetail {
    Low,
    High,
    Auto,
}

/// Whether a field asks for something that would change the answer, and that this server does not do.
fn unsupported(name: &str, value: &Value) -> bool {
    let empty =
        value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty);
    !empty
        && match name {
            "stream" => value != false,
            "n" => value != 1,
            "presence_penalty" | "frequency_penalty" => value.as_f64() != Some(0.0),
            "response_format" => value["type"] != "text",
            "stop" | "tools" | "functions" | "logit_bias" => true,
            _ => false,
        }
}

impl ChatRequest {
    pub fn sampling(&self) -> Result<Sampling, ApiError> {
        let require = |holds: bool, message: &str| if holds { Ok(()) } else { Err(ApiError::invalid(message)) };
        if let Some((name, _)) = self.others.iter().find(|(name, value)| unsupported(name, value)) {
            return Err(ApiError::invalid(format!("`{name}` is not supported; leave it out")));
        }
        let (max_tokens, temperature) =
            (self.max_completion_tokens.or(self.max_tokens), self.temperature.unwrap_or(0.0));
        let (logprobs, top) = (self.logprobs.unwrap_or(false), self.top_logprobs.unwrap_or(0));
        require(max_tokens != Some(0), "`max_tokens` must be at least 1")?;
        require((0.0..=2.0).contains(&temperature), "`temperature` must be from 0 to 2")?;
        require(self.top_p.is_none_or(|share| (0.0..=1.0).contains(&share)), "`top_p` must be from 0 to 1")?;
        require(top <= MAX_TOP_LOGPROBS, "`top_logprobs` must be from 0 to 20")?;
        require(logprobs || top == 0, "`top_logprobs` needs `logprobs` to be true")?;
        require(self.images().count() <= MAX_IMAGES, "a request may have at most 128 images")?;
        Ok(Sampling {
            max_tokens,
            temperature,
            top_p: self.top_p,
            seed: self.seed.map(i64::cast_unsigned),
            ignore_eos: self.ignore_eos.unwrap_or(false),
            top_logprobs: logprobs.then_some(top),
        })
    }

    fn images(&self) -> impl Iterator<Item = &ImageUrl> {
        let parts = self.messages.iter().flat_map(|message| match &message.content {
            Content::Text(_) => &[][..],
            Content::Parts(parts) => parts,
        });
        parts.filter_map(|part| if let WirePart::ImageUrl { image_url } = part { Some(image_url) } else { None })
    }

    /// The request's images, in order.
    pub fn decode_images(&self) -> Result<Vec<Still>, ApiError> {
        let mut pixels = 0;
        let decode = |(number, image): (usize, &ImageUrl)| {
            let refuse =
                |status, cause: &dyn ToString| ApiError::new(status, format!("image {number}: {}", cause.to_string()));
            let data = image.url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
            let remedy = "send it as a data: URL in base64; this server fetches no address and reads no file";
            let (_, data) = data.ok_or_else(|| refuse(StatusCode::BAD_REQUEST, &remedy))?;
            // Tools such as `base64` break their output into lines.
            let bytes = STANDARD.decode(data.split_ascii_whitespace().collect::<String>());
            let still = Still::decode(
                &bytes.map_err(|cause| refuse(StatusCode::BAD_REQUEST, &format!("bad base64: {cause}")))?,
            );
            let still = still.map_err(|error| match error {
                CaptureError::Failed { fault: fault @ Fault::TooManyPixels(_), .. } => {
                    refuse(StatusCode::PAYLOAD_TOO_LARGE, &fault)
                }
                CaptureError::Failed { fault, .. } => refuse(StatusCode::BAD_REQUEST, &fault),
                stopped => refuse(StatusCode::INTERNAL_SERVER_ERROR, &stopped),
            })?;
            pixels += still.original_size().width * still.original_size().height;
            if pixels > MAX_REQUEST_PIXELS {
                let cause = format!(
                    "the images come to more than {} megapixels; scale them down",
                    MAX_REQUEST_PIXELS / 1_000_000
                );
                return Err(refuse(StatusCode::PAYLOAD_TOO_LARGE, &cause));
            }
            Ok(still)
        };
        (1..).zip(self.images()).map(decode).collect()
    }

    /// `stills` come from [`ChatRequest::decode_images`].
    pub fn messages<'a>(&'a self, stills: &'a [Still]) -> Vec<Message<'a>> {
        let mut stills = stills.iter();
        let mut part = |part: &'a WirePart| match part {
            WirePart::Text { text } => Some(Part::Text(text)),
            WirePart::ImageUrl { image_url } => {
                let detail = match image_url.detail {
                    Some(WireDetail::High) => Detail::High,
                    Some(WireDetail::Low | WireDetail::Auto) | None => Detail::Low,
                };
                Some(Part::Image(Image::whole(stills.next()?.picture(), detail)))
            }
        };
        let message = |message: &'a WireMessage| Message {
            role: match message.role {
                WireRole::System => Role::System,
                WireRole::User => Role::User,
                WireRole::Assistant => Role::Assistant,
            },
            parts: match &message.content {
                Content::Text(text) => vec![Part::Text(text)],
                Content::Parts(parts) => parts.iter().filter_map(&mut part).collect(),
            },
        };
        self.messages.iter().map(message).collect()
    }
}
