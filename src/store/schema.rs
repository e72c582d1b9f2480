//! The database's tables, and opening it.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::{Connection, TransactionBehavior};

pub const FILE_NAME: &str = "events.sqlite";
/// How long a write waits for that of another process.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// Each brings the database from its own index to the next version. Once released, they are only added to.
pub const MIGRATIONS: &[&str] = &[
    "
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
    ",
    "
    -- Each event as its latest revision has it, in the order that they began, whatever the clock said.
    CREATE TABLE events (
        number      INTEGER PRIMARY KEY,
        id          TEXT    NOT NULL UNIQUE,
        revision    INTEGER NOT NULL,
        camera      TEXT    NOT NULL,
        start_ms    INTEGER NOT NULL,
        alert       INTEGER NOT NULL,
        severity    TEXT    NOT NULL,
        verdict     TEXT    NOT NULL,
        kinds       TEXT    NOT NULL,
        title       TEXT,
        description TEXT,
        -- The process that has it open. Null once it has ended.
        run         TEXT,
        kept_from_ms INTEGER NOT NULL,
        has_prompts INTEGER NOT NULL DEFAULT 1,
        label       TEXT,
        note        TEXT,
        pinned      INTEGER NOT NULL DEFAULT 0,
        protected   INTEGER GENERATED ALWAYS AS (pinned OR label IS NOT NULL)
    ) STRICT;
    CREATE INDEX open_events ON events (run) WHERE run IS NOT NULL;
    CREATE INDEX events_by_age ON events (kept_from_ms);
    CREATE TABLE media (
        id    TEXT    NOT NULL,
        class TEXT    NOT NULL,
        name  TEXT    NOT NULL,
        bytes INTEGER NOT NULL,
        PRIMARY KEY (id, class, name)
    ) STRICT;
    CREATE INDEX media_by_name ON media (name);
    CREATE TABLE disarmed (camera TEXT PRIMARY KEY) STRICT;
    CREATE TABLE station (id TEXT NOT NULL, retention TEXT) STRICT;
    INSERT INTO station VALUES (lower(hex(randomblob(6))), NULL);

    INSERT INTO events (id, revision, camera, start_ms, alert, severity, verdict, kinds, title, description, run, kept_from_ms)
    SELECT id, revision, camera, CAST(round(1000 * unixepoch(record ->> 'start_time', 'subsec')) AS INTEGER),
           record ->> 'alert', record ->> 'severity', record ->> 'verdict', record -> 'kinds', record ->> 'title',
           record ->> 'description', iif(record ->> 'end_s' IS NULL, 'unknown', NULL), 1000 * unixepoch()
    FROM records AS latest WHERE revision = (SELECT max(revision) FROM records WHERE id = latest.id) ORDER BY id;
    ",
    "
    -- Events that were ended after a crash, until the sinks have been told.
    CREATE TABLE interrupted (id TEXT PRIMARY KEY) STRICT;
    ",
    "
    -- Events that the sinks are to hear of, until the outbox has their last revision.
    ALTER TABLE interrupted RENAME TO unsent;
    INSERT OR IGNORE INTO unsent SELECT id FROM events WHERE run IS NOT NULL;
    ",
    "
    CREATE TABLE spending (
        analyzer TEXT NOT NULL,
        month    TEXT NOT NULL,
        usd      REAL NOT NULL,
        PRIMARY KEY (analyzer, month)
    ) STRICT;
    ",
];

/// A connection that is `alone` locks other processes out, and so needs no new file to read.
pub fn connect(folder: &Path, alone: bool) -> Result<Connection> {
    // SQLite does not wait for another process that is also switching a new database to its write-ahead log.
    let (path, turn) = (folder.join(FILE_NAME), File::open(folder)?);
    turn.lock()?;
    // SQLite gives its side files this mode too. Closing a file that it has open would drop its locks.
    if !path.exists() {
        File::options().create(true).append(true).mode(0o600).open(&path)?;
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_transaction_behavior(TransactionBehavior::Immediate);
    connection.pragma_update(None, "locking_mode", if alone { "exclusive" } else { "normal" })?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
         PRAGMA temp_store = MEMORY;",
    )?;
    let version: usize = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version <= MIGRATIONS.len(), "it was written by a newer watchpost, in store version {version}");
    for (version, migration) in (1..).zip(MIGRATIONS).skip(version) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(connection)
}
