//! The far end of every job. It shares the cores with what it measures, so it does the least it can.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::Runtime;

use crate::quantile;

/// The most that Linux allows by default.
pub const BACKLOG: u32 = 4096;
/// The body is what an XXL-JOB executor answers.
pub const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 12\r\n\r\n{\"code\":200}";

#[derive(Clone, Copy)]
pub struct Arrival {
    /// The job's number, or the timer's, or the shard's parameter.
    pub subject: u32,
    /// In milliseconds since the Unix epoch.
    pub due: i64,
    /// In milliseconds.
    pub late: f32,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecutorRun<'a> {
    log_id: u64,
    executor_params: &'a str,
    log_date_time: i64,
}

#[derive(Default)]
pub struct Records {
    pub arrivals: Vec<Arrival>,
    /// The ids of XXL-JOB runs that wait for their callback.
    pub unanswered: Vec<u64>,
    /// Of the calls that complete by callback, which are not among the arrivals.
    pub callback_urls: Vec<String>,
}

pub struct Receiver {
    pub address: String,
    pub records: Arc<Mutex<Records>>,
    _runtime: Runtime,
}

/// What became of some jobs that were due each second.
pub struct Deliveries {
    pub missing: usize,
    pub doubled: usize,
    pub early: usize,
    /// Sorted, in milliseconds.
    pub lateness: Vec<f64>,
    pub p99_by_second: Vec<f64>,
}

impl Receiver {
    pub fn start() -> Receiver {
        Receiver::with_backlog(BACKLOG)
    }

    pub fn with_backlog(backlog: u32) -> Receiver {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let entered = runtime.enter();
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(backlog).unwrap();
        let (address, records) = (
            listener.local_addr().unwrap().to_string(),
            Arc::<Mutex<Records>>::default(),
        );
        let shared = records.clone();
        runtime.spawn(async move {
            loop {
                if let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(serve(stream, shared.clone()));
                }
            }
        });
        drop(entered);
        Receiver {
            address,
            records,
            _runtime: runtime,
        }
    }

    /// Takes out the arrivals that were due before the window's end, and counts those within it.
    pub fn tally(&self, jobs: usize, window: Range<i64>) -> Deliveries {
        let taken: Vec<Arrival> = self
            .records
            .lock()
            .arrivals
            .extract_if(.., |arrival| arrival.due < window.end)
            .collect();
        let mut seconds =
            vec![(vec![false; jobs], Vec::new()); (window.end - window.start) as usize / 1000];
        let mut doubled = 0;
        for arrival in taken
            .iter()
            .filter(|arrival| window.contains(&arrival.due) && (arrival.subject as usize) < jobs)
        {
            let (seen, lateness) = &mut seconds[(arrival.due - window.start) as usize / 1000];
            doubled += usize::from(std::mem::replace(&mut seen[arrival.subject as usize], true));
            lateness.push(f64::from(arrival.late));
        }
        seconds
            .iter_mut()
            .for_each(|(_, lateness)| lateness.sort_unstable_by(f64::total_cmp));
        let mut lateness: Vec<f64> = seconds
            .iter()
            .flat_map(|(_, lateness)| lateness)
            .copied()
            .collect();
        lateness.sort_by(f64::total_cmp);
        Deliveries {
            missing: seconds
                .iter()
                .flat_map(|(seen, _)| seen)
                .filter(|seen| !**seen)
                .count(),
            doubled,
            early: lateness.partition_point(|late| *late < 0.0),
            p99_by_second: seconds
                .iter()
                .map(|(_, lateness)| quantile(lateness, 0.99))
                .collect(),
            lateness,
        }
    }
}

impl Deliveries {
    pub fn at(&self, share: f64) -> f64 {
        quantile(&self.lateness, share)
    }

    pub fn is_sustained(&self) -> bool {
        self.missing + self.doubled + self.early == 0 && self.at(0.99) < 1000.0
    }

    /// Missing, doubled and early.
    pub fn faults(&self) -> String {
        format!("{} / {} / {}", self.missing, self.doubled, self.early)
    }
}

async fn serve(mut stream: TcpStream, records: Arc<Mutex<Records>>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut buffer = Vec::with_capacity(2048);
    while stream.read_buf(&mut buffer).await.ok()? > 0 {
        if let Some(length) = record(&buffer, &records) {
            buffer.drain(..length);
            stream.write_all(ANSWER).await.ok()?;
        }
    }
    Some(())
}

/// Gives the length of the request, once it is whole.
fn record(bytes: &[u8], records: &Mutex<Records>) -> Option<usize> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head) = request.parse(bytes).ok()? else {
        return None;
    };
    let header = |name: &str| {
        let header = request
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(header.value).ok()
    };
    let length = head
        + header("content-length")
            .and_then(|length| length.parse().ok())
            .unwrap_or(0);
    let body = bytes.get(head..length)?;
    let arrived = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs_f64() * 1000.0;
    let mut records = records.lock();
    let (subject, due) = if request.path == Some("/run") {
        let run: ExecutorRun = serde_json::from_slice(body).ok()?;
        records.unanswered.push(run.log_id);
        (run.executor_params.parse().ok()?, run.log_date_time)
    } else if let Some(url) = header("quorate-callback") {
        records.callback_urls.push(url.into());
        return Some(length);
    } else if let Some(due) = header("quorate-scheduled-at") {
        (
            header("quorate-timer")
                .or(header("quorate-shard-param"))
                .or(header("quorate-job"))?
                .parse()
                .ok()?,
            support::millis(due),
        )
    } else {
        return Some(length);
    };
    records.arrivals.push(Arrival {
        subject,
        due,
        late: (arrived - due as f64) as f32,
    });
    Some(length)
}
