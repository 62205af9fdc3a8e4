//! What maintenance windows do to a due time.

use quorate_api::wire::WhyCode;
use quorate_engine::Window;
use quorate_model::{Namespace, RunState, Time};

use super::inquiry::{Finding, Inquiry};

impl Inquiry<'_> {
    /// `Some` if a window is open, and will still be at that time.
    pub(super) fn waits_for_window(&self, planned: Time) -> Option<Finding> {
        let open = self.state.window_over(&self.job.spec().key.namespace);
        let window = open.filter(|window| window.until.is_none_or(|end| planned < end))?;
        let answer = format!("Nothing starts during {}.", self.describe(window));
        Some(self.window_finding(window, answer))
    }

    /// Names the open window in an answer about something that would otherwise start soon.
    pub(super) fn with_open_window(&self, mut finding: Finding) -> Finding {
        let has_waiting_shard = (finding.run.iter().flat_map(|run| &run.shards))
            .any(|shard| shard.state() == RunState::Pending);
        let is_held = match finding.code {
            WhyCode::NotScheduled | WhyCode::ParentPending | WhyCode::Pending => true,
            WhyCode::Running => has_waiting_shard,
            _ => false,
        };
        if is_held && let Some(held) = self.waits_for_window(self.at) {
            finding.answer = format!("{} {}", finding.answer, held.answer);
        }
        finding
    }

    /// The window, open or past, that covered that time.
    pub(super) fn window_at(&self, time: Time) -> Option<&Window> {
        let namespace = &self.job.spec().key.namespace;
        let open = self.state.window_over(namespace);
        (self.state.past_window_over(namespace, time)).or(open.filter(|it| it.since <= time))
    }

    pub(super) fn window_finding(&self, window: &Window, answer: String) -> Finding {
        Finding {
            by: Some(window.by.clone()),
            ..self.finding(WhyCode::Maintenance, answer)
        }
    }

    pub(super) fn describe(&self, window: &Window) -> String {
        describe(window, |time| self.local(time))
    }
}

pub(super) fn describe(window: &Window, time: impl Fn(Time) -> String) -> String {
    let whose = match &*window.namespace {
        Namespace::ALL => "cluster",
        _ => "namespace",
    };
    let (since, by) = (time(window.since), &window.by);
    let until = window.until.map_or("someone ends it".into(), time);
    format!("the {whose}'s maintenance window, by {by}, from {since} until {until}")
}
