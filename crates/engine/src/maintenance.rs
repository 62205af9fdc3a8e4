//! Maintenance windows, in which nothing of a namespace, or of the cluster, starts.
//!
//! Opening one changes no job, so it costs the same however many there are. Claims are refused from
//! then on. A job that settles meanwhile has no ready shard, and its cursor stays at its next due
//! time until the window ends. Its due times are then planned as they are after an outage.

use std::ops::Bound;

use imbl::{OrdMap, Vector};
use quorate_model::{JobId, Name, Namespace, Span, Time, limits};
use serde::{Deserialize, Serialize};

use crate::audit::Target;
use crate::refusal::Refusal;
use crate::state::State;

/// Who the record says ended a window whose time was up. No caller's name has this form.
const TIME_LIMIT: &str = "(time limit)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// `*` stands for the cluster.
    pub namespace: Name,
    /// Who last opened it, or changed its end.
    pub by: Name,
    pub since: Time,
    /// `None` while it lasts until someone ends it.
    pub until: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Windows {
    open: OrdMap<Name, Window>,
    /// The earliest `until` of those.
    next_end: Option<Time>,
    /// Oldest first.
    past: Vector<Window>,
    /// While jobs are being woken: the last that was looked at.
    woken_through: Option<JobId>,
}

impl Windows {
    /// Of the two that may cover a namespace, the one that lasts longer.
    pub(crate) fn over(&self, namespace: &str) -> Option<&Window> {
        if self.open.is_empty() {
            return None;
        }
        let both = [namespace, Namespace::ALL].into_iter();
        (both.filter_map(|name| self.open.get(name)))
            .max_by_key(|window| window.until.unwrap_or(Time::MAX))
    }

    pub(crate) fn is_waking(&self) -> bool {
        self.woken_through.is_some()
    }

    fn note_ends(&mut self) {
        self.next_end = self.open.values().filter_map(|window| window.until).min();
    }
}

impl Window {
    pub fn covers(&self, namespace: &str) -> bool {
        *self.namespace == *namespace || *self.namespace == *Namespace::ALL
    }
}

impl State {
    /// Those that are open, by namespace.
    pub fn windows(&self) -> impl Iterator<Item = &Window> {
        self.context.windows.open.values()
    }

    pub fn window_over(&self, namespace: &str) -> Option<&Window> {
        self.context.windows.over(namespace)
    }

    /// The last window that covered the namespace at that time, and has ended.
    pub fn past_window_over(&self, namespace: &str, time: Time) -> Option<&Window> {
        let past = self.context.windows.past.iter().rev();
        (past.take_while(|window| window.until > Some(time)))
            .find(|window| window.since <= time && window.covers(namespace))
    }

    /// The first command from this time on ends a window.
    pub fn next_window_end(&self) -> Option<Time> {
        self.context.windows.next_end
    }

    /// A window that is open already keeps its start, and gets the new end.
    pub(crate) fn open_window(
        &mut self,
        namespace: Name,
        length: Option<Span>,
        by: &Name,
    ) -> Result<(), Refusal> {
        let (now, windows) = (self.context.now, &mut self.context.windows);
        let since = windows.open.get(&namespace).map(|open| open.since);
        if since.is_none() && windows.open.len() >= limits::NAMESPACES {
            let most = limits::NAMESPACES;
            return Err(Refusal::TooLarge(format!(
                "at most {most} maintenance windows can be open"
            )));
        }
        let window = Window {
            namespace: namespace.clone(),
            by: by.clone(),
            since: since.unwrap_or(now),
            until: length.map(|length| now + length),
        };
        let detail = window.until.map(|until| format!("until {until}"));
        windows.open.insert(namespace.clone(), window);
        windows.note_ends();
        self.record_audit(by, "paused", Target::Namespace(namespace), detail);
        Ok(())
    }

    /// Gives whether there was one.
    pub(crate) fn close_window(&mut self, namespace: &Name, by: &Name) -> bool {
        let was_open = self.end_window(namespace, by);
        self.context.windows.note_ends();
        self.wake_after_windows();
        was_open
    }

    pub(crate) fn close_expired_windows(&mut self) {
        let now = self.now();
        if self.next_window_end().is_some_and(|end| end <= now) {
            for window in self.context.windows.open.clone().values() {
                if window.until.is_some_and(|end| end <= now) {
                    self.end_window(&window.namespace, &TIME_LIMIT.into());
                }
            }
            self.context.windows.note_ends();
            self.wake_after_windows();
        }
    }

    fn end_window(&mut self, namespace: &Name, by: &Name) -> bool {
        let (until, windows) = (Some(self.context.now), &mut self.context.windows);
        let Some(window) = windows.open.remove(namespace) else {
            return false;
        };
        windows.past.push_back(Window { until, ..window });
        if windows.past.len() > limits::PAST_WINDOWS {
            windows.past.pop_front();
        }
        windows.woken_through = Some(JobId::default());
        self.record_audit(by, "resumed", Target::Namespace(namespace.clone()), None);
        true
    }

    /// Takes one step through the jobs that wait for a window's end. Upkeep takes all but the first.
    pub(crate) fn wake_after_windows(&mut self) {
        let Some(last) = self.context.windows.woken_through else {
            return;
        };
        let rest = (Bound::Excluded(last), Bound::Unbounded);
        let waiting = self.indexes.in_window.range(rest).copied();
        let step = Vec::from_iter(waiting.take(limits::WOKEN_PER_STEP));
        self.context.windows.woken_through = step.get(limits::WOKEN_PER_STEP - 1).copied();
        for id in step {
            self.change_job(id, |_, _| {});
        }
    }
}
