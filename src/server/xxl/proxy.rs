//! The worker that stands for one executor, for one reign.
//!
//! It polls while the executor answers `/beat`, so the planner sees a dead executor as it sees any
//! silent worker. `/run`, `/kill` and `/idleBeat` know a job and no attempt, so for each job there
//! is at most one attempt, and one call, at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use quorate_engine::{ExecutorNotice, ExecutorResult, State, Worker};
use quorate_model::{Fence, Name, Outcome, Profile, Span, Ticket, Time, limits, stable_hash};
use quorate_protocol::{Caller, Grant, LONGEST_WAIT, Poll, Update, Work, WorkerRejection};
use quorate_raft::WriteError;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::client::{Client, Trouble, run_request};
use super::watch::{Step, Watch, said};
use crate::server::cluster::{DEADLINE, PeerRequest, wall_clock};
use crate::server::leader::LeaderTerm;

/// Three of an executor's heartbeats. After that its address may be another application's.
const REGISTRATION: Span = Span::seconds(90);
/// An executor that no job has named for this long is no longer a fixed one.
const LISTING: Span = Span::seconds(5);
const BEAT: Span = Span::seconds(1);
/// The leader repeats a standing offer each second.
const OFFER: Span = Span::seconds(2);
const TICK: Duration = Duration::from_millis(100);

pub enum Mail {
    Registry {
        present: bool,
        receipt: oneshot::Sender<Result<(), WorkerRejection>>,
    },
    /// A job names it in `xxl.addresses`.
    Listed,
    Ended {
        ticket: Ticket,
        fence: Fence,
        ending: ExecutorResult,
        receipt: oneshot::Sender<()>,
    },
}

/// What one of the proxy's tasks comes back with.
enum Done {
    Polled(Result<Result<Work, WorkerRejection>, WriteError>),
    /// `None` if it may or may not have been committed.
    Updated(Option<Vec<Grant>>),
    Beat(Result<(), Trouble>),
    Ran {
        job: u32,
        reached: bool,
    },
    Killed {
        job: u32,
        ticket: Ticket,
        taken: bool,
    },
    Asked {
        job: u32,
        ticket: Ticket,
        idle: Option<bool>,
    },
}

pub struct Proxy {
    reign: Arc<LeaderTerm>,
    client: Client,
    caller: Caller,
    profile: Arc<Profile>,
    address: Name,
    registered_until: Time,
    listed_until: Time,
    /// It answered its last `/beat`.
    alive: bool,
    /// The log says that it does not.
    complained: bool,
    next_beat: Time,
    next_poll: Time,
    sequence: u64,
    tasks: JoinSet<Done>,
    /// Each with when it lapses.
    offers: BTreeMap<Ticket, Time>,
    watches: BTreeMap<Ticket, Watch>,
    /// The jobs with a claim or a call under way.
    busy: BTreeSet<u32>,
    /// For the next update. `None` disowns.
    ends: BTreeMap<Ticket, Option<Outcome>>,
    receipts: Vec<oneshot::Sender<()>>,
    registrations: Vec<oneshot::Sender<Result<(), WorkerRejection>>>,
    sent: Option<Sent>,
}

/// The update that is under way.
struct Sent {
    at: Time,
    ends: BTreeMap<Ticket, Option<Outcome>>,
    receipts: Vec<oneshot::Sender<()>>,
    /// Each with its job's id.
    claims: BTreeMap<Ticket, u32>,
}

impl Proxy {
    pub fn new(
        reign: Arc<LeaderTerm>,
        client: Client,
        name: Name,
        group: Name,
        address: Name,
    ) -> Proxy {
        let now = wall_clock();
        let known = reign
            .cluster
            .peek(|state| state.worker_named(&name).cloned());
        let known = known.filter(|worker| worker.profile.executor.is_some());
        // Heartbeats are not in the log, so a new leader takes the last one to have been just now.
        let last_sign = (known.as_ref().filter(|worker| !worker.draining))
            .map_or(Time::MIN, |worker| worker.absent_since.unwrap_or(now));
        let random = || stable_hash(&[crate::server::auth::random_text().as_bytes()]);
        Proxy {
            reign,
            client,
            // A restart cannot be told from a heartbeat, so an executor has one incarnation for good.
            caller: Caller {
                worker: name,
                incarnation: (known.as_ref()).map_or_else(random, |worker| worker.incarnation),
            },
            profile: Arc::new(Profile {
                group: Some(group),
                executor: Some(address.clone()),
                slots: Profile::DEFAULT_SLOTS,
                ..Profile::default()
            }),
            address,
            registered_until: last_sign + REGISTRATION,
            listed_until: Time::MIN,
            alive: known.as_ref().is_some_and(Worker::is_present),
            complained: false,
            next_beat: now,
            next_poll: now,
            sequence: known.map_or(0, |worker| worker.sequence),
            tasks: JoinSet::new(),
            offers: BTreeMap::new(),
            watches: BTreeMap::new(),
            busy: BTreeSet::new(),
            ends: BTreeMap::new(),
            receipts: Vec::new(),
            registrations: Vec::new(),
            sent: None,
        }
    }

