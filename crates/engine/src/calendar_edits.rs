//! Brings a calendar's edit to the jobs that use it, in steps of bounded work.
//!
//! A pass goes through a namespace's jobs in the order of their names. The edit itself takes the
//! first step, which is mostly the only one, and upkeep takes the rest. A job keeps its next due time
//! until the pass reaches it, so a time that both calendars have is never lost. It is then planned from
//! the time of the edit, so neither is a time that the edit added.

use std::collections::BTreeMap;

use imbl::OrdMap;
use quorate_model::{JobId, Key, Name, limits};
use serde::{Deserialize, Serialize};

use crate::definition::Attribution;
use crate::state::State;

/// Looking at a job costs 1, and planning it afresh this much.
const COST_OF_CHANGE: usize = 20;
const STEP_COST: usize = limits::RESCHEDULED_PER_STEP * COST_OF_CHANGE;

/// By namespace.
pub(crate) type CalendarEdits = OrdMap<Name, Pass>;
/// By the calendar's name.
type Edits = BTreeMap<Name, Edit>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Edit {
    made: Attribution,
    /// Later jobs have known only the edited calendar.
    last_job: JobId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pass {
    edits: Edits,
    /// The last job that it has finished.
    passed: Option<Key>,
    /// These came after it began, and get the next pass. Beginning again could starve the last jobs.
    later: Edits,
}

impl State {
    /// Whether some of the namespace's jobs may still follow a calendar as it was before an edit.
    pub fn is_rescheduling(&self, namespace: &str) -> bool {
        self.calendar_edits.contains_key(namespace)
    }

    pub(crate) fn note_calendar_edit(&mut self, calendar: &Key, by: &Name) {
        let (by, at, last_job) = (by.clone(), self.now(), self.last_job);
        let made = Attribution { by, at };
        let pass = (self.calendar_edits.entry(calendar.namespace.clone())).or_default();
        let edits = match pass.passed {
            None => &mut pass.edits,
            Some(_) => &mut pass.later,
        };
        edits.insert(calendar.name.clone(), Edit { made, last_job });
    }

    /// Takes one step, which the namespaces share equally.
    pub(crate) fn continue_calendar_edits(&mut self) {
        let passes = std::mem::take(&mut self.calendar_edits);
        let budget = STEP_COST.div_ceil(passes.len().max(1));
        for (namespace, pass) in passes {
            let rest = self.continue_calendar_pass(&namespace, pass, budget);
            self.calendar_edits
                .extend(rest.map(|pass| (namespace, pass)));
        }
    }

    /// Gives what is left to do.
    fn continue_calendar_pass(
        &mut self,
        namespace: &Name,
        mut pass: Pass,
        mut budget: usize,
    ) -> Option<Pass> {
        let (mut users, mut last) = (Vec::new(), None);
        for job in self.jobs_in(Some(namespace), pass.passed.as_ref()) {
            let calendar = job.spec().timing.calendar.as_ref();
            let edit = calendar.and_then(|name| pass.edits.get(name));
            let edit = edit.filter(|edit| job.id() <= edit.last_job);
            users.extend(edit.map(|edit| (job.id(), edit.made.clone())));
            budget = budget.saturating_sub(edit.map_or(1, |_| COST_OF_CHANGE));
            if budget == 0 {
                last = Some(job.spec().key.clone());
                break;
            }
        }
        for (id, edit) in users {
            self.change_job(id, |job, context| job.calendar_changed(&edit, context));
        }
        pass.passed = last;
        if pass.passed.is_none() {
            pass.edits = std::mem::take(&mut pass.later);
        }
        (!pass.edits.is_empty()).then_some(pass)
    }
}
