//! One seed: start a cluster, break it while clients use it, heal it, and gather what happened.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};

use anyhow::{Context, Result, ensure};
use checker::{
    self, Ask, FAULT_AFTEREFFECT, Fault, History, LONG_RUNNING_JOB, Pace, Told, Workload,
};
use parking_lot::Mutex;
use quorate::server::cluster::wall_clock;
use quorate_api::wire;
use quorate_model::{Name, Span, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::{Api, job_path};
use crate::attempts::Actions;
use crate::greedy::GreedyClient;
use crate::nemesis::Nemesis;
use crate::receiver::Receiver;
use crate::system::wait_until;
use crate::{Plan, Random, attempts, hosts, neighbours, network, pulse, reach, upgrade};

/// For whatever a healed cluster must do. It takes seconds, but a loaded machine must not fail.
pub const RECOVERY_LIMIT: Span = Span::seconds(150);
/// If the trial itself is held up this long, so may the nodes have been.
const STALL: Span = Span(500);
/// Twice a stall, since several trials may share two cores. The benchmark measures what is usual.
const LATENCY: Span = Span::seconds(1);
/// Before the faults and after them, clients and hogs go on for this long with no fault near.
const CALM: Span = Span::seconds(8);
/// Commands, calls and handlers take turns among the first jobs. The others complete by callback.
const PLAIN_JOBS: usize = 8;
const CALLBACK_JOBS: usize = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub began: Time,
    pub history: History,
    /// Why the trial could not get as far as reading the cluster's history, or past it.
    pub cut_short: Option<String>,
    /// The keys of the pulse's timers that did not come through an upgrade.
    pub lost_timers: Vec<String>,
    /// They say who led.
    pub samples: Vec<StatusSample>,
}

/// What one node said of the cluster, between two times.
#[derive(Serialize, Deserialize)]
pub struct StatusSample {
    pub node: String,
    pub from: Time,
    pub to: Time,
    pub node_state: NodeState,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum NodeState {
    Leader,
    Follower,
    NoQuorum,
    Silent,
}

struct Trial<'a> {
    api: &'a Api,
    plan: &'a Plan,
    work: &'a Path,
    actions: Actions,
    receiver: Receiver,
    /// The names of all hosts.
    hosts: Vec<Name>,
    /// Of the founders.
    urls: Vec<String>,
    workload: Mutex<Workload>,
    record: Mutex<Record>,
    healed: AtomicBool,
    over: AtomicBool,
}

