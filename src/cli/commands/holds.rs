//! Tells whoever starts something by hand that a lost attempt, or a maintenance window, is in its way.

use quorate_api::wire;
use quorate_model::{Overlap, RunState};

use crate::cli::connect::ApiClient;
use crate::cli::output::{counted, or_empty, print_stderr, shell_word};
use crate::cli::time::Zone;

pub(super) async fn mention_holds_of(api: &ApiClient, run: &wire::Run) {
    if (run.shards.iter()).any(|shard| shard.state == RunState::Pending)
        || run.state == RunState::Pending
    {
        super::maintenance::mention_windows(api, Some(&run.namespace)).await;
    }
    let request = api
        .get(&["jobs", &run.job])
        .query("namespace", &run.namespace);
    // The command has done its work, so it does not fail for want of this.
    if run.state != RunState::Succeeded
        && let Ok(job) = api.client.json::<wire::Job>(request).await
    {
        let takes_turns = run.timer.is_none() && job.definition.overlap != Some(Overlap::Allow);
        mention_holds(&job, |hold| takes_turns || hold.run == run.id);
    }
}

pub(super) fn mention_holds(job: &wire::Job, is_in_the_way: impl Fn(&&wire::Hold) -> bool) {
    let holds = Vec::from_iter(job.status.holds.iter().filter(is_in_the_way));
    let Some(last) =
        (holds.iter()).max_by_key(|hold| (hold.until.is_none(), hold.until.map(|until| until.0)))
    else {
        return;
    };
    let until = (last.until).map_or("its worker reports".into(), |until| {
        Zone::of(job).format(until)
    });
    print_stderr(format!(
        "warning: this waits for the hold of {}, which may still be running: run {} on {} is held until {until}. If you know that it is dead, use --force, or: quorate release {}",
        counted(holds.len(), "lost attempt"),
        last.run,
        or_empty(last.worker.as_ref()),
        shell_word(&or_empty(job.definition.name.as_ref())),
    ));
}
