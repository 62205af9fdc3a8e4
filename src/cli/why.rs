//! `quorate why`.

use anyhow::Result;
use quorate_api::wire;

use super::output::{cell, facts, say};
use super::runs;
use super::session::{Session, Zone};
use super::times::Sense;

/// Say what became of a job's due time, or why there was none
#[derive(clap::Args)]
#[command(after_help = "It answers without a quorum too, from one node's copy.

Examples:
  quorate why settle --at 02:00
  quorate why settle --at '2027-01-05 02:00'")]
pub struct Why {
    job: String,
    /// RFC 3339, or a time in the job's zone; 02:00 is the last 02:00
    #[arg(long, value_name = "TIME")]
    at: String,
}

impl Why {
    pub async fn run(self, session: &Session) -> Result<()> {
        let at = session.zone(&self.job).await?.read(&self.at, Sense::Past)?;
        let call = session.get(&["jobs", &self.job, "why"]).query("at", at);
        session.show(call, async |why| explain(why)).await.map(drop)
    }
}

fn explain(why: &wire::Why) -> Result<()> {
    let zone = Zone::named(&why.timezone);
    let run = |run: &wire::Run| format!("{} {}", run.id, runs::state(run.state, run.reason));
    let edit = |edit: &wire::Change| {
        format!(
            "{} by {}, to revision {}",
            zone.show(edit.at),
            edit.by,
            edit.revision
        )
    };
    say(format!("{}\n", why.answer))?;
    facts([
        ("Answer", wire::word(why.code)),
        (
            "Asked about",
            format!("{} ({})", zone.show(why.at), why.timezone),
        ),
        ("Run", cell(why.run.as_ref().map(run))),
        ("Blocked by", cell(why.blocked_by.as_ref())),
        ("Planned", zone.show(why.planned_at)),
        ("Committed", zone.show(why.committed_at)),
        ("Started", zone.show(why.started_at)),
        ("Finished", zone.show(why.finished_at)),
        ("Due before", zone.show(why.previous_at)),
        ("Due after", zone.show(why.next_at)),
        ("Revision then", cell(why.revision)),
        ("Last edit", cell(why.last_edit.as_ref().map(edit))),
    ])?;
    why.run.iter().try_for_each(|run| runs::shards(run, &zone))
}