pub fn run(plan: &Plan, folder: &Path) -> Result<Record> {
    let work = &folder.join("work");
    fs::create_dir(work)?;
    if plan.isolated {
        let first = std::os::unix::process::parent_id() == 1;
        ensure!(first, "this trial is not in namespaces of its own");
        network::build(plan.nodes + 3)?;
    }
    let (hosts, config) = hosts::prepare(plan, work)?;
    let nodes: Vec<(String, String)> = (hosts.iter())
        .filter_map(|host| Some((host.name.clone(), host.url.clone()?)))
        .collect();
    let (api, mut random) = (&Api::new(&config)?, Random(plan.seed));
    let address = match plan.isolated {
        true => network::HUB,
        false => "127.0.0.1",
    };
    let urls = nodes.iter().map(|(_, url)| url.clone()).collect();
    let receiver = Receiver::start(address, api.client(), urls)?;
    let actions = attempts::prepare(work, receiver.url())?;
    let (own_actions, first_kind) = (actions.clone(), plan.seed as usize % 3);
    let pace = Pace {
        // The released binary has no callbacks.
        jobs: PLAIN_JOBS + plan.upgrade_from.as_ref().map_or(CALLBACK_JOBS, |_| 0),
        periods: &[1, 2, 3, 5],
        leases: &[Span(3000), Span(5000)],
        action: Box::new(move |job, longest, failing| match (job + first_kind) % 3 {
            _ if job == LONG_RUNNING_JOB => own_actions.command(longest, failing),
            _ if job >= PLAIN_JOBS => own_actions.call_with_callback(longest, failing),
            0 => own_actions.command(longest, failing),
            1 => own_actions.call(longest, failing),
            _ => own_actions.handler(longest, failing),
        }),
        notify: vec![actions.webhook("alerts")],
    };
    let mut workload = Workload::new(random.below(u64::MAX), pace);
    // The released binary does not promise P8 or P9.
    if plan.upgrade_from.is_none() {
        for job in neighbours::quiet_jobs(&actions) {
            workload.add_steady_job(job);
        }
    }
    let trial = &Trial {
        api,
        plan,
        work,
        actions,
        receiver,
        hosts: hosts.iter().map(|host| Name::from(&*host.name)).collect(),
        urls: nodes[..plan.nodes].iter().map(|n| n.1.clone()).collect(),
        workload: Mutex::new(workload),
        record: Mutex::default(),
        healed: AtomicBool::new(false),
        over: AtomicBool::new(false),
    };
    let mut nemesis = Nemesis {
        plan,
        api,
        hosts,
        schedule: random,
        faults: Vec::new(),
        exits: Vec::new(),
    };
    trial.record.lock().began = wall_clock();
    trial.record.lock().history.latency = LATENCY;
    let probe = File::create(work.join("probe"))?;
    let outcome = scope(|scope| {
        for (name, url) in &nodes {
            scope.spawn(|| trial.watch(name, url));
        }
        scope.spawn(|| trial.watch_for_stalls("machine", || {}));
        let flush = || drop(probe.write_all_at(b"x", 0).and_then(|()| probe.sync_data()));
        // Nodes with disks of their own keep those in memory.
        if !plan.faults.iter().any(|kind| kind.needs_a_disk()) {
            scope.spawn(move || trial.watch_for_stalls("disk", flush));
        }
        let outcome = trial.run_phases(&mut nemesis);
        trial.over.store(true, Ordering::Relaxed);
        outcome
    });
    let mut record = std::mem::take(&mut *trial.record.lock());
    let history = &mut record.history;
    reach::widen(
        &mut nemesis.faults,
        &record.samples,
        &trial.hosts[..=plan.nodes],
    );
    history.faults.append(&mut nemesis.faults);
    history.exits.append(&mut nemesis.exits);
    let exits = nemesis
        .hosts
        .iter_mut()
        .filter_map(hosts::Host::unexpected_exit);
    history.exits.extend(exits);
    let peaks = nemesis.hosts.iter().map(|host| host.peak_memory);
    history.memory = (trial.hosts.iter().cloned().zip(peaks))
        .filter(|(_, bytes)| *bytes > 0)
        .collect();
    record.cut_short = outcome.err().map(|error| format!("{error:#}"));
    Ok(record)
}

