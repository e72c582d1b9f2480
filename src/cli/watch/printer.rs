//! One camera's records, on the terminal.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use uuid::Uuid;

use crate::cli::console::{Console, clock, local_time, summary};
use crate::record::Record;

#[derive(Default)]
pub struct Printer {
    /// The last words of each open event.
    said: HashMap<Uuid, Option<String>>,
    pub alerts: usize,
}

impl Printer {
    pub fn print(&mut self, console: &Console, record: &Record, json: &str, live: bool) -> Result<()> {
        self.alerts += usize::from(record.alert && record.end_s.is_some());
        // A person needs to hear what is new, and not that an event ended or came to nothing.
        let earlier = self.said.remove(&record.id).flatten();
        self.said.extend(record.end_s.is_none().then(|| (record.id, record.description.clone())));
        if !console.json && !record.notify && (record.description.is_none() || record.description == earlier) {
            return Ok(());
        }
        let when = if live { local_time(record.at_time) } else { clock(Duration::from_secs_f64(record.at_s)) };
        let update = if record.revision > 1 { "  [same event]" } else { "" };
        Ok(console.result(json, format_args!("{when}  {}  {}{update}", record.camera, summary(record)))?)
    }
}
