//! What will keep a job from doing what was meant, told when it is written.

use std::sync::Arc;

use quorate_engine::{State, Worker};
use quorate_model::{Action, Calendar, Day, Span, Spec, Time, Timing, Trigger};
use quorate_schedule::Schedule;

/// The coming added days of a calendar that are looked at.
const DAYS_CHECKED: usize = 100;
/// The days or workers that one warning names.
const MOST_NAMED: usize = 5;

/// `calendar` is the one that the job names.
pub fn warnings(
    state: &State,
    spec: &Spec,
    calendar: Option<&Arc<Calendar>>,
    now: Time,
) -> Vec<String> {
    let workers = no_worker(state, spec).map(|cause| format!("no worker can run it: {cause}"));
    let window = state.window_over(&spec.key.namespace).map(|window| {
        let window = super::windows::describe(window, |time| time.to_string());
        format!("nothing starts during {window}")
    });
    (window.into_iter().chain(workers))
        .chain(calendar.and_then(|calendar| unused_days(spec, calendar, now)))
        .chain(super::alerts::alert_warnings(state, spec, now))
        .collect()
}

/// Why no worker can run the job now, if none can.
pub fn no_worker(state: &State, spec: &Spec) -> Option<String> {
    if state.workers().any(|worker| worker.serves(spec)) {
        return None;
    }
    let mut left: Vec<&Worker> = state.workers().collect();
    let mut none_left = |fits: &dyn Fn(&Worker) -> bool| {
        left.retain(|worker| fits(worker));
        left.is_empty()
    };
    // A worker of another namespace is not shown to this one.
    none_left(&|worker| {
        worker
            .profile
            .namespace
            .as_ref()
            .is_none_or(|only| *only == spec.key.namespace)
    });
    match &*spec.action {
        Action::Process(_) if none_left(&|worker| worker.profile.shell) => {
            return Some(
                "no node has `shell = true` in its file, and no other worker runs commands".into(),
            );
        }
        Action::Http(_) if none_left(&|worker| worker.profile.node) => {
            return Some("no node has joined as a worker yet".into());
        }
        Action::Handler(handler) => {
            let (group, name) = (&handler.group, &handler.name);
            if none_left(&|worker| worker.profile.group.as_ref() == Some(group)) {
                return Some(format!("no worker of group \"{group}\" has joined"));
            }
            if let Some(required) = spec.action.required_worker()
                && none_left(&|worker| worker.profile.has_handler(handler))
            {
                return Some(format!("no worker of group \"{group}\" is {required}"));
            }
            if none_left(&|worker| worker.profile.has_handler(handler)) {
                return Some(format!(
                    "no worker of group \"{group}\" has a handler named \"{name}\""
                ));
            }
        }
        _ => {}
    }
    if none_left(&|worker| worker.profile.can_run(spec)) {
        let labels: Vec<String> = spec
            .selector
            .iter()
            .map(|(label, value)| format!("{label}={value}"))
            .collect();
        let worker = match &*spec.action {
            Action::Process(_) => "worker that runs commands",
            Action::Http(_) => "node",
            Action::Handler(_) => "worker that has its handler",
        };
        let labels = labels.join(", ");
        return Some(format!("its selector ({labels}) matches no {worker}"));
    }
    let names: Vec<&str> = left
        .iter()
        .take(MOST_NAMED)
        .map(|worker| &*worker.name)
        .collect();
    Some(format!(
        "those that could are down or draining ({})",
        names.join(", ")
    ))
}

/// A calendar only filters due times, so `MON-FRI` misses a working Saturday that it adds.
fn unused_days(spec: &Spec, calendar: &Calendar, now: Time) -> Option<String> {
    let Trigger::Cron { expression, .. } = &spec.timing.trigger else {
        return None;
    };
    let unbounded = Timing {
        start: None,
        end: None,
        ..spec.timing.clone()
    };
    let schedule = Schedule::new(&unbounded, None).ok()?;
    let date_of = |time: Time| Day::from(schedule.zone().to_datetime(time.timestamp()).date());
    let fires_on = |day: &Day| {
        let midnight = jiff::civil::Date::new(day.year, day.month, day.day)
            .ok()?
            .to_zoned_datetime(schedule.zone().clone())
            .ok()?;
        schedule
            .next(Time::from(midnight.timestamp()) - Span(1))
            .filter(|due| date_of(*due) == *day)
    };
    let coming = calendar.add.range(date_of(now)..).take(DAYS_CHECKED);
    let idle: Vec<String> = coming
        .filter(|day| fires_on(day).is_none())
        .take(MOST_NAMED)
        .map(Day::to_string)
        .collect();
    let name = spec.timing.calendar.as_deref()?;
    (!idle.is_empty()).then(|| {
        format!(
            "calendar \"{name}\" adds days that {expression:?} never fires on ({}); to run on them, \
             let the cron fire every day and the calendar choose",
            idle.join(", ")
        )
    })
}
