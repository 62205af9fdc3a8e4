//! An attempt's output, read from its executor's `/log`. An offset counts lines.

use quorate_model::{Fence, RunId, limits};
use quorate_protocol::Chunk;
use serde_json::{Value, json};

use super::client::Client;
use super::protocol::log_id;
use crate::server::cluster::Cluster;

/// `None` if the executor does not answer, or has no such log.
pub(super) async fn read(
    client: &Client,
    cluster: &Cluster,
    run: RunId,
    fence: Fence,
    offset: u64,
) -> Option<Chunk> {
    let (profile, due, ended) = cluster.peek(|state| {
        let (_, run) = state.run(run)?;
        let attempt = run.attempts().find(|attempt| attempt.fence == fence)?;
        let profile = state.worker_named(&attempt.worker)?.profile.clone();
        Some((profile, run.due, attempt.verdict.is_some()))
    })?;
    // Version 3.5 mends the spelling of the time's name.
    let request = json!({ "logId": log_id(fence), "logDateTim": due.0, "logDateTime": due.0, "fromLineNum": offset + 1 });
    let client = client.for_executor_of(profile.group.as_ref()?);
    let page = client
        .call(profile.executor.as_ref()?, "log", request)
        .await
        .ok()?;
    chunk(&page, offset, ended)
}

fn chunk(page: &Value, offset: u64, ended: bool) -> Option<Chunk> {
    let last = page["toLineNum"].as_u64().unwrap_or(0);
    let content = page["logContent"].as_str().unwrap_or_default();
    // With no new line, the content is at most a complaint that the file is missing.
    if last <= offset || content.is_empty() {
        return (offset > 0).then(|| Chunk {
            bytes: Vec::new(),
            next: offset,
            finished: ended,
        });
    }
    let (mut text, mut next) = (String::new(), last);
    for (count, line) in content.lines().enumerate() {
        if text.len() as u64 >= limits::OUTPUT_CHUNK_BYTES {
            next = offset + count as u64;
            break;
        }
        // Executors write these for the old console, which showed a log as HTML.
        text += &line.replace("<br>", "\n");
        text.push('\n');
    }
    Some(Chunk {
        bytes: text.into_bytes(),
        next,
        finished: false,
    })
}
