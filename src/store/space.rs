//! Keeping room for records, at the cost of the oldest media.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::Result;
use rusqlite::ErrorCode;
use serde::Serialize;

use super::Store;

/// A file that only holds room, for the day when another program fills the disk.
const BALLAST: &str = "ballast";
const BALLAST_BYTES: u64 = 8 << 20;
/// Media leaves this much free, or a tenth of a small volume.
const RESERVE_BYTES: u64 = 256 << 20;
const EVICTED_AT_ONCE: usize = 4;

/// In bytes.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Space {
    pub free: u64,
    pub total: u64,
    pub media: u64,
}

impl Space {
    pub fn reserve(self) -> u64 {
        RESERVE_BYTES.min(self.total / 10)
    }
}

/// Whether the cause is a full disk or quota. SQLite says only "I/O error" when its shared memory cannot grow.
pub fn is_full(error: &anyhow::Error) -> bool {
    let of_sqlite = |error: &rusqlite::Error| {
        matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
    };
    let of_file = |error: &io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    error.chain().any(|cause| cause.downcast_ref().is_some_and(of_sqlite) || cause.downcast_ref().is_some_and(of_file))
}

impl Store {
    pub fn space(&self) -> Result<Space> {
        let volume = rustix::fs::statvfs(&self.folder)?;
        let media = self.lock().query_row("SELECT ifnull(sum(bytes), 0) FROM media", [], |row| row.get(0))?;
        Ok(Space { free: volume.f_bavail * volume.f_frsize, total: volume.f_blocks * volume.f_frsize, media })
    }

    /// Deletes a few of the oldest files that no label or pin protects, and says whether there were any.
    fn evict(&self) -> Result<bool> {
        let oldest = "rowid IN (SELECT media.rowid FROM media CROSS JOIN events USING (id) WHERE NOT protected ORDER BY media.rowid LIMIT ?)";
        let mut connection = self.lock();
        let transaction = connection.transaction()?;
        let count = self.delete_media(&transaction, oldest, [EVICTED_AT_ONCE])?;
        transaction.commit()?;
        Ok(count > 0)
    }

    /// Whether there now is room for media of this size. Nothing is deleted in vain.
    pub(super) fn make_room(&self, bytes: u64) -> Result<bool> {
        let limit = self.current_retention()?.media_bytes;
        let lack = |space: Space, marked: u64| {
            let over_limit = (space.media + bytes).saturating_sub(limit.saturating_add(marked));
            over_limit.max((space.reserve() + bytes).saturating_sub(space.free))
        };
        let mut space = self.space()?;
        if lack(space, 0) == 0 {
            return Ok(true);
        }
        // What the user has marked does not count against the limit, or it would crowd out every new picture.
        let sum = "SELECT ifnull(sum(bytes), 0) FROM events CROSS JOIN media USING (id) WHERE protected";
        let marked = self.lock().query_row(sum, [], |row| row.get(0))?;
        while (1..=space.media.saturating_sub(marked)).contains(&lack(space, marked)) && self.evict()? {
            space = self.space()?;
        }
        Ok(lack(space, marked) == 0)
    }

    /// Says whether there was anything to give up.
    pub(super) fn give_up_something(&self) -> bool {
        self.evict().unwrap_or(false) || fs::remove_file(self.folder.join(BALLAST)).is_ok()
    }

    /// Tries `write` again after each thing that can be given up for it.
    pub(super) fn with_room<T>(&self, write: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            match write() {
                Err(error) if is_full(&error) && self.space().is_ok_and(|space| space.free < space.reserve()) => {
                    if !self.give_up_something() {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
        }
    }

    /// Brings the media within its limits, and lays in the ballast if it is gone and there is room for it.
    pub fn hold_room(&self) -> Result<()> {
        self.make_room(0)?;
        let (path, space) = (self.folder.join(BALLAST), self.space()?);
        if !path.exists() && space.free > space.reserve() + BALLAST_BYTES {
            let mut file = File::options().create(true).append(true).mode(0o600).open(path)?;
            // Zeros would take no room on a volume that compresses.
            io::copy(&mut File::open("/dev/urandom")?.take(BALLAST_BYTES), &mut file)?;
        }
        Ok(())
    }
}
