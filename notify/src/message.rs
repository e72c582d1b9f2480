//! What a sink sends: one JSON object, which also holds the words for a phone.

use std::time::Duration;

use serde::Serialize;

use crate::Station;
use crate::record::News;

const LATE_AFTER: Duration = Duration::from_secs(30);

#[derive(Serialize)]
pub struct Message<'a> {
    #[serde(flatten)]
    pub news: &'a News,
    station: &'a str,
    station_id: &'a str,
    late: bool,
    /// None when a reboot has hidden it.
    age_s: Option<u64>,
    pub heading: String,
    pub text: String,
}

impl<'a> Message<'a> {
    pub fn new(news: &'a News, age: Option<Duration>, station: &'a Station) -> Self {
        let record = &news.record;
        let late = age.is_none_or(|age| age > LATE_AFTER);
        let untitled = if record.withdrawn.is_empty() { "Camera notice" } else { "Correction" };
        let title = record.title.as_deref().or(news.kind.as_deref()).unwrap_or(untitled);
        let description = record.description.as_deref().unwrap_or(title);
        // The names come first also because a phone takes some bare messages for commands.
        let mut text = format!("{} ({}): {description}", record.camera, station.name);
        if !record.withdrawn.is_empty() && !description.starts_with("Correction:") {
            text += &format!(" (withdrawn: {})", record.withdrawn.join(", "));
        }
        if late {
            text += &format!(" ({})", when(age));
        }
        let heading = if late { format!("Late: {title}") } else { title.into() };
        let age_s = age.map(|age| age.as_secs());
        Self { news, station: &station.name, station_id: &station.id, late, age_s, heading, text }
    }
}

fn when(age: Option<Duration>) -> String {
    match age.map(|age| age.as_secs()) {
        None => "before the box restarted".into(),
        Some(seconds @ ..120) => format!("{seconds} seconds ago"),
        Some(seconds @ ..7200) => format!("{} minutes ago", seconds / 60),
        Some(seconds) => format!("{} hours ago", seconds / 3600),
    }
}
