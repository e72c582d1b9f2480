//! Installing a user's own files: once, and only if their halves belong together.

use std::fs;
use std::path::Path;

use watchpost_kernels::Cpu;

use super::hashes::{Hashes, Stamp};
use super::plan::{Plan, Precision};
use super::pull::Pins;
use super::{Library, Progress, is_plain_name};
use crate::catalog::{self, Job};
use crate::pack::Origin;
use crate::pairing::{self, check_releases, check_sight};
use crate::source::{Files, Source};
use crate::{Error, Model, Pack, Result};

/// Hexadecimal digits of the hash that tell the packs of different files apart.
const MARK: usize = 8;

/// What the pack of some files will say of them, and whether they are exactly those of a model in the catalog.
fn origin(files: &Files, hashes: &Hashes, precision: Precision) -> (Origin, bool) {
    let mut pinned = catalog::entries().iter().filter_map(|entry| Some((entry, Pins::of(entry)?)));
    if let Some((entry, pins)) = pinned.find(|(entry, pins)| entry.precision == precision && pins.hashes() == *hashes) {
        return (pins.origin(entry), true);
    }
    let place = std::path::absolute(files.model()).unwrap_or_default();
    let stem = place.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words =
        stem.trim_end_matches(".gguf").split(|letter: char| !(letter.is_ascii_alphanumeric() || "._".contains(letter)));
    let stem = words
        .map(|word| word.trim_start_matches(['.', '_']))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    let (source_sha256, bits) = (hashes.combined(), if precision == Precision::Int4 { "-4bit" } else { "" });
    let name = format!("{:.48}{bits}-{source_sha256:.MARK$}", if stem.is_empty() { "model" } else { &stem });
    (Origin { name, repository: String::new(), revision: String::new(), source_sha256 }, false)
}

/// Converts `files` to a pack at `path`, with no check that their halves belong together.
pub fn convert_unchecked(files: &Files, precision: Precision, path: &Path, cpu: &Cpu) -> Result<Pack> {
    let plan = Plan { source: &Source::open(files)?, precision };
    plan.survey()?;
    plan.convert(Job::Describe, &origin(files, &Hashes::read(files)?, precision).0, path, cpu, &mut |_| ())
}

impl Library {
    /// The pack of `files`, which is made and checked if they have not been seen before.
    pub fn import(
        &self,
        files: &Files,
        precision: Precision,
        cpu: &Cpu,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Pack> {
        let stamp = Stamp::of(files)?;
        let recalled = self.recall_hashes(&stamp);
        if let Some(outcome) = recalled.as_ref().and_then(|hashes| self.outcome(files, hashes, precision)) {
            return outcome;
        }
        // These read next to nothing, so they come before the hashes.
        let plan = Plan { source: &Source::open(files)?, precision };
        let footprint = plan.survey()?;
        check_releases(plan.source)?;
        self.memory.admit(&files.model().display().to_string(), footprint.least())?;

        progress(Progress::Reading);
        let hashes = recalled.map_or_else(|| Hashes::read(files), Ok)?;
        stamp.confirm(files)?;
        self.remember_hashes(&stamp, &hashes)?;
        // One import at a time, so that each can clear away what a killed one left.
        let (_lock, work) = (self.lock(".import", progress)?, self.folder.join(".import"));
        if let Some(outcome) = self.outcome(files, &hashes, precision) {
            return outcome;
        }
        let (origin, known) = origin(files, &hashes, precision);
        let mut make = || {
            let _ = fs::remove_dir_all(&work);
            fs::create_dir_all(&work).map_err(Error::file("create", &work))?;
            let pack = plan.convert(Job::Describe, &origin, &work.join("unfinished"), cpu, progress)?;
            stamp.confirm(files)?;
            if !known {
                progress(Progress::Checking);
                if let Some(cause) = check_sight(&Model::load(&pack, cpu.clone())?)? {
                    self.write(&self.refusal_path(&origin, precision), &cause)?;
                    return Err(files.mismatch(cause));
                }
            }
            self.install(pack.path(), &origin.name)
        };
        let made = make();
        let cleared = fs::remove_dir_all(&work).map_err(Error::file("remove", &work));
        made.and(cleared).and_then(|()| self.open_named(&origin.name))
    }

    /// As [`Library::import`], but replaces a damaged pack, and gives the model a `name` of the user's choice.
    pub fn import_as(
        &self,
        files: &Files,
        precision: Precision,
        name: Option<&str>,
        cpu: &Cpu,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Pack> {
        let name = name.map(str::to_lowercase);
        let refuse = |name: &str, cause| Err(Error::Name { name: name.into(), cause });
        match name.as_deref() {
            Some(name) if catalog::find(name).is_ok() => return refuse(name, "the catalog has it; choose another"),
            Some(name) if !is_plain_name(name) => {
                return refuse(
                    name,
                    "use up to 64 letters, digits, dots, dashes and underscores, and begin with a letter or a digit",
                );
            }
            _ => {}
        }
        // So that no rival names the pack, or takes its first name away, meanwhile.
        let (_lock, earlier) = (self.lock(".naming", progress)?, self.names());
        let mut pack = self.import(files, precision, cpu, progress)?;
        while pack.verify().is_err() {
            let damaged = pack.path().to_owned();
            fs::remove_file(&damaged).map_err(Error::file("remove", &damaged))?;
            pack = self.import(files, precision, cpu, progress)?;
            if pack.path() == damaged {
                pack.verify()?;
            }
        }
        let Some(name) = name else { return Ok(pack) };
        match self.open_named(&name) {
            Ok(named)
                if named.identity().weights_sha256 == pack.identity().weights_sha256
                    && named.identity().source_sha256 == pack.identity().source_sha256 =>
            {
                Ok(named)
            }
            Err(Error::NotInstalled { .. }) => {
                // A second name takes no room, and whatever used the first still finds it.
                let path = self.path(&name, "pack");
                fs::hard_link(pack.path(), &path).map_err(Error::file("write", &path))?;
                if !earlier.contains(&pack.identity().name) {
                    fs::remove_file(pack.path()).map_err(Error::file("remove", pack.path()))?;
                }
                self.open_named(&name)
            }
            _ => refuse(&name, "another model has it; choose another, or run `watchpost models remove` on that one"),
        }
    }

    fn refusal_path(&self, origin: &Origin, precision: Precision) -> std::path::PathBuf {
        self.note_path(format!("{}-{precision:?}-{}.refused", origin.source_sha256, pairing::REVISION))
    }

    /// What came of these files before, whatever they were called then.
    fn outcome(&self, files: &Files, hashes: &Hashes, precision: Precision) -> Option<Result<Pack>> {
        let (origin, _) = origin(files, hashes, precision);
        if let Ok(cause) = fs::read_to_string(self.refusal_path(&origin, precision)) {
            return Some(Err(files.mismatch(cause)));
        }
        let matches = |pack: &Pack| {
            let found = pack.identity();
            found.source_sha256 == origin.source_sha256
                && (found.quantization == "int4") == (precision == Precision::Int4)
        };
        let names = std::iter::once(origin.name.clone()).chain(self.names());
        names.filter_map(|name| self.open_named(&name).ok()).find(matches).map(Ok)
    }
}
