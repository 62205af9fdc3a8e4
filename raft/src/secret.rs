//! The text that all nodes share, and the keys made from it.

use std::fmt;

use ring::hkdf;
use ring::rand::SystemRandom;

const MIN_CHARACTERS: usize = 32;

/// The cluster's secret. Nothing on disk depends on it.
#[derive(Clone)]
pub struct Secret(hkdf::Prk);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the secret has {0} characters, and needs at least {MIN_CHARACTERS}")]
pub struct ShortSecret(usize);

impl Secret {
    /// White space around the text, and a byte order mark, are not part of the secret.
    pub fn new(text: &str) -> Result<Self, ShortSecret> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let characters = text.chars().count();
        if characters < MIN_CHARACTERS {
            return Err(ShortSecret(characters));
        }
        let salt = hkdf::Salt::new(hkdf::HKDF_SHA256, b"quorate cluster secret");
        Ok(Self(salt.extract(text.as_bytes())))
    }

    /// A key that tells nothing about the secret, or about the key of another label.
    pub fn derive(&self, label: &str) -> [u8; 32] {
        let mut key = [0; 32];
        self.0
            .expand(&[label.as_bytes()], hkdf::HKDF_SHA256)
            .and_then(|material| material.fill(&mut key))
            .expect("SHA-256 gives 32 bytes");
        key
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

/// Draws from the system's secure generator, for ids that no other node or process may share.
pub(crate) fn random() -> u64 {
    let bytes = ring::rand::generate(&SystemRandom::new()).expect("the system has randomness");
    u64::from_le_bytes(bytes.expose())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn the_way_a_file_was_saved_does_not_change_the_keys() {
        let saved = Secret::new(&format!("\u{feff}{TEXT}\r\n")).unwrap();
        assert_eq!(saved.derive("a"), Secret::new(TEXT).unwrap().derive("a"));
        assert_ne!(saved.derive("a"), saved.derive("b"));
    }

    #[test]
    fn padding_does_not_make_a_secret_long_enough() {
        let error = Secret::new(&format!("  {}  ", &TEXT[1..])).unwrap_err();
        assert_eq!(error, ShortSecret(31));
    }
}
