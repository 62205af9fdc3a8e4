//! `quorate why`.

use anyhow::Result;
use quorate_api::wire;

use super::round::{Named, read_time};
use super::shards;
use crate::cli::connect::ApiClient;
use crate::cli::output::{or_empty, print_fields, print_line, run_state};
use crate::cli::time::Zone;

/// Say why a job did or did not run at some time
#[derive(clap::Args)]
#[command(after_help = "It answers without a quorum too, from one node's copy.

Examples:
  quorate why settle --at 02:00
  quorate why settle --at '2027-01-05 02:00'")]
pub(crate) struct Why {
    job: String,
    /// RFC 3339, or a time in the job's zone; 02:00 is the last 02:00 [default: the latest due time]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

impl Why {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let at = match &self.at {
            Some(text) => match read_time(api, &self.job, text).await? {
                Named::Time(at) | Named::BusyDay(at) | Named::EmptyDay(at) => Some(at),
            },
            None => None,
        };
        let request = api.get(&["jobs", &self.job, "why"]).query_if("at", at);
        api.fetch(request).await?.print(explain).map(drop)
    }
}

fn explain(why: &wire::Why) -> Result<()> {
    let zone = Zone::named(&why.timezone);
    let run = |run: &wire::Run| format!("{} {}", run.id, run_state(run.state, run.reason));
    let edit = |edit: &wire::Change| {
        format!(
            "{} by {}, to revision {}",
            zone.format(edit.at),
            edit.by,
            edit.revision
        )
    };
    print_line(format!("{}\n", why.answer))?;
    print_fields(&[
        ("Answer", wire::variant_name(why.code)),
        (
            "Asked about",
            format!("{} ({})", zone.format(why.at), why.timezone),
        ),
        ("Run", or_empty(why.run.as_ref().map(run))),
        ("Blocked by", or_empty(why.blocked_by.as_ref())),
        ("Planned", zone.format(why.planned_at)),
        ("Committed", zone.format(why.committed_at)),
        ("Started", zone.format(why.started_at)),
        ("Finished", zone.format(why.finished_at)),
        ("Due before", zone.format(why.previous_at)),
        ("Due after", zone.format(why.next_at)),
        ("Revision then", or_empty(why.revision)),
        ("Last edit", or_empty(why.last_edit.as_ref().map(edit))),
    ])?;
    why.run
        .iter()
        .try_for_each(|run| shards::print_shown(run, &zone))
}
