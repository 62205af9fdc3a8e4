//! XXL-JOB executors against real nodes. The executors here are mocks on loopback;
//! `scripts/check xxl` runs the published ones.

mod admin;
mod executor;
mod faults;
mod import;
mod protocol;
mod routes;

use std::ops::{Deref, DerefMut};

use executor::{Executor, Version};
use support::{Cluster, Port, Value, eventually, json};

const TOKEN: &str = "the token of these tests";

/// A cluster whose nodes all serve executors.
struct Admin {
    cluster: Cluster,
    ports: Vec<Port>,
}

impl Admin {
    fn start(size: usize) -> Admin {
        Admin::start_with(size, "")
    }

    /// With more lines under `[xxl]`.
    fn start_with(size: usize, settings: &str) -> Admin {
        let ports = Vec::from_iter((0..size).map(|_| Port::reserve()));
        let mut cluster = Cluster::prepare(size, |index| {
            let listen = ports[index].address();
            format!("[xxl]\nlisten = '{listen}'\ntoken_file = 'xxl.token'\n{settings}")
        });
        cluster.write("xxl.token", format!("{TOKEN}\r\n"));
        cluster.start_all();
        Admin { cluster, ports }
    }

    fn url(&self, node: usize) -> String {
        format!("http://{}", self.ports[node].address())
    }

    /// Registered under this app name, and up.
    fn executor(&self, app: &str) -> Executor {
        let executor = Executor::start(app, Version::V2_4, self.url(0));
        executor.register();
        executor
    }

    fn trigger(&self, job: &str) -> String {
        let run = self
            .any()
            .post(&format!("/v1/jobs/{job}/trigger"), json!({}));
        run.ok()["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn ended(&self, id: &str) -> Value {
        eventually("the run ends", || {
            let run = self.any().get(&format!("/v1/runs/{id}")).success()?;
            match run["state"].as_str() {
                Some("pending" | "running") => Err(run.to_string()),
                _ => Ok(run),
            }
        })
    }

    #[track_caller]
    fn run(&self, job: &str) -> Value {
        self.ended(&self.trigger(job))
    }

    #[track_caller]
    fn wait_until(&self, executor: &Executor, state: &str) {
        eventually(&format!("the executor is {state}"), || {
            let workers = self.any().get("/v1/workers").json;
            let mut items = workers["items"].as_array().into_iter().flatten();
            items.any(|item| item["name"] == executor.name() && item["state"] == state)
        });
    }
}

impl Deref for Admin {
    type Target = Cluster;
    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Admin {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

/// A job of the group `app`. The mock's handlers are `ok`, `fail`, `wait`, `forget` and `drop`.
fn job(name: &str, handler: &str, lines: &str) -> String {
    format!(
        "[[job]]\nname = '{name}'\nhandler = {{ group = 'app', name = '{handler}' }}\n{lines}\n"
    )
}

/// The state and the reason of a run.
fn verdict(run: &Value) -> (&str, &str) {
    let word = |key: &str| run[key].as_str().unwrap_or_default();
    (word("state"), word("reason"))
}

fn attempt(run: &Value) -> &Value {
    &run["shards"][0]["attempts"][0]
}
