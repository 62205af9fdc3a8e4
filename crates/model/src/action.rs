//! What an attempt does: run a process, make an HTTP call, or call a handler.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::limits;
use crate::name::{JobId, Name};
use crate::secret::Value;
use crate::xxl::Xxl;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Process(Process),
    Http(Http),
    Handler(Handler),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub program: Program,
    pub env: BTreeMap<String, Value>,
    pub dir: Option<String>,
    pub user: Option<String>,
    pub stdin: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Program {
    Shell(String),
    Command(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Http {
    pub url: String,
    pub method: String,
    pub headers: BTreeMap<String, Value>,
    /// Sent when the run has no payload.
    pub body: Option<String>,
    /// The response's body is the attempt's result.
    #[serde(default)]
    pub result: bool,
    /// `None` for most jobs, which use none of them.
    #[serde(default)]
    pub options: Option<Box<HttpOptions>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpOptions {
    /// A successful answer leaves the attempt running, until the receiver calls back.
    pub callback: bool,
    /// The statuses that count as success. Empty for 2xx.
    pub success: BTreeSet<u16>,
    /// The names of the secrets with the signing keys, the CAs to trust, and the client's
    /// certificate and key.
    pub sign: Option<String>,
    pub ca: Option<String>,
    pub client_cert: Option<String>,
    pub proxy: Option<Value>,
}

/// A function inside an application, served by the workers of a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handler {
    pub group: Name,
    /// Empty for a glue job.
    pub name: Name,
    pub param: Option<String>,
    pub xxl: Option<Box<Xxl>>,
    /// It was switched off in the scheduler that it came from, so resuming its group leaves it paused.
    pub stopped: bool,
}

impl Action {
    pub fn handler(&self) -> Option<&Handler> {
        match self {
            Action::Handler(handler) => Some(handler),
            Action::Process(_) | Action::Http(_) => None,
        }
    }

    pub fn xxl(&self) -> Option<&Xxl> {
        self.handler()?.xxl.as_deref()
    }

    /// The bytes of text that it carries.
    pub fn size(&self) -> usize {
        let table = |table: &BTreeMap<String, Value>| -> usize {
            table
                .iter()
                .map(|(name, value)| name.len() + value.size())
                .sum()
        };
        let text = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        match self {
            Action::Process(process) => {
                let program = match &process.program {
                    Program::Shell(script) => script.len(),
                    Program::Command(words) => words.iter().map(|word| word.len() + 1).sum(),
                };
                program + table(&process.env) + text(&process.dir) + text(&process.stdin)
            }
            Action::Http(http) => http.url.len() + table(&http.headers) + text(&http.body),
            Action::Handler(handler) => {
                handler.name.len() + text(&handler.param) + self.xxl().map_or(0, Xxl::size)
            }
        }
    }

    /// Every secret that an attempt reads.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let options = match self {
            Action::Http(http) => http.options.as_deref(),
            Action::Process(_) | Action::Handler(_) => None,
        };
        let for_options = options.into_iter().flat_map(HttpOptions::secrets);
        self.secret_values().chain(for_options)
    }

    /// The secret of each variable or header that has one.
    pub fn secret_values(&self) -> impl Iterator<Item = &str> {
        let table = match self {
            Action::Process(process) => Some(&process.env),
            Action::Http(http) => Some(&http.headers),
            Action::Handler(_) => None,
        };
        (table.into_iter().flatten()).filter_map(|(_, value)| value.secret())
    }
}

impl Http {
    pub fn options(&self) -> &HttpOptions {
        static NONE: HttpOptions = HttpOptions {
            callback: false,
            success: BTreeSet::new(),
            sign: None,
            ca: None,
            client_cert: None,
            proxy: None,
        };
        self.options.as_deref().unwrap_or(&NONE)
    }
}

impl HttpOptions {
    pub fn is_success(&self, status: u16) -> bool {
        match self.success.is_empty() {
            true => (200..300).contains(&status),
            false => self.success.contains(&status),
        }
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        let named = [&self.sign, &self.ca, &self.client_cert].map(Option::as_deref);
        (named.into_iter().flatten()).chain(self.proxy.as_ref().and_then(Value::secret))
    }
}

impl Handler {
    /// A job that states no `jobId` gets one above all that can be stated.
    pub fn xxl_id(&self, job: JobId) -> u32 {
        let spare = u64::from(i32::MAX as u32 - limits::XXL_ID);
        let stated = self.xxl.as_ref().and_then(|xxl| xxl.id);
        stated.unwrap_or(limits::XXL_ID + 1 + (job.0 % spare) as u32)
    }

    /// The first job for which [`Handler::xxl_id`] would make that id.
    pub fn job_of_xxl_id(id: u32) -> Option<JobId> {
        Some(JobId(id.checked_sub(limits::XXL_ID + 1)?.into()))
    }
}
