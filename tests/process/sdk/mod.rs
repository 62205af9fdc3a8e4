//! What is the Rust SDK's own. `sdk/conformance` holds what all kinds of worker must do alike.

mod client;
mod install;
mod worker;

use quorate_sdk::api::Run;
use quorate_sdk::{Client, Config, Job, Trigger, Worker};
use support::{Cluster, eventually, json};
use tokio::runtime::{Builder, Runtime};

/// A node, and an application's runtime of one thread.
struct App {
    cluster: Cluster,
    runtime: Runtime,
    config: Config,
    client: Client,
}

impl App {
    fn start() -> App {
        let cluster = Cluster::start(1);
        let token = json!({"name": "billing", "role": "app"});
        let token = cluster.any().post("/v1/tokens", token).ok();
        let config = Config {
            servers: vec![cluster.any().url.clone()],
            token: token["token"].as_str().map(String::from),
            namespace: Some("default".into()),
            ca_file: None,
        };
        let mut builder = Builder::new_multi_thread();
        App {
            runtime: builder.worker_threads(1).enable_all().build().unwrap(),
            client: Client::new(config.clone()).unwrap(),
            cluster,
            config,
        }
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    fn worker(&self) -> Worker {
        Worker::new("billing").config(self.config.clone())
    }

    fn trigger(&self, job: &str) -> String {
        let run = self.wait(self.client.trigger(job, Trigger::default()));
        run.unwrap().id
    }

    /// This does not use the application's runtime, which a test may have blocked.
    fn run(&self, id: &str) -> Run {
        serde_json::from_value(self.cluster.any().get(&format!("/v1/runs/{id}")).ok()).unwrap()
    }

    fn finished(&self, id: &str) -> Run {
        eventually("the run ends", || {
            Some(self.run(id)).filter(|run| run.state.has_ended())
        })
    }
}

fn handler_job(name: &str) -> Job {
    Job::new(name).handler("billing", name)
}
