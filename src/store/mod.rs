//! What a box remembers: every revision of every record in SQLite, and their media in files beside it.

mod events;
mod media;
mod recovery;
mod retention;
mod schema;
mod space;
mod spending;
#[cfg(test)]
mod tests;
mod unsent;
mod vault;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, OnceLock, Weak};

use anyhow::{Context, Result};
pub use events::{Filter, Label, Marks, Summary};
pub use media::Class;
pub use retention::Retention;
use rusqlite::{Connection, params};
use serde_json::Value;
pub use space::{Space, is_full};
pub use vault::Key;

use crate::clock::Sceptic;
use crate::lock;

pub struct Store {
    folder: PathBuf,
    connection: Mutex<Connection>,
    retention: Retention,
    retention_was_given: bool,
    key: Option<Key>,
    /// Taken when this process first leaves an event open.
    run: OnceLock<recovery::Run>,
    sceptic: Mutex<Sceptic>,
    log_holds_deleted: AtomicBool,
    /// By event.
    unwritten_thumbnails: Mutex<BTreeMap<String, Weak<Vec<u8>>>>,
}

/// Records say when a house is empty, so they are the owner's alone.
fn private_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

impl Store {
    /// With no `settings`, those that the store remembers hold, so that a run with no config deletes nothing early.
    pub fn open(folder: &Path, settings: Option<(Retention, Option<Key>)>) -> Result<Self> {
        let open = |alone| Self::connect(folder, settings.clone(), alone);
        // A box must start on a full disk too. Alone it can make room, and then share the store again.
        let store = open(false).or_else(|error| match is_full(&error) {
            true => open(true).map(|store| store.give_up_something()).and_then(|_| open(false).or_else(|_| open(true))),
            false => Err(error),
        });
        store
            .with_context(|| format!("cannot keep records in {} (choose another folder with --data)", folder.display()))
    }

    fn connect(folder: &Path, settings: Option<(Retention, Option<Key>)>, alone: bool) -> Result<Self> {
        private_folder(folder)?;
        let (connection, (given, key)) = (schema::connect(folder, alone)?, settings.unzip());
        let stored = Retention::remembered(&connection)?;
        let newest = connection.query_row("SELECT ifnull(max(kept_from_ms), 0) FROM events", [], |row| row.get(0))?;
        Ok(Self {
            folder: folder.into(),
            connection: connection.into(),
            retention: given.unwrap_or(stored),
            retention_was_given: given.is_some(),
            key: key.flatten(),
            run: OnceLock::new(),
            sceptic: Sceptic::new(jiff::Timestamp::from_millisecond(newest)?).into(),
            log_holds_deleted: false.into(),
            unwritten_thumbnails: Mutex::default(),
        })
    }

    /// For a process that adds records. One that only looks at them changes no setting.
    pub fn remember_retention(&self) -> Result<()> {
        let (update, json) =
            ("UPDATE station SET retention = ?1 WHERE retention IS NOT ?1", serde_json::to_string(&self.retention)?);
        self.with_room(|| Ok(self.lock().execute(update, [&json]).map(drop)?))
    }

    pub fn exists(folder: &Path) -> bool {
        folder.join(schema::FILE_NAME).exists()
    }

    /// Whether its media is to be encrypted, and whether this process has the key.
    pub fn encryption(&self) -> (bool, bool) {
        (self.retention.encrypted, self.key.is_some())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        lock(&self.connection)
    }

    /// Returns once the record's `json` is on the disk. On a full one, the oldest media makes room.
    pub fn save(&self, json: &str) -> Result<()> {
        self.write(json, false)
    }

    fn write(&self, json: &str, to_send: bool) -> Result<()> {
        let record: Value = serde_json::from_str(json)?;
        let saved = self.with_room(|| {
            let run = if record["end_s"].is_null() { Some(self.run()?) } else { None };
            let mut connection = self.lock();
            let transaction = connection.transaction()?;
            insert(&transaction, &record, json, run)?;
            if to_send {
                transaction.execute("INSERT OR IGNORE INTO unsent VALUES (?)", [record["id"].as_str()])?;
            }
            Ok(transaction.commit()?)
        });
        saved.with_context(|| format!("cannot write a record in {}", self.folder.display()))
    }

    /// Twelve hexadecimal digits that tell this store from every other.
    pub fn station(&self) -> Result<String> {
        Ok(self.lock().query_row("SELECT id FROM station", [], |row| row.get(0))?)
    }

    pub fn disarmed(&self) -> Result<BTreeSet<String>> {
        let connection = self.lock();
        let mut query = connection.prepare_cached("SELECT camera FROM disarmed")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn set_armed(&self, camera: &str, armed: bool) -> Result<()> {
        let change =
            if armed { "DELETE FROM disarmed WHERE camera = ?" } else { "INSERT OR IGNORE INTO disarmed VALUES (?)" };
        self.with_room(|| Ok(self.lock().execute(change, [camera]).map(drop)?))
    }

    /// Notes a person's confirmation of a held action. False if it had one already.
    pub fn confirm(&self, id: &str, rule: &str) -> Result<bool> {
        let values = params![id, rule, jiff::Timestamp::now().as_millisecond()];
        self.with_room(|| {
            Ok(self.lock().execute("INSERT OR IGNORE INTO confirmations VALUES (lower(?), ?, ?)", values)? == 1)
        })
    }

    /// The rules that have been confirmed for an event.
    pub fn confirmed(&self, id: &str) -> Result<Vec<String>> {
        let connection = self.lock();
        let mut query = connection.prepare_cached("SELECT rule FROM confirmations WHERE id = ?")?;
        Ok(query.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

fn insert(connection: &Connection, record: &Value, json: &str, run: Option<&str>) -> Result<()> {
    let text = |field: &str| record[field].as_str();
    let time = |field| anyhow::Ok(text(field).unwrap_or_default().parse::<jiff::Timestamp>()?.as_millisecond());
    let (id, revision, camera, at) = (text("id"), record["revision"].as_i64(), text("camera"), time("at_time")?);
    connection
        .prepare_cached("INSERT INTO records VALUES (?, ?, ?, ?, ?)")?
        .execute(params![id, revision, camera, at, json])?;
    let mut upsert = connection.prepare_cached(
        "INSERT INTO events (id, camera, start_ms, revision, alert, severity, verdict, kinds, title, description, run, kept_from_ms)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
         ON CONFLICT (id) DO UPDATE SET (revision, alert, severity, verdict, kinds, title, description, run, kept_from_ms, has_prompts)
         = (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, 1)",
    )?;
    let (alert, kinds) = (record["alert"].as_bool(), record["kinds"].to_string());
    let [severity, verdict, title, description] = ["severity", "verdict", "title", "description"].map(text);
    upsert.execute(params![
        id,
        camera,
        time("start_time")?,
        revision,
        alert,
        severity,
        verdict,
        kinds,
        title,
        description,
        run,
        at
    ])?;
    Ok(())
}
