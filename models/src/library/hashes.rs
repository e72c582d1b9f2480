//! The hashes of a user's files, remembered for as long as the files are not touched.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Library;
use crate::source::{Files, open_file};
use crate::{Error, Result};

/// The SHA-256 of each file of a model, by its part in the model.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Hashes(pub BTreeMap<String, String>);

fn digest(lines: impl Iterator<Item = String>) -> String {
    hex::encode(Sha256::digest(lines.collect::<String>()))
}

impl Hashes {
    pub fn combined(&self) -> String {
        digest(self.0.iter().map(|(name, hash)| format!("{hash}  {name}\n")))
    }

    pub fn read(files: &Files) -> Result<Self> {
        let hash = |(name, path): (String, PathBuf)| {
            let (mut file, mut hash) = (BufReader::with_capacity(1 << 20, open_file(&path)?.0), Sha256::new());
            io::copy(&mut file, &mut hash).map_err(Error::file("read", &path))?;
            Ok((name, hex::encode(hash.finalize())))
        };
        files.list()?.into_iter().map(hash).collect::<Result<_>>().map(Self)
    }
}

/// Changes when any of a model's files is written or replaced, even if its time is then set back.
#[derive(PartialEq, Eq)]
pub(super) struct Stamp(String);

impl Stamp {
    pub fn of(files: &Files) -> Result<Self> {
        let line = |(name, path): (String, PathBuf)| {
            let (place, file) = fs::canonicalize(&path)
                .and_then(|place| Ok((place, path.metadata()?)))
                .map_err(Error::file("read", &path))?;
            Ok(format!(
                "{:?}\n",
                (name, place, file.ino(), file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
            ))
        };
        Ok(Self(digest(files.list()?.into_iter().map(line).collect::<Result<Vec<_>>>()?.into_iter())))
    }

    /// Fails if the files are no longer as they were stamped.
    pub fn confirm(&self, files: &Files) -> Result<()> {
        match Self::of(files)? == *self {
            true => Ok(()),
            false => Err(Error::unusable(
                files.model(),
                "its files changed while they were read; try again when they are whole",
            )),
        }
    }
}

impl Library {
    /// Where something that was learned about imported files is kept. All of these can be deleted.
    pub(super) fn note_path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join("checked").join(name)
    }

    pub(super) fn recall_hashes(&self, stamp: &Stamp) -> Option<Hashes> {
        serde_json::from_slice(&fs::read(self.note_path(&stamp.0)).ok()?).ok()
    }

    pub(super) fn remember_hashes(&self, stamp: &Stamp, hashes: &Hashes) -> Result<()> {
        self.write(&self.note_path(&stamp.0), &serde_json::to_string(hashes).expect("hashes are plain data"))
    }
}
