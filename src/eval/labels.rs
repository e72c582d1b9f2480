use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::kind::Kind;

/// One line of `labels.jsonl`.
#[derive(Debug, Deserialize)]
pub struct Label {
    pub file: PathBuf,
    /// Pictures from one camera share a group. Without one, a picture is a group of its own.
    #[serde(default)]
    pub group: String,
    /// Null, like a kind left out, means ambiguous.
    truth: BTreeMap<Kind, Option<bool>>,
}

impl Label {
    /// What is there. A species stands in for `animal`.
    pub fn present(&self) -> impl Iterator<Item = Kind> {
        let named = Kind::SPECIES.iter().any(|&kind| self.truth(kind) == Some(true));
        self.truth
            .keys()
            .copied()
            .filter(move |&kind| self.truth(kind) == Some(true) && !(named && kind == Kind::Animal))
    }

    pub fn truth(&self, kind: Kind) -> Option<bool> {
        let stated = |kind| self.truth.get(&kind).copied().flatten();
        let species = Kind::SPECIES.map(stated);
        match stated(kind) {
            None if kind == Kind::Animal && species.contains(&Some(true)) => Some(true),
            None if kind == Kind::Animal && !species.contains(&None) => Some(false),
            truth => truth,
        }
    }
}

/// `own` are the kinds in the config.
pub fn read_labels(folder: &Path, own: &[Kind]) -> Result<Vec<Label>> {
    let path = folder.join("labels.jsonl");
    let read = || {
        let text = std::fs::read_to_string(&path)?;
        let lines = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
        let labels = lines.collect::<Result<Vec<Label>, _>>();
        let mut labels = labels.context("each line must be one JSON object, with `file` and `truth`")?;
        for label in labels.iter_mut().filter(|label| label.group.is_empty()) {
            label.group = label.file.to_string_lossy().into();
        }
        ensure!(!labels.is_empty(), "it has no labels");
        let is_known = |kind: &&Kind| Kind::BUILT_IN.contains(kind) || own.contains(kind);
        if let Some(kind) = labels.iter().flat_map(|label| label.truth.keys()).find(|kind| !is_known(kind)) {
            bail!("there is no kind \"{kind}\"; use a built-in one, or define it in --config");
        }
        Ok(labels)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}
