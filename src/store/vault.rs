//! Encrypting media, with ChaCha20-Poly1305. A sealed file is a mark, a random nonce, the ciphertext and its tag.

use anyhow::{Context, Result, anyhow};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::SystemRandom;

const MARK: &[u8] = b"WPSEALED";

#[derive(Clone)]
pub struct Key(LessSafeKey);

impl Key {
    pub fn from_hex(text: &str) -> Result<Self> {
        let key = hex::decode(text.trim()).ok().and_then(|bytes| UnboundKey::new(&CHACHA20_POLY1305, &bytes).ok());
        Ok(Self(LessSafeKey::new(
            key.context("the key is not 64 hexadecimal digits; make one with `openssl rand -hex 32`")?,
        )))
    }

    /// The `name` is sealed in too, so that one file cannot be passed off as another.
    pub(super) fn seal(&self, name: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let failed = |_| anyhow!("cannot encrypt");
        let nonce: [u8; NONCE_LEN] = ring::rand::generate(&SystemRandom::new()).map_err(failed)?.expose();
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(name), &mut bytes)
            .map_err(failed)?;
        Ok([MARK, &nonce, &bytes].concat())
    }
}

/// What was stored before there was a key is given as it is.
pub(super) fn unseal(key: Option<&Key>, name: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let Some((nonce, sealed)) = bytes.strip_prefix(MARK).and_then(<[u8]>::split_first_chunk) else { return Ok(bytes) };
    let (key, mut sealed) =
        (key.context("the media is encrypted; give --config with its storage.key")?, sealed.to_vec());
    let opened = key.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), &mut sealed);
    Ok(opened.map_err(|_| anyhow!("the media is damaged, or was encrypted under another storage.key"))?.to_vec())
}
