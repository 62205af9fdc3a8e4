use std::time::Duration;

use futures_util::TryStreamExt;
use quorate_sdk::api::{ProblemCode, RunState, TimerState};
use quorate_sdk::{Error, Timer, Trigger};

use super::{App, handler_job};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_job_is_created_once_paused_triggered_deleted_and_brought_back() {
    let app = App::start();
    let (client, name) = (&app.client, "对账 eu");
    app.wait(async {
        client.create_job(handler_job(name)).await.unwrap();
        let taken = client.create_job(handler_job(name)).await.unwrap_err();
        assert_eq!(taken.code(), Some(ProblemCode::PreconditionFailed));
        client.pause(name).await.unwrap();
        let put = client.put_job(handler_job(name).every(HOUR)).await.unwrap();
        assert_eq!(put.definition.paused, Some(true));
        client.resume(name).await.unwrap();

        let trigger = Trigger {
            payload: Some("7".into()),
            idempotency_key: Some("订单-7".into()),
            ..Trigger::default()
        };
        let run = client.trigger(name, trigger.clone()).await.unwrap();
        assert_eq!(client.trigger(name, trigger).await.unwrap().id, run.id);
        let wrong = Trigger {
            idempotency_key: Some("a\nb".into()),
            ..Trigger::default()
        };
        let refused = client.trigger(name, wrong).await;
        assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
        client.cancel_run(&run.id).await.unwrap();
        let run = client.run(&run.id).await.unwrap();
        assert_eq!(run.state, RunState::Cancelled);
        assert_eq!(run.payload.as_deref(), Some("7"));

        client.delete_job(name).await.unwrap();
        assert!(client.job(name).await.unwrap_err().is_not_found());
        client.undelete_job(name).await.unwrap();
        let runs: Vec<_> = client.runs(name).try_collect().await.unwrap();
        assert!(runs.contains(&run));
    });
}

#[test]
fn a_timer_is_moved_and_a_cancel_outlasts_the_put_that_it_overtook() {
    let app = App::start();
    let client = &app.client;
    app.wait(async {
        client.put_job(handler_job("remind")).await.unwrap();
        let set = |timer| client.set_timer("remind", timer);
        let first = set(Timer::after("a/b", HOUR)).await.unwrap();
        set(Timer::after("a/b", HOUR * 2)).await.unwrap();
        assert!(client.timer("remind", "a/b").await.unwrap().at > first.at);

        client.cancel_timer("remind", "c", Some(2)).await.unwrap();
        let late = set(Timer::after("c", HOUR).version(1)).await.unwrap();
        assert_eq!(late.state, TimerState::Cancelled);
        assert_eq!(client.cancel_timers("remind", "a/").await.unwrap(), 1);
    });
}

#[test]
fn bulk_calls_go_in_parts_and_name_the_item_at_fault() {
    let app = App::start();
    let client = app.client.clone();
    // As a task, this also shows that the calls can be sent between threads.
    let task = app.runtime.spawn(async move {
        let jobs = (0..2500).map(|number| handler_job(&format!("job-{number}")));
        assert_eq!(client.put_jobs(jobs).await.unwrap().created, 2500);
        let listed: Vec<_> = client.jobs().try_collect().await.unwrap();
        assert_eq!(listed.len(), 2500);

        let timers = |wrong: usize| {
            (0..10_100).map(move |number| match number == wrong {
                true => Timer::cron("wrong", "never"),
                false => Timer::after(format!("order-{number}"), HOUR),
            })
        };
        let error = client.set_timers("job-0", timers(10_007)).await;
        let error = error.unwrap_err();
        assert!(matches!(error, Error::Bulk { .. }));
        let expected = "10000 were written, and then item 10007: cron: ";
        assert!(error.to_string().starts_with(expected), "{error}");
        let counts = client.set_timers("job-0", timers(usize::MAX)).await;
        assert_eq!(counts.unwrap().created, 100);
        let listed: Vec<_> = (client.timers("job-0", "order-1").try_collect().await).unwrap();
        assert_eq!(listed.len(), 1211);
    });
    app.wait(task).unwrap();
}
