use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use sha2::{Digest, Sha256};
use watchpost_kernels::{ALIGNMENT, Matrix};

use super::{Blob, Entry, FORMAT, Form, Header, Identity, MAGIC, Manifest, Part, Recipe, Weights};
use crate::{Error, Result};

/// A mapped pack whose manifest is sound. Each entry is checked when it is taken out.
pub struct Pack {
    path: PathBuf,
    file: File,
    map: Arc<Mmap>,
    manifest: Manifest,
}

fn map(file: &File, path: &Path) -> Result<Mmap> {
    // SAFETY: packs are replaced by renaming and never written in place, so the mapped bytes do not change.
    unsafe { Mmap::map(file) }.map_err(Error::file("read", path))
}

fn fault(path: &Path, cause: String) -> Error {
    let remedy = match path.file_stem().and_then(|stem| crate::catalog::find(stem.to_str()?).ok()) {
        Some(entry) => format!("replace it with `watchpost models pull {}`", entry.name),
        None => "delete it, and then pull or import its model again".into(),
    };
    Error::Pack { path: path.into(), cause, remedy }
}

fn read_manifest(bytes: &[u8]) -> Result<Manifest, String> {
    let header: Header = bytemuck::pod_read_unaligned(bytes.get(..size_of::<Header>()).ok_or("it is cut short")?);
    if header.magic != MAGIC {
        return Err("it is not a watchpost pack".into());
    }
    if header.format != FORMAT {
        return Err(format!("it is in format {}, and this version reads format {FORMAT}", header.format));
    }
    let expected = header.manifest_offset.saturating_add(header.manifest_bytes);
    if expected != bytes.len() as u64 {
        return Err(format!("it has {} bytes, and should have {expected}", bytes.len()));
    }
    let (body, manifest) = bytes.split_at(header.manifest_offset as usize);
    if Sha256::digest(manifest)[..] != header.manifest_sha256 {
        return Err("its manifest is damaged".into());
    }
    let manifest: Manifest = serde_json::from_slice(manifest).map_err(|cause| format!("its manifest: {cause}"))?;
    if manifest.identity.quantizer_version != Matrix::VERSION {
        return Err(format!("it was quantized by version {} of the quantizer", manifest.identity.quantizer_version));
    }
    let misplaced = |entry: &&Entry| !entry.offset.is_multiple_of(ALIGNMENT) || body.get(entry.range()).is_none();
    match manifest.entries.iter().find(misplaced) {
        Some(entry) => Err(format!("{} is out of place", entry.name)),
        None => Ok(manifest),
    }
}

impl Entry {
    fn range(&self) -> Range<usize> {
        self.offset..self.offset.saturating_add(self.bytes)
    }
}

impl Pack {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::file("read", path))?;
        let map = map(&file, path)?;
        let manifest = read_manifest(&map).map_err(|cause| fault(path, cause))?;
        Ok(Self { path: path.into(), file, map: Arc::new(map), manifest })
    }

    pub fn identity(&self) -> &Identity {
        &self.manifest.identity
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> u64 {
        self.map.len() as u64
    }

    /// Checks every part against its SHA-256.
    pub fn verify(&self) -> Result<()> {
        for part in Part::ALL {
            let (mut hash, map) = (Sha256::new(), map(&self.file, &self.path)?);
            for entry in self.manifest.entries.iter().filter(|entry| entry.part == part) {
                hash.update(&map[entry.range()]);
            }
            if hex::encode(hash.finalize()) != self.identity().sha256(part) {
                return Err(self.fault(format!("the SHA-256 of its {part:?} part is wrong")));
            }
        }
        Ok(())
    }

    pub(crate) fn fault(&self, cause: String) -> Error {
        fault(&self.path, cause)
    }

    /// Calls the model by the name of its file, which may have been given after it was written.
    pub(crate) fn named(mut self, name: &str) -> Self {
        self.manifest.identity.name = name.into();
        self
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        let entry = self.manifest.entries.iter().find(|entry| entry.name == name);
        entry.ok_or_else(|| self.fault(format!("it has no {name}")))
    }

    /// The size of an entry, which is not read.
    pub(crate) fn bytes_of(&self, name: &str) -> Result<usize> {
        Ok(self.entry(name)?.bytes)
    }

    /// An entry, once its bytes in `map` have passed their checksum.
    fn checked(&self, map: &Mmap, name: &str) -> Result<&Entry> {
        let entry = self.entry(name)?;
        if crc32fast::hash(&map[entry.range()]) != entry.crc32 {
            return Err(self.fault(format!("{name} is damaged")));
        }
        Ok(entry)
    }
}

impl Weights for &Pack {
    fn file(&mut self, _: Part, name: &str) -> Result<Vec<u8>> {
        Ok(self.map[self.checked(&self.map, name)?.range()].to_vec())
    }

    fn tensor(&mut self, recipe: &Recipe) -> Result<Blob> {
        let name = recipe.name();
        let entry = match recipe.form {
            // Few rows of a lookup table are ever used, so it is checked through a mapping that does not stay.
            Form::Table => self.checked(&map(&self.file, &self.path)?, name),
            _ => self.checked(&self.map, name),
        }?;
        Ok(Blob { place: Some((self.map.clone(), entry.range())), encoding: entry.encoding, observer: None })
    }

    fn fault(&self, cause: String) -> Error {
        Pack::fault(self, cause)
    }
}
