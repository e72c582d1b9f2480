//! A pack: one file with everything that a model needs, in the form that the kernels read.
//!
//! A [`Header`], then the entries at multiples of 64 bytes, then the [`Manifest`] as JSON. Numbers are little-endian.

mod reader;
mod storage;
mod weights;
mod writer;

use bytemuck::{Pod, Zeroable};
pub use reader::Pack;
use serde::{Deserialize, Serialize};
pub(crate) use storage::Storage;
use watchpost_kernels::Coding;
pub(crate) use weights::{Blob, Form, Observer, Recipe, Weights};
pub(crate) use writer::{Origin, Writer};

const MAGIC: [u8; 8] = *b"WPOSTPAK";
const FORMAT: u64 = 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    format: u64,
    manifest_offset: u64,
    manifest_bytes: u64,
    manifest_sha256: [u8; 32],
}

/// The things that must never be mixed between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    /// The text decoder and the model's configuration.
    Weights,
    /// The vision encoder and its projection.
    Projector,
    /// The vocabulary and the chat template.
    Tokenizer,
    Preprocessing,
}

impl Part {
    const ALL: [Self; 4] = [Self::Weights, Self::Projector, Self::Tokenizer, Self::Preprocessing];
}

/// Which model a pack holds. Each part's hash covers its entries' bytes, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub repository: String,
    pub revision: String,
    /// Of the original weights file, for a model of the catalog that has one. Otherwise of all its files' hashes.
    pub source_sha256: String,
    /// `int8` or `int4` where watchpost rounded the weights, and otherwise the GGUF file's commonest type.
    pub quantization: String,
    pub quantizer_version: u32,
    pub weights_sha256: String,
    pub projector_sha256: String,
    pub tokenizer_sha256: String,
    pub preprocessing_sha256: String,
}

impl Identity {
    fn sha256(&self, part: Part) -> &str {
        match part {
            Part::Weights => &self.weights_sha256,
            Part::Projector => &self.projector_sha256,
            Part::Tokenizer => &self.tokenizer_sha256,
            Part::Preprocessing => &self.preprocessing_sha256,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    identity: Identity,
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    part: Part,
    offset: usize,
    bytes: usize,
    /// Fast enough to check at every start, which SHA-256 is not on a small board.
    crc32: u32,
    #[serde(default)]
    encoding: Encoding,
}

/// How an entry departs from the usual bytes of its [`Form`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Encoding {
    /// 8-bit matrices, and tables of halves.
    #[default]
    Usual,
    Blocks(#[serde(with = "StoredCoding")] Coding),
    /// A table as a GGUF file stores it.
    Rows(Storage),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Coding")]
struct StoredCoding {
    fifth_bit: bool,
    offsets: bool,
    rotated: bool,
}
