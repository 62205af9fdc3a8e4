//! `quorate logs`.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};
use quorate_api::wire;

use super::output::{self, cell, clean, inline, remark};
use super::runs;
use super::session::Session;

/// Print what a run's attempts wrote
#[derive(clap::Args)]
#[command(
    after_help = "A file or a pipe gets the exact bytes. On a terminal, control characters are spelled out.

Examples:
  quorate logs settle
  quorate logs 12-4051 --shard 7 --attempt 2
  quorate logs $(quorate trigger report) --follow"
)]
pub struct Logs {
    /// A run's id, or a job's name for its latest run
    #[arg(value_name = "RUN|JOB")]
    subject: String,
    /// From 0 [default: each in turn]
    #[arg(long, value_name = "INDEX")]
    shard: Option<u32>,
    /// From 1 [default: the last]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Wait for the attempt to start, and go on until it ends
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let run = self.find(session).await?;
        if self.shard.is_some() || run.shards.len() <= 1 {
            return self.print(session, &run.id, self.shard.unwrap_or(0)).await;
        }
        for shard in &run.shards {
            let param = cell(
                shard
                    .param
                    .as_ref()
                    .map(|param| format!(" ({})", inline(param))),
            );
            output::say(format!("==> shard {}{param} <==", shard.index))?;
            let waited_for = self.follow && !runs::has_finished(shard.state);
            if waited_for || shard.attempts.len() >= self.attempt.unwrap_or(1) as usize {
                self.print(session, &run.id, shard.index).await?;
            } else {
                remark(format!(
                    "No such attempt; the shard is {}.",
                    runs::state(shard.state, shard.reason)
                ));
            }
        }
        Ok(())
    }

    async fn find(&self, session: &Session) -> Result<wire::Run> {
        let subject = &self.subject;
        if runs::is_run(session, subject).await? {
            return Ok(session.client.json(session.get(&["runs", subject])).await?);
        }
        for states in ["running,succeeded,failed,lost,cancelled", "pending"] {
            let call = session
                .get(&["jobs", subject, "runs"])
                .query("state", states);
            if let Some(run) = session.pages(call, NonZeroUsize::new(1)).all().await?.pop() {
                return Ok(run);
            }
        }
        bail!("history holds no run of {subject:?} that has started")
    }

    async fn print(&self, session: &Session, run: &str, shard: u32) -> Result<()> {
        let call = session
            .get(&["runs", run, "logs"])
            .query("shard", shard)
            .query("follow", self.follow);
        let mut response = session
            .client
            .send(call.query_if("attempt", self.attempt))
            .await?;
        let (terminal, mut held) = (io::stdout().is_terminal(), Vec::new());
        let broken =
            "the output broke off, since its node or worker stopped; ask again for what is left";
        while let Some(chunk) = response.chunk().await.ok().context(broken)? {
            if terminal {
                held.extend_from_slice(&chunk);
                output::raw(displayable(&mut held).as_bytes())?;
            } else {
                output::raw(&chunk)?;
            }
        }
        output::raw(clean(&String::from_utf8_lossy(&held)).as_bytes())
    }
}

/// Takes the bytes as harmless text, but leaves a character or line end that the next chunk may complete.
fn displayable(bytes: &mut Vec<u8>) -> String {
    let unfinished = bytes
        .utf8_chunks()
        .last()
        .map_or(0, |chunk| chunk.invalid().len());
    let rest = bytes.split_off(bytes.len() - unfinished.max(bytes.ends_with(b"\r").into()));
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    *bytes = rest;
    clean(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_arrives_a_byte_at_a_time_stays_whole_and_harmless() {
        let (mut held, mut shown) = (Vec::new(), String::new());
        for byte in "对\r\n\u{9b}2J\rx".bytes() {
            held.push(byte);
            shown += &displayable(&mut held);
        }
        assert_eq!(shown, "对\n\\u{9b}2J\\rx");
    }
}
