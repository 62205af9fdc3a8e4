//! Injects one or two faults at a time, and heals them.

use std::thread::sleep;

use anyhow::{Context, Result, ensure};
use checker::Fault;
use nix::sys::signal::Signal;
use quorate::server::cluster::wall_clock;
use quorate_api::wire::{self, NodeRole};
use quorate_model::{Name, Span, Time};

use crate::api::Api;
use crate::damage::damage;
use crate::hosts::Host;
use crate::kinds::Kind;
use crate::moments::wait_for_worst_moment;
use crate::network::{Filter, SlowWire};
use crate::system::wait_until;
use crate::trial::RECOVERY_LIMIT;
use crate::{Plan, Random};

const FULL: &str = "No space left";
const DAMAGED: &str = "is damaged";
const REMOVED: &str = "was removed";

pub struct Nemesis<'a> {
    pub plan: &'a Plan,
    pub api: &'a Api,
    /// The founders, the spare, the remote worker and the application.
    pub hosts: Vec<Host>,
    /// Draws the rounds alone, so that a seed gives the same ones however they turn out.
    pub schedule: Random,
    pub faults: Vec<Fault>,
    pub exits: Vec<String>,
}

/// A fault that is in force.
struct ActiveFault {
    kind: Kind,
    victims: Vec<usize>,
    filter: Filter,
    wire: Option<SlowWire>,
    record: Fault,
}

