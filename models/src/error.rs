use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no model called {name:?}; choose from {known}, or give the path of a GGUF file, a Hugging Face folder or a .pack file"
    )]
    UnknownModel { name: String, known: String },
    #[error("{name} is not installed; run `watchpost models pull {name}`")]
    NotInstalled { name: String },
    #[error("this user has no cache folder for models; set WATCHPOST_MODELS to one")]
    NoFolder,
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot download {url}: {cause}; {remedy}")]
    Download { url: String, cause: String, remedy: &'static str },
    #[error("{} cannot be used: {cause}; {remedy}", path.display())]
    Pack { path: PathBuf, cause: String, remedy: String },
    #[error("{} cannot be used: {cause}", path.display())]
    Source { path: PathBuf, cause: String },
    #[error("{pair} do not belong together: {cause}; download both from the same release")]
    Mismatch { pair: String, cause: String },
    #[error("a model cannot be called {name:?}: {cause}")]
    Name { name: String, cause: &'static str },
    #[error("{name} needs {needed_mb} MB of memory, and {available_mb} MB is available; {remedy}")]
    TooLarge { name: String, needed_mb: u64, available_mb: u64, remedy: String },
    #[error("converting takes {needed_mb} MB in {}, and {free_mb} MB is free; make room, or set WATCHPOST_MODELS", path.display())]
    NoRoom { path: PathBuf, needed_mb: u64, free_mb: u64 },
    #[error("{}={} is not a whole number of megabytes", crate::Memory::VARIABLE, .0)]
    MemorySetting(String),
    #[error("the detector {} cannot be used: {cause}", path.display())]
    Detector { path: PathBuf, cause: String },
    #[error(
        "the prompt has {tokens} tokens or more, and the model takes {limit}; shorten it, or use fewer images or low detail"
    )]
    PromptTooLong { tokens: usize, limit: usize },
    #[error("the request cannot be answered: {0}")]
    Request(String),
    #[error("the model failed: {0}")]
    Inference(String),
}

impl Error {
    /// For `map_err` on a file operation.
    pub(crate) fn file(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { action, path: path.into(), cause }
    }

    pub(crate) fn unusable(path: &Path, cause: impl ToString) -> Self {
        Self::Source { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn inference(cause: impl ToString) -> Self {
        Self::Inference(cause.to_string())
    }
}

impl From<candle_core::Error> for Error {
    fn from(cause: candle_core::Error) -> Self {
        Self::inference(cause)
    }
}
