//! A worker's process: the real session, around attempts that only take time.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_model::{Name, Outcome, Profile, Reason, Span, Time, Verdict};
use quorate_protocol::session::{Answer, Command, WorkerSession};
use quorate_protocol::{CLAIM_LEAD, Caller, Grant, Work};

use crate::world::{Body, Execution, Host, Process, World};

/// When a worker gives up on a request.
const DEADLINE: Span = Span::seconds(2);
const DRAIN: Span = Span::seconds(30);

impl Host {
    pub(crate) fn polled(&mut self, call: u64, answer: Answer<Work>, now: Time) {
        if self.poll.take_if(|(open, _)| *open == call).is_some() {
            self.session.polled(answer, now);
        }
    }

    pub(crate) fn updated(&mut self, call: u64, answer: Answer<Vec<Grant>>, now: Time) {
        if self.update.take_if(|(open, _)| *open == call).is_some() {
            self.session.updated(answer, now);
        }
    }
}

impl World {
    /// Starts a new process under that name, killing any that has it.
    pub fn start_with(&mut self, name: &str, profile: Profile) {
        self.kill(name);
        let caller = Caller {
            worker: name.into(),
            incarnation: self.number(),
        };
        let start = if profile.node { caller.incarnation } else { 0 };
        let profile = Profile { start, ..profile };
        let session = WorkerSession::new(caller, Arc::new(profile), DRAIN);
        self.hosts.insert(
            name.into(),
            Host {
                cut_off: false,
                session,
                poll: None,
                update: None,
                granted: Vec::new(),
                processes: BTreeMap::new(),
            },
        );
    }

    /// Its attempts die with it, as the watchdog sees to.
    pub fn kill(&mut self, name: &str) {
        for process in self
            .hosts
            .remove(name)
            .into_iter()
            .flat_map(|host| host.processes.into_values())
        {
            self.executions[process.execution].ended = Some(self.time);
        }
    }

    pub fn drain(&mut self, name: &str) {
        if let Some(host) = self.hosts.get_mut(name) {
            host.poll = None;
            host.session.drain(self.time);
        }
    }

    pub fn cut_off(&mut self, name: &str, cut_off: bool) {
        self.hosts
            .get_mut(name)
            .into_iter()
            .for_each(|host| host.cut_off = cut_off);
    }

    /// Gives the time at which a host next has something to do.
    pub(crate) fn step_hosts(&mut self) -> Option<Time> {
        let mut hosts = std::mem::take(&mut self.hosts);
        let wake = hosts
            .iter_mut()
            .filter_map(|(name, host)| self.step_host(name, host))
            .min();
        hosts.retain(|_, host| !host.session.is_done());
        self.hosts = hosts;
        wake
    }

    fn step_host(&mut self, name: &Name, host: &mut Host) -> Option<Time> {
        let now = self.time;
        if let Some((call, _)) = host.poll.filter(|(_, sent)| *sent + DEADLINE <= now) {
            host.polled(call, None, now);
        }
        if let Some((call, _)) = host.update.filter(|(_, sent)| *sent + DEADLINE <= now) {
            host.updated(call, None, now);
        }
        host.session.tick(now);
        self.run_processes(name, host);
        let poll = host
            .session
            .poll(now)
            .map(|poll| (&mut host.poll, Body::Poll(poll)));
        let update = host
            .session
            .update(now)
            .map(|update| (&mut host.update, Body::Update(update)));
        for (open, body) in poll.into_iter().chain(update) {
            let call = self.number();
            *open = Some((call, now));
            if !host.cut_off {
                self.send(name, call, body);
            }
        }
        let timeouts = host
            .poll
            .iter()
            .chain(&host.update)
            .map(|(_, sent)| *sent + DEADLINE);
        timeouts
            .chain(host.processes.values().map(|process| process.ends))
            .chain(host.granted.iter().map(|(starts, _)| *starts))
            .chain(host.session.deadline())
            .min()
    }

    fn start_granted(&mut self, name: &Name, host: &mut Host) {
        let now = self.time;
        for (_, grant) in host.granted.extract_if(.., |(starts, _)| *starts <= now) {
            let (takes, verdict) = (self.behaviour)(&grant);
            host.processes.insert(
                grant.ticket,
                Process {
                    execution: self.executions.len(),
                    ends: now + takes,
                    verdict,
                },
            );
            let run = grant.inputs.and_then(|_| self.state.run(grant.ticket.run));
            let inputs = run.and_then(|(_, run)| self.state.inputs(&run).ok());
            self.executions.push(Execution {
                grant,
                worker: name.clone(),
                started: now,
                ended: None,
                completed: false,
                succeeded: false,
                inputs,
                result: None,
            });
        }
    }

    fn run_processes(&mut self, name: &Name, host: &mut Host) {
        let now = self.time;
        for command in Vec::from_iter(host.session.commands()) {
            match command {
                Command::Start(grant, _) => {
                    let wait = grant
                        .opens
                        .map_or(Span::ZERO, |opens| opens - self.now().wall);
                    host.granted.push((now + wait.min(CLAIM_LEAD), grant));
                }
                // The worst that a process can do is to ignore TERM.
                Command::End { ticket, by, .. } => {
                    if host
                        .granted
                        .extract_if(.., |(_, grant)| grant.ticket == ticket)
                        .count()
                        > 0
                    {
                        host.session.finished(ticket, None);
                    }
                    if let Some(process) = host
                        .processes
                        .get_mut(&ticket)
                        .filter(|process| by < process.ends)
                    {
                        (process.ends, process.verdict) = (by, Verdict::Lost(Reason::WorkerLost));
                    }
                }
                Command::Renew(_) | Command::Release(_) => {}
            }
            self.start_granted(name, host);
        }
        self.start_granted(name, host);
        for (ticket, process) in host
            .processes
            .extract_if(.., |_, process| process.ends <= now)
        {
            let execution = &mut self.executions[process.execution];
            (execution.ended, execution.completed) =
                (Some(now), !matches!(process.verdict, Verdict::Lost(_)));
            execution.succeeded = process.verdict == Verdict::Succeeded;
            if execution.succeeded {
                execution.result = (self.result)(&execution.grant);
            }
            let outcome = Outcome {
                verdict: process.verdict,
                code: None,
                elapsed: now - execution.started,
                tail: self.output.as_str().into(),
                output_bytes: self.output.len() as u64,
                result: execution.result.as_deref().map(Into::into),
                retry_after: self.retry_after,
            };
            host.session.finished(ticket, Some(outcome));
        }
    }
}
