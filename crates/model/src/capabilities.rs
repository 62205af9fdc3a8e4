//! What an action needs, and what a worker can do.
//!
//! The engine and the planner ask these questions, and never look at which kind of action or worker
//! they have. So a new kind of either is taught to them here, and the matches below do not compile
//! until it has been.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::action::{Action, Handler};
use crate::job::{Missed, Overlap, Placement, Shards, Spec, Timing, Trigger};
use crate::name::{DEFAULT_NAMESPACE, JobId, Key, Name};
use crate::round::When;
use crate::time::Span;
use crate::worker::{Profile, SlotKind};
use crate::xxl::{Route, Xxl};

/// All of an action that decides which workers can run it. Actions with equal requirements share a
/// pool of workers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Requirements {
    Shell,
    Node,
    Handler {
        group: Name,
        name: Name,
    },
    /// An empty list of addresses admits every executor of the group.
    Executor {
        group: Name,
        addresses: Vec<Name>,
    },
}

/// An action's own way of choosing a worker, which takes the place of its job's `placement`.
#[derive(Clone, Copy)]
pub struct Routing {
    pub route: Route,
    /// What the routes that hash take for the job.
    pub key: u32,
}

impl Action {
    pub fn requirements(&self) -> Requirements {
        match self {
            Action::Process(_) => Requirements::Shell,
            Action::Http(_) => Requirements::Node,
            Action::Handler(Handler {
                group, name, xxl, ..
            }) => match xxl {
                None => Requirements::Handler {
                    group: group.clone(),
                    name: name.clone(),
                },
                Some(xxl) => Requirements::Executor {
                    group: group.clone(),
                    addresses: xxl.addresses.clone(),
                },
            },
        }
    }

    pub fn routing(&self, job: JobId) -> Option<Routing> {
        Some(Routing {
            route: self.xxl()?.route?,
            key: self.handler()?.xxl_id(job),
        })
    }

    /// Whether a scheduled run's first attempt may be claimed just before its time. Only for an HTTP
    /// call is the commit most of its lateness, and only nodes make those, whose workers know to wait.
    /// With a callback the time in doubt would cost more, since it then lasts until the `timeout`.
    pub fn may_be_claimed_early(&self) -> bool {
        match self {
            Action::Http(http) => !http.options().callback,
            Action::Process(_) | Action::Handler(_) => false,
        }
    }

    /// Whether a due time may start beside an earlier attempt whose worker is down. Ending an HTTP call
    /// does not end its receiver's work, so waiting until it has surely been ended would prove nothing.
    pub fn outruns_silent_attempts(&self) -> bool {
        match self {
            Action::Http(_) => true,
            Action::Process(_) | Action::Handler(_) => false,
        }
    }

    /// Whether its worker only hands the work over, and the receiver says later how it ended.
    pub fn completes_by_callback(&self) -> bool {
        match self {
            Action::Http(http) => http.options().callback,
            Action::Process(_) | Action::Handler(_) => false,
        }
    }

    pub fn slot_kind(&self) -> SlotKind {
        match self {
            Action::Http(_) => SlotKind::Call,
            Action::Process(_) | Action::Handler(_) => SlotKind::Other,
        }
    }

    /// What it calls, and so hangs with: a host and port, or a handler's name.
    pub fn destination(&self) -> Option<&str> {
        match self {
            Action::Http(http) => {
                let authority = http
                    .url
                    .split_once("://")?
                    .1
                    .split(['/', '?', '#'])
                    .next()?;
                authority.rsplit('@').next()
            }
            Action::Handler(handler) => Some(&handler.name),
            Action::Process(_) => None,
        }
    }

    /// What a worker of the handler's group lacks if it cannot run it, where that is not just the
    /// handler's name. It completes the sentence "no worker of the group is …".
    pub fn required_worker(&self) -> Option<&'static str> {
        self.xxl().map(|_| "an XXL-JOB executor that it may use")
    }

    pub(crate) fn default_timeout(&self) -> Option<Span> {
        match self {
            Action::Http(http) if http.options().callback => Some(Spec::DEFAULT_CALLBACK_TIMEOUT),
            Action::Http(_) => Some(Spec::DEFAULT_HTTP_TIMEOUT),
            Action::Process(_) | Action::Handler(_) => None,
        }
    }

    /// An executor has one thread for a job, and `/kill` ends all that it holds of it.
    pub(crate) fn default_per_worker(&self) -> Option<u32> {
        self.xxl().map(|_| 1)
    }

    /// XXL-JOB queues runs on the executor, where none is ever too late, and its jobs count on that.
    pub fn queues_past_grace(&self) -> bool {
        self.xxl().is_some()
    }

    pub(crate) fn default_lease(&self) -> Span {
        self.xxl()
            .map_or(Spec::DEFAULT_LEASE, |_| Xxl::DEFAULT_LEASE)
    }
}

