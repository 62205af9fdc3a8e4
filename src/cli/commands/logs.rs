//! `quorate logs`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail};
use quorate_api::wire;

use super::{runs, shards};
use crate::cli::connect::ApiClient;
use crate::cli::output::{self, escape_controls, escape_line, or_empty, print_stderr, run_state};

/// Print a run's output
#[derive(clap::Args)]
#[command(
    after_help = "A file or a pipe gets the exact bytes. On a terminal, control characters are spelled out.

Examples:
  quorate logs settle
  quorate logs 12-4051 --shard 7 --attempt 2
  quorate logs $(quorate trigger report) --follow"
)]
pub(crate) struct Logs {
    /// A run's id, or a job's name for its latest run that started
    #[arg(value_name = "RUN|JOB")]
    subject: String,
    /// Only this shard, counted from 0 [default: each in turn, but only 20 of a run with shards_from]
    #[arg(long, value_name = "INDEX")]
    shard: Option<u32>,
    /// Every shard, however many there are
    #[arg(long, conflicts_with = "shard")]
    all: bool,
    /// Which attempt, counted from 1 [default: the last]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Wait for the attempt to start, and go on until it ends
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let run = runs::find(api, &self.subject).await?;
        if let Some(error) = &run.error {
            bail!("run {} has no shards: {error}", run.id);
        }
        let total = shards::total(&run);
        if self.shard.is_some() || total <= 1 {
            return self.print(api, &run.id, self.shard.unwrap_or(0)).await;
        }
        if self.all && run.shards.len() < total {
            let mut pages = api.pages(api.get(&["runs", &run.id, "shards"]), None);
            while let Some(page) = pages.next().await? {
                self.print_each(api, &run.id, &Vec::from_iter(&page))
                    .await?;
            }
            return Ok(());
        }
        let mut chosen = match self.all {
            true => Vec::from_iter(&run.shards),
            false => shards::shown(&run),
        };
        chosen.sort_by_key(|shard| shard.index);
        self.print_each(api, &run.id, &chosen).await?;
        if chosen.len() < total {
            print_stderr(format!(
                "These are {} of {total} shards, with any failures first; --shard or --all prints the others.",
                chosen.len()
            ));
        }
        Ok(())
    }

    async fn print_each(&self, api: &ApiClient, run: &str, shards: &[&wire::Shard]) -> Result<()> {
        for shard in shards {
            let param = (shard.param.as_ref()).map(|param| format!(" ({})", escape_line(param)));
            output::print_line(format!("==> shard {}{} <==", shard.index, or_empty(param)))?;
            let waited_for = self.follow && !runs::has_finished(shard.state);
            if waited_for || shard.attempts.len() >= self.attempt.unwrap_or(1) as usize {
                self.print(api, run, shard.index).await?;
            } else {
                print_stderr(format!(
                    "No such attempt; the shard is {}.",
                    run_state(shard.state, shard.reason)
                ));
            }
        }
        Ok(())
    }

    async fn print(&self, api: &ApiClient, run: &str, shard: u32) -> Result<()> {
        let request = api
            .get(&["runs", run, "logs"])
            .query("shard", shard)
            .query("follow", self.follow);
        let mut response = api
            .client
            .send(request.query_if("attempt", self.attempt))
            .await?;
        let (terminal, mut incomplete) = (io::stdout().is_terminal(), Vec::new());
        let broken =
            "the output broke off, since its node or worker stopped; ask again for what is left";
        while let Some(chunk) = response.chunk().await.ok().context(broken)? {
            if terminal {
                incomplete.extend_from_slice(&chunk);
                output::write_raw(take_displayable(&mut incomplete).as_bytes())?;
            } else {
                output::write_raw(&chunk)?;
            }
        }
        output::write_raw(escape_controls(&String::from_utf8_lossy(&incomplete)).as_bytes())
    }
}

/// Takes the bytes as text that is safe for a terminal. It leaves behind a partial character or a
/// final CR, which the next chunk may complete.
fn take_displayable(bytes: &mut Vec<u8>) -> String {
    let unfinished = bytes
        .utf8_chunks()
        .last()
        .map_or(0, |chunk| chunk.invalid().len());
    let rest = bytes.split_off(bytes.len() - unfinished.max(bytes.ends_with(b"\r").into()));
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    *bytes = rest;
    escape_controls(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_arrives_a_byte_at_a_time_stays_whole_and_harmless() {
        let (mut incomplete, mut shown) = (Vec::new(), String::new());
        for byte in "对\r\n\u{9b}2J\rx".bytes() {
            incomplete.push(byte);
            shown += &take_displayable(&mut incomplete);
        }
        assert_eq!(shown, "对\n\\u{9b}2J\\rx");
    }
}
