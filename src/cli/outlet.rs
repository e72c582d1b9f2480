//! Where a record goes before it is printed: to the disk, and then to the rules that it sets off.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::App;
use crate::policy::{Rule, Runner};
use crate::record::{Action, Record, RuleState};
use crate::store::Store;

pub struct Outlet<'a> {
    app: &'a App,
    store: Mutex<Store>,
    rules: Vec<Rule>,
    runner: Runner,
}

impl<'a> Outlet<'a> {
    pub fn open(app: &'a App) -> Result<Self> {
        Ok(Self { app, store: app.store()?.into(), rules: app.config.policy().rules, runner: Runner::default() })
    }

    /// Gives the record's JSON.
    pub fn send(&self, record: &Record) -> Result<String> {
        let json = self.store.lock().unwrap_or_else(PoisonError::into_inner).save(record)?;
        for action in &record.actions {
            match action {
                Action::Rule { revision, .. } if *revision != record.revision => {}
                Action::Rule { rule, state: RuleState::Started, .. } => {
                    self.rules.iter().filter(|each| each.name == *rule).for_each(|rule| self.runner.start(rule, &json));
                }
                Action::Rule { rule, state: RuleState::Held, .. } => self.app.console.note(format_args!(
                    "{}: rule {rule} waits for a person; to run it: watchpost events confirm {} {rule}, with the same --config and --data",
                    record.camera, record.id
                )),
                Action::Alert { .. } | Action::Withdraw { .. } => {}
            }
        }
        Ok(json)
    }
}
