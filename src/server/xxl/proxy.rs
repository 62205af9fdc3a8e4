//! The worker that stands in for one executor, for one term of leadership.
//!
//! The proxy speaks the worker protocol to the leader, and XXL-JOB's to the executor. It polls only
//! while the executor answers `/beat`, so the planner sees a dead executor as any silent worker.
//!
//! Each ticket goes through these states, which are fields of `Proxy`:
//!
//! ```text
//!           poll             update             granted: /run
//!   leader ------>  offers  -------->  sent  ------------------>  watches
//!                     |                 |                            |
//!                     | lapses          | in doubt, or granted       | a callback, or
//!                     v                 | too late: disowned         | the watch gives up
//!                  dropped              +-------->  reports  <-------+
//!                                                      | update
//!                                                      v
//!                                                  committed
//! ```
//!
//! Three rules keep an attempt from running twice, or being taken for another:
//!
//! - `/run` is sent only in answer to a grant, and a watched ticket is never claimed again. A new
//!   leader finds the claims in the state and puts them straight into `watches`.
//! - `/run`, `/kill` and `/idleBeat` name a job and no attempt. So each job has at most one attempt
//!   on the executor, and one call under way (`busy`).
//! - One update is under way at a time, so the leader sees them in the order of their numbers.
//!
//! One task owns all of this. It wakes for a message, a finished call or a tick, records what it
//! has learned, and then starts whatever is due.

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use quorate_engine::{ExecutorNotice, ExecutorResult, State, Worker};
use quorate_model::{Fence, Name, Profile, Span, Ticket, Time, limits, stable_hash};
use quorate_protocol::{Caller, Grant, LONGEST_WAIT, Poll, Update, Work, WorkerRejection};
use quorate_raft::WriteError;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::client::{CallError, Client, run_request};
use super::protocol::executor_result;
use super::reports::Reports;
use super::watch::Step;
use super::watches::Watches;
use crate::server::cluster::{DEADLINE, wall_clock};
use crate::server::leader::LeaderTerm;

/// Three of an executor's heartbeats. After that its address may be another application's.
const REGISTRATION_TTL: Span = Span::seconds(90);
/// An executor that no job has named for this long is no longer a fixed one.
const LISTING_TTL: Span = Span::seconds(5);
/// The pause between two calls of `/beat`, and after a poll that failed.
const BEAT_INTERVAL: Span = Span::seconds(1);
/// The leader repeats a standing offer each second.
const OFFER_TTL: Span = Span::seconds(2);
/// The most claims and calls under way. A run that is claimed and not yet sent is in doubt if this node
/// dies, so a burst is claimed only as fast as the executor takes it.
const MOST_BUSY: usize = 1024;
/// After this long without an update, any room is worth one, since calls that hang may keep the rest.
const PATIENCE_FOR_ROOM: Span = Span(50);
const TICK: Duration = Duration::from_millis(100);

pub(super) enum ProxyMessage {
    Registry {
        present: bool,
        ack: oneshot::Sender<Result<(), WorkerRejection>>,
    },
    /// A job names the executor in `xxl.addresses`.
    Listed,
    Ended {
        ticket: Ticket,
        fence: Fence,
        result: ExecutorResult,
        ack: oneshot::Sender<()>,
    },
}

/// What one of the proxy's tasks comes back with.
enum TaskResult {
    Polled(Result<Result<Work, WorkerRejection>, WriteError>),
    /// `None` if it may or may not have been committed.
    Updated(Option<Vec<Grant>>),
    Beat(Result<(), CallError>),
    Ran {
        job: u32,
        ticket: Ticket,
        reached: bool,
    },
    Killed {
        job: u32,
        ticket: Ticket,
        answered: bool,
    },
    IdleChecked {
        job: u32,
        ticket: Ticket,
        idle: Option<bool>,
    },
}

