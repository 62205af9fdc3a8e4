//! Compiled schedules, which jobs and timers of one timing share unless their calendars differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_model::{Calendar, Span, Time, Timing};
use quorate_schedule::Schedule;

/// Past this many, the cache starts again.
const CACHED_SCHEDULES: usize = 20_000;
const YEAR: Span = Span::days(365);

#[derive(Default)]
pub(crate) struct Schedules {
    by_timing: BTreeMap<Timing, Vec<Compiled>>,
    count: usize,
}

struct Compiled {
    calendar: Option<Arc<Calendar>>,
    schedule: Option<Arc<Schedule>>,
    /// The start of a year, and how many due times there are around it.
    frequency: Option<(Time, u64)>,
}

impl Schedules {
    /// `None` if the timing cannot be evaluated.
    pub(crate) fn get(
        &mut self,
        timing: &Timing,
        calendar: Option<&Arc<Calendar>>,
    ) -> Option<Arc<Schedule>> {
        self.compiled(timing, calendar).schedule.clone()
    }

    /// With its count of due times in the three years around `now`.
    pub(crate) fn with_frequency(
        &mut self,
        timing: &Timing,
        calendar: Option<&Arc<Calendar>>,
        now: Time,
    ) -> Option<(Arc<Schedule>, u64)> {
        let year = Time(now.0 - now.0.rem_euclid(YEAR.0 as i64));
        let compiled = self.compiled(timing, calendar);
        let schedule = compiled.schedule.clone()?;
        compiled.frequency.take_if(|(counted, _)| *counted != year);
        let count = || (year, schedule.count(year - YEAR, year + YEAR + YEAR));
        let (_, count) = *compiled.frequency.get_or_insert_with(count);
        Some((schedule, count))
    }

    fn compiled(&mut self, timing: &Timing, calendar: Option<&Arc<Calendar>>) -> &mut Compiled {
        let same = |known: &Compiled| {
            known.calendar.as_ref().map(Arc::as_ptr) == calendar.map(Arc::as_ptr)
        };
        let known = (self.by_timing.get(timing)).and_then(|all| all.iter().position(same));
        if known.is_none() && self.count == CACHED_SCHEDULES {
            *self = Schedules::default();
        }
        let all = self.by_timing.entry(timing.clone()).or_default();
        let place = known.unwrap_or_else(|| {
            self.count += 1;
            all.push(Compiled {
                calendar: calendar.cloned(),
                schedule: Schedule::new(timing, calendar).ok().map(Arc::new),
                frequency: None,
            });
            all.len() - 1
        });
        &mut all[place]
    }
}
