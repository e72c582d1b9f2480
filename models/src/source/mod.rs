//! A model as its makers or llama.cpp stored it. Either is shown as transformers lays it out, a tensor at a time.

mod folder;
mod gguf;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub(crate) use folder::needed_files;
use watchpost_kernels::Block;

use crate::pack::Storage;
use crate::{Error, Result};

/// Where a user keeps a model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Files {
    /// As Hugging Face serves it.
    Folder(PathBuf),
    Gguf {
        model: PathBuf,
        projector: PathBuf,
    },
}

impl Files {
    /// A folder, or a GGUF file with its `projector`.
    pub fn new(model: &Path, projector: Option<&Path>) -> Result<Self> {
        let is_folder = model.metadata().map_err(Error::file("read", model))?.is_dir();
        match (is_folder, projector) {
            (true, None) => Ok(Self::Folder(model.into())),
            (true, Some(_)) => Err(Error::unusable(model, "a folder has its own projector; leave out --mmproj")),
            (false, Some(projector)) => Ok(Self::Gguf { model: model.into(), projector: projector.into() }),
            (false, None) => Err(gguf::lone_file(model)),
        }
    }

    /// The folder, or the file with the decoder.
    pub fn model(&self) -> &Path {
        match self {
            Self::Folder(model) | Self::Gguf { model, .. } => model,
        }
    }

    /// Each file that the model is read from, by its part in the model.
    pub(crate) fn list(&self) -> Result<BTreeMap<String, PathBuf>> {
        match self {
            Self::Folder(folder) => folder::list(folder),
            Self::Gguf { model, projector } => {
                Ok([("model".into(), model.clone()), ("projector".into(), projector.clone())].into())
            }
        }
    }

    pub(crate) fn mismatch(&self, cause: impl ToString) -> Error {
        let pair = match self {
            Self::Folder(folder) => format!("the weights and the projector in {}", folder.display()),
            Self::Gguf { model, projector } => format!("{} and {}", model.display(), projector.display()),
        };
        Error::Mismatch { pair, cause: cause.to_string() }
    }
}

/// How a file's values differ from the order that transformers has them in.
#[derive(Clone, Copy)]
enum Order {
    Same,
    /// In each head of this many rows, the two that turn together are neighbours, rather than half a head apart.
    Paired {
        head: usize,
    },
    /// Only the first frame of each patch, of this many pixels. The second is at this offset.
    SplitFrames {
        pixels: usize,
        second: u64,
    },
}

/// A tensor that lies wholly inside its file.
#[derive(Clone)]
struct Stored {
    file: usize,
    offset: u64,
    storage: Storage,
    rows: usize,
    columns: usize,
    order: Order,
}

pub(crate) struct Source {
    pub files: Files,
    opened: Vec<(PathBuf, File)>,
    documents: BTreeMap<&'static str, Vec<u8>>,
    tensors: BTreeMap<String, Stored>,
}

impl Source {
    /// Reads only the headers and the documents.
    pub fn open(files: &Files) -> Result<Self> {
        let mut source =
            Self { files: files.clone(), opened: Vec::new(), documents: BTreeMap::new(), tensors: BTreeMap::new() };
        match files {
            Files::Folder(folder) => source.add_folder(folder),
            Files::Gguf { model, projector } => source.add_gguf(model, projector),
        }?;
        Ok(source)
    }

    /// Lets the embeddings serve as the output layer, if there is none.
    fn tie_embeddings(&mut self) {
        let embeddings = self.tensors.iter().find(|(name, _)| name.ends_with(".embed_tokens.weight"));
        if let Some(stored) = embeddings.map(|(_, stored)| stored.clone()) {
            self.tensors.entry("lm_head.weight".into()).or_insert(stored);
        }
    }

    pub fn fault(&self, cause: impl ToString) -> Error {
        match &self.files {
            Files::Folder(folder) => Error::unusable(folder, cause),
            Files::Gguf { model, projector } => {
                Error::unusable(model, format!("with {}, {}", projector.display(), cause.to_string()))
            }
        }
    }

