//! The models that watchpost knows by name.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::{Error, Precision, Result};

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
    #[serde(default)]
    pub precision: Precision,
    /// About what it takes to run.
    pub memory_mb: u64,
    /// None for a model that has not been run on its real weights. Its first pull pins it.
    pub revision: Option<String>,
    #[serde(default)]
    pub files: Vec<PinnedFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedFile {
    pub name: String,
    pub bytes: u64,
    pub sha256: Option<String>,
}

/// The default model's files, rounded otherwise.
#[derive(Deserialize)]
struct Variant {
    name: String,
    about: String,
    precision: Precision,
    memory_mb: u64,
}

impl Entry {
    /// None until the first pull, for a model that is not pinned.
    pub fn download_bytes(&self) -> Option<u64> {
        self.revision.as_ref().map(|_| self.files.iter().map(|file| file.bytes).sum())
    }
}

pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        let parse = |text: &str| toml::from_str::<Entry>(text).expect("the built-in catalog is valid");
        let default = include_str!("../catalog/smolvlm2-500m.toml");
        let Variant { name, about, precision, memory_mb } =
            toml::from_str(include_str!("../catalog/smolvlm2-500m-4bit.toml")).expect("the built-in catalog is valid");
        let others = [
            include_str!("../catalog/smolvlm-256m.toml"),
            include_str!("../catalog/smolvlm2-2.2b.toml"),
            include_str!("../catalog/qwen3-vl-2b.toml"),
            include_str!("../catalog/qwen3-vl-4b.toml"),
            include_str!("../catalog/detr-resnet-50.toml"),
        ];
        [parse(default), Entry { name, about, precision, memory_mb, ..parse(default) }]
            .into_iter()
            .chain(others.map(parse))
            .collect()
    });
    &ENTRIES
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
pub const CALIBRATIONS: [&str; 3] = [
    include_str!("../catalog/smolvlm2-500m.calibration.toml"),
    include_str!("../catalog/smolvlm2-500m-4bit.calibration.toml"),
    include_str!("../catalog/smolvlm-256m.calibration.toml"),
];