pub(super) struct Proxy {
    term: Arc<LeaderTerm>,
    client: Client,
    caller: Caller,
    profile: Arc<Profile>,
    address: Name,
    /// The executor is offered work while either of these two is in the future.
    registered_until: Time,
    listed_until: Time,
    /// The executor answered its last `/beat`.
    alive: bool,
    /// A failed `/beat` has been logged, and none has succeeded since.
    failure_logged: bool,
    next_beat: Time,
    next_poll: Time,
    sequence: u64,
    tasks: JoinSet<TaskResult>,
    /// The offers that are not claimed yet, each with the time at which it lapses.
    offers: BTreeMap<Ticket, Time>,
    watches: Watches,
    /// The jobs with a claim or a call under way.
    busy: HashSet<u32>,
    /// How many of those calls are `/kill` or `/idleBeat`.
    checks: usize,
    reports: Reports,
    /// Registrations and removals, which are acknowledged once the state shows them.
    registrations: Vec<oneshot::Sender<Result<(), WorkerRejection>>>,
    /// Set while an update is under way: the tickets that it claims, each with its job's XXL-JOB id.
    sent: Option<BTreeMap<Ticket, u32>>,
    last_update: Time,
}

impl Proxy {
    pub(super) fn new(
        term: Arc<LeaderTerm>,
        client: Client,
        name: Name,
        group: Name,
        address: Name,
    ) -> Proxy {
        let now = wall_clock();
        let known = term
            .cluster
            .peek(|state| state.worker_named(&name).cloned());
        let known = known.filter(|worker| worker.profile.executor.is_some());
        // Heartbeats are not in the log, so a new leader takes the last one to have been just now.
        let last_heartbeat = (known.as_ref().filter(|worker| !worker.draining))
            .map_or(Time::MIN, |worker| worker.absent_since.unwrap_or(now));
        let random = || stable_hash(&[crate::server::auth::random_text().as_bytes()]);
        Proxy {
            term,
            client,
            // A restart cannot be told from a heartbeat, so the incarnation never changes.
            caller: Caller {
                worker: name,
                incarnation: (known.as_ref()).map_or_else(random, |worker| worker.incarnation),
            },
            profile: Arc::new(Profile {
                group: Some(group),
                executor: Some(address.clone()),
                slots: limits::XXL_SLOTS,
                ..Profile::default()
            }),
            address,
            registered_until: last_heartbeat + REGISTRATION_TTL,
            listed_until: Time::MIN,
            alive: known.as_ref().is_some_and(Worker::is_present),
            failure_logged: false,
            next_beat: now,
            next_poll: now,
            sequence: known.map_or(0, |worker| worker.sequence),
            tasks: JoinSet::new(),
            offers: BTreeMap::new(),
            watches: Watches::default(),
            busy: HashSet::new(),
            checks: 0,
            reports: Reports::default(),
            registrations: Vec::new(),
            sent: None,
            last_update: Time::MIN,
        }
    }

    /// Runs until the term is over, or the executor has gone and left nothing behind.
    pub(super) async fn run(mut self, mut mailbox: mpsc::UnboundedReceiver<ProxyMessage>) {
        let term = self.term.clone();
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut messages = Vec::new();
        // The first message may still be on its way, so this round cannot end the proxy.
        term.cluster
            .peek(|state| self.start_due_work(state, wall_clock()));
        loop {
            tokio::select! {
                biased;
                () = term.over.cancelled() => break,
                _ = ticks.tick() => {
                    let now = wall_clock();
                    self.offers.retain(|_, lapses| *lapses > now);
                }
                1.. = mailbox.recv_many(&mut messages, limits::WORKER_BATCH) => {
                    messages.drain(..).for_each(|each| self.on_message(each, wall_clock()));
                }
                Some(Ok(done)) = self.tasks.join_next() => {
                    let is_routine = self.is_routine(&done);
                    self.on_task_done(done, wall_clock());
                    if is_routine {
                        continue;
                    }
                }
            }
            if !term
                .cluster
                .peek(|state| self.start_due_work(state, wall_clock()))
            {
                break;
            }
        }
        // Dropping the acknowledgements sends those who wait for them to the next leader.
        drop(mailbox);
        self.reports.drop_queued_acks();
        self.registrations.clear();
        // A claim that was committed as the lead was handed over is still this term's to send.
        while let Some(Ok(done)) = self.tasks.join_next().await {
            self.on_task_done(done, wall_clock());
        }
    }