    /// Until the reign is over, or the executor has gone and left nothing behind.
    pub async fn run(mut self, mut mailbox: mpsc::UnboundedReceiver<Mail>) {
        let reign = self.reign.clone();
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut mail = Vec::new();
        // Its first mail may be on the way, so having nothing to do yet does not end it.
        reign.cluster.peek(|state| self.act(state, wall_clock()));
        loop {
            tokio::select! {
                biased;
                () = reign.over.cancelled() => break,
                1.. = mailbox.recv_many(&mut mail, limits::WORKER_BATCH) => {
                    mail.drain(..).for_each(|each| self.open(each, wall_clock()));
                }
                Some(Ok(done)) = self.tasks.join_next() => self.take(done, wall_clock()),
                _ = ticks.tick() => {}
            }
            if !reign.cluster.peek(|state| self.act(state, wall_clock())) {
                break;
            }
        }
        drop((
            mailbox,
            mem::take(&mut self.receipts),
            mem::take(&mut self.registrations),
        ));
        // A claim that was committed as the lead was handed over is still this reign's to send.
        while let Some(Ok(done)) = self.tasks.join_next().await {
            self.take(done, wall_clock());
        }
    }

    fn open(&mut self, mail: Mail, now: Time) {
        match mail {
            Mail::Registry { present, receipt } => {
                self.registered_until = if present { now + REGISTRATION } else { now };
                self.registrations.push(receipt);
            }
            Mail::Listed => self.listed_until = now + LISTING,
            Mail::Ended {
                ticket,
                fence,
                ending,
                receipt,
            } => {
                // A quick job's callback can overtake the answer to its claim.
                if !self.watches.contains_key(&ticket) {
                    let reign = self.reign.clone();
                    reign.cluster.peek(|state| self.follow(state, now));
                }
                let watch = self.watches.get_mut(&ticket);
                if let Some(watch) = watch.filter(|watch| watch.fence == fence) {
                    watch.note(false, now);
                    let outcome = watch.outcome(ending, now);
                    self.ends.entry(ticket).or_insert(outcome);
                    self.receipts.push(receipt);
                } else {
                    receipt.send(()).ok();
                }
            }
        }
    }

    fn take(&mut self, done: Done, now: Time) {
        match done {
            Done::Polled(Ok(Ok(work))) => {
                let offers = work.offers.iter().map(|offer| (offer.ticket, now + OFFER));
                self.offers.extend(offers);
                self.next_poll = now;
            }
            Done::Polled(refused) => {
                if let Ok(Err(rejection)) = refused {
                    for receipt in self.registrations.drain(..) {
                        receipt.send(Err(rejection.clone())).ok();
                    }
                }
                self.next_poll = now + BEAT;
            }
            Done::Updated(grants) => self.updated(grants, now),
            Done::Beat(answer) => {
                let name = &self.caller.worker;
                match &answer {
                    Err(trouble) if !self.complained => {
                        warn!("executor {name} fails /beat: {:?}", trouble.to_string())
                    }
                    Ok(()) if self.complained => info!("executor {name} answers"),
                    _ => {}
                }
                self.complained = answer.is_err();
                (self.alive, self.next_beat) = (answer.is_ok(), now + BEAT);
            }
            Done::Ran { job, reached } => {
                self.busy.remove(&job);
                self.alive &= reached;
            }
            Done::Killed { job, ticket, taken } => {
                self.busy.remove(&job);
                if let Some(watch) = self.watches.get_mut(&ticket).filter(|_| taken) {
                    watch.killed();
                }
            }
            Done::Asked { job, ticket, idle } => {
                self.busy.remove(&job);
                let lost = self.reign.cluster.peek(|state| is_held(state, ticket));
                if let Some((watch, idle)) = self.watches.get_mut(&ticket).zip(idle) {
                    watch.heard(idle, lost, now);
                }
            }
        }
    }

