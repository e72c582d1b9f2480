use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no model called {name:?}; choose from {known}, or give the path of a .pack file")]
    UnknownModel { name: String, known: String },
    #[error("{name} is not installed; run `watchpost models pull {name}`")]
    NotInstalled { name: String },
    #[error("this user has no cache folder for models; set WATCHPOST_MODELS to one")]
    NoFolder,
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot download {url}: {cause}; {remedy}")]
    Download { url: String, cause: String, remedy: &'static str },
    #[error("{} cannot be used: {cause}; replace it with `watchpost models pull {name}`", path.display())]
    Pack { path: PathBuf, name: String, cause: String },
    #[error("the checkpoint in {} cannot be used: {cause}", path.display())]
    Checkpoint { path: PathBuf, cause: String },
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

    pub(crate) fn inference(cause: impl ToString) -> Self {
        Self::Inference(cause.to_string())
    }
}

impl From<candle_core::Error> for Error {
    fn from(cause: candle_core::Error) -> Self {
        Self::inference(cause)
    }
}
