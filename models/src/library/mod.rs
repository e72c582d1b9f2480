//! The folder of installed models.

mod convert;
mod hashes;
mod hub;
mod import;
mod memory;
mod plan;
mod probe;
mod pull;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use hub::Hub;
pub use import::convert_unchecked;
pub use memory::Memory;
pub use plan::Precision;
use watchpost_kernels::Cpu;

use crate::catalog::Entry;
use crate::{Error, Footprint, Model, Pack, Result};

/// How far a pull or an import has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Another process is at the same work.
    Waiting,
    /// In bytes.
    Downloading {
        done: u64,
        total: u64,
    },
    /// Hashing files that have not been seen before.
    Reading,
    Quantizing {
        done: u64,
        total: u64,
    },
    /// Running the model, to learn how to round it to 4 bits.
    Sampling {
        done: u64,
        total: u64,
    },
    /// Testing whether the model can see.
    Checking,
}

pub struct Library {
    folder: PathBuf,
    memory: Memory,
}

/// Whether `name` can stand in a file's name as it is.
fn is_plain_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

impl Library {
    pub fn new(folder: impl Into<PathBuf>, memory: Memory) -> Self {
        Self { folder: folder.into(), memory }
    }

    /// `WATCHPOST_MODELS`, or else `watchpost/models` in the user's cache folder.
    pub fn from_env() -> Result<Self> {
        let chosen = std::env::var_os("WATCHPOST_MODELS").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("watchpost/models"))).ok_or(Error::NoFolder)?;
        Ok(Self::new(folder, Memory::from_env()?))
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{name}.{extension}"))
    }

    /// The names of the installed packs, in order.
    pub fn names(&self) -> Vec<String> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let names = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".pack")?.to_owned()));
        let mut names: Vec<String> = names.filter(|name| is_plain_name(name) && *name == name.to_lowercase()).collect();
        names.sort();
        names
    }

    /// Opens any installed pack, by its name in any letter case.
    pub fn open_named(&self, name: &str) -> Result<Pack> {
        let name = name.to_lowercase();
        let path = self.path(&name, "pack");
        if !(is_plain_name(&name) && path.exists()) {
            return Err(Error::NotInstalled { name });
        }
        Ok(Pack::open(&path)?.named(&name))
    }

    /// Opens an installed model, which must be the one that `entry` pins.
    pub fn open(&self, entry: &Entry) -> Result<Pack> {
        let pack = self.open_named(&entry.name)?;
        let found = pack.identity();
        if found.repository != entry.repository
            || entry.revision.as_ref().is_some_and(|pinned| *pinned != found.revision)
        {
            return Err(pack.fault(format!("it holds {} at revision {}", found.repository, found.revision)));
        }
        Ok(pack)
    }

    /// Loads a model if it fits, with as much context as the memory leaves room for.
    pub fn load(&self, pack: &Pack, cpu: Cpu) -> Result<Model> {
        let footprint = Footprint::of(pack)?;
        self.memory.admit(&pack.identity().name, footprint.least())?;
        Ok(Model::load(pack, cpu)?.with_context_of_at_most(footprint.context_within(self.memory.0)))
    }

    /// Deletes a model, any part of its download and any hashes that its first pull recorded. Says whether there
    /// was anything to delete.
    pub fn remove(&self, name: &str) -> Result<bool> {
        let name = &name.to_lowercase();
        let [pack, pins, work] = ["pack", "pins", "download"].map(|extension| self.path(name, extension));
        if !is_plain_name(name) || ![&pack, &pins, &work].iter().any(|path| path.exists()) {
            return Ok(false);
        }
        let _lock = self.lock(name, &mut |_| ())?;
        let removed = |path: &Path, outcome: std::io::Result<()>| match outcome {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
            outcome => outcome.map(|()| true).map_err(Error::file("remove", path)),
        };
        Ok(removed(&pack, fs::remove_file(&pack))?
            | removed(&pins, fs::remove_file(&pins))?
            | removed(&work, fs::remove_dir_all(&work))?)
    }

    /// Gives a finished pack its name. It was written aside, so that a pack under a real name is always whole.
    fn install(&self, finished: &Path, name: &str) -> Result<()> {
        let path = self.path(name, "pack");
        fs::rename(finished, &path).map_err(Error::file("write", &path))?;
        File::open(&self.folder).and_then(|folder| folder.sync_all()).map_err(Error::file("write", &self.folder))
    }

    /// Writes a small file, whole or not at all.
    fn write(&self, path: &Path, text: &str) -> Result<()> {
        let folder = path.parent().unwrap_or(&self.folder);
        let write = || {
            let mut file = fs::create_dir_all(folder).and_then(|()| {
                tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o644)).tempfile_in(folder)
            })?;
            file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all())?;
            Ok(file.persist(path).map(drop)?)
        };
        write().map_err(Error::file("write", path))
    }

    fn lock(&self, name: &str, progress: &mut dyn FnMut(Progress)) -> Result<File> {
        fs::create_dir_all(&self.folder).map_err(Error::file("create", &self.folder))?;
        let path = self.path(name, "lock");
        let file = File::create(&path).map_err(Error::file("write", &path))?;
        if file.try_lock().is_err() {
            progress(Progress::Waiting);
            file.lock().map_err(Error::file("lock", &path))?;
        }
        Ok(file)
    }
}