    /// An error that blames the file that holds a tensor.
    pub fn tensor_fault(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        match self.tensors.get(name) {
            Some(stored) => Error::unusable(&self.opened[stored.file].0, format!("{name} {cause}")),
            None => self.fault(format!("{name} {cause}")),
        }
    }

    pub fn document(&self, name: &str) -> Result<Vec<u8>> {
        self.documents.get(name).cloned().ok_or_else(|| self.fault(format!("it has no {name}")))
    }

    /// Each tensor's name, its storage and its number of values, by name.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, Storage, usize)> {
        self.tensors.iter().map(|(name, stored)| (name.as_str(), stored.storage, stored.rows * stored.columns))
    }

    fn stored(&self, name: &str) -> Result<&Stored> {
        self.tensors.get(name).ok_or_else(|| self.tensor_fault(name, "is missing"))
    }

    /// Fails unless the tensor's first dimension is `rows`, and its others make up `columns`.
    pub fn storage(&self, name: &str, rows: usize, columns: usize) -> Result<Storage> {
        let stored = self.stored(name)?;
        if (stored.rows, stored.columns) != (rows, columns) {
            let cause = format!("is {}x{}, and the config says {rows}x{columns}", stored.rows, stored.columns);
            return Err(self.tensor_fault(name, cause));
        }
        Ok(stored.storage)
    }

    /// A tensor's rows as they are stored.
    pub fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        let &Stored { file, offset, storage, rows, columns, order } = self.stored(name)?;
        let size = |count| storage.bytes(count).ok_or_else(|| self.tensor_fault(name, "is not in whole blocks"));
        let ((path, file), row) = (&self.opened[file], size(columns)?);
        let read = |offset, length| {
            let mut bytes = vec![0; length];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes).map_err(Error::file("read", path))
        };
        Ok(match order {
            Order::Same => read(offset, rows * row)?,
            Order::Paired { head } => {
                let bytes = read(offset, rows * row)?;
                let halves = |head| [0, 1].map(|first| <[u8]>::chunks(head, row).skip(first).step_by(2));
                bytes.chunks(head * row).flat_map(halves).flatten().collect::<Vec<_>>().concat()
            }
            Order::SplitFrames { pixels, second } => {
                let (first, second, run) =
                    (read(offset, rows * row / 2)?, read(second, rows * row / 2)?, size(pixels)?);
                first.chunks(run).zip(second.chunks(run)).flat_map(<[_; 2]>::from).collect::<Vec<_>>().concat()
            }
        })
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f32>> {
        let stored = self.stored(name)?;
        let mut values = Vec::with_capacity(stored.rows * stored.columns);
        stored.storage.widen(&self.bytes(name)?, &mut values)?;
        self.check_finite(name, values.iter().copied()).map(|()| values)
    }

    pub fn blocks(&self, name: &str) -> Result<Vec<Block>> {
        let blocks = self.stored(name)?.storage.blocks(&self.bytes(name)?);
        let numbers = blocks.iter().map(|block| block.scale.to_f32() + block.offset.to_f32());
        self.check_finite(name, numbers).map(|()| blocks)
    }

    fn check_finite(&self, name: &str, values: impl Iterator<Item = f32>) -> Result<()> {
        // Without an early exit, the loop is vectorized.
        match values.fold(true, |finite, value| finite & value.is_finite()) {
            true => Ok(()),
            false => Err(self.tensor_fault(name, "holds values that are not numbers; download the file again")),
        }
    }
}

/// Opens a file, and gives its length. Anything else, such as a pipe, could block for ever.
pub(crate) fn open_file(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata().map_err(Error::file("read", path))?;
    if !metadata.is_file() {
        return Err(Error::unusable(path, "it is not a file"));
    }
    Ok((File::open(path).map_err(Error::file("read", path))?, metadata.len()))
}
