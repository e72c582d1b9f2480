//! What was checked, in the shape that the caller wants. Nothing is added to fill a field or reach a length.

use serde_json::{Map, Value, json};

use super::ApiError;
use super::order::Order;
use crate::record::Record;
use crate::wording::Words;

/// Frigate 0.17 asks for these in its prompt, and sends no schema.
const REVIEW: [&str; 5] = ["title", "scene", "shortSummary", "confidence", "potential_threat_level"];
const FIELDS: &str = "title, description, summary, scene, shortSummary, observations, confidence, potential_threat_level and other_concerns";

pub struct Finding {
    pub words: Words,
    /// The probability of the least likely thing that is said.
    confidence: f32,
    emergency: bool,
}

impl Finding {
    pub fn of_nothing(title: &str, description: String) -> Self {
        Self { words: Words { title: title.into(), description }, confidence: 0.0, emergency: false }
    }

    /// `read` of the `given` images were.
    pub fn of(record: &Record, read: usize, given: usize) -> Self {
        let Some((title, description)) = record.title.clone().zip(record.description.clone()) else {
            let extent = if read < given {
                format!(" Only {read} of the {given} pictures were checked.")
            } else {
                String::new()
            };
            // A reason may name what was in doubt, and some callers look only for such words.
            return match record.reason {
                Some(_) => Self::of_nothing("Cannot tell", format!("What is in view could not be made out.{extent}")),
                None => Self::of_nothing("Nothing confirmed", format!("Nothing of note was confirmed.{extent}")),
            };
        };
        let asserted = record.claims.iter().filter(|claim| record.kinds.iter().any(|kind| claim.id == kind.name()));
        Self {
            words: Words { title, description },
            confidence: asserted.map(|claim| claim.probability.0).fold(0.99, f32::min),
            emergency: record.kinds.iter().any(|kind| kind.is_emergency()),
        }
    }

    fn field(&self, name: &str) -> Option<Value> {
        let Words { title, description } = &self.words;
        Some(match name {
            "title" => json!(title),
            "description" | "summary" | "scene" | "shortSummary" => json!(description),
            "observations" => description.split_inclusive(". ").map(str::trim).collect(),
            "confidence" => json!((f64::from(self.confidence) * 100.0).floor() / 100.0),
            // Intent is never judged, so there is nothing between none and an emergency.
            "potential_threat_level" => json!(if self.emergency { 2 } else { 0 }),
            "other_concerns" => json!([]),
            _ => return None,
        })
    }
}

pub enum Shape {
    Prose,
    Fields(Vec<String>),
}

impl Shape {
    pub fn wanted_by(order: &Order) -> Result<Self, ApiError> {
        let review = REVIEW.iter().all(|name| order.mentions(name));
        let usual = Self::Fields(
            if review { &REVIEW[..] } else { &["title", "description"] }.iter().map(|&name| name.into()).collect(),
        );
        let Some(schema) = &order.sampling.schema else { return Ok(if review { usual } else { Self::Prose }) };
        let (blank, properties) =
            (Finding::of_nothing("", String::new()), schema.get("properties").and_then(Value::as_object));
        let can_fill = |name: &str| {
            let wanted = properties.and_then(|properties| properties.get(name)?.get("type")?.as_str());
            blank.field(name).is_some_and(|value| match wanted {
                None => true,
                Some("string") => value.is_string(),
                Some("number") => value.is_number(),
                Some("integer") => value.is_i64(),
                Some("array") => value.is_array(),
                Some(_) => false,
            })
        };
        let mut required =
            schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        if required.any(|name| !can_fill(name)) || schema.get("type").is_some_and(|kind| kind != "object") {
            return Err(ApiError::invalid(format!(
                "this model can fill only an object of {FIELDS}; for another schema, name the other model"
            )));
        }
        Ok(properties.map_or(usual, |properties| {
            Self::Fields(properties.keys().filter(|name| can_fill(name)).cloned().collect())
        }))
    }

    pub fn fill(&self, finding: &Finding) -> String {
        let Self::Fields(names) = self else { return finding.words.description.clone() };
        let fields: Map<_, _> = names.iter().filter_map(|name| Some((name.clone(), finding.field(name)?))).collect();
        Value::Object(fields).to_string()
    }
}
