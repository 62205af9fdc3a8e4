//! What a user asks for: a trigger, an action, and the policies between them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Name, Notify, Span, Time, Value, Xxl, stable_hash};

pub const DEFAULT_NAMESPACE: &str = "default";

/// Issued in order and never reused.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct JobId(pub u64);

/// What users call a job or a calendar.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

/// A validated job with every default filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    pub key: Key,
    pub description: Option<Name>,
    pub timing: Timing,
    pub action: Arc<Action>,
    pub shards: Shards,
    pub placement: Placement,
    pub selector: BTreeMap<String, String>,
    /// The most attempts of this job that one worker runs at once.
    pub per_worker: Option<u32>,
    pub overlap: Overlap,
    pub grace: Span,
    pub missed: Missed,
    pub retries: u32,
    pub backoff: Span,
    pub timeout: Option<Span>,
    pub failover: bool,
    pub lease: Span,
    /// The most runs of this job's timers under way at once.
    pub concurrency: u32,
    /// The most attempts of this job's timers that start in a second.
    pub rate: Option<u32>,
    pub notify: Box<[Notify]>,
}

/// Everything that decides a job's due times. Changing any of it reschedules the job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timing {
    pub trigger: Trigger,
    /// An IANA name, or an offset such as `+08:00`.
    pub timezone: Name,
    /// Both bounds are inclusive.
    pub start: Option<Time>,
    pub end: Option<Time>,
    /// A calendar in the job's namespace.
    pub calendar: Option<Name>,
    pub jitter: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trigger {
    /// Runs by hand, or by timers.
    None,
    Cron {
        expression: Name,
        dialect: Dialect,
    },
    Every(Span),
    Delay(Span),
    At(Time),
    /// Jobs in the same namespace.
    After(Vec<Name>),
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Unix,
    Quartz,
    Spring,
}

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Http {
    pub url: String,
    pub method: String,
    pub headers: BTreeMap<String, Value>,
    /// Sent when the run has no payload.
    pub body: Option<String>,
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shards {
    Count(u32),
    Params(Vec<Name>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    #[default]
    Spread,
    Oldest,
    Every,
    Hash,
    LeastBusy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    #[default]
    Queue,
    Latest,
    Skip,
    Replace,
    Allow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    #[default]
    Latest,
    All,
    Skip,
}

impl Overlap {
    pub fn may_skip(self) -> bool {
        !matches!(self, Overlap::Queue | Overlap::Allow)
    }
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Key {
        Key {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: &Name) -> Key {
        Key {
            namespace: self.namespace.clone(),
            name: name.clone(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            DEFAULT_NAMESPACE => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

impl Spec {
    pub const DEFAULT_GRACE: Span = Span::seconds(30);
    pub const DEFAULT_BACKOFF: Span = Span::seconds(1);
    pub const DEFAULT_LEASE: Span = Span::seconds(10);
    pub const DEFAULT_HTTP_TIMEOUT: Span = Span::seconds(60);
    pub const DEFAULT_CONCURRENCY: u32 = 256;

    /// A job with no trigger and the default policies.
    pub fn new(key: Key, timezone: Name, action: Action) -> Spec {
        let on_executors = action.xxl().is_some();
        Spec {
            key,
            description: None,
            timing: Timing {
                trigger: Trigger::None,
                timezone,
                start: None,
                end: None,
                calendar: None,
                jitter: Span::ZERO,
            },
            timeout: matches!(action, Action::Http(_)).then_some(Spec::DEFAULT_HTTP_TIMEOUT),
            action: Arc::new(action),
            shards: Shards::Count(1),
            placement: Placement::default(),
            selector: BTreeMap::new(),
            // An executor has one thread for a job, and `/kill` ends all that it holds of it.
            per_worker: on_executors.then_some(1),
            overlap: Overlap::default(),
            grace: Spec::DEFAULT_GRACE,
            missed: Missed::default(),
            retries: 0,
            backoff: Spec::DEFAULT_BACKOFF,
            failover: false,
            lease: if on_executors {
                Xxl::DEFAULT_LEASE
            } else {
                Spec::DEFAULT_LEASE
            },
            concurrency: Spec::DEFAULT_CONCURRENCY,
            rate: None,
            notify: Box::default(),
        }
    }

    /// How long after each due time this job starts. It follows from the name, so it is stable.
    pub fn offset(&self) -> Span {
        match self.timing.jitter.0 {
            0 => Span::ZERO,
            jitter => Span(self.hash() % jitter),
        }
    }

    pub fn hash(&self) -> u64 {
        stable_hash(&[self.key.namespace.as_bytes(), self.key.name.as_bytes()])
    }

    pub fn parents(&self) -> &[Name] {
        match &self.timing.trigger {
            Trigger::After(parents) => parents,
            _ => &[],
        }
    }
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
}

impl Shards {
    pub fn count(&self) -> u32 {
        match self {
            Shards::Count(count) => *count,
            Shards::Params(params) => params.len() as u32,
        }
    }

    pub fn param(&self, index: u32) -> Option<&Name> {
        match self {
            Shards::Count(_) => None,
            Shards::Params(params) => params.get(index as usize),
        }
    }
}
