//! A Hugging Face folder, read one tensor at a time.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use candle_core::safetensors::Load;
use candle_core::{DType, Device};
use memmap2::Mmap;
use safetensors::SafeTensors;
use safetensors::tensor::{Metadata, TensorView};

use crate::{Error, Result};

pub const WEIGHTS_FILE: &str = "model.safetensors";

pub struct Checkpoint {
    folder: PathBuf,
    file: File,
    data_start: usize,
    index: Metadata,
    /// Bytes of tensors handed out so far.
    pub bytes_read: u64,
}

fn map(file: &File) -> std::io::Result<Mmap> {
    // SAFETY: the file is in the library's own download folder, which the pull's lock keeps other pulls out of.
    unsafe { Mmap::map(file) }
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(WEIGHTS_FILE);
        let file = File::open(&path).map_err(Error::file("read", &path))?;
        let header = SafeTensors::read_metadata(&map(&file).map_err(Error::file("read", &path))?);
        let (length, index) = header.map_err(|cause| Error::Checkpoint { path, cause: cause.to_string() })?;
        Ok(Self { folder: folder.into(), file, data_start: size_of::<u64>() + length, index, bytes_read: 0 })
    }

    pub fn total_bytes(&self) -> u64 {
        self.index.data_len() as u64
    }

    pub fn fault(&self, cause: impl ToString) -> Error {
        Error::Checkpoint { path: self.folder.clone(), cause: cause.to_string() }
    }

    pub fn file(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.folder.join(name);
        fs::read(&path).map_err(Error::file("read", &path))
    }

    /// The values of a tensor, whose first dimension is `rows` and whose others make up `columns`.
    pub fn tensor(&mut self, name: &str, rows: usize, columns: usize) -> Result<Vec<f32>> {
        let info = self.index.info(name).ok_or_else(|| self.fault(format!("it has no tensor {name}")))?;
        if info.shape.split_first().is_none_or(|(&first, rest)| (first, rest.iter().product()) != (rows, columns)) {
            return Err(
                self.fault(format!("{name} has the shape {:?}, and the config says {rows}x{columns}", info.shape))
            );
        }
        // Mapped anew for each tensor, so that the pages of earlier ones do not add up in memory.
        let mapped = map(&self.file).map_err(|cause| self.fault(cause))?;
        let bytes = &mapped[self.data_start..][info.data_offsets.0..info.data_offsets.1];
        let view = TensorView::new(info.dtype, info.shape.clone(), bytes).map_err(|cause| self.fault(cause))?;
        let (tensor, length) = (view.load(&Device::Cpu)?, bytes.len() as u64);
        drop(mapped);
        self.bytes_read += length;
        Ok(tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
    }
}
