//! Values that a client holds for the cluster. The client can read one, and cannot change it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac::{self, HMAC_SHA256};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) struct Signer(hmac::Key);

impl Signer {
    /// What is signed in one `context` does not open in another.
    pub(super) fn new(key: &[u8], context: &[u8]) -> Signer {
        let key = hmac::sign(&hmac::Key::new(HMAC_SHA256, key), context);
        Signer(hmac::Key::new(HMAC_SHA256, key.as_ref()))
    }

    pub(super) fn sign(&self, value: &impl Serialize) -> String {
        let json = serde_json::to_vec(value).expect("it has only text as keys");
        let payload = BASE64.encode(json);
        let tag = BASE64.encode(hmac::sign(&self.0, payload.as_bytes()));
        format!("{payload}.{tag}")
    }

    pub(super) fn verify<T: DeserializeOwned>(&self, text: &str) -> Option<T> {
        let (payload, tag) = text.split_once('.')?;
        hmac::verify(&self.0, payload.as_bytes(), &BASE64.decode(tag).ok()?).ok()?;
        serde_json::from_slice(&BASE64.decode(payload).ok()?).ok()
    }

    /// 64 characters that only the cluster can make. A payload holds no space, so they are never the
    /// tag of one.
    pub(super) fn derive(&self, label: &str, seed: &str) -> String {
        hex::encode(hmac::sign(&self.0, format!("{label} {seed}").as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unchanged_text_opens_and_only_in_its_context() {
        let signer = Signer::new(b"key", b"context");
        let text = signer.sign(&"value");
        assert_eq!(signer.verify::<String>(&text).unwrap(), "value");
        assert_eq!(Signer::new(b"key", b"other").verify::<String>(&text), None);
        for (place, letter) in text.char_indices() {
            let other = if letter == 'A' { "B" } else { "A" };
            let changed = [&text[..place], other, &text[place + 1..]].concat();
            assert_eq!(signer.verify::<String>(&changed), None);
            assert_eq!(signer.verify::<String>(&text[..place]), None);
        }
    }
}
