//! Pictures and clips, in files that are named by the hash of what they show. Events may share one.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use rusqlite::{Connection, Params, params};

use super::{Store, private_folder, vault};
use crate::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A frame's exact pixels, as the models were given them.
    Original,
    Clip,
    Thumbnail,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Original => "original",
            Self::Clip => "clip",
            Self::Thumbnail => "thumbnail",
        }
    }
}

fn absent_as_none<T>(outcome: std::io::Result<T>) -> std::io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Store {
    fn media_path(&self, name: &str) -> PathBuf {
        self.folder.join("media").join(name.get(..2).unwrap_or_default()).join(name)
    }

    /// The names of an event's media of one class, the oldest first.
    pub fn media_of(&self, id: &str, class: Class) -> Result<Vec<String>> {
        let connection = self.lock();
        let mut query =
            connection.prepare_cached("SELECT name FROM media WHERE id = ? AND class = ? ORDER BY rowid")?;
        Ok(query.query_map([id, class.name()], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Makes `jpeg` the event's thumbnail for as long as the result is held, so that its alert need not wait for the disk.
    pub fn show_thumbnail(&self, id: &str, jpeg: Vec<u8>) -> Arc<Vec<u8>> {
        let (jpeg, mut unwritten) = (Arc::new(jpeg), lock(&self.unwritten_thumbnails));
        unwritten.retain(|_, held| held.strong_count() > 0);
        unwritten.insert(id.into(), Arc::downgrade(&jpeg));
        jpeg
    }

    fn unwritten_thumbnail(&self, id: &str) -> Option<Arc<Vec<u8>>> {
        lock(&self.unwritten_thumbnails).get(id)?.upgrade()
    }

    pub fn has_thumbnail(&self, id: &str) -> Result<bool> {
        Ok(self.unwritten_thumbnail(id).is_some() || !self.media_of(id, Class::Thumbnail)?.is_empty())
    }

    /// Keeps what `encode` gives under `name`, a SHA-256 in hexadecimal, unless it is there already, its class is not
    /// kept, or there is no room to be made.
    pub fn keep(&self, id: &str, class: Class, name: &str, encode: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        if !self.keeps(class) || self.media_of(id, class)?.iter().any(|kept| kept == name) {
            return Ok(());
        }
        let (path, bytes) = (self.media_path(name), encode()?);
        let bytes = match &self.key {
            Some(key) => key.seal(name, bytes)?,
            None => bytes,
        };
        if !self.make_room(bytes.len() as u64)? {
            return Ok(());
        }
        // A file of another length is from before or after encryption.
        let is_there = || path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64);
        // The row comes first, so that a crash never leaves a file that would not expire.
        let link = "INSERT OR IGNORE INTO media SELECT id, ?2, ?3, ?4 FROM events WHERE id = ?1";
        if self.lock().execute(link, params![id, class.name(), name, bytes.len()])? == 0 || is_there() {
            return Ok(());
        }
        let (part, write) = (path.with_extension("part"), |part: &PathBuf| {
            private_folder(path.parent().unwrap_or(&self.folder))?;
            let mut file = File::options().create(true).truncate(true).write(true).mode(0o600).open(part)?;
            file.write_all(&bytes).and_then(|()| file.sync_data())?;
            fs::rename(part, &path)
        });
        let unlink = |_: &std::io::Error| {
            let _ = fs::remove_file(&part);
            let _ = self.lock().execute("DELETE FROM media WHERE id = ? AND name = ?", [id, name]);
        };
        write(&part).inspect_err(unlink).with_context(|| format!("cannot write {}", path.display()))
    }

    /// None if the event has no such media, or has it no longer. With no `name`, the newest of the class.
    pub fn media(&self, id: &str, class: Class, name: Option<&str>) -> Result<Option<Vec<u8>>> {
        if let Some(jpeg) = self.unwritten_thumbnail(id).filter(|_| class == Class::Thumbnail && name.is_none()) {
            return Ok(Some(jpeg.to_vec()));
        }
        let Some(name) = self.media_of(id, class)?.into_iter().rfind(|kept| name.is_none_or(|name| name == kept))
        else {
            return Ok(None);
        };
        let bytes = absent_as_none(fs::read(self.media_path(&name)))?;
        bytes.map(|bytes| vault::unseal(self.key.as_ref(), &name, bytes)).transpose()
    }

    /// Deletes the media that meet `condition`, and says how many did. Call it within a transaction: the files go
    /// before that is committed, so this works on a full disk, and no other process can take one up meanwhile.
    pub(super) fn delete_media(&self, transaction: &Connection, condition: &str, values: impl Params) -> Result<usize> {
        let mut delete = transaction.prepare_cached(&format!("DELETE FROM media WHERE {condition} RETURNING name"))?;
        let names: Vec<String> = delete.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?;
        for name in &names {
            if !transaction.prepare_cached("SELECT 1 FROM media WHERE name = ?")?.exists([name])? {
                for path in [self.media_path(name), self.media_path(name).with_extension("part")] {
                    absent_as_none(fs::remove_file(&path))
                        .with_context(|| format!("cannot delete {}", path.display()))?;
                }
            }
        }
        Ok(names.len())
    }
}
