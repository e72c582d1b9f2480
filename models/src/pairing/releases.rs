//! Knows the halves of published models by their norms, which no quantization touches.

use half::bf16;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::source::Source;

#[derive(Deserialize)]
struct Releases {
    release: Vec<Release>,
}

#[derive(Deserialize)]
struct Release {
    name: String,
    decoder: String,
    projector: String,
}

/// The SHA-256 of the gains of one half's norms, by name, rounded to bfloat16.
fn fingerprint(source: &Source, of_decoder: bool) -> Result<String> {
    let is_gain = |name: &&str| name.contains("norm") && name.ends_with(".weight");
    let names = source.tensors().map(|(name, ..)| name).filter(is_gain);
    let mut hash = Sha256::new();
    for name in names.filter(|name| name.starts_with("model.vis") != of_decoder) {
        source.floats(name)?.into_iter().for_each(|gain| hash.update(bf16::from_f32(gain).to_le_bytes()));
    }
    Ok(hex::encode(hash.finalize()))
}

/// Refuses halves of different releases. Neighbouring ones can pass a test of sight, and still differ in what they say.
pub fn check_releases(source: &Source) -> Result<()> {
    let Releases { release: known } =
        toml::from_str(include_str!("../../catalog/releases.toml")).expect("the built-in list is valid");
    let (decoder, projector) = (fingerprint(source, true)?, fingerprint(source, false)?);
    tracing::debug!(decoder, projector, "fingerprints");
    let Some(own) = known.iter().find(|release| release.decoder == decoder) else { return Ok(()) };
    match known.iter().find(|release| release.projector == projector && own.projector != projector) {
        Some(other) => {
            Err(source.files.mismatch(format!("the model is {}, and the projector is from {}", own.name, other.name)))
        }
        None => Ok(()),
    }
}
