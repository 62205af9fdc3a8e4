//! A question that is being answered, and the findings that runs and their absences share.

use jiff::tz::TimeZone;
use quorate_api::wire::WhyCode;
use quorate_engine::{Change, Job, Order, Runs, State};
use quorate_model::{Cause, Name, Run, RunId, Time};

use super::past::{PastDefinition, pause_at};

#[derive(Clone, Debug)]
pub struct Finding {
    pub code: WhyCode,
    /// For a person, with times in the job's zone.
    pub answer: String,
    /// The job's zone and revision at that time.
    pub timezone: Name,
    pub revision: Option<u64>,
    /// When it was to start, if it is a due time.
    pub planned: Option<Time>,
    pub run: Option<Run>,
    pub by: Option<Name>,
    pub blocked_by: Option<RunId>,
    pub parents: Vec<Name>,
    pub previous: Option<Time>,
    pub next: Option<Time>,
    /// Its end is `None` while it lasts.
    pub outage: Option<(Time, Option<Time>)>,
}

/// A question, with the job as it was at the time.
pub(super) struct Inquiry<'a> {
    pub(super) state: &'a State,
    pub(super) job: &'a Job,
    pub(super) at: Time,
    pub(super) now: Time,
    pub(super) quorum: bool,
    pub(super) past: PastDefinition,
    pub(super) zone: TimeZone,
}

pub(super) fn is_automatic(run: &Run) -> bool {
    matches!(run.cause, Cause::Schedule | Cause::After)
}

impl Inquiry<'_> {
    pub(super) fn finding(&self, code: WhyCode, answer: String) -> Finding {
        Finding {
            code,
            answer,
            timezone: self.past.spec.timing.timezone.clone(),
            revision: self.past.revision,
            planned: None,
            run: None,
            by: None,
            blocked_by: None,
            parents: Vec::new(),
            previous: None,
            next: None,
            outage: None,
        }
    }

    pub(super) fn runs(&self) -> Runs<'_> {
        self.state.runs(self.job)
    }

    /// Oldest first.
    pub(super) fn revisions_since(&self, time: Time) -> impl Iterator<Item = Change> {
        let changes = self.job.history().changes();
        changes.revisions(self.state.store(), time, Order::Ascending)
    }

    /// A time as a person in the job's zone reads it.
    pub(super) fn local(&self, time: Time) -> String {
        let format = if time.0 % 1000 == 0 {
            "%Y-%m-%d %H:%M:%S%:z"
        } else {
            "%Y-%m-%d %H:%M:%S%.3f%:z"
        };
        time.timestamp()
            .to_zoned_datetime(self.zone.clone())
            .strftime(format)
            .to_string()
    }

    pub(super) fn not_due_yet(&self, planned: Time) -> Finding {
        let answer = format!(
            "It is not due yet: it starts at {}, in {}.",
            self.local(planned),
            planned - self.now
        );
        self.finding(WhyCode::NotDueYet, answer)
    }

    /// The cluster has not got to a due time, and this node sees no quorum.
    pub(super) fn still_no_quorum(&self) -> Finding {
        let since = self.state.now();
        let answer = format!(
            "This node has had no quorum since {}, and nothing fires without one.",
            self.local(since)
        );
        Finding {
            outage: Some((since, None)),
            ..self.finding(WhyCode::NoQuorum, answer)
        }
    }

    pub(super) fn paused(&self, at: Time) -> Option<Finding> {
        let (answer, by) = match pause_at(self.state, self.job, at)? {
            Some(attribution) => (
                format!(
                    "The job was paused, by {} at {}.",
                    attribution.by,
                    self.local(attribution.at)
                ),
                Some(attribution.by),
            ),
            None => (
                "The job was paused. History no longer says by whom.".into(),
                None,
            ),
        };
        Some(Finding {
            by,
            ..self.finding(WhyCode::Paused, answer)
        })
    }
}