impl Nemesis<'_> {
    pub fn founders(&self) -> Vec<usize> {
        (0..self.plan.nodes).collect()
    }

    fn spare(&self) -> usize {
        self.plan.nodes
    }

    pub fn worker(&self) -> usize {
        self.plan.nodes + 1
    }

    fn application(&self) -> usize {
        self.plan.nodes + 2
    }

    pub fn names(&self) -> Vec<Name> {
        self.hosts
            .iter()
            .map(|host| Name::from(&*host.name))
            .collect()
    }

    pub fn url(&self, node: usize) -> &str {
        self.hosts[node].url.as_deref().unwrap_or_default()
    }

    /// Starts all but the spare, and waits until the cluster is whole.
    pub fn restore(&mut self) -> Result<()> {
        for host in self
            .founders()
            .into_iter()
            .chain([self.worker(), self.application()])
        {
            self.revive(host)?;
        }
        self.await_voters(self.plan.nodes)
    }

    pub fn revive(&mut self, host: usize) -> Result<()> {
        self.exits.extend(self.hosts[host].unexpected_exit());
        self.hosts[host].start()
    }

    /// Until each of the first `count` nodes sees them all as voters that have caught up, and no other,
    /// and sees their workers, the remote worker and the application up.
    fn await_voters(&mut self, count: usize) -> Result<()> {
        let ready = |node: &wire::Node| node.role == NodeRole::Voter && node.reachable;
        let is_up = |worker: &&wire::Worker| worker.down_since.is_none();
        let whole = |node| {
            let view = self.api.get::<wire::Cluster>(self.url(node), "cluster");
            let serves = || {
                self.api
                    .get::<wire::Page<wire::Worker>>(self.url(node), "workers")
            };
            view.is_some_and(|view| view.nodes.len() == count && view.nodes.iter().all(ready))
                && serves()
                    .is_some_and(|workers| workers.items.iter().filter(is_up).count() >= count + 2)
        };
        let formed = wait_until(RECOVERY_LIMIT, Span(200), || (0..count).all(whole));
        (self.exits).extend(self.hosts.iter_mut().filter_map(Host::unexpected_exit));
        ensure!(formed, "the cluster was not whole after {RECOVERY_LIMIT}");
        Ok(())
    }

    /// Goes through all kinds of fault in a random order, again and again.
    pub fn run_until(&mut self, until: Time) -> Result<()> {
        if self.plan.faults.is_empty() {
            sleep((until - wall_clock()).duration());
            return Ok(());
        }
        let mut deck = Vec::new();
        while wall_clock() < until {
            let mut kinds = Vec::<Kind>::new();
            for _ in 0..self.schedule.pick(&[1, 2, 2]) {
                if deck.is_empty() {
                    deck = self.plan.faults.clone();
                }
                let place = self.schedule.below(deck.len() as u64) as usize;
                let (kind, both) = (deck[place], deck[place].removes_a_member());
                if (kinds.iter()).all(|other| *other != kind && !(both && other.removes_a_member()))
                {
                    kinds.push(deck.swap_remove(place));
                }
            }
            // One that costs a member needs a quorum to begin and to end.
            kinds.sort_by_key(|kind| !kind.removes_a_member());
            let mut random = Random(self.schedule.below(u64::MAX));
            self.round(&kinds, &mut random)?;
        }
        Ok(())
    }

    fn round(&mut self, kinds: &[Kind], random: &mut Random) -> Result<()> {
        let (leader, mut active) = (self.leader(), Vec::new());
        for &kind in kinds {
            active.push(self.begin_fault(kind, leader, random)?);
            sleep(random.span(Span(1000)).duration());
        }
        // Some outlast a lease, and some end before an election does.
        let longest = Span::seconds(random.pick(&[1, 4, 9]));
        sleep((Span(longest.0 / 2) + random.span(Span(longest.0 / 2))).duration());
        let earlier = self.faults.len();
        while let Some(mut fault) = active.pop() {
            let healed = self.heal(&mut fault);
            fault.record.to = wall_clock();
            self.faults.push(fault.record);
            healed?;
        }
        self.restore()?;
        // A node that was started again, or that has to catch up, is not back before now.
        for fault in &mut self.faults[earlier..] {
            fault.to = wall_clock();
        }
        sleep((Span(500) + random.span(Span(1000))).duration());
        Ok(())
    }

    fn leader(&self) -> usize {
        let view = self.api.get::<wire::Cluster>(self.url(0), "cluster");
        let name = view.and_then(|view| view.leader);
        let leads = |host: &Host| Some(&host.name) == name.as_ref();
        self.hosts.iter().position(leads).unwrap_or(0)
    }

    fn begin_fault(
        &mut self,
        kind: Kind,
        leader: usize,
        random: &mut Random,
    ) -> Result<ActiveFault> {
        let founders = self.founders();
        let any = random.pick(&founders);
        let node = random.pick(&[leader, any]);
        let victims = match kind {
            Kind::KillLeader => vec![leader],
            // A frozen handler goes on for a moment when it wakes, which P4 does not cover.
            Kind::Kill | Kind::Partition if random.chance(15) => vec![self.application()],
            Kind::Kill | Kind::Freeze | Kind::Partition if random.chance(20) => vec![self.worker()],
            Kind::Kill => vec![any],
            Kind::KillAll | Kind::Rolling => founders,
            Kind::Power if random.chance(60) => founders,
            Kind::Partition | Kind::Bridge => {
                let ring = founders.into_iter().cycle().skip(node);
                ring.take(self.plan.nodes / 2).collect()
            }
            Kind::Members if random.chance(50) => vec![self.spare()],
            _ => vec![node],
        };
        let moment = match kind {
            Kind::Kill | Kind::KillLeader | Kind::KillAll | Kind::Freeze | Kind::Power => {
                wait_for_worst_moment(&self.hosts[victims[0]], random)
            }
            _ => "",
        };
        let names: Vec<&str> = victims.iter().map(|n| &*self.hosts[*n].name).collect();
        // The remote worker and the application may be calling through any node.
        let callers = [self.worker(), self.application()].into_iter();
        let struck =
            (victims.iter().copied()).chain(callers.filter(|_| victims[0] <= self.spare()));
        let mut fault = ActiveFault {
            kind,
            filter: Filter::named(&format!("fault-{kind}")),
            wire: None,
            record: Fault {
                kind: kind.to_string(),
                detail: names.join(" ") + moment,
                from: wall_clock(),
                to: Time::MAX,
                struck: struck
                    .map(|host| Name::from(&*self.hosts[host].name))
                    .collect(),
                // Who else led while it lasted is known only afterwards.
                quorum: victims.contains(&leader),
                skew: 0,
            },
            victims,
        };
        let how = self.inject(&mut fault, random)?;
        if !how.is_empty() {
            fault.record.detail += &format!(", {how}");
        }
        Ok(fault)
    }

    /// Says what it did, where the kind leaves a choice.
    fn inject(&mut self, fault: &mut ActiveFault, random: &mut Random) -> Result<String> {
        let (victims, first) = (&fault.victims, fault.victims[0]);
        let mut others: Vec<usize> = (0..self.hosts.len()).collect();
        others.retain(|host| !victims.contains(host));
        (self.exits).extend(self.hosts.iter_mut().filter_map(Host::unexpected_exit));
        match fault.kind {
            Kind::Kill | Kind::KillLeader | Kind::KillAll | Kind::Power => {
                // All at one instant, before the first is waited for.
                (victims.iter()).for_each(|victim| self.hosts[*victim].signal(Signal::SIGKILL));
                for &victim in victims {
                    let host = &mut self.hosts[victim];
                    host.kill();
                    if let (Kind::Power, Some(disk)) = (fault.kind, &host.disk) {
                        disk.lose_power()?;
                    }
                }
            }
            Kind::Freeze => self.hosts[first].signal(Signal::SIGSTOP),
            Kind::Partition => fault.filter.drop_both_ways(victims, &others, 100)?,
            Kind::Bridge => {
                let bridge = &self.hosts[others.remove(0)].name;
                fault.filter.drop_both_ways(victims, &others, 100)?;
                return Ok(format!("joined to the rest only by {bridge}"));
            }
            Kind::OneWay if random.chance(50) => {
                fault.filter.drop(victims, &others, 100)?;
                return Ok("unheard".into());
            }
            Kind::OneWay => {
                fault.filter.drop(&others, victims, 100)?;
                return Ok("deaf".into());
            }
            Kind::Flap => {
                for _ in 0..6 {
                    fault.filter.drop_both_ways(victims, &others, 100)?;
                    sleep(random.span(Span(800)).duration());
                    fault.filter.lift()?;
                    sleep(random.span(Span(400)).duration());
                }
            }
            Kind::Delay => {
                let delay = random.pick(&[20, 80, 250]);
                fault.wire = Some(SlowWire::lay(first, delay)?);
                return Ok(format!("{delay}ms each way"));
            }
            Kind::Loss => {
                let percent = random.pick(&[5, 20, 40]);
                fault.filter.drop_both_ways(victims, &others, percent)?;
                return Ok(format!("{percent}%"));
            }
            Kind::Clock => {
                let size = random.pick(&[200, 800, 5000, 3_600_000]);
                let ahead = random.pick(&[size, -size]);
                self.hosts[first].set_clock(ahead)?;
                // A clock that is further off must not be believed at all.
                fault.record.skew = if size < 1000 { ahead } else { 0 };
                return Ok(format!("{ahead:+}ms"));
            }
            Kind::FullDisk => {
                let (host, left) = (&mut self.hosts[first], random.pick(&[0, 64, 4096]));
                host.excuses.push(FULL);
                host.disk.as_ref().context("no disk")?.fill(left << 10)?;
                return Ok(format!("{left} KiB left"));
            }
            Kind::Wipe => {
                self.hosts[first].wipe()?;
                self.hosts[first].start()?;
            }
            Kind::Damage => {
                let host = &mut self.hosts[first];
                host.kill();
                host.excuses.push(DAMAGED);
                let how = damage(&host.data(), random)?;
                host.start()?;
                return Ok(how);
            }
            Kind::Members if first == self.spare() => {
                self.hosts[first].start()?;
                return Ok("added, then removed".into());
            }
            Kind::Members => {
                self.hosts[first].excuses.push(REMOVED);
                self.remove(first, others[0])?;
                return Ok("removed, then added".into());
            }
            Kind::Rolling => {
                for &victim in victims {
                    self.hosts[victim].terminate();
                    self.hosts[victim].start()?;
                    sleep(random.span(Span(1000)).duration());
                }
            }
        }
        Ok(String::new())
    }

    fn remove(&self, node: usize, through: usize) -> Result<()> {
        let path = format!("cluster/nodes/{}", self.hosts[node].name);
        let removed = || self.api.delete(self.url(through), &path);
        ensure!(
            wait_until(RECOVERY_LIMIT, Span(200), removed),
            "{path} stayed"
        );
        Ok(())
    }

    fn heal(&mut self, fault: &mut ActiveFault) -> Result<()> {
        fault.filter.lift()?;
        fault.wire.iter_mut().try_for_each(SlowWire::lift)?;
        let (first, spare) = (fault.victims[0], self.spare());
        let host = &mut self.hosts[first];
        match fault.kind {
            Kind::Freeze => host.signal(Signal::SIGCONT),
            Kind::Clock => {
                host.set_clock(0)?;
                sleep(Span(2100).duration());
            }
            Kind::FullDisk => {
                host.disk.as_ref().context("no disk")?.free_space()?;
                // It may be on its way out.
                if !host.await_exit(Span::seconds(1)) && host.is_stopping() {
                    host.await_exit(Span::seconds(10));
                }
                self.exits.extend(host.unexpected_exit());
                host.excuses.retain(|excuse| *excuse != FULL);
            }
            Kind::Members if first == spare => self.retire_spare()?,
            // As its message advises. Damage that it has not met yet may still be there.
            Kind::Damage | Kind::Members => {
                if let (Kind::Damage, Some(url)) = (fault.kind, &host.url) {
                    // The store is checked as it is read, and a digest reads every row.
                    self.api.get::<wire::Digest>(url, "cluster/digest");
                    if host.await_exit(Span(300)) {
                        fault.record.detail += ", and it stopped";
                    }
                }
                self.exits.extend(host.unexpected_exit());
                host.wipe()?;
                host.excuses.clear();
            }
            _ => {}
        }
        let mut down = fault.victims.iter().filter(|victim| **victim != spare);
        down.try_for_each(|victim| self.revive(*victim))
    }

    fn retire_spare(&mut self) -> Result<()> {
        let spare = self.spare();
        self.await_voters(spare + 1)?;
        self.hosts[spare].terminate();
        self.remove(spare, 0)?;
        // Its worker is known until the cluster has missed it, if its last word was lost.
        let path = format!("workers/{}", self.hosts[spare].name);
        if !wait_until(Span::seconds(5), Span(200), || {
            self.api.delete(self.url(0), &path)
        }) {
            // It may hold a shard for an hour, which only a new process of its name calls off.
            self.hosts[spare].wipe()?;
            self.hosts[spare].start()?;
            return self.retire_spare();
        }
        self.hosts[spare].wipe()
    }
}
