//! The outbox's copy in SQLite: numbered rows of JSON, which are only ever added and removed.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, params};

use crate::Error;

pub const FILE_NAME: &str = "outbox.sqlite";
const VERSION: u32 = 1;
/// A write-ahead log would keep the words of delivered messages. The lock is held for good, since two senders would
/// deliver everything twice and take each other's place at the broker.
const SET_UP: &str = "
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; BEGIN EXCLUSIVE; COMMIT;";
const CREATE: &str = "CREATE TABLE IF NOT EXISTS items (number INTEGER PRIMARY KEY, item TEXT NOT NULL) STRICT";

pub type Row = (i64, String);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("a newer watchpost wrote it, in outbox version {0}")]
    Newer(u32),
}

impl Failure {
    fn is(&self, codes: &[ErrorCode]) -> bool {
        matches!(self, Self::Sqlite(cause) if cause.sqlite_error_code().is_some_and(|code| codes.contains(&code)))
    }
}

pub struct Disk {
    path: PathBuf,
    pub(super) connection: Option<Connection>,
    /// A write has failed, so the next must replace everything.
    pub behind: bool,
}

impl Disk {
    /// A disk that fails is no reason to stop alerting, so most failures are only noted.
    pub fn open(folder: &Path, note: impl Fn(&str)) -> Result<(Self, Vec<Row>), Error> {
        let mut disk = Self { path: folder.join(FILE_NAME), connection: None, behind: false };
        let failure = match disk.read() {
            Ok(rows) => return Ok((disk, rows)),
            Err(failure) => failure,
        };
        let refusal = |cause, remedy| Error::Outbox { path: disk.path.clone(), cause, remedy };
        if failure.is(&[ErrorCode::DatabaseBusy]) {
            return Err(refusal("another watchpost is using it".into(), "stop that one, or use another data folder"));
        } else if matches!(failure, Failure::Newer(_)) {
            return Err(refusal(failure.to_string(), "upgrade, or delete the file"));
        }
        disk.connection = None;
        if failure.is(&[ErrorCode::NotADatabase, ErrorCode::DatabaseCorrupt]) && fs::remove_file(&disk.path).is_ok() {
            note(&format!("{} was damaged, so any alerts that waited in it are lost", disk.path.display()));
        } else {
            disk.behind = true;
            note(&disk.complaint(&failure));
        }
        Ok((disk, Vec::new()))
    }

    fn connect(&mut self) -> Result<&mut Connection, Failure> {
        if let Some(connection) = self.connection.take() {
            return Ok(self.connection.insert(connection));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.parent().unwrap_or(&self.path))?;
        // SQLite gives its journal the same mode.
        let created = File::options().create_new(true).write(true).mode(0o600).open(&self.path).map(drop);
        created.or_else(|cause| if cause.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(cause) })?;
        let connection = Connection::open(&self.path)?;
        connection.busy_timeout(Duration::from_secs(1))?;
        connection.execute_batch(SET_UP)?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => connection.execute_batch(&format!("BEGIN; {CREATE}; PRAGMA user_version = {VERSION}; COMMIT;"))?,
            VERSION => {}
            newer => return Err(Failure::Newer(newer)),
        }
        Ok(self.connection.insert(connection))
    }

    fn read(&mut self) -> Result<Vec<Row>, Failure> {
        let mut query = self.connect()?.prepare("SELECT number, item FROM items ORDER BY number")?;
        let rows = query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// While it is `behind`, `added` must be every row. Gives a line for the user when it fails or recovers.
    pub fn write(&mut self, added: &[Row], removed: &[i64]) -> Option<String> {
        let result = self.commit(added, removed);
        let was_behind = std::mem::replace(&mut self.behind, result.is_err());
        match result {
            Err(failure) if !was_behind => Some(self.complaint(&failure)),
            Ok(()) if was_behind => Some(format!("{} can be written again", self.path.display())),
            _ => None,
        }
    }

    fn commit(&mut self, added: &[Row], removed: &[i64]) -> Result<(), Failure> {
        let replace_all = self.behind;
        let transaction = self.connect()?.transaction()?;
        if replace_all {
            transaction.execute("DELETE FROM items", [])?;
        }
        for number in removed {
            transaction.execute("DELETE FROM items WHERE number = ?", [number])?;
        }
        for (number, item) in added {
            transaction.execute("INSERT OR REPLACE INTO items VALUES (?, ?)", params![number, item])?;
        }
        Ok(transaction.commit()?)
    }

    fn complaint(&self, failure: &Failure) -> String {
        let remedy = "alerts go on from memory, but a restart may lose or repeat some; check the disk's space";
        Error::Outbox { path: self.path.clone(), cause: failure.to_string(), remedy }.to_string()
    }
}
