//! The part of a record that the sinks are told, and what each revision means for someone who saw the last.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;

/// Gravest first.
pub const EMERGENCIES: [&str; 2] = ["fire", "fall"];
/// Home Assistant forgets a sensor's state that is longer than 255 characters.
const TITLE_CHARS: usize = 200;
/// With the names, this stays under ntfy's 4,096 bytes.
const DESCRIPTION_CHARS: usize = 600;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub revision: u32,
    pub camera: String,
    pub kinds: Vec<String>,
    /// All that the event has taken back so far, so that the next update does not hide a correction.
    #[serde(default)]
    pub withdrawn: Vec<String>,
    pub alert: bool,
    pub notify: bool,
    pub severity: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub start_time: Option<String>,
    pub end_time: Option<String>,
    pub at_time: Option<String>,
    #[serde(default, skip_serializing)]
    actions: Vec<Action>,
}

#[derive(Clone, Debug, Deserialize)]
struct Action {
    action: String,
    #[serde(default)]
    kinds: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// The only one that sounds.
    Alert,
    Update,
    Correction,
    /// The event is over, with nothing new to say.
    End,
    /// The event has never alerted.
    Log,
}

/// A revision that is worth telling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct News {
    #[serde(flatten)]
    pub record: Record,
    pub change: Change,
    /// The kind that it is chiefly about. A notice about the camera has none.
    pub kind: Option<String>,
    pub emergency: bool,
}

/// What is remembered of an event after its messages have gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub id: String,
    pub revision: u32,
    alerted: bool,
    /// A digest of what was last said, until the event ends.
    words: Option<String>,
}

impl Record {
    pub fn parse(json: &str) -> Result<Self, Error> {
        let mut record: Self = serde_json::from_str(json).map_err(|cause| Error::Record(cause.to_string()))?;
        for (text, most) in [(&mut record.title, TITLE_CHARS), (&mut record.description, DESCRIPTION_CHARS)] {
            *text = text.as_ref().map(|text| text.chars().take(most).collect());
        }
        Ok(record)
    }

    fn acts(&self, action: &'static str) -> impl Iterator<Item = &Vec<String>> {
        self.actions.iter().filter(move |taken| taken.action == action).map(|taken| &taken.kinds)
    }

    /// None for a revision that was offered before, or that says nothing new.
    pub fn news(mut self, last: Option<&Mark>) -> Option<(News, Mark)> {
        if last.is_some_and(|last| last.revision >= self.revision) {
            return None;
        }
        let alerted = self.alert || self.acts("alert").next().is_some() || last.is_some_and(|last| last.alerted);
        let said = format!("{:?}", (&self.id, &self.title, &self.description, &self.kinds, &self.severity));
        let words = Some(hex::encode(&Sha256::digest(said)[..8]));
        let (changed, ended) = (last.is_none_or(|last| last.words != words), self.end_time.is_some());
        let change = match alerted {
            false if self.kinds.is_empty() && self.withdrawn.is_empty() => return None,
            false if changed || ended => Change::Log,
            true if self.notify => Change::Alert,
            true if !self.withdrawn.is_empty() => Change::Correction,
            true if changed => Change::Update,
            true if ended => Change::End,
            _ => return None,
        };
        let earlier: Vec<String> = self.acts("withdraw").flatten().cloned().collect();
        for kind in earlier {
            if !self.kinds.contains(&kind) && !self.withdrawn.contains(&kind) {
                self.withdrawn.push(kind);
            }
        }
        let mark = Mark { id: self.id.clone(), revision: self.revision, alerted, words: words.filter(|_| !ended) };
        let emergency = alerted && self.kinds.iter().any(|kind| EMERGENCIES.contains(&&**kind));
        Some((News { kind: self.chief_kind(), record: self, change, emergency }, mark))
    }

    fn chief_kind(&self) -> Option<String> {
        // A kind that is only logged must not stand for the one that alerted.
        let kinds = self.acts("alert").last().filter(|_| self.notify).unwrap_or(&self.kinds);
        let gravest = EMERGENCIES.iter().chain(&["person"]).find_map(|grave| kinds.iter().find(|kind| kind == grave));
        gravest.or(kinds.first()).cloned()
    }
}