    /// Starts whatever is due. False once nothing ever will be.
    fn act(&mut self, state: &State, now: Time) -> bool {
        let worker = self.worker(state);
        let wanted = now < self.registered_until.max(self.listed_until);
        // What the cluster knows of it is out of date.
        let unsaid = worker.map_or(wanted, |worker| worker.draining == wanted);
        if !unsaid {
            for receipt in self.registrations.drain(..) {
                receipt.send(Ok(())).ok();
            }
        }
        self.follow(state, now);
        self.look_after_attempts(state, now);
        self.update(state, self.alive && wanted, now);

        let needed = wanted || !self.watches.is_empty();
        let announcing = unsaid && (self.alive || !self.registrations.is_empty());
        if now >= self.next_poll && (announcing || (needed && self.alive)) {
            self.next_poll = Time::MAX;
            let poll = Poll {
                caller: self.caller.clone(),
                profile: self.profile.clone(),
                draining: !wanted,
                wait: if unsaid { Span::ZERO } else { LONGEST_WAIT },
            };
            let reign = self.reign.clone();
            (self.tasks).spawn(async move { Done::Polled(reign.poll(poll).await) });
        }
        if needed && now >= self.next_beat {
            self.next_beat = Time::MAX;
            self.call("beat", json!({}), Done::Beat);
        }
        needed || announcing || !self.tasks.is_empty()
    }

