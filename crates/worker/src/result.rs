//! Checks what a command wrote, a server answered or a handler returned, as an attempt's result.

use quorate_api::attempt::{result_text, result_too_large};
use quorate_model::limits::RESULT_BYTES;
use serde::de::IgnoredAny;

/// The most that is read. It leaves room for white space around a result that is just within the limit.
pub(crate) const RAW_RESULT_BYTES: usize = RESULT_BYTES + 4096;

/// JSON text if there is any, or else a line for the attempt's output that says what is wrong.
pub type CheckedResult = Result<Option<Box<str>>, String>;

/// The engine checks a result too, but only here can the cause go into the whole output, and a
/// result that is too large must not be sent at all.
pub fn check(bytes: &[u8]) -> CheckedResult {
    if bytes.len() > RAW_RESULT_BYTES {
        return Err(result_too_large());
    }
    let Some(text) = result_text(bytes)? else {
        return Ok(None);
    };
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Ok(Some(text.into())),
        Err(error) => Err(format!("the result is not JSON: {error}")),
    }
}
