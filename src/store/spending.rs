//! What each remote analyzer has cost, by month. Every process that shares the store shares its caps.

use anyhow::Result;
use rusqlite::{Connection, params};

use super::Store;

fn total(connection: &Connection, analyzer: &str, month: &str) -> Result<f64> {
    let query = "SELECT total(usd) FROM spending WHERE analyzer = ? AND month = ?";
    Ok(connection.query_row(query, [analyzer, month], |row| row.get(0))?)
}

impl Store {
    pub fn spent(&self, analyzer: &str, month: &str) -> Result<f64> {
        total(&self.lock(), analyzer, month)
    }

    /// Adds `usd`, unless the month's total would then pass `cap`. Says whether it did.
    pub fn charge(&self, analyzer: &str, month: &str, usd: f64, cap: Option<f64>) -> Result<bool> {
        self.with_room(|| {
            let mut connection = self.lock();
            let transaction = connection.transaction()?;
            let total = total(&transaction, analyzer, month)? + usd;
            if cap.is_some_and(|cap| total > cap) {
                return Ok(false);
            }
            transaction.execute("REPLACE INTO spending VALUES (?, ?, ?)", params![analyzer, month, total.max(0.0)])?;
            transaction.commit()?;
            Ok(true)
        })
    }
}
