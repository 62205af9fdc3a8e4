//! Three Quorate nodes with default settings.

use std::ops::Range;

use support::{Cluster, Port, Value, eventually, json};

use crate::executor::{APP, Executor};
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;

pub struct Quorate {
    pub cluster: Cluster,
    pub url: String,
    /// Set if its jobs go to an XXL-JOB executor, with the ports at which that calls the nodes.
    executor: Option<(Executor, [Port; 3])>,
}

impl Quorate {
    pub fn start(receiver: &Receiver) -> Quorate {
        Quorate::on(Cluster::start(3), receiver)
    }

    pub fn on(cluster: Cluster, receiver: &Receiver) -> Quorate {
        Quorate {
            cluster,
            url: format!("http://{}/", receiver.address),
            executor: None,
        }
    }

    pub fn with_executor(receiver: &Receiver) -> Quorate {
        const SECRET: &str = "the-secret-of-the-executor";
        let ports = [(); 3].map(|()| Port::reserve());
        let mut cluster = Cluster::prepare(3, |node| {
            format!(
                "[xxl]\nlisten = '{}'\ntoken_file = 'xxl.token'",
                ports[node].address()
            )
        });
        cluster.write("xxl.token", SECRET);
        cluster.start_all();
        let admins = ports
            .iter()
            .map(|port| format!("http://{}", port.address()));
        let executor = Executor::start(admins.collect(), SECRET.into(), receiver);
        Quorate {
            executor: Some((executor, ports)),
            ..Quorate::on(cluster, receiver)
        }
    }

    /// Through a follower, which is the longer way.
    pub fn post(&self, path: &str, body: Value) {
        let node = match self.cluster.live().count() {
            1 => self.cluster.any(),
            _ => &self.cluster[self.cluster.follower()],
        };
        eventually("the call succeeds", || {
            node.post(path, body.clone()).success()
        });
    }

    /// Jobs named by their numbers, which is how the receiver knows them.
    pub fn put_jobs(&self, numbers: Range<usize>, cron: impl Fn(usize) -> String) {
        for first in numbers.clone().step_by(5000) {
            let job = |number: usize| {
                let (name, cron) = (number.to_string(), cron(number));
                match self.executor {
                    Some(_) => {
                        json!({ "name": name, "cron": cron, "handler": { "group": APP, "name": "empty", "param": name }, "xxl": {} })
                    }
                    None => json!({ "name": name, "cron": cron, "http": { "url": self.url } }),
                }
            };
            self.post(
                "/v1/jobs",
                (first..numbers.end.min(first + 5000)).map(job).collect(),
            );
        }
    }
}

impl Scheduler for Quorate {
    fn name(&self) -> &'static str {
        "Quorate"
    }

    fn add_jobs(&mut self, numbers: Range<usize>) {
        self.put_jobs(numbers, |_| "* * * * * *".into());
    }

    fn pids(&self) -> Vec<u32> {
        self.cluster.live().map(|node| node.pid()).collect()
    }

    fn leader(&self) -> usize {
        self.cluster.leader()
    }

    fn kill(&mut self, node: usize) {
        self.cluster[node].kill();
    }

    fn revive(&mut self, _: usize) {
        self.cluster.start_all();
    }
}
