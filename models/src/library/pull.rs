//! Installing a model of the catalog.

use std::fs;

use serde::{Deserialize, Serialize};
use watchpost_kernels::Cpu;

use super::hashes::Hashes;
use super::plan::Plan;
use super::{Hub, Library, Progress};
use crate::catalog::{Entry, PinnedFile};
use crate::pack::Origin;
use crate::pairing::check_sight;
use crate::source::{Files, Source};
use crate::{Error, Model, Pack, Result};

/// Exactly which files a model is made of.
#[derive(Serialize, Deserialize)]
pub(super) struct Pins {
    pub revision: String,
    pub files: Vec<PinnedFile>,
}

impl Pins {
    pub fn of(entry: &Entry) -> Option<Self> {
        Some(Self { revision: entry.revision.clone()?, files: entry.files.clone() })
    }

    pub fn hashes(&self) -> Hashes {
        Hashes(self.files.iter().map(|file| (file.name.clone(), file.sha256.clone().unwrap_or_default())).collect())
    }

    pub fn origin(&self, entry: &Entry) -> Origin {
        let hashes = self.hashes();
        Origin {
            name: entry.name.clone(),
            repository: entry.repository.clone(),
            revision: self.revision.clone(),
            source_sha256: hashes.0.get("model.safetensors").cloned().unwrap_or_else(|| hashes.combined()),
        }
    }
}

impl Library {
    /// Downloads and quantizes a model, unless a sound pack is there already. A pull that was cut off resumes.
    pub fn pull(&self, entry: &Entry, hub: &Hub, cpu: &Cpu, progress: &mut dyn FnMut(Progress)) -> Result<Pack> {
        let sound = || self.open(entry).and_then(|pack| pack.verify().map(|()| pack));
        if let Ok(pack) = sound() {
            return Ok(pack);
        }
        self.memory.admit_entry(entry)?;
        let _lock = self.lock(&entry.name, progress)?;
        // The process that held the lock may have done the work.
        if let Ok(pack) = sound() {
            return Ok(pack);
        }
        let work = self.path(&entry.name, "download");
        fs::create_dir_all(&work).map_err(Error::file("create", &work))?;
        let mut pins = Pins::of(entry).map_or_else(|| self.first_pins(entry, hub), Ok)?;
        let (mut earlier, total) = (0, pins.files.iter().map(|file| file.bytes).sum());
        for file in &mut pins.files {
            let mut report = |done| progress(Progress::Downloading { done: earlier + done, total });
            file.sha256 =
                Some(hub.fetch(&entry.repository, &pins.revision, file, &work.join(&file.name), &mut report)?);
            earlier += file.bytes;
        }

        let (source, unfinished) = (Source::open(&Files::Folder(work.clone()))?, work.join("unfinished"));
        let plan = Plan { source: &source, precision: entry.precision };
        if entry.revision.is_none() {
            self.record_pins(entry, &pins)?;
            plan.survey()?;
        }
        let pack = plan.convert(entry.job, &pins.origin(entry), &unfinished, cpu, progress)?;
        if entry.revision.is_none() {
            progress(Progress::Checking);
            if let Some(cause) = check_sight(&Model::load(&pack, cpu.clone())?)? {
                return Err(source.files.mismatch(cause));
            }
        }
        self.install(&unfinished, &entry.name)?;
        fs::remove_dir_all(&work).map_err(Error::file("remove", &work))?;
        self.open(entry)
    }

    /// For an entry that the catalog does not pin: what the hub offered at the first pull.
    fn first_pins(&self, entry: &Entry, hub: &Hub) -> Result<Pins> {
        let recorded =
            fs::read(self.path(&entry.name, "pins")).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        recorded.map_or_else(
            || hub.latest(&entry.repository).and_then(|pins| self.record_pins(entry, &pins).map(|()| pins)),
            Ok,
        )
    }

    fn record_pins(&self, entry: &Entry, pins: &Pins) -> Result<()> {
        self.write(&self.path(&entry.name, "pins"), &serde_json::to_string_pretty(pins).expect("pins are plain data"))
    }
}
