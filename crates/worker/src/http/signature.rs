//! Signs a request as the Standard Webhooks specification says.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderMap, HeaderValue};
use quorate_api::signing::{SIGNATURE_HEADERS, signing_keys};
use ring::digest::{SHA256, digest};
use ring::hmac;

/// For one message, however often it is sent.
pub struct Signer {
    keys: Vec<hmac::Key>,
    id: String,
}

impl Signer {
    /// The message's id is a digest of its idempotency key, since an id must not hold a full stop.
    pub fn new(secret: &str, idempotency_key: &str) -> Result<Signer, String> {
        let keys = signing_keys(secret)?.into_iter();
        let id = digest(&SHA256, idempotency_key.as_bytes());
        Ok(Signer {
            keys: Vec::from_iter(keys.map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key))),
            id: format!("msg_{}", hex::encode(&id.as_ref()[..16])),
        })
    }

    pub(crate) fn sign(&self, headers: &mut HeaderMap, body: &[u8]) {
        let seconds = jiff::Timestamp::now().as_second().to_string();
        let signatures = self.keys.iter().map(|key| {
            let mut signing = hmac::Context::with_key(key);
            for part in [self.id.as_bytes(), b".", seconds.as_bytes(), b".", body] {
                signing.update(part);
            }
            format!("v1,{}", BASE64_STANDARD.encode(signing.sign()))
        });
        let signatures = Vec::from_iter(signatures).join(" ");
        for (name, value) in SIGNATURE_HEADERS
            .into_iter()
            .zip([&self.id, &seconds, &signatures])
        {
            headers.insert(name, HeaderValue::try_from(value).expect("it is ASCII"));
        }
    }
}