    /// Whether this can wait for the next tick. Looking for what is due takes a pass over all attempts,
    /// so doing it after each of their calls would take time by the square of their number.
    fn is_routine(&self, done: &TaskResult) -> bool {
        match done {
            // Half of the room for claims is about to be free again.
            _ if self.busy.len() == MOST_BUSY / 2 => false,
            // Once an attempt has ended, its job's next one may be waiting for this answer.
            TaskResult::Ran {
                ticket, reached, ..
            } => *reached && self.watches.contains(ticket),
            TaskResult::Killed { ticket, .. } | TaskResult::IdleChecked { ticket, .. } => {
                self.watches.contains(ticket)
            }
            TaskResult::Polled(_) | TaskResult::Updated(_) | TaskResult::Beat(_) => false,
        }
    }

    fn on_message(&mut self, message: ProxyMessage, now: Time) {
        match message {
            ProxyMessage::Registry { present, ack } => {
                self.registered_until = if present { now + REGISTRATION_TTL } else { now };
                self.registrations.push(ack);
            }
            ProxyMessage::Listed => self.listed_until = now + LISTING_TTL,
            ProxyMessage::Ended {
                ticket,
                fence,
                result,
                ack,
            } => {
                // A quick job's callback can overtake the answer to its claim.
                if !self.watches.contains(&ticket) {
                    let term = self.term.clone();
                    term.cluster.peek(|state| self.sync_watches(state, now));
                }
                let watch = self.watches.get_mut(&ticket);
                if let Some(watch) = watch.filter(|watch| watch.fence == fence) {
                    watch.check_stop(false, now);
                    let outcome = watch.outcome(result, now);
                    self.reports.add(ticket, outcome, Some(ack));
                } else {
                    ack.send(()).ok();
                }
            }
        }
    }

    fn on_task_done(&mut self, done: TaskResult, now: Time) {
        match done {
            TaskResult::Polled(Ok(Ok(work))) => {
                let offers = work
                    .offers
                    .iter()
                    .map(|offer| (offer.ticket, now + OFFER_TTL));
                self.offers.extend(offers);
                self.next_poll = now;
            }
            TaskResult::Polled(refused) => {
                if let Ok(Err(rejection)) = refused {
                    for ack in self.registrations.drain(..) {
                        ack.send(Err(rejection.clone())).ok();
                    }
                }
                self.next_poll = now + BEAT_INTERVAL;
            }
            TaskResult::Updated(grants) => self.on_update_done(grants, now),
            TaskResult::Beat(answer) => {
                let name = &self.caller.worker;
                match &answer {
                    Err(error) if !self.failure_logged => {
                        warn!("executor {name} fails /beat: {:?}", error.to_string())
                    }
                    Ok(()) if self.failure_logged => info!("executor {name} answers"),
                    _ => {}
                }
                self.failure_logged = answer.is_err();
                (self.alive, self.next_beat) = (answer.is_ok(), now + BEAT_INTERVAL);
            }
            TaskResult::Ran { job, reached, .. } => {
                self.busy.remove(&job);
                self.alive &= reached;
            }
            TaskResult::Killed {
                job,
                ticket,
                answered,
            } => {
                self.checks -= 1;
                self.busy.remove(&job);
                if let Some(watch) = self.watches.get_mut(&ticket).filter(|_| answered) {
                    watch.kill_answered();
                }
            }
            TaskResult::IdleChecked { job, ticket, idle } => {
                self.checks -= 1;
                self.busy.remove(&job);
                let lost = self.term.cluster.peek(|state| is_held(state, ticket));
                if let Some((watch, idle)) = self.watches.get_mut(&ticket).zip(idle) {
                    watch.idle_answered(idle, lost, now);
                }
            }
        }
    }

    /// Starts the calls and writes that are due. Returns false once the proxy has no more to do.
    fn start_due_work(&mut self, state: &State, now: Time) -> bool {
        let worker = self.worker(state);
        let wanted = now < self.registered_until.max(self.listed_until);
        // The state does not show the latest registration or removal yet.
        let is_state_behind = worker.map_or(wanted, |worker| worker.draining == wanted);
        if !is_state_behind {
            for ack in self.registrations.drain(..) {
                ack.send(Ok(())).ok();
            }
        }
        self.sync_watches(state, now);
        self.step_watches(state, now);
        self.update(state, self.alive && wanted, now);

        let needed = wanted || !self.watches.is_empty();
        let announcing = is_state_behind && (self.alive || !self.registrations.is_empty());
        if now >= self.next_poll && (announcing || (needed && self.alive)) {
            self.next_poll = Time::MAX;
            let poll = Poll {
                caller: self.caller.clone(),
                profile: self.profile.clone(),
                draining: !wanted,
                wait: if is_state_behind {
                    Span::ZERO
                } else {
                    LONGEST_WAIT
                },
            };
            let term = self.term.clone();
            self.spawn(Box::pin(async move {
                TaskResult::Polled(term.poll(poll).await)
            }));
        }
        if needed && now >= self.next_beat {
            self.next_beat = Time::MAX;
            self.call("beat", json!({}), TaskResult::Beat);
        }
        needed || announcing || !self.tasks.is_empty()
    }

