//! Values that need not stand in the file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// It has no `Debug`, and is read only when it is needed.
#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected text in quotes, { env = \"NAME\" } or { file = \"PATH\" }"
)]
pub enum Secret {
    Text(String),
    Variable { env: String },
    File { file: PathBuf },
}

impl Secret {
    /// A relative path starts at `folder`.
    pub fn reveal(&self, folder: &Path) -> Result<String> {
        let (text, place) = match self {
            Self::Text(text) => (text.clone(), "the value".into()),
            Self::Variable { env } => (
                std::env::var(env).ok().with_context(|| format!("the variable {env} is not set"))?,
                format!("the variable {env}"),
            ),
            Self::File { file } => {
                let path = folder.join(file);
                let text = super::read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
                (text.trim_start_matches('\u{FEFF}').trim_end_matches(['\r', '\n']).into(), path.display().to_string())
            }
        };
        ensure!(!text.is_empty(), "{place} is empty");
        Ok(text)
    }
}