impl Spec {
    /// A job with no trigger and the default policies for its action.
    pub fn new(key: Key, timezone: Name, action: Action) -> Spec {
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
            shards: Shards::Count(1),
            placement: Placement::default(),
            selector: BTreeMap::new(),
            per_worker: action.default_per_worker(),
            overlap: Overlap::default(),
            grace: Spec::DEFAULT_GRACE,
            missed: Missed::default(),
            retries: 0,
            backoff: Spec::DEFAULT_BACKOFF,
            timeout: action.default_timeout(),
            failover: false,
            lease: action.default_lease(),
            concurrency: Spec::DEFAULT_CONCURRENCY,
            rate: None,
            notify: Box::default(),
            when: When::default(),
            shards_from: None,
            pool: None,
            metrics: false,
            action: Arc::new(action),
        }
    }

    /// Why an application's token may not manage this job, as a clause that follows the job's name.
    pub fn why_admin_only(&self) -> Option<&'static str> {
        match &*self.action {
            Action::Process(_) | Action::Http(_) => Some("which is not a handler job"),
            Action::Handler(handler) => match handler.xxl.as_deref()? {
                // Glue is code, and fixed addresses have the leader call hosts of the writer's choosing.
                xxl if xxl.glue.is_some() || !xxl.addresses.is_empty() => {
                    Some("which has glue or fixed addresses")
                }
                _ if self.is_in_default_namespace() => None,
                _ => Some("since executors belong to the default namespace"),
            },
        }
    }

    fn is_in_default_namespace(&self) -> bool {
        *self.key.namespace == *DEFAULT_NAMESPACE
    }
}

impl Profile {
    pub fn can_run(&self, spec: &Spec) -> bool {
        let has_label = |(label, value)| self.labels.get::<String>(label) == Some(value);
        self.can_do_action(spec)
            && (self.namespace.as_ref()).is_none_or(|only| *only == spec.key.namespace)
            && spec.selector.iter().all(has_label)
    }

    fn can_do_action(&self, spec: &Spec) -> bool {
        match &*spec.action {
            Action::Process(_) => self.shell,
            Action::Http(_) => self.node,
            Action::Handler(handler) => {
                // Executors belong to the default namespace. Only an admin lends them to another.
                let in_reach = self.executor.is_none()
                    || handler.xxl.is_some()
                    || spec.is_in_default_namespace();
                in_reach && self.group.as_ref() == Some(&handler.group) && self.has_handler(handler)
            }
        }
    }

    pub fn has_handler(&self, handler: &Handler) -> bool {
        match (&self.executor, &handler.xxl) {
            // An executor does not say which handlers it has, so it is taken to have them all.
            (Some(address), xxl) => xxl.as_ref().is_none_or(|xxl| xxl.admits(address)),
            (None, xxl) => xxl.is_none() && self.handlers.contains(&handler.name),
        }
    }

    /// Where the leader calls it. Most workers have no address, since they dial the cluster.
    pub fn address(&self) -> Option<&Name> {
        self.executor.as_ref()
    }

    /// A node speaks the worker protocol for it, so it does not outlive its cluster.
    pub fn is_driven_by_a_node(&self) -> bool {
        self.node || self.executor.is_some()
    }

    /// A process that drains is on its way out. But an executor that has said farewell may register
    /// again, and keeps its incarnation when it does.
    pub fn may_stop_draining(&self) -> bool {
        self.executor.is_some()
    }

    /// Whether this process began before that one, on the same folder.
    pub fn precedes(&self, later: &Profile) -> bool {
        self.folder == later.folder && self.start < later.start
    }

    /// Whether this process began after that one had ended. A poll that was long on its way may be
    /// from an earlier start than the one that is known.
    pub fn succeeds(&self, earlier: &Profile) -> bool {
        self.folder == earlier.folder && self.start >= earlier.start
    }
}
