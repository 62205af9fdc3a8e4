//! Plays an XXL-JOB executor: the receiver takes the runs, and this registers it and calls back.

use std::sync::Arc;
use std::time::Duration;

use support::{Value, json};

use crate::receiver::Receiver;

pub const APP: &str = "bench";

/// It stops when it is dropped.
pub struct Executor {
    _lives: Arc<()>,
}

impl Executor {
    /// Registers now and then, and reports each run as a success, in batches.
    pub fn start(admins: Vec<String>, secret: String, receiver: &Receiver) -> Executor {
        let (address, records) = (receiver.address.clone(), receiver.records.clone());
        let tell = move |what: &str, body: Value| {
            let headers = [("XXL-JOB-ACCESS-TOKEN", &*secret)];
            admins.iter().any(|admin| {
                let url = format!("{admin}/xxl-job-admin/api/{what}");
                support::call("POST", &url, &headers, Some(&body)).json["code"] == 200
            })
        };
        let lives = Arc::new(());
        let alive = Arc::downgrade(&lives);
        std::thread::spawn(move || {
            for round in (0..).take_while(|_| alive.strong_count() > 0) {
                if round % 50 == 0 {
                    let value = format!("http://{address}/");
                    tell(
                        "registry",
                        json!({ "registryGroup": "EXECUTOR", "registryKey": APP, "registryValue": value }),
                    );
                }
                let runs = std::mem::take(&mut records.lock().unanswered);
                let result =
                    |id| json!({ "logId": id, "logDateTim": support::now(), "handleCode": 200 });
                for batch in runs.chunks(1000) {
                    tell("callback", batch.iter().map(result).collect());
                }
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        Executor { _lives: lives }
    }
}
