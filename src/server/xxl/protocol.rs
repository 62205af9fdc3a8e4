//! The constants and conversions that calls in both directions share.

use quorate_engine::ExecutorResult;
use quorate_model::{Fence, limits};

pub(super) const TOKEN_HEADER: &str = "xxl-job-access-token";
pub(super) const APP_HEADER: &str = "xxl-job-appname";
pub(super) const SUCCESS: i64 = 200;
/// A `logId` is this plus the attempt's fence: above any row id of an XXL-JOB database, so that an
/// old system's late callback matches nothing, and below 2^53, where JavaScript loses digits.
const FIRST_LOG_ID: u64 = 1_000_000_000_000_000;

pub(super) fn log_id(fence: Fence) -> u64 {
    FIRST_LOG_ID + fence.0
}

pub(super) fn fence_of(log_id: u64) -> Option<Fence> {
    log_id.checked_sub(FIRST_LOG_ID).map(Fence)
}

/// A message as text, whatever JSON value it came as.
pub(super) fn text_of(message: &serde_json::Value) -> String {
    match message {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// An executor's code and message, cut to what a result keeps.
pub(super) fn executor_result(code: i64, message: &str) -> ExecutorResult {
    let start = message.ceil_char_boundary(message.len().saturating_sub(limits::TAIL_BYTES));
    ExecutorResult::Said {
        code,
        tail: message[start..].into(),
        bytes: message.len() as u64,
    }
}
