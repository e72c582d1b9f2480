//! Ending the events that a killed process left open. A process holds a lock for as long as it lives.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Store, insert, private_folder};

pub(super) struct Run {
    name: String,
    path: PathBuf,
    _lock: File,
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The revision that ends an event when it was last heard of.
fn ending(mut record: Value) -> Value {
    record["revision"] = json!(record["revision"].as_u64().unwrap_or(0) + 1);
    (record["end_s"], record["end_time"]) = (record["at_s"].clone(), record["at_time"].clone());
    (record["notify"], record["withdrawn"], record["interrupted"]) = (json!(false), json!([]), json!(true));
    record
}

impl Store {
    /// The name of this process among those that share the store.
    pub(super) fn run(&self) -> Result<&str> {
        if self.run.get().is_none() {
            let (name, folder) = (Uuid::now_v7().to_string(), self.folder.join("runs"));
            private_folder(&folder)?;
            let path = folder.join(&name);
            let lock = File::options().create(true).append(true).mode(0o600).open(&path)?;
            lock.lock()?;
            let _ = self.run.set(Run { name, path, _lock: lock });
        }
        Ok(self.run.get().map_or("", |run| &run.name))
    }

    /// Ends the events of processes that are gone. Gives the ids of those events.
    pub fn recover(&self) -> Result<Vec<String>> {
        let open: Vec<(String, String)> = {
            let connection = self.lock();
            let mut query =
                connection.prepare_cached("SELECT id, run FROM events INDEXED BY open_events WHERE run IS NOT NULL")?;
            query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?
        };
        let mut ended = Vec::new();
        for (id, run) in open {
            let path = self.folder.join("runs").join(run);
            if File::open(&path).is_ok_and(|lock| lock.try_lock_shared().is_err()) {
                continue;
            }
            self.with_room(|| {
                let mut connection = self.lock();
                let transaction = connection.transaction()?;
                // It may have ended since, or another process may have just done this.
                let query =
                    "SELECT record FROM records JOIN events USING (id, revision) WHERE id = ? AND run IS NOT NULL";
                for latest in transaction
                    .prepare(query)?
                    .query_map([&id], |row| row.get(0))?
                    .collect::<Result<Vec<String>, _>>()?
                {
                    let record = ending(serde_json::from_str(&latest)?);
                    insert(&transaction, &record, &record.to_string(), None)?;
                }
                Ok(transaction.commit()?)
            })?;
            let _ = fs::remove_file(path);
            ended.push(id);
        }
        Ok(ended)
    }
}