    fn worker<'a>(&self, state: &'a State) -> Option<&'a Worker> {
        let worker = state.worker_named(&self.caller.worker);
        worker.filter(|worker| worker.incarnation == self.caller.incarnation)
    }

    /// Keeps one watch for each of the worker's claims.
    fn follow(&mut self, state: &State, now: Time) {
        let Some(worker) = self.worker(state) else {
            return self.watches.clear();
        };
        let claims = &worker.claims;
        (self.watches).retain(|ticket, watch| {
            claims
                .get(ticket)
                .is_some_and(|claim| claim.fence == watch.fence)
        });
        for (ticket, claim) in claims {
            if !self.watches.contains_key(ticket) {
                let watch = Watch::of(state, *ticket, claim, now);
                self.watches.extend(watch.map(|watch| (*ticket, watch)));
            }
            if let Some(watch) = self.watches.get_mut(ticket) {
                watch.note(worker.stops.contains(ticket), now);
            }
        }
        // An operator has released these. A `/kill` now could hit the job's next attempt.
        if self.alive && self.sent.is_none() {
            for ticket in worker
                .stops
                .iter()
                .filter(|each| !claims.contains_key(*each))
            {
                self.ends.entry(*ticket).or_insert(None);
            }
        }
    }

    fn look_after_attempts(&mut self, state: &State, now: Time) {
        let mut watches = mem::take(&mut self.watches);
        for (&ticket, watch) in &mut watches {
            let job = watch.job;
            let sent = self.sent.as_ref();
            let ended = self.ends.contains_key(&ticket)
                || sent.is_some_and(|sent| sent.ends.contains_key(&ticket));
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
                    self.ends.insert(ticket, outcome);
                    continue;
                }
                Step::Kill => self.call("kill", body(), move |answer| {
                    let taken = matches!(answer, Ok(()) | Err(Trouble::Refused(_)));
                    Done::Killed { job, ticket, taken }
                }),
                Step::AskIfIdle => self.call("idleBeat", body(), move |answer| {
                    let idle = match answer {
                        Ok(()) => Some(true),
                        Err(Trouble::Refused(_)) => Some(false),
                        Err(_) => None,
                    };
                    Done::Asked { job, ticket, idle }
                }),
            }
            self.busy.insert(job);
        }
        self.watches = watches;
    }

    fn call(
        &mut self,
        name: &'static str,
        body: serde_json::Value,
        done: impl FnOnce(Result<(), Trouble>) -> Done + Send + 'static,
    ) {
        let (client, address) = (self.client.clone(), self.address.clone());
        (self.tasks).spawn(async move { done(client.call(&address, name, body).await.map(drop)) });
    }

    /// Reports what has ended, and claims the offers whose jobs the executor is free for.
    fn update(&mut self, state: &State, claiming: bool, now: Time) {
        if self.sent.is_some() {
            return;
        }
        self.offers.retain(|_, lapses| claiming && *lapses > now);
        let mut running = BTreeSet::from_iter(self.watches.values().map(|watch| watch.job));
        let room = (self.profile.slots as usize).saturating_sub(self.watches.len());
        let mut claims = BTreeMap::new();
        self.offers.retain(|ticket, _| {
            let job = state.job(ticket.run.job);
            let id = job.and_then(|job| Some(job.spec().action.handler()?.xxl_id(job.id())));
            // Claiming a ticket again would bring its grant, and so its `/run`, again.
            let Some(id) = id.filter(|_| !self.watches.contains_key(ticket)) else {
                return false;
            };
            let free = claims.len() < room && !self.busy.contains(&id) && running.insert(id);
            claims.extend(free.then_some((*ticket, id)));
            !free
        });
        if claims.is_empty() && self.ends.is_empty() {
            return;
        }
        self.busy.extend(claims.values());
        self.sequence += 1;
        let mut update = Update {
            caller: self.caller.clone(),
            sequence: self.sequence,
            reports: Vec::new(),
            disowned: Vec::new(),
            claims: claims.keys().copied().collect(),
            leaving: false,
        };
        for (ticket, outcome) in &self.ends {
            match outcome {
                Some(outcome) => update.reports.push((*ticket, outcome.clone())),
                None => update.disowned.push(*ticket),
            }
        }
        self.sent = Some(Sent {
            at: now,
            ends: mem::take(&mut self.ends),
            receipts: mem::take(&mut self.receipts),
            claims,
        });
        let reign = self.reign.clone();
        self.tasks.spawn(async move {
            Done::Updated(match reign.update(update).await {
                Ok(Ok(grants)) => Some(grants),
                Ok(Err(WorkerRejection::Replaced)) => Some(Vec::new()),
                _ => {
                    tokio::time::sleep(TICK).await;
                    None
                }
            })
        });
    }

    fn updated(&mut self, grants: Option<Vec<Grant>>, now: Time) {
        let Some(sent) = self.sent.take() else { return };
        for job in sent.claims.values() {
            self.busy.remove(job);
        }
        // The receipts are dropped, so their senders try again, at the next leader if there is one.
        let Some(grants) = grants else {
            self.ends.extend(sent.ends);
            return (self.ends).extend(sent.claims.into_keys().map(|ticket| (ticket, None)));
        };
        // A repeat that came meanwhile must not end the ticket's next claim.
        self.ends
            .retain(|ticket, _| !sent.ends.contains_key(ticket));
        let repeats = self.ends.is_empty().then(|| mem::take(&mut self.receipts));
        for receipt in sent
            .receipts
            .into_iter()
            .chain(repeats.into_iter().flatten())
        {
            receipt.send(()).ok();
        }
        for grant in grants {
            // A leader that was frozen for long may find the attempt given up, and a rival running.
            if now - sent.at < Span(grant.hold.after_renewal.0 / 2) {
                self.start(&grant);
            } else {
                self.ends.insert(grant.ticket, None);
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
        let (cluster, run) = (self.reign.cluster.clone(), grant.ticket.run);
        self.tasks.spawn(async move {
            let ending = match client.call(&address, "run", request).await {
                Ok(_) => None,
                Err(Trouble::Unsent(_)) => Some(ExecutorResult::Unsent),
                Err(Trouble::Refused(message)) => {
                    Some(said(0, &format!("the executor refused the run: {message}")))
                }
                Err(trouble @ Trouble::InDoubt(_)) => {
                    warn!("run {run} may or may not have reached {address}: {trouble}");
                    None
                }
            };
            let reached = ending != Some(ExecutorResult::Unsent);
            if let Some(ending) = ending {
                // By way of the leader, which may be another node by now.
                let ask = PeerRequest::Executors(ExecutorNotice::Ended(vec![(fence, ending)]));
                tokio::spawn(async move {
                    cluster
                        .ask_leader::<Result<(), String>>(&ask, DEADLINE)
                        .await
                });
            }
            Done::Ran { job, reached }
        });
    }
}

/// Whether the attempt was given up as lost, and only its hold is left.
fn is_held(state: &State, ticket: Ticket) -> bool {
    let job = state.job(ticket.run.job);
    job.is_some_and(|job| job.holds().iter().any(|held| held.ticket == ticket))
}
