//! The clock guard. A leader with a wrong clock would fire early and move cursors for good, so it
//! plans nothing until a majority agrees with it, and otherwise hands over.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quorate_model::{Span, Time};
use quorate_planner::{Now, agrees};
use tracing::warn;

use crate::server::cluster::{Cluster, wall_clock};

/// A slower answer says too little about a clock.
const PATIENCE: Duration = Duration::from_millis(500);
const REMINDER: Duration = Duration::from_secs(60);

/// The wall clock, for as long as it keeps step with the steady one.
pub(super) struct Clock {
    origin: Instant,
    agreed: Now,
}

#[derive(Default)]
pub(super) struct Guard {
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
    pub fn now(&self) -> Option<Now> {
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

pub(super) enum Comparison {
    Agreed,
    /// Too few answered to tell.
    Unknown,
    /// By how many milliseconds each that answered is ahead.
    Outvoted(Vec<(String, i64)>),
}

/// Asks the other voters for their clocks, and ends as soon as a majority agrees.
pub(super) async fn compare(cluster: &Cluster) -> Comparison {
    let members = cluster.replica().status().members;
    let voters: Vec<String> = members
        .into_iter()
        .filter(|member| member.voter)
        .map(|member| member.name)
        .collect();
    let count = voters.len();
    let ask = |name: String| async move {
        let (_, offset) = cluster.vitals(&name, PATIENCE).await?;
        Some((name, offset))
    };
    let mut answers: FuturesUnordered<_> = voters
        .into_iter()
        .filter(|name| name != cluster.name())
        .map(ask)
        .collect();
    let mut offsets = Vec::new();
    while !agrees(offsets.iter().map(|(_, offset)| *offset).chain([0]), count) {
        match answers.next().await {
            Some(answer) => offsets.extend(answer),
            None if offsets.len() < count / 2 => return Comparison::Unknown,
            None => return Comparison::Outvoted(offsets),
        }
    }
    Comparison::Agreed
}

impl Guard {
    pub async fn trusted_clock(&mut self, cluster: &Cluster) -> Option<Clock> {
        // It starts first, so that a jump while the others are being asked shows as one.
        let clock = Clock::start();
        match compare(cluster).await {
            Comparison::Agreed => return Some(clock),
            Comparison::Unknown => tokio::time::sleep(PATIENCE / 10).await,
            Comparison::Outvoted(offsets) => self.give_way(cluster, &offsets).await,
        }
        None
    }

    async fn give_way(&mut self, cluster: &Cluster, offsets: &[(String, i64)]) {
        if self
            .warned
            .is_none_or(|warned| warned.elapsed() >= REMINDER)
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
        tokio::time::sleep(PATIENCE).await;
    }
}
