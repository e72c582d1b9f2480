//! The folder of installed models.

mod checkpoint;
mod convert;
mod hub;
mod probe;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub use hub::Hub;
use watchpost_kernels::Cpu;

use crate::catalog::Entry;
use crate::{Error, Pack, Result};

/// How far a pull has come. Amounts are bytes of the original files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Another process is pulling the same model.
    Waiting,
    Downloading {
        done: u64,
        total: u64,
    },
    Quantizing {
        done: u64,
        total: u64,
    },
}

pub struct Library {
    folder: PathBuf,
}

impl Library {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// `WATCHPOST_MODELS`, or else `watchpost/models` in the user's cache folder.
    pub fn from_env() -> Result<Self> {
        let chosen = std::env::var_os("WATCHPOST_MODELS").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        chosen.or_else(|| Some(dirs::cache_dir()?.join("watchpost/models"))).map(Self::new).ok_or(Error::NoFolder)
    }

    pub fn pack_path(&self, entry: &Entry) -> PathBuf {
        self.path(entry, "pack")
    }

    fn path(&self, entry: &Entry, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", entry.name))
    }

    /// Opens an installed model, which must be the one that `entry` pins.
    pub fn open(&self, entry: &Entry) -> Result<Pack> {
        let path = self.pack_path(entry);
        if !path.exists() {
            return Err(Error::NotInstalled { name: entry.name.clone() });
        }
        let pack = Pack::open(&path)?;
        let found = pack.identity();
        if (&found.repository, &found.revision) != (&entry.repository, &entry.revision) {
            return Err(pack.fault(format!("it holds {} at revision {}", found.repository, found.revision)));
        }
        Ok(pack)
    }

    /// Downloads and quantizes a model, unless a sound pack is there already. A pull that was cut off resumes.
    pub fn pull(&self, entry: &Entry, hub: &Hub, cpu: &Cpu, progress: &mut dyn FnMut(Progress)) -> Result<Pack> {
        let sound = || self.open(entry).and_then(|pack| pack.verify().map(|()| pack));
        if let Ok(pack) = sound() {
            return Ok(pack);
        }
        let _lock = self.lock(entry, progress)?;
        // The process that held the lock may have done the work.
        if let Ok(pack) = sound() {
            return Ok(pack);
        }
        let work = self.path(entry, "download");
        fs::create_dir_all(&work).map_err(Error::file("create", &work))?;
        let (mut earlier, total) = (0, entry.download_bytes());
        for file in &entry.files {
            let mut report = |done| progress(Progress::Downloading { done: earlier + done, total });
            hub.fetch(entry, file, &work.join(&file.name), &mut report)?;
            earlier += file.bytes;
        }
        // Written aside and renamed, so that a pack under its real name is always whole.
        let (unfinished, finished) = (work.join("unfinished"), self.pack_path(entry));
        convert::convert(entry, &work, &unfinished, cpu, progress)?;
        fs::rename(&unfinished, &finished).map_err(Error::file("write", &finished))?;
        File::open(&self.folder).and_then(|folder| folder.sync_all()).map_err(Error::file("write", &self.folder))?;
        fs::remove_dir_all(&work).map_err(Error::file("remove", &work))?;
        self.open(entry)
    }

    /// Deletes a model and any part of its download. Says whether there was anything to delete.
    pub fn remove(&self, entry: &Entry) -> Result<bool> {
        let _lock = self.lock(entry, &mut |_| ())?;
        let removed = |path: &Path, outcome: std::io::Result<()>| match outcome {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
            outcome => outcome.map(|()| true).map_err(Error::file("remove", path)),
        };
        let (pack, work) = (self.pack_path(entry), self.path(entry, "download"));
        Ok(removed(&pack, fs::remove_file(&pack))? | removed(&work, fs::remove_dir_all(&work))?)
    }

    fn lock(&self, entry: &Entry, progress: &mut dyn FnMut(Progress)) -> Result<File> {
        fs::create_dir_all(&self.folder).map_err(Error::file("create", &self.folder))?;
        let path = self.path(entry, "lock");
        let file = File::create(&path).map_err(Error::file("write", &path))?;
        if file.try_lock().is_err() {
            progress(Progress::Waiting);
            file.lock().map_err(Error::file("lock", &path))?;
        }
        Ok(file)
    }
}
