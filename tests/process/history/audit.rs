//! The audit log owes nothing to the archive's budget.

use support::Cluster;

use crate::cli::has;
use crate::history::{TIGHT, noisy_job, overflow};

#[test]
fn who_deleted_a_job_or_revoked_a_token_outlasts_the_runs() {
    let cluster = Cluster::start_with(1, TIGHT);
    cluster.apply("[[job]]\nname = 'old'\nshell = 'true'");
    cluster.cli(&["delete", "old"]).ok();
    cluster
        .cli(&["token", "create", "ci", "--role", "read"])
        .ok();
    cluster.cli(&["token", "revoke", "ci"]).ok();
    let _receiver = noisy_job(&cluster, "busy");
    overflow(cluster.any(), "busy");

    has(
        &cluster.cli(&["audit", "--job", "old"]).ok(),
        &["admin (", "deleted  job old"],
    );
    has(&cluster.cli(&["audit"]).ok(), &["revoked  token ci"]);
}
