//! The events that the sinks are owed. The store and the outbox are two files, and a kill can fall between their writes.

use anyhow::Result;

use super::Store;

impl Store {
    /// As [`Store::save`], and in the same transaction notes the event as unsent.
    pub fn save_to_send(&self, json: &str) -> Result<()> {
        self.write(json, true)
    }

    /// The unsent events that have ended, the oldest first. An open one is still in the hands of its process.
    pub fn unsent(&self) -> Result<Vec<String>> {
        let connection = self.lock();
        let mut query = connection
            .prepare_cached("SELECT id FROM unsent CROSS JOIN events USING (id) WHERE run IS NULL ORDER BY number")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// For an event whose last revision no kill can now keep from the sinks.
    pub fn note_sent(&self, id: &str) -> Result<()> {
        self.with_room(|| Ok(self.lock().execute("DELETE FROM unsent WHERE id = ?", [id]).map(drop)?))
    }
}
