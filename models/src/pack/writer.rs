use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use watchpost_kernels::{ALIGNMENT, Matrix};

use super::{Encoding, Entry, FORMAT, Header, Identity, MAGIC, Manifest, Part};
use crate::{Error, Result};

/// Where a pack's weights came from.
#[derive(Clone)]
pub(crate) struct Origin {
    pub name: String,
    pub repository: String,
    pub revision: String,
    pub source_sha256: String,
}

pub(crate) struct Writer {
    path: PathBuf,
    file: File,
    end: usize,
    entries: Vec<Entry>,
    hashes: [Sha256; Part::ALL.len()],
}

impl Writer {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).map_err(Error::file("write", path))?;
        Ok(Self { path: path.into(), file, end: size_of::<Header>(), entries: Vec::new(), hashes: Default::default() })
    }

    fn write(&self, bytes: &[u8], offset: usize) -> Result<()> {
        self.file.write_all_at(bytes, offset as u64).map_err(Error::file("write", &self.path))
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.name == name)
    }

    pub fn add(&mut self, part: Part, name: &str, encoding: Encoding, bytes: &[u8]) -> Result<()> {
        let offset = self.end.next_multiple_of(ALIGNMENT);
        self.write(bytes, offset)?;
        self.end = offset + bytes.len();
        self.hashes[part as usize].update(bytes);
        let crc32 = crc32fast::hash(bytes);
        self.entries.push(Entry { name: name.into(), part, offset, bytes: bytes.len(), crc32, encoding });
        Ok(())
    }

    pub fn finish(
        mut self,
        Origin { name, repository, revision, source_sha256 }: Origin,
        quantization: String,
    ) -> Result<()> {
        let [weights_sha256, projector_sha256, tokenizer_sha256, preprocessing_sha256] =
            self.hashes.clone().map(|hash| hex::encode(hash.finalize()));
        let identity = Identity {
            name,
            repository,
            revision,
            source_sha256,
            quantization,
            quantizer_version: Matrix::VERSION,
            weights_sha256,
            projector_sha256,
            tokenizer_sha256,
            preprocessing_sha256,
        };
        let manifest = Manifest { identity, entries: std::mem::take(&mut self.entries) };
        let manifest = serde_json::to_vec(&manifest).expect("a manifest is plain data");
        let header = Header {
            magic: MAGIC,
            format: FORMAT,
            manifest_offset: self.end as u64,
            manifest_bytes: manifest.len() as u64,
            manifest_sha256: Sha256::digest(&manifest).into(),
        };
        self.write(&manifest, self.end)?;
        self.write(bytemuck::bytes_of(&header), 0)?;
        self.file.sync_all().map_err(Error::file("write", &self.path))
    }
}
