//! Where a record goes before it is printed: to the disk, then to the sinks, and then to the rules that it sets off.

mod backlog;
mod confirm;
mod keeper;
mod sinks;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use backlog::Pace;
pub use confirm::confirm;
use keeper::Keeper;
use watchpost_capture::Reel;
use watchpost_notify::Notifier;

use crate::lock;
use crate::policy::Severity;
use crate::policy::{Rule, Runner};
use crate::record::{Action, Record, RuleState};
use crate::station::Station;
use crate::store::is_full;

const MAX_UNSAVED_ENDINGS: usize = 256;

/// Tells the user something.
pub type Note = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Outlet {
    // Dropped in this order, so that alerts are flushed first.
    /// None with no sink.
    notifier: Option<Notifier>,
    keeper: Keeper,
    runner: Runner,
    station: Arc<Station>,
    rules: Vec<Rule>,
    note: Note,
    cannot_store: AtomicBool,
    unsaved_endings: Mutex<Vec<String>>,
}

impl Outlet {
    /// With no sinks.
    pub fn open(station: Arc<Station>, note: Note) -> Result<Self> {
        station.store.remember_retention().unwrap_or_else(|error| note(&format!("{error:#}")));
        let (keeper, rules) = (Keeper::start(station.clone(), note.clone())?, station.config.policy().rules);
        Ok(Self {
            notifier: None,
            keeper,
            runner: Runner::default(),
            station,
            rules,
            note,
            cannot_store: false.into(),
            unsaved_endings: Mutex::default(),
        })
    }

    /// Gives the record's JSON.
    pub fn send(&self, mut record: Record, pace: Pace) -> Result<String> {
        let (store, _span) = (&self.station.store, tracing::debug_span!("store").entered());
        if !store.keeps_prompts() {
            record.trail.questions.clear();
        }
        let json = serde_json::to_string(&record)?;
        let to_send = self.notifier.is_some() && record.has_evidence();
        match if to_send { store.save_to_send(&json) } else { store.save(&json) } {
            // An alert that is not kept is better than none.
            Err(error) if is_full(&error) || self.station.configured => {
                if !self.cannot_store.swap(true, Relaxed) {
                    (self.note)(&format!(
                        "{error:#}; alerts go on, and are not stored until there is room or that is mended"
                    ));
                }
                let mut endings = lock(&self.unsaved_endings);
                if record.end_s.is_some() && endings.len() < MAX_UNSAVED_ENDINGS {
                    endings.push(json.clone());
                }
            }
            saved => saved.map(|()| self.cannot_store.store(false, Relaxed))?,
        }
        self.keeper.keep_thumbnail(&record, pace);
        self.station.count(&record);
        self.notify(&json);
        self.run_rules(&record, &json);
        if record.end_s.is_some() {
            // The next recovery tries again, and reports the fault.
            let _ = self.settle(&record.id.to_string());
        }
        self.keeper.keep_originals(record, pace);
        Ok(json)
    }

    fn run_rules(&self, record: &Record, json: &str) {
        for action in &record.actions {
            match action {
                Action::Rule { revision, .. } if *revision != record.revision => {}
                Action::Rule { rule, state: RuleState::Started, .. } => {
                    self.rules.iter().filter(|each| each.name == *rule).for_each(|rule| self.runner.start(rule, json));
                }
                Action::Rule { rule, state: RuleState::Held, .. } => (self.note)(&format!(
                    "{}: rule {rule} waits for a person; to run it: watchpost events confirm {} {rule}, with the same --config and --data",
                    record.camera, record.id
                )),
                Action::Alert { .. } | Action::Hush { .. } | Action::Withdraw { .. } => {}
            }
        }
    }

    pub fn keep_clip(&self, events: Vec<String>, reel: Reel, severity: Severity, pace: Pace) {
        self.keeper.keep_clip(events, reel, severity, pace);
    }

    /// Ends the events that a killed process or a failed write left open, and sends whatever was saved and not sent.
    pub fn recover(&self) -> Result<()> {
        let store = &self.station.store;
        let mut endings = std::mem::take(&mut *lock(&self.unsaved_endings));
        while endings.last().is_some_and(|json| store.save(json).is_ok()) {
            endings.pop();
        }
        lock(&self.unsaved_endings).append(&mut endings);
        store.recover().and(self.send_unsent())
    }
}
