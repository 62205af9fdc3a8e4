//! A time that has no run of its own.

use quorate_api::wire::WhyCode;
use quorate_engine::{Change, ChangeKind, CursorPosition, Order, RunFilter};
use quorate_model::{Run, Span, Time, Trigger};
use quorate_schedule::Schedule;

use super::inquiry::{Finding, Inquiry, is_automatic};

impl Inquiry<'_> {
    /// `skipped_range` is a record of skipped times that spans this one, due or not.
    pub(super) fn explain_absence(&self, skipped_range: Option<&Run>) -> Finding {
        let (at, timing) = (self.at, &self.past.spec.timing);
        if at <= self.job.definition().created() && skipped_range.is_none() {
            let answer = format!(
                "The job did not exist yet: it was created at {}.",
                self.local(self.job.definition().created())
            );
            return self.finding(WhyCode::NotCreated, answer);
        }
        if !self.past.certain {
            return self.forgotten();
        }
        let start = timing
            .start
            .filter(|start| at < *start)
            .map(|start| ("before the job's start", start));
        let end = timing
            .end
            .filter(|end| at > *end)
            .map(|end| ("after the job's end", end));
        if let Some((side, bound)) = start.or(end) {
            return self.finding(
                WhyCode::OutOfBounds,
                format!("It is {side}, {}.", self.local(bound)),
            );
        }
        match &timing.trigger {
            Trigger::None => {
                let answer = "The job had no schedule: it runs by hand, or by timers.";
                self.finding(WhyCode::NotScheduled, answer.into())
            }
            Trigger::After(_) => (skipped_range.map(|range| self.explain_run(range)))
                .or_else(|| self.if_forgotten())
                .unwrap_or_else(|| self.no_round()),
            Trigger::Delay(delay) => self
                .paused(at)
                .or_else(|| (self.job.cursor().next_due() == Some(at)).then(|| self.unfired(at)))
                .or_else(|| self.if_forgotten())
                .unwrap_or_else(|| {
                    let (previous, next) = self.nearest_runs();
                    let upcoming = if let CursorPosition::Next(due) = self.job.cursor().position() {
                        Some(due)
                    } else {
                        None
                    };
                    self.not_scheduled(
                        &format!(": the job runs {delay} after its last run ends"),
                        previous,
                        next.or(upcoming.filter(|due| *due > at)),
                    )
                }),
            _ => self.off_schedule(skipped_range).unwrap_or_else(|| {
                let planned = at + self.past.spec.offset();
                let finding = skipped_range.map_or_else(
                    || self.unfired(planned),
                    |skipped_range| self.explain_run(skipped_range),
                );
                Finding {
                    planned: Some(planned),
                    ..finding
                }
            }),
        }
    }

    /// Why this is no due time, if it is none.
    fn off_schedule(&self, skipped_range: Option<&Run>) -> Option<Finding> {
        let (at, spec) = (self.at, &self.past.spec);
        let Ok(any_day) = Schedule::new(&spec.timing, None) else {
            return Some(self.broken());
        };
        let is_due = |schedule: &Schedule| schedule.next(Time(at.0.saturating_sub(1))) == Some(at);
        let with_calendar = Schedule::new(&spec.timing, self.state.calendar_of(spec)).ok();
        let previous = with_calendar
            .as_ref()
            .and_then(|schedule| schedule.previous(at));
        let next = with_calendar
            .as_ref()
            .and_then(|schedule| schedule.next(at));
        if !is_due(&any_day) {
            return Some(self.not_scheduled(
                &format!(" in {}", spec.timing.timezone),
                previous,
                next,
            ));
        }
        let calendar = spec.timing.calendar.as_ref()?;
        let edited_since = skipped_range.is_some() && self.calendar_edit().is_some();
        (!with_calendar.as_ref().is_some_and(is_due) && !edited_since).then(|| {
            let day = self.zone.to_datetime(at.timestamp()).date();
            let answer = format!(
                "{day} is not a day of calendar \"{calendar}\".{}",
                self.nearest(previous, next)
            );
            Finding {
                previous,
                next,
                ..self.finding(WhyCode::Calendar, answer)
            }
        })
    }

    /// A due time that the cluster holds no record of.
    fn unfired(&self, planned: Time) -> Finding {
        let at = self.at;
        if let Some(paused) = self.paused(at) {
            return paused;
        }
        let owed = match self.job.cursor().position() {
            CursorPosition::Next(due) => due <= at,
            CursorPosition::PlanFrom(after) => after < at,
            CursorPosition::Broken { .. } if self.job.cursor().last_due() < Some(at) => {
                return self.broken();
            }
            _ => false,
        };
        if (owed || planned > self.now)
            && let Some(finding) = self.waits_for_window(planned)
        {
            return finding;
        }
        if planned > self.now {
            return self.not_due_yet(planned);
        }
        if owed && !self.quorum {
            return self.still_no_quorum();
        }
        if owed {
            return self.finding(
                WhyCode::Pending,
                "It is due, and the leader is about to fire it.".into(),
            );
        }
        if let Some(forgotten) = self.if_forgotten() {
            return forgotten;
        }
        // An earlier calendar is not kept, but nothing else leaves a due time without a record.
        let calendar = self.past.spec.timing.calendar.as_ref();
        let unkept = self.state.calendar_of(&self.past.spec).is_none();
        match calendar.filter(|_| unkept || self.calendar_edit().is_some()) {
            Some(calendar) => {
                let answer = format!(
                    "It was not a day of calendar \"{calendar}\" then. The calendar has changed since."
                );
                let by = self.calendar_edit().map(|change| change.by.clone());
                Finding {
                    by,
                    ..self.finding(WhyCode::Calendar, answer)
                }
            }
            None => self.job_changed(at),
        }
    }

    /// The due times on either side, as history has them.
    pub(super) fn nearest_runs(&self) -> (Option<Time>, Option<Time>) {
        let nearest = |since, until, order| {
            let mut runs = self.runs().by_due(RunFilter::between(since, until), order);
            runs.find(|run| is_automatic(run)).map(|run| run.due)
        };
        (
            nearest(Time::MIN, self.at - Span(1), Order::Descending),
            nearest(self.at + Span(1), Time::MAX, Order::Ascending),
        )
    }

    pub(super) fn not_scheduled(
        &self,
        detail: &str,
        previous: Option<Time>,
        next: Option<Time>,
    ) -> Finding {
        let answer = format!(
            "{} is not a scheduled time{detail}.{}",
            self.local(self.at),
            self.nearest(previous, next)
        );
        Finding {
            previous,
            next,
            ..self.finding(WhyCode::NotScheduled, answer)
        }
    }

    fn nearest(&self, previous: Option<Time>, next: Option<Time>) -> String {
        let sentence = |side, time: Option<Time>| {
            time.map(|time| format!(" The due time {side} it is {}.", self.local(time)))
        };
        sentence("before", previous)
            .into_iter()
            .chain(sentence("after", next))
            .collect()
    }

    fn calendar_edit(&self) -> Option<Change> {
        self.revisions_since(self.at)
            .find(|change| change.kind == ChangeKind::CalendarChanged)
    }

    fn if_forgotten(&self) -> Option<Finding> {
        (self.job.history().incomplete_through() >= Some(self.at)).then(|| self.forgotten())
    }

    fn forgotten(&self) -> Finding {
        let history = &self.job.history();
        let through = history
            .incomplete_through()
            .max(history.changes().expired_through())
            .unwrap_or(self.at);
        let answer = format!(
            "It may or may not have run: this job's history is complete only after {}. Earlier runs \
             have expired, or were left behind by a restore.",
            self.local(through)
        );
        self.finding(WhyCode::HistoryExpired, answer)
    }

    fn broken(&self) -> Finding {
        let answer = "The leader cannot evaluate the job's schedule. Correct the job or its calendar, and apply it again.";
        self.finding(WhyCode::Broken, answer.into())
    }
}
