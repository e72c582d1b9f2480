//! Every revision of every record, in SQLite.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use crate::record::Record;

pub const FILE_NAME: &str = "events.sqlite";

/// Each brings the database from its own index to the next version. Once released, they are only added to.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE records (
        id       TEXT    NOT NULL,
        revision INTEGER NOT NULL,
        camera   TEXT    NOT NULL,
        at_ms    INTEGER NOT NULL,
        record   TEXT    NOT NULL,
        PRIMARY KEY (id, revision)
    ) STRICT;
    CREATE TABLE confirmations (
        id    TEXT    NOT NULL,
        rule  TEXT    NOT NULL,
        at_ms INTEGER NOT NULL,
        PRIMARY KEY (id, rule)
    ) STRICT;
"];

pub struct Store {
    path: PathBuf,
    connection: Connection,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let connection = connect(folder, &path);
        let remedy = || format!("cannot keep records in {} (choose another folder with --data)", path.display());
        Ok(Self { connection: connection.with_context(remedy)?, path })
    }

    /// Returns the record's JSON once it is on the disk.
    pub fn save(&self, record: &Record) -> Result<String> {
        let json = serde_json::to_string(record)?;
        let values =
            params![record.id.to_string(), record.revision, record.camera, record.at_time.as_millisecond(), json];
        let saved = self.connection.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?)", values);
        saved.with_context(|| format!("cannot write a record to {}", self.path.display()))?;
        Ok(json)
    }

    /// The JSON of an event's latest revision.
    pub fn latest(&self, id: &str) -> Result<Option<String>> {
        let query = "SELECT record FROM records WHERE id = lower(?) ORDER BY revision DESC LIMIT 1";
        Ok(self.connection.query_row(query, [id], |row| row.get(0)).optional()?)
    }

    /// Notes a person's confirmation of a held action. False if it had one already.
    pub fn confirm(&self, id: &str, rule: &str) -> Result<bool> {
        let values = params![id, rule, jiff::Timestamp::now().as_millisecond()];
        Ok(self.connection.execute("INSERT OR IGNORE INTO confirmations VALUES (lower(?), ?, ?)", values)? == 1)
    }
}

fn connect(folder: &Path, path: &Path) -> Result<Connection> {
    // Records say when a house is empty, so they are the owner's alone. SQLite gives its side files the same mode.
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let file = File::options().create(true).append(true).mode(0o600).open(path)?;
    drop(file);
    // SQLite does not wait for another process that is also switching a new database to its write-ahead log.
    let turn = File::open(folder)?;
    turn.lock()?;

    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: usize = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version <= MIGRATIONS.len(), "it was written by a newer watchpost, in store version {version}");
    for (version, migration) in (1..).zip(MIGRATIONS).skip(version) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    transaction.commit()?;
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_store_is_private_and_a_newer_one_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("new/data")).unwrap();
        assert_eq!(store.path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        store.connection.pragma_update(None, "user_version", 99).unwrap();
        let refusal = Store::open(store.path.parent().unwrap()).err().unwrap();
        assert!(format!("{refusal:#}").ends_with("a newer watchpost, in store version 99"));
    }
}
