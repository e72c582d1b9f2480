use std::path::PathBuf;

/// A sink is named by its place in the config, and never by its address, any part of which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{sink}: {cause} ({remedy})")]
    Sink { sink: String, cause: String, remedy: &'static str },
    #[error("cannot keep alerts in {}: {cause} ({remedy})", path.display())]
    Outbox { path: PathBuf, cause: String, remedy: &'static str },
    #[error("cannot send a record that is not in schema 1: {0}")]
    Record(String),
}

/// What went wrong with another service, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} ({remedy})")]
pub struct Fault {
    pub cause: String,
    pub remedy: &'static str,
}

impl Fault {
    pub fn new(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self { cause: cause.into(), remedy }
    }

    pub fn unreachable(cause: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot reach it: {cause}"), "check its `url`, that it is running, and the network")
    }

    pub fn thread(cause: std::io::Error) -> Self {
        Self::new(format!("cannot start a thread: {cause}"), "free some memory, or raise the limit on tasks")
    }

    pub fn at(self, sink: &str) -> Error {
        Error::Sink { sink: sink.into(), cause: self.cause, remedy: self.remedy }
    }
}
