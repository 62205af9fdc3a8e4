//! The clock guard. A leader with a wrong clock would fire early and move cursors for good, so it
//! plans nothing until a majority agrees with it, and otherwise hands over.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quorate_model::{Span, Time};
use quorate_planner::{ClockComparison, Now, compare_clocks};
use tracing::warn;

use crate::server::cluster::{Cluster, wall_clock};

/// A slower answer says too little about a clock.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(500);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// The wall clock, for as long as it keeps step with the steady one.
pub(super) struct Clock {
    origin: Instant,
    agreed: Now,
}

#[derive(Default)]
pub(super) struct ClockGuard {
    warned: Option<Instant>,
}

impl Clock {
    fn start() -> Clock {
        Clock {
            origin: Instant::now(),
            agreed: Now {
                wall: wall_clock(),
                steady: Time(0),
            },
        }
    }

    /// `None` once the wall clock has jumped.
    pub(super) fn now(&self) -> Option<Now> {
        // A thread that is held up between the two readings sees a jump that a second look does not.
        let read = || Now {
            wall: wall_clock(),
            steady: Time(0) + Span::from(self.origin.elapsed()),
        };
        std::iter::repeat_with(read)
            .take(2)
            .find(|now| !now.has_jumped_since(self.agreed))
    }
}

/// Asks the other voters for their clocks, and ends as soon as a majority agrees. Also gives
/// how many milliseconds ahead each that answered is.
pub(super) async fn compare(cluster: &Cluster) -> (ClockComparison, Vec<(String, i64)>) {
    let members = cluster.replica().status().members;
    let voters: Vec<String> = members
        .into_iter()
        .filter(|member| member.voter)
        .map(|member| member.name)
        .collect();
    let count = voters.len();
    let ask = |name: String| async move {
        let (_, offset) = cluster.vitals(&name, ANSWER_TIMEOUT).await?;
        Some((name, offset))
    };
    let mut answers: FuturesUnordered<_> = voters
        .into_iter()
        .filter(|name| name != cluster.name())
        .map(ask)
        .collect();
    let mut offsets = Vec::new();
    loop {
        let comparison = compare_clocks(offsets.iter().map(|(_, offset)| *offset), count);
        if matches!(comparison, ClockComparison::Agreed) || answers.is_empty() {
            return (comparison, offsets);
        }
        offsets.extend(answers.next().await.flatten());
    }
}

impl ClockGuard {
    pub(super) async fn trusted_clock(&mut self, cluster: &Cluster) -> Option<Clock> {
        // It starts first, so that a jump while the others are being asked shows as one.
        let clock = Clock::start();
        let (comparison, offsets) = compare(cluster).await;
        match comparison {
            ClockComparison::Agreed => return Some(clock),
            ClockComparison::Unknown => tokio::time::sleep(ANSWER_TIMEOUT / 10).await,
            ClockComparison::Outvoted => self.step_down(cluster, &offsets).await,
        }
        None
    }

    async fn step_down(&mut self, cluster: &Cluster, offsets: &[(String, i64)]) {
        if self
            .warned
            .is_none_or(|warned| warned.elapsed() >= WARNING_INTERVAL)
        {
            self.warned = Some(Instant::now());
            let each = offsets.iter().map(|(name, offset)| {
                format!(
                    "{name} is {} {}",
                    Span(offset.unsigned_abs()),
                    if *offset < 0 { "behind" } else { "ahead" }
                )
            });
            let each = each.collect::<Vec<_>>().join(", ");
            warn!(
                "this node fires nothing and gives up the lead, because most clocks disagree with its own: {each}"
            );
        }
        cluster.replica().transfer(None).await.ok();
        // If no clock has a majority, the lead goes round until one has.
        tokio::time::sleep(ANSWER_TIMEOUT).await;
    }
}
