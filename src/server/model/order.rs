//! What a caller asks for, whichever API it speaks, and the limits on that.

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value};
use watchpost_capture::{CaptureError, Fault, MAX_PIXELS, Still};
use watchpost_models::{Detail, Image, Message, Part, Penalties, Role, Sampling};

use super::{ApiError, checked};

/// More one-tile images than this never fit the context.
const MAX_IMAGES: usize = 128;
/// Only a few of these are decoded. Frigate sends one for each second of an event.
const MAX_CHECKED_IMAGES: usize = 1024;
/// For all the images of a request together.
const MAX_REQUEST_PIXELS: usize = 3 * MAX_PIXELS;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_STOPS: usize = 16;
const MAX_STOP_BYTES: usize = 256;

pub fn require(holds: bool, message: &str) -> Result<(), ApiError> {
    if holds { Ok(()) } else { Err(ApiError::invalid(message)) }
}

fn too_large(message: String) -> ApiError {
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// Refuses a field that asks for something that would change the answer, and that this server does not do.
pub fn refuse_unsupported(fields: &Map<String, Value>) -> Result<(), ApiError> {
    let is_set = |value: &Value| match value {
        Value::Null => false,
        Value::Bool(set) => *set,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    };
    let unsupported = |(name, value): &(&String, &Value)| match name.as_str() {
        "n" | "typical_p" | "tfs_z" => is_set(value) && value.as_f64() != Some(1.0),
        "tools" | "functions" | "tool_calls" | "logit_bias" | "audio" | "prediction" | "web_search_options" => {
            is_set(value)
        }
        "grammar" | "json_schema" | "min_p" | "mirostat" | "logprobs" => is_set(value),
        "think" | "raw" | "template" | "suffix" | "context" => is_set(value),
        _ => false,
    };
    fields
        .iter()
        .find(unsupported)
        .map_or(Ok(()), |(name, _)| Err(ApiError::invalid(format!("`{name}` is not supported; leave it out"))))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`stop` must be a string or a list of strings")]
enum Stop {
    One(String),
    Several(Vec<String>),
}

/// The settings that both APIs have, and all the fields that neither knows.
#[derive(Default, Deserialize)]
pub struct Knobs {
    temperature: Option<f64>,
    top_p: Option<f64>,
    /// Home Assistant's forms give whole numbers with a point.
    top_k: Option<f64>,
    seed: Option<i64>,
    stop: Option<Stop>,
    presence_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    repeat_penalty: Option<f32>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Knobs {
    pub fn sampling(self, schema: Option<Map<String, Value>>) -> Result<Sampling, ApiError> {
        refuse_unsupported(&self.others)?;
        let (temperature, repeat) = (self.temperature.unwrap_or(0.0), self.repeat_penalty);
        let [presence, frequency] = [self.presence_penalty, self.frequency_penalty].map(Option::unwrap_or_default);
        let stop = match self.stop {
            Some(Stop::One(string)) => vec![string],
            Some(Stop::Several(strings)) => strings,
            None => Vec::new(),
        };
        require((0.0..=2.0).contains(&temperature), "`temperature` must be from 0 to 2")?;
        require(self.top_p.is_none_or(|share| (0.0..=1.0).contains(&share)), "`top_p` must be from 0 to 1")?;
        require(
            presence.abs().max(frequency.abs()) <= 2.0,
            "`presence_penalty` and `frequency_penalty` must be from -2 to 2",
        )?;
        require(repeat.is_none_or(|repeat| (0.1..=10.0).contains(&repeat)), "`repeat_penalty` must be from 0.1 to 10")?;
        let fits = stop.len() <= MAX_STOPS && stop.iter().all(|string| string.len() <= MAX_STOP_BYTES);
        require(fits, &format!("`stop` may have {MAX_STOPS} strings of {MAX_STOP_BYTES} bytes"))?;
        if serde_json::to_vec(&schema).is_ok_and(|text| text.len() > MAX_SCHEMA_BYTES) {
            return Err(too_large(format!("the schema is over the limit of {} KiB", MAX_SCHEMA_BYTES >> 10)));
        }
        Ok(Sampling {
            temperature,
            top_p: self.top_p,
            top_k: self.top_k.filter(|&count| count >= 1.0).map(|count| count as usize),
            // Both llama.cpp and Ollama take -1 for a new one.
            seed: self.seed.filter(|&seed| seed != -1).map(i64::cast_unsigned),
            penalties: Penalties { presence, frequency, repeat },
            stop,
            schema,
            ..Sampling::default()
        })
    }
}

pub fn any_object() -> Map<String, Value> {
    Map::from_iter([("type".into(), "object".into())])
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

/// An image as it came: in base64, perhaps behind the start of a `data:` URL.
pub struct Encoded {
    pub data: String,
    pub detail: Detail,
}

impl Encoded {
    /// `number` counts from 1.
    pub fn decode(&self, number: usize) -> Result<Still, ApiError> {
        let refuse =
            |status, cause: &dyn ToString| ApiError::new(status, format!("image {number}: {}", cause.to_string()));
        let url = self.data.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        // Tools such as `base64` break their output into lines.
        let data: String = url.map_or(&*self.data, |(_, data)| data).split_ascii_whitespace().collect();
        let bytes = STANDARD.decode(data).map_err(|_| {
            refuse(
                StatusCode::BAD_REQUEST,
                &"send it as a data: URL in base64; this server fetches no address and reads no file",
            )
        })?;
        Still::decode(&bytes).map_err(|error| match error {
            CaptureError::Failed { fault: fault @ Fault::TooManyPixels(_), .. } => {
                refuse(StatusCode::PAYLOAD_TOO_LARGE, &fault)
            }
            CaptureError::Failed { fault, .. } => refuse(StatusCode::BAD_REQUEST, &fault),
            stopped => refuse(StatusCode::INTERNAL_SERVER_ERROR, &stopped),
        })
    }
}

pub enum Piece {
    Text(String),
    Image(Encoded),
}

pub struct Said {
    pub speaker: Speaker,
    pub pieces: Vec<Piece>,
}

impl Said {
    pub fn images(&self) -> impl Iterator<Item = &Encoded> {
        self.pieces.iter().filter_map(|piece| if let Piece::Image(image) = piece { Some(image) } else { None })
    }
}

pub struct Order {
    /// Whether it names the checked model. Any other name means the one that is loaded.
    pub checked: bool,
    pub conversation: Vec<Said>,
    /// The message whose images show what is happening. Others may hold reference pictures, of people who are not there.
    pub scene: Option<usize>,
    pub sampling: Sampling,
}

impl Order {
    pub fn new(model: Option<&str>, conversation: Vec<Said>, sampling: Sampling) -> Result<Self, ApiError> {
        let checked = model.is_some_and(checked::is_named);
        let most = if checked { MAX_CHECKED_IMAGES } else { MAX_IMAGES };
        if conversation.iter().flat_map(Said::images).count() > most {
            return Err(too_large(format!("a request may have at most {most} images")));
        }
        require(!conversation.is_empty(), "there must be a message")?;
        let scene = conversation.iter().rposition(|said| said.images().next().is_some());
        Ok(Self { checked, conversation, scene, sampling })
    }

    pub fn mentions(&self, words: &str) -> bool {
        let mut pieces = self.conversation.iter().flat_map(|said| &said.pieces);
        pieces.any(|piece| matches!(piece, Piece::Text(text) if text.contains(words)))
    }

    /// All its images, in order. `pause` is called before each.
    pub fn decode_images(&self, pause: impl Fn()) -> Result<Vec<Still>, ApiError> {
        let mut pixels = 0;
        let decode = |(number, image): (usize, &Encoded)| {
            pause();
            let still = image.decode(number)?;
            pixels += still.original_size().area();
            if pixels > MAX_REQUEST_PIXELS {
                let most = MAX_REQUEST_PIXELS / 1_000_000;
                return Err(too_large(format!("the images come to more than {most} megapixels; scale them down")));
            }
            Ok(still)
        };
        (1..).zip(self.conversation.iter().flat_map(Said::images)).map(decode).collect()
    }

    /// `stills` come from [`Order::decode_images`].
    pub fn messages<'a>(&'a self, stills: &'a [Still]) -> Vec<Message<'a>> {
        let mut stills = stills.iter();
        let mut part = |piece: &'a Piece| match piece {
            Piece::Text(text) => Some(Part::Text(text)),
            Piece::Image(image) => Some(Part::Image(Image::whole(stills.next()?.picture(), image.detail))),
        };
        let message = |said: &'a Said| Message {
            role: match said.speaker {
                Speaker::System => Role::System,
                Speaker::User => Role::User,
                Speaker::Assistant => Role::Assistant,
            },
            parts: said.pieces.iter().filter_map(&mut part).collect(),
        };
        self.conversation.iter().map(message).collect()
    }
}
