//! The models that watchpost knows by name, each pinned by revision and hash.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub const DEFAULT: &str = "smolvlm2-500m";
pub const DEFAULT_DETECTOR: &str = "detr-resnet-50";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    /// A vision-language model.
    Describe,
    Detect,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    pub job: Job,
    pub about: String,
    pub licence: String,
    pub repository: String,
    pub revision: String,
    pub files: Vec<PinnedFile>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedFile {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

impl Entry {
    pub fn download_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }
}

pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<[Entry; 3]> = LazyLock::new(|| {
        [
            include_str!("../catalog/smolvlm2-500m.toml"),
            include_str!("../catalog/smolvlm-256m.toml"),
            include_str!("../catalog/detr-resnet-50.toml"),
        ]
        .map(|text| toml::from_str(text).expect("the built-in catalog is valid"))
    });
    &*ENTRIES
}

/// Finds a model by its short name or its repository's, with or without the owner, in any letter case.
pub fn find(name: &str) -> Result<&'static Entry> {
    let answers_to = |entry: &&Entry| {
        let unowned = entry.repository.rsplit('/').next().unwrap_or_default();
        [&entry.name, &entry.repository, unowned].iter().any(|known| known.eq_ignore_ascii_case(name))
    };
    entries().iter().find(answers_to).ok_or_else(|| Error::UnknownModel {
        name: name.into(),
        known: entries().iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>().join(", "),
    })
}

/// The calibrations that ship with the catalog, as TOML. Each names the weights that it was fitted to.
pub const CALIBRATIONS: [&str; 2] = [
    include_str!("../catalog/smolvlm2-500m.calibration.toml"),
    include_str!("../catalog/smolvlm-256m.calibration.toml"),
];
