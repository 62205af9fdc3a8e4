//! The headers and the keys of the Standard Webhooks specification.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::PAD_INDIFFERENT;
use quorate_model::limits::SIGNING_KEYS;

/// The message's id, the time of sending, and the signatures.
pub const SIGNATURE_HEADERS: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];
/// The least that the specification allows.
const KEY_BYTES: usize = 24;

/// Reads one key, or several with white space between. The error repeats none of the text.
pub fn signing_keys(text: &str) -> Result<Vec<Vec<u8>>, String> {
    let decode = |word: &str| {
        let encoded = word.strip_prefix("whsec_").unwrap_or(word);
        let key = GeneralPurpose::new(&STANDARD, PAD_INDIFFERENT).decode(encoded);
        key.ok().filter(|key| key.len() >= KEY_BYTES)
    };
    let keys: Option<Vec<_>> = text.split_whitespace().map(decode).collect();
    keys.filter(|keys| (1..=SIGNING_KEYS).contains(&keys.len())).ok_or_else(|| {
        format!(
            "must hold 1 to {SIGNING_KEYS} signing keys, each whsec_ and at least {KEY_BYTES} bytes in base64. Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    })
}