    fn worker<'a>(&self, state: &'a State) -> Option<&'a Worker> {
        let worker = state.worker_named(&self.caller.worker);
        worker.filter(|worker| worker.incarnation == self.caller.incarnation)
    }

    /// Keeps one watch for each of the worker's claims.
    fn sync_watches(&mut self, state: &State, now: Time) {
        let Some(worker) = self.worker(state) else {
            return self.watches = Watches::default();
        };
        self.watches.sync(state, worker, now);
        // An operator has released these. A `/kill` now could hit the job's next attempt.
        if self.alive && self.sent.is_none() {
            for ticket in worker
                .stops
                .iter()
                .filter(|each| !worker.claims.contains_key(*each))
            {
                self.reports.add(*ticket, None, None);
            }
        }
    }

    fn step_watches(&mut self, state: &State, now: Time) {
        let mut watches = mem::take(&mut self.watches);
        for (&ticket, watch) in watches
            .iter_mut()
            .filter(|(_, each)| each.may_have_step(now))
        {
            let job = watch.job;
            let ended = self.reports.contains(ticket);
            // Half of the room is left for claims, and `/beat` never waits behind more than this.
            if self.checks >= MOST_BUSY / 2 {
                break;
            }
            // What becomes of a silent executor's attempts is for the planner to say.
            if ended || !self.alive || self.busy.contains(&job) {
                continue;
            }
            let body = || json!({ "jobId": job });
            match watch.step(now) {
                Step::Wait => continue,
                Step::End(outcome) => {
                    // A held attempt has its verdict, and this would pass for a late result.
                    let outcome = (!is_held(state, ticket)).then_some(outcome);
                    self.reports.add(ticket, outcome, None);
                    continue;
                }
                Step::Kill => self.call("kill", body(), move |answer| {
                    let answered = matches!(
                        answer,
                        Ok(()) | Err(CallError::Refused(_) | CallError::Unknown(_))
                    );
                    TaskResult::Killed {
                        job,
                        ticket,
                        answered,
                    }
                }),
                Step::AskIfIdle => self.call("idleBeat", body(), move |answer| {
                    let idle = match answer {
                        Ok(()) => Some(true),
                        Err(CallError::Refused(_) | CallError::Unknown(_)) => Some(false),
                        Err(_) => None,
                    };
                    TaskResult::IdleChecked { job, ticket, idle }
                }),
            }
            self.busy.insert(job);
            self.checks += 1;
        }
        self.watches = watches;
    }

    fn call(
        &mut self,
        name: &'static str,
        body: serde_json::Value,
        done: impl FnOnce(Result<(), CallError>) -> TaskResult + Send + 'static,
    ) {
        let (client, address) = (self.client.clone(), self.address.clone());
        self.spawn(Box::pin(async move {
            done(client.call(&address, name, body).await.map(drop))
        }));
    }

    /// Taking a box compiles the runtime's task code once for all kinds of task.
    fn spawn(&mut self, task: BoxFuture<'static, TaskResult>) {
        self.tasks.spawn(task);
    }

    /// Reports what has ended, and claims the offers whose jobs the executor is free for.
    fn update(&mut self, state: &State, claiming: bool, now: Time) {
        if self.sent.is_some() {
            return;
        }
        if !claiming {
            self.offers.clear();
        }
        // Each update costs a commit, so a burst's claims wait for half of the room to be free.
        let room = MOST_BUSY.saturating_sub(self.busy.len());
        if room < self.offers.len().min(MOST_BUSY / 2)
            && now < self.last_update + PATIENCE_FOR_ROOM
            && !self.reports.has_queued()
        {
            return;
        }
        let claims = self.take_offers(state, room, now);
        if claims.is_empty() && !self.reports.has_queued() {
            return;
        }
        self.sequence += 1;
        let mut update = Update {
            caller: self.caller.clone(),
            sequence: self.sequence,
            reports: Vec::new(),
            disowned: Vec::new(),
            claims: claims.keys().copied().collect(),
            leaving: false,
        };
        self.reports.send_in(&mut update);
        (self.sent, self.last_update) = (Some(claims), now);
        let term = self.term.clone();
        self.spawn(Box::pin(async move {
            TaskResult::Updated(match term.update(update).await {
                Ok(Ok(grants)) => Some(grants),
                Ok(Err(WorkerRejection::Replaced)) => Some(Vec::new()),
                _ => {
                    tokio::time::sleep(TICK).await;
                    None
                }
            })
        }));
    }

    /// Takes as many offers as there is room for, and marks their jobs as busy. It reads no further
    /// than that, since a burst leaves thousands waiting.
    fn take_offers(&mut self, state: &State, room: usize, now: Time) -> BTreeMap<Ticket, u32> {
        let free_slots = (self.profile.slots as usize).saturating_sub(self.watches.len());
        let most = free_slots.min(room);
        let (mut claims, mut spent) = (BTreeMap::new(), Vec::new());
        for (ticket, lapses) in &self.offers {
            if claims.len() == most {
                break;
            }
            // Claiming a ticket again would bring its grant, and so its `/run`, again.
            let stands = *lapses > now && !self.watches.contains(ticket);
            let job = stands.then(|| state.job(ticket.run.job)).flatten();
            if let Some(id) =
                job.and_then(|job| Some(job.spec().action.handler()?.xxl_id(job.id())))
            {
                if self.watches.has_job(id) || !self.busy.insert(id) {
                    continue;
                }
                claims.insert(*ticket, id);
            }
            spent.push(*ticket);
        }
        for ticket in &spent {
            self.offers.remove(ticket);
        }
        claims
    }

    fn on_update_done(&mut self, grants: Option<Vec<Grant>>, now: Time) {
        let Some(sent) = self.sent.take() else { return };
        for job in sent.values() {
            self.busy.remove(job);
        }
        let Some(grants) = grants else {
            self.reports.requeue();
            // The claims may have been granted. No `/run` follows, so they are given back.
            for ticket in sent.into_keys() {
                self.reports.disown(ticket);
            }
            return;
        };
        self.reports.committed();
        for grant in grants {
            // A leader that was frozen for long may find the attempt given up, and a rival running.
            if now - self.last_update < Span(grant.hold.after_renewal.0 / 2) {
                self.start(&grant);
            } else {
                self.reports.disown(grant.ticket);
            }
        }
    }

    fn start(&mut self, grant: &Grant) {
        let Some(handler) = grant.action.handler() else {
            return;
        };
        let (job, fence) = (handler.xxl_id(grant.ticket.run.job), grant.fence);
        self.busy.insert(job);
        let request = run_request(grant, handler, &self.caller.worker);
        let (client, address) = (self.client.clone(), self.address.clone());
        let (cluster, ticket) = (self.term.cluster.clone(), grant.ticket);
        self.spawn(Box::pin(async move {
            let result = match client.run(&address, request).await {
                Ok(_) => None,
                Err(CallError::Unsent(_)) => Some(ExecutorResult::Unsent),
                Err(CallError::Refused(message) | CallError::Unknown(message)) => Some(
                    executor_result(0, &format!("the executor refused the run: {message}")),
                ),
                Err(error @ CallError::InDoubt(_)) => {
                    warn!(
                        "run {} may or may not have reached {address}: {error}",
                        ticket.run
                    );
                    None
                }
            };
            let reached = result != Some(ExecutorResult::Unsent);
            if let Some(result) = result {
                // By way of the leader, which may be another node by now.
                let notice = ExecutorNotice::Ended(vec![(fence, result)]);
                let report = async move {
                    cluster.ask_leader(notice, DEADLINE).await.ok();
                };
                tokio::spawn(report.boxed());
            }
            TaskResult::Ran {
                job,
                ticket,
                reached,
            }
        }));
    }
}

/// Whether the attempt was given up as lost, and only its hold is left.
fn is_held(state: &State, ticket: Ticket) -> bool {
    let job = state.job(ticket.run.job);
    job.is_some_and(|job| job.holds().iter().any(|held| held.ticket == ticket))
}