impl Trial<'_> {
    fn run_phases(&self, nemesis: &mut Nemesis) -> Result<()> {
        nemesis.restore()?;
        let opening = self.workload.lock().opening();
        self.call_until_answered(opening)?;
        if self.is_upgrade() {
            self.start_pulse()?;
        }
        let greedy = (!self.is_upgrade())
            .then(|| GreedyClient::start(self.api, &self.urls, &self.actions, self.plan.seed))
            .transpose()?;
        scope(|scope| {
            if let Some(greedy) = greedy {
                scope.spawn(|| greedy.run_until(&self.healed));
            }
            for url in &self.urls {
                scope.spawn(|| self.run_client(url));
            }
            scope.spawn(|| self.sample_digests());
            let outcome = self.make_trouble(nemesis);
            self.healed.store(true, Ordering::Relaxed);
            outcome
        })?;
        attempts::finish_at_once(self.work)?;
        self.receiver.finish_at_once();
        let repeats = self.workload.lock().late_repeats();
        for (job, ask) in repeats {
            self.call(&self.urls[0], job, ask);
        }
        let closing = self.workload.lock().closing();
        self.call_until_answered(closing)?;
        self.record.lock().history.healed = wall_clock();
        self.await_recovery(&nemesis.hosts)?;
        let agreed = wait_until(RECOVERY_LIMIT, Span(330), || self.take_digests());
        ensure!(agreed, "the nodes never stood at one index of the log");
        if self.is_upgrade() {
            let timers = self.list(pulse::NAME, "timers")?;
            self.record.lock().lost_timers = pulse::lost_timers(&timers);
        }
        Ok(())
    }

    fn is_upgrade(&self) -> bool {
        self.plan.upgrade_from.is_some()
    }

    fn start_pulse(&self) -> Result<()> {
        let definition = pulse::definition(&self.actions);
        self.call_until_answered(vec![(pulse::NAME.into(), definition)])?;
        let (path, timers) = (format!("jobs/{}/timers", pulse::NAME), pulse::timers());
        let put = || self.api.post(&self.urls[0], &path, &timers);
        ensure!(
            wait_until(RECOVERY_LIMIT, Span(500), put),
            "{path} took none"
        );
        Ok(())
    }

    /// An upgrade has half of the time before it, and half after it.
    fn make_trouble(&self, nemesis: &mut Nemesis) -> Result<()> {
        if self.is_upgrade() {
            let half = Span(self.plan.duration.0 / 2);
            sleep(half.duration());
            let until = upgrade::roll_out(nemesis)?;
            self.record.lock().history.old_rules_until = Some(until);
            return nemesis.run_until(wall_clock() + half);
        }
        sleep(CALM.duration());
        nemesis.run_until(wall_clock() + self.plan.duration)?;
        sleep((FAULT_AFTEREFFECT + CALM).duration());
        Ok(())
    }

    fn list<T: DeserializeOwned>(&self, job: &str, list: &str) -> Result<Vec<T>> {
        let mut listed = None;
        wait_until(RECOVERY_LIMIT, Span(500), || {
            listed = self.api.list(&self.urls[0], job, list);
            listed.is_some()
        });
        listed.with_context(|| format!("the {list} of {job} could not be listed"))
    }

    fn call(&self, url: &str, job: Name, ask: Ask) -> Told {
        let call = self.api.call(url, job, ask);
        self.workload.lock().learn(&call);
        let told = call.told.clone();
        self.record.lock().history.calls.push(call);
        told
    }

    /// Repeats each call until it is answered.
    fn call_until_answered(&self, asks: Vec<(Name, Ask)>) -> Result<()> {
        for (job, ask) in asks {
            let answered = wait_until(RECOVERY_LIMIT, Span(500), || {
                let told = self.call(&self.urls[0], job.clone(), ask.clone());
                !matches!(told, Told::Unknown | Told::Refused)
            });
            ensure!(answered, "the cluster did not take {ask:?}");
        }
        Ok(())
    }

    fn run_client(&self, url: &str) {
        let pause = Span(40 * self.urls.len() as u64);
        for turn in (0..).take_while(|_| !self.healed.load(Ordering::Relaxed)) {
            let (job, ask) = self.workload.lock().next(wall_clock());
            if turn % 25 == 0 {
                let token = (turn % 2 == 0).then(|| quorate::server::auth::new_token().0.into());
                self.call(url, job.clone(), Ask::Intrude { token });
            }
            self.call(url, job, ask);
            sleep(pause.duration());
        }
    }

    /// Gathers until the cluster owes nothing, or the time is up. The checker then says what is owed.
    fn await_recovery(&self, hosts: &[hosts::Host]) -> Result<()> {
        let (end, jobs) = (wall_clock() + RECOVERY_LIMIT, self.jobs());
        loop {
            sleep(Span::seconds(2).duration());
            self.call_until_answered(jobs.iter().map(|job| (job.clone(), Ask::Get)).collect())?;
            let (asked, mut runs) = (wall_clock(), Vec::new());
            // Jobs go on firing, so the parent, which is the first, is read after its children. Otherwise
            // a child's newest run could be listed without the run that caused it.
            for job in jobs.iter().rev() {
                self.release_orphans(job, hosts);
                runs.extend(self.list::<wire::Run>(job, "runs")?);
            }
            // Read last, so that it has the end of every result, but cut to the claims that runs have.
            let mut executions = attempts::read(self.work)?;
            executions.extend(self.receiver.executions());
            let claimed = |fence| {
                let mut attempts =
                    (runs.iter().flat_map(|run| &run.shards)).flat_map(|s| &s.attempts);
                attempts.any(|attempt| attempt.fence == fence)
            };
            executions.retain(|each| each.started < asked || claimed(each.fence));
            let history = &mut self.record.lock().history;
            (history.runs, history.executions) = (runs, executions);
            history.callbacks = self.receiver.callbacks_as_of(asked);
            history.alerts = self.receiver.alerts();
            if checker::has_recovered(history) || wall_clock() > end {
                return Ok(());
            }
        }
    }

    /// A node with a blank folder cannot vouch for its last attempts, so their holds run their course:
    /// an hour, for a job with no next time. That is too long to wait for, so these alone are released,
    /// once they are seen to have that deadline.
    fn release_orphans(&self, job: &str, hosts: &[hosts::Host]) {
        let Some(shown) = self
            .api
            .get::<serde_json::Value>(&self.urls[0], &job_path(job, ""))
        else {
            return;
        };
        let holds: Vec<wire::Hold> =
            serde_json::from_value(shown["status"]["holds"].clone()).unwrap_or_default();
        let is_orphan = |hold: &wire::Hold| {
            let host = hosts
                .iter()
                .find(|host| Some(&host.name) == hold.worker.as_ref());
            let (wiped, end) = (
                host.and_then(|host| host.wiped),
                wall_clock() + Span::hours(1),
            );
            wiped.is_some_and(|wiped| wiped > hold.since.0)
                && hold.until.is_some_and(|until| until.0 <= end)
        };
        if !holds.is_empty() && holds.iter().all(is_orphan) {
            self.api.release(&self.urls[0], job);
        }
    }

    fn jobs(&self) -> Vec<Name> {
        let pulse = self.is_upgrade().then(|| pulse::NAME.into());
        self.workload.lock().names().chain(pulse).collect()
    }

    fn sample_digests(&self) {
        while !wait_until(Span::seconds(5), Span(100), || {
            self.healed.load(Ordering::Relaxed)
        }) {
            self.take_digests();
        }
    }

    /// Whether all were of one index.
    fn take_digests(&self) -> bool {
        let digests: Vec<wire::Digest> = scope(|scope| {
            let ask = |url| scope.spawn(move || self.api.get(url, "cluster/digest"));
            let asked: Vec<_> = self.urls.iter().map(|url| ask(url.as_str())).collect();
            (asked.into_iter().filter_map(|each| each.join().ok()?)).collect()
        });
        let same = digests.iter().filter(|each| each.index == digests[0].index);
        let agreed = same.count() == self.urls.len();
        self.record.lock().history.digests.extend(digests);
        agreed
    }

    fn watch(&self, name: &str, url: &str) {
        while !self.over.load(Ordering::Relaxed) {
            let from = wall_clock();
            let view = self.api.get::<wire::Cluster>(url, "cluster");
            let node_state = match view.map(|view| view.leader) {
                Some(Some(leader)) if leader == name => NodeState::Leader,
                Some(Some(_)) => NodeState::Follower,
                Some(None) => NodeState::NoQuorum,
                None => NodeState::Silent,
            };
            sleep(Span(500).duration());
            self.record.lock().samples.push(StatusSample {
                node: name.into(),
                from,
                to: wall_clock(),
                node_state,
            });
        }
    }

    fn watch_for_stalls(&self, what: &str, probe: impl Fn()) {
        while !self.over.load(Ordering::Relaxed) {
            let from = wall_clock();
            sleep(Span(50).duration());
            probe();
            let to = wall_clock();
            if to - from > STALL {
                self.record.lock().history.faults.push(Fault {
                    kind: "stall".into(),
                    detail: format!("of the whole {what}"),
                    from,
                    to,
                    struck: self.hosts.clone(),
                    quorum: true,
                    skew: 0,
                });
            }
        }
    }
}
