//! Forgetting: what is too old, and what the user asks to have gone.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{Class, Filter, Store, schema};
use crate::{clock, lock};

const DAY: Duration = Duration::from_secs(86_400);
/// Events in one transaction, so that a long sweep never holds up a record.
const AT_ONCE: usize = 200;

/// How long each thing is kept after its event's last revision. Zero means that media or prompts are never stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    pub originals: Duration,
    pub clips: Duration,
    pub thumbnails: Duration,
    pub prompts: Duration,
    pub records: Duration,
    pub media_bytes: u64,
    /// If so, a process that lacks the key keeps no media.
    pub encrypted: bool,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            originals: 3 * DAY,
            clips: 7 * DAY,
            thumbnails: 30 * DAY,
            prompts: 30 * DAY,
            records: 90 * DAY,
            media_bytes: 4_000_000_000,
            encrypted: false,
        }
    }
}

impl Retention {
    pub(super) fn remembered(connection: &Connection) -> Result<Self> {
        let json: Option<String> = connection.query_row("SELECT retention FROM station", [], |row| row.get(0))?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
    }

    fn of(&self, class: Class) -> Duration {
        match class {
            Class::Original => self.originals,
            Class::Clip => self.clips,
            Class::Thumbnail => self.thumbnails,
        }
    }
}

impl Store {
    pub fn keeps(&self, class: Class) -> bool {
        !self.retention.of(class).is_zero() && (self.key.is_some() || !self.retention.encrypted)
    }

    pub fn keeps_prompts(&self) -> bool {
        !self.retention.prompts.is_zero()
    }

    /// What to delete by. Another process may have lengthened the remembered times since this one began.
    pub(super) fn current_retention(&self) -> Result<Retention> {
        if self.retention_was_given { Ok(self.retention) } else { Retention::remembered(&self.lock()) }
    }

    /// Deletes all that is past its time, unless the clock is in doubt. It writes nothing if nothing is.
    pub fn expire_now(&self) -> Result<()> {
        let now = Timestamp::now();
        let believed = lock(&self.sceptic).believes(now, Instant::now());
        ensure!(
            believed,
            "the clock is more than 30 days past the newest record, so nothing expires for now; `events purge --until` deletes regardless"
        );
        self.expire(now)
    }

    pub(super) fn expire(&self, now: Timestamp) -> Result<()> {
        if !clock::is_set(now) {
            return Ok(());
        }
        // What was recorded before the clock was set is not fifty years old.
        let unset = params![now.as_millisecond(), clock::EARLIEST.as_millisecond()];
        self.lock().execute("UPDATE events SET kept_from_ms = ? WHERE kept_from_ms < ?", unset)?;

        let retention = self.current_retention()?;
        let due = |age: Duration, condition: &str| {
            let query = format!(
                "SELECT json_group_array(id) FROM (SELECT id FROM events
                 WHERE kept_from_ms < ? AND NOT protected AND run IS NULL AND {condition} LIMIT {AT_ONCE})"
            );
            let ids: String =
                self.lock().query_row(&query, [now.as_millisecond() - age.as_millis() as i64], |row| row.get(0))?;
            anyhow::Ok(Some(ids).filter(|ids| ids != "[]"))
        };
        let mut deleted = self.log_holds_deleted.load(Relaxed);
        while let Some(ids) = due(retention.records, "true")? {
            deleted |= self.delete_events(&ids)? > 0;
        }
        for class in [Class::Original, Class::Clip, Class::Thumbnail] {
            let has_some =
                format!("EXISTS (SELECT 1 FROM media WHERE media.id = events.id AND class = '{}')", class.name());
            while let Some(ids) = due(retention.of(class), &has_some)? {
                let mut connection = self.lock();
                let transaction = connection.transaction()?;
                self.delete_media(&transaction, &format!("class = ?2 AND {AMONG}"), [&ids, class.name()])?;
                transaction.commit()?;
            }
        }
        while let Some(ids) = due(retention.prompts, "has_prompts")? {
            let mut connection = self.lock();
            let transaction = connection.transaction()?;
            transaction.execute(
                &format!(
                    "UPDATE records SET record = json_set(record, '$.trail.questions', json('{{}}')) WHERE {AMONG}"
                ),
                [&ids],
            )?;
            transaction.execute(&format!("UPDATE events SET has_prompts = false WHERE {AMONG}"), [&ids])?;
            transaction.commit()?;
            deleted = true;
        }
        if deleted { self.wipe_log() } else { Ok(()) }
    }

    /// Deletes the ended events that pass `filter`, with their media. Labelled and pinned ones go only with
    /// `protected_too`. Gives how many went, and how many stayed.
    pub fn purge(&self, filter: &Filter, protected_too: bool) -> Result<(usize, usize)> {
        let (mut deleted, mut seen) = (0, 0);
        self.pages(filter, |page| {
            let going =
                page.iter().filter(|event| !event.open && (protected_too || event.label.is_none() && !event.pinned));
            deleted +=
                self.delete_events(&serde_json::to_string(&going.map(|event| &event.id).collect::<Vec<_>>())?)?;
            seen += page.len();
            Ok(())
        })?;
        self.wipe_log().map(|()| (deleted, seen - deleted))
    }

    /// `ids` is a JSON list.
    fn delete_events(&self, ids: &str) -> Result<usize> {
        self.with_room(|| {
            let mut connection = self.lock();
            let transaction = connection.transaction()?;
            self.delete_media(&transaction, AMONG, [ids])?;
            let delete = |table| transaction.execute(&format!("DELETE FROM {table} WHERE {AMONG}"), [ids]);
            let count = delete("records").and(delete("confirmations")).and(delete("unsent")).and(delete("events"))?;
            transaction.commit()?;
            Ok(count)
        })
    }

    /// SQLite zeroes what it deletes, but its log still holds the pages as they were.
    fn wipe_log(&self) -> Result<()> {
        let connection = self.lock();
        // Every camera's records wait meanwhile.
        connection.busy_timeout(Duration::from_millis(500))?;
        let busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        connection.busy_timeout(schema::PATIENCE)?;
        self.log_holds_deleted.store(!matches!(busy, Ok(false)), Relaxed);
        ensure!(
            !busy?,
            "another program is reading the store, so its log still holds what was deleted; close that, and do this again"
        );
        Ok(())
    }
}

/// Whether a row's event is in the JSON list that is the first value.
const AMONG: &str = "id IN (SELECT value FROM json_each(?1))";
