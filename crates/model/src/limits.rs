//! Every bound in one place. `docs/reference/limits.md` states the ones that users can meet.

use crate::time::Span;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// Requests.

pub const REQUEST_BYTES: usize = 8 * MIB;
pub const JOBS_PER_REQUEST: usize = 20_000;
pub const TIMERS_PER_REQUEST: usize = 10_000;
/// Items and fields of a body, and the lists and tables among them. They are counted before parsing.
pub const VALUES_PER_REQUEST: usize = 1_000_000;
pub const CONTAINERS_PER_REQUEST: usize = 200_000;
/// Of all a request's calendars, with their ranges written out.
pub const DAYS_PER_REQUEST: usize = 1_000_000;
/// Of a file for `quorate apply`, which sends a large one in parts.
pub const JOB_FILE_BYTES: usize = 1024 * MIB;
/// Of one table of a job file: words, signs, spaces and line breaks.
pub const TABLE_TOKENS: usize = 2_000_000;
/// Reading a job file stops after this many errors.
pub const FILE_ERRORS: usize = 50;
pub const PAGE_DEFAULT: usize = 100;
pub const PAGE_MOST: usize = 1000;
/// A page of large items ends early, at about this size.
pub const PAGE_BYTES: u64 = 16 * MIB as u64;
/// A page ends early, even if it is empty, once it has read this many items that it does not list.
pub const PAGE_SCAN: usize = 20_000;
/// Of a request's line and headers together.
pub const HEADER_BYTES: usize = 64 * KIB;
/// For a TLS handshake, for a request's headers, and for an idle connection's next request.
pub const HEADER_WAIT: Span = Span::seconds(30);
/// For a request's body to arrive, and for a client to take more of an answer.
pub const BODY_WAIT: Span = Span::seconds(60);
/// Open at once to one node's API. More wait until one closes.
pub const CONNECTIONS: usize = 20_000;
pub const TOKENS: usize = 10_000;

// What one node's API holds at once, shared among tokens.

/// Of requests' bodies, and as much again of workers' polls and updates. One token gets half.
pub const BODIES_BYTES: usize = 64 * MIB;
/// Of answers that their clients have yet to take. One token gets half.
pub const ANSWERS_BYTES: usize = 128 * MIB;
/// A body or an answer of up to this size is always served, since `CONNECTIONS` bounds their number.
pub const UNCOUNTED_BYTES: usize = 8 * KIB;
/// A body or an answer that has not moved for this long is dropped if its room is needed.
pub const STALL: Span = Span::seconds(2);
pub const EVENT_STREAMS: usize = 2000;
/// Each may hold `OUTPUT_CHUNK_BYTES`.
pub const LOG_STREAMS: usize = 200;
/// That compute answers and check writes. A host with more than eight cores has one for every two.
pub const LEAST_API_THREADS: usize = 4;
/// That wait for those threads, or are on them.
pub const READS_PER_TOKEN: usize = 1000;

// The console.

/// From signing in to having to sign in again.
pub const SESSION: Span = Span::days(7);
/// Remembered for one token. A further one also ends that token's sessions that are older than all these.
pub const SIGN_OUTS: usize = 256;
/// From being sent to the sign-in provider to coming back.
pub const SIGN_IN_WAIT: Span = Span::seconds(600);
/// The codes that one node sends to the provider. Anyone can make it send one.
pub const SIGN_IN_PACE: (u64, Span) = (50, Span(100));
/// For all the calls to the provider that one request makes.
pub const PROVIDER_WAIT: Span = Span::seconds(10);
pub const PROVIDER_ANSWER_BYTES: usize = 256 * KIB;
/// Of a call that needs no token.
pub const OPEN_BODY_BYTES: usize = 8 * KIB;
/// Entries of `roles` in a node file.
pub const GROUP_ROLES: usize = 1000;
/// Those that have a role. A session holds them, and must fit in a cookie.
pub const GROUPS_PER_PERSON: usize = 64;
/// In a job's summary.
pub const RECENT_RUNS: usize = 20;
pub const GRAPH_JOBS: usize = 60;
/// Of the overview's series.
pub const SHORTEST_WINDOW: Span = Span::seconds(60);
pub const LONGEST_WINDOW: Span = Span::days(30);

// Jobs.

pub const JOBS: usize = 1_000_000;
/// All jobs' definitions together, as they are stored.
pub const DEFINITION_BYTES: u64 = 1024 * MIB as u64;
/// Of a job, namespace, calendar, worker, group or handler.
pub const NAME_CHARACTERS: usize = 200;
pub const DESCRIPTION_BYTES: usize = 4 * KIB;
pub const CRON_BYTES: usize = KIB;
/// All the text of an action together.
pub const ACTION_BYTES: usize = 256 * KIB;
/// Linux refuses a longer argument or variable.
pub const ARGUMENT_BYTES: usize = 128 * KIB - 1;
pub const PATH_BYTES: usize = 4 * KIB - 1;
/// Of an HTTP action.
pub const HEADERS: usize = 100;
/// Of one destination of alerts.
pub const NOTIFY_HEADERS: usize = 10;
/// The longest that a receiver's `Retry-After` puts a retry off.
pub const RETRY_AFTER: Span = Span::hours(1);
/// The keys in one secret that each sign a call.
pub const SIGNING_KEYS: usize = 4;
pub const SHARDS: u32 = 1000;
pub const SHARD_PARAM_BYTES: usize = KIB;
pub const LABELS: usize = 64;
pub const PARENTS: usize = 100;
pub const RETRIES: u32 = 100;
pub const SHORTEST_INTERVAL: Span = Span(100);
pub const LONGEST_SPAN: Span = Span::days(3660);
pub const SHORTEST_LEASE: Span = Span::seconds(1);
/// Doubling stops here, unless the first wait is longer.
pub const LONGEST_BACKOFF: Span = Span::hours(1);
pub const CALENDARS: usize = 1000;
pub const CALENDAR_DAYS: usize = 20_000;
/// That have settings.
pub const NAMESPACES: usize = 10_000;
pub const POOLS: usize = 10_000;
/// Of a pool, and of a namespace's `slots`.
pub const POOL_SIZE: u32 = 1_000_000;

// Secrets.

/// The longest name of a file.
pub const SECRET_NAME_BYTES: usize = 255;
/// Of one secret's file.
pub const SECRET_BYTES: usize = 64 * KIB;
/// Variables or headers of one job that are secrets. Its output is searched for each.
pub const SECRETS_PER_JOB: usize = 100;
/// Of those variables' or headers' values together.
pub const ATTEMPT_SECRET_BYTES: usize = 256 * KIB;
/// For an attempt's secrets to be read, as from a network disk.
pub const SECRET_WAIT: Span = Span::seconds(10);

// Runs.

/// A job's unfinished runs, other than timers'. It is also the cap on `missed = "all"`.
pub const WAITING_RUNS: usize = 1000;
/// A job with many shards has room for fewer unfinished runs: about this many shards in all.
pub const WAITING_SHARDS: usize = 20_000;
/// The memory of the unfinished runs of timers and triggers: in the cluster, and of either kind in one job.
pub const REQUESTED_BYTES: usize = 128 * MIB;
pub const JOB_REQUESTED_BYTES: usize = 32 * MIB;
/// Timers with more than this in their payloads fire at a pace that all jobs share.
pub const LARGE_PAYLOAD_BYTES: usize = 4 * KIB;
pub const LARGE_PAYLOAD_BYTES_PER_SECOND: usize = 24 * MIB;
/// What a job may still have of such runs once the cluster's are at their limit.
pub const RESERVED_REQUESTED_BYTES: usize = 16 * KIB;
/// Times that one shard moves by `failover`, so that one which kills its workers comes to an end.
pub const FAILOVERS: usize = 10;
/// Attempts of one shard, re-runs included.
pub const ATTEMPTS: usize = 1000;
pub const BACKFILL_TIMES: usize = 10_000;
pub const PAYLOAD_BYTES: usize = 64 * KIB;
pub const IDEMPOTENCY_KEY_BYTES: usize = 256;

// Rounds.

/// Of the JSON that all shards of one run give.
pub const RESULT_BYTES: usize = MIB;
/// Of the inputs that a worker's attempts hold, with their copies. The leader offers it no more.
pub const HELD_INPUT_BYTES: usize = 512 * MIB;
/// An attempt's action and payload count as inputs if they are longer. Slots bound the shorter ones.
pub const UNCOUNTED_TEXT_BYTES: usize = 4 * KIB;
/// The runs whose inputs a worker keeps for their other shards, and the size of those together.
pub const CACHED_INPUTS: usize = 64;
pub const CACHED_INPUT_BYTES: usize = 16 * MIB;
/// That come from a parent's result.
pub const FAN_OUT_SHARDS: usize = 100_000;
/// That wait for a retry and take no room under `concurrency`. Any more do.
pub const FAN_OUT_RETRIES: usize = 1000;
/// A child's rounds that wait for its parents, or for the end of its pause.
pub const WAITING_ROUNDS: usize = 10_000;
/// A child of many parents has room for fewer rounds: this many, times its parents.
pub const WAITING_INPUTS: usize = 100_000;
/// Jobs times due times, in one request for whole rounds.
pub const STEPS_PER_REQUEST: usize = 20_000;
/// How long a round that a person began waits for a parent that has no run of it.
pub const ABSENT_PARENT_WAIT: Span = Span::hours(1);
/// Children that one log entry tells of their parents' runs. The rest wait for the next.
pub const NOTICES_PER_STEP: usize = 5000;
/// Of the runs that one log entry makes for rounds, and one run more.
pub const ROUND_SHARDS_PER_STEP: usize = 20_000;

// Timers.

pub const TIMER_KEY_BYTES: usize = 256;
/// Pending in a cluster. The disk is mostly the tighter bound.
pub const TIMERS: u64 = 1_000_000_000;
/// How long spent timers, cancels, idempotency keys and deleted jobs are remembered, at least.
pub const REMEMBERED: Span = Span::days(30);
/// Of one row in a file for `quorate timer load`.
pub const TIMER_ROW_BYTES: usize = MIB;
pub const CONCURRENCY: u32 = 10_000;
pub const RATE: u32 = 1_000_000;
/// Timers that one log entry cancels, replays or expires for a job, so that apply never stalls.
pub const TIMERS_PER_STEP: usize = 2000;

// Workers.

pub const WORKERS: usize = 10_000;
pub const SLOTS: u32 = 100_000;
pub const HANDLERS: usize = 10_000;
/// Once all workers have this many handlers, only one with [`FEW_HANDLERS`] or fewer may join.
pub const ALL_HANDLERS: usize = 1_000_000;
pub const FEW_HANDLERS: usize = 100;
/// Entries for the audit log that one node keeps while it waits for a leader.
pub const WAITING_AUDIT_ENTRIES: usize = 1000;
/// Single timer writes, or callbacks, that share a log entry.
pub const WRITES_PER_BATCH: usize = 256;
/// Offers in one answer to a poll, and claims or reports in one update.
pub const WORKER_BATCH: usize = 2000;
/// Of the tails and results in one update, and one report more.
pub const REPORT_BYTES: usize = 4 * MIB;
/// Of the actions and payloads in one answer to an update.
pub const GRANT_BYTES: usize = 12 * MIB;
/// Attempts whose output one node is receiving at once. Of any more, only the tail is kept.
pub const UPLOADS: usize = 10_000;

// HTTP actions.

pub const REDIRECTS: usize = 5;
/// That placeholders put into one call's URL and headers together, and into its body.
pub const FILLED_HEAD_BYTES: usize = 60 * KIB;
pub const FILLED_BODY_BYTES: usize = 64 * MIB;
/// To resolve a name, connect, and agree on TLS.
pub const CONNECT_TIME: Span = Span::seconds(20);
/// Of a response's status line and headers.
pub const RESPONSE_HEAD_BYTES: usize = 512 * KIB;
pub const RESPONSE_HEADERS: usize = 200;
/// That one node has waiting for their answers, if its limit on open files allows as many.
pub const CALLS_IN_FLIGHT: usize = 16_000;
/// Different names that one node looks up at once. Any more wait.
pub const NAME_LOOKUPS: usize = 1024;

// XXL-JOB executors.

/// The highest `jobId` that a job may state. Those above are for jobs that state none.
pub const XXL_ID: u32 = 2_000_000_000;
/// By default. It leaves most of `WORKERS` to those that the executors' token does not speak for.
pub const XXL_EXECUTORS: usize = 2000;
/// Attempts on one executor. It reports in batches, so even quick jobs hold their slots for a while.
pub const XXL_SLOTS: u32 = 16_384;
/// In one job's fixed list.
pub const XXL_ADDRESSES: usize = 1000;
/// Results and heartbeats that one node holds while it waits for a leader.
pub const XXL_HELD_CALLS: usize = 20_000;
/// The ids that a node's file gives apps are under this. Those that Quorate makes are from it up.
pub const XXL_GROUP_ID: u32 = 1_000_000_000;
/// Of one call to the routes of its admin.
pub const XXL_PARAMETERS: usize = 200;
/// Jobs that one XXL-JOB job becomes, one for each way in which it is fired.
pub const XXL_COPIES: usize = 100;

// Output and history.

/// Of an attempt's output, kept with its result.
pub const TAIL_BYTES: usize = 2 * KIB;
/// Of the output that a callback sends. No file holds the rest.
pub const CALLBACK_OUTPUT_BYTES: usize = 16 * KIB;
/// Of an attempt's output, kept on its worker.
pub const OUTPUT_BYTES: u64 = 16 * MIB as u64;
/// The part of `OUTPUT_BYTES` that is kept for the end of a longer output.
pub const OUTPUT_END_BYTES: usize = 256 * KIB;
/// Of output, in one read.
pub const OUTPUT_CHUNK_BYTES: u64 = MIB as u64;
/// Of all output kept on one worker. The oldest goes first.
pub const OUTPUT_STORE_BYTES: u64 = 1024 * MIB as u64;
/// Of the tails in one run as the API shows it. The logs route has each of the others.
pub const RUN_OUTPUT_BYTES: usize = 4 * MIB;
/// Of finished runs and their output, unless the node file says otherwise.
pub const DEFAULT_HISTORY_BYTES: u64 = 10 * 1024 * MIB as u64;
/// How long finished runs are kept, unless their namespace says otherwise.
pub const DEFAULT_KEEP: Span = Span::days(90);
pub const SHORTEST_KEEP: Span = Span::hours(1);
pub const AUDIT_KEEP: Span = Span::days(400);
/// A job's latest edits, pauses and the like, which are kept however old they are.
pub const LASTING_REVISIONS: usize = 200;
/// Rows that one log entry reads or removes to expire what is old.
pub const UPKEEP_ROWS: usize = 2000;
/// Jobs that one log entry plans afresh after their calendar was edited.
pub const RESCHEDULED_PER_STEP: usize = 1000;
pub const EVENTS: usize = 20_000;
pub const OUTAGES: usize = 1000;
/// Maintenance windows that have ended, which `why` can name.
pub const PAST_WINDOWS: usize = 1000;
/// Jobs that one log entry wakes after a maintenance window.
pub const WOKEN_PER_STEP: usize = 1000;
/// Jobs that have series of their own in one answer.
pub const JOBS_WITH_METRICS: usize = 10_000;

// Alerts.

/// An attempt that still runs this long after its `timeout` is told of.
pub const OVERDUE: Span = Span::seconds(30);
/// In one job's `notify`. Each has a bit in a byte of the job and of its runs.
pub const DESTINATIONS: usize = 8;
/// A namespace's `notify`, as JSON.
pub const DEFAULT_NOTIFY_BYTES: usize = 16 << 10;
/// Trial messages that a node sends at once, each to all of a job's destinations.
pub const TRIALS: usize = 64;
pub const TRIALS_PER_NAMESPACE: usize = 8;
/// Of the trials that a node sends to one destination. A chat takes few messages, and alerts need them.
pub const TRIAL_PACE: (u64, Span) = (5, Span::seconds(30));
pub const RECIPIENTS: usize = 50;
pub const NOTIFY_URL_BYTES: usize = 2 * KIB;
/// In one message. Any more are only counted.
pub const ALERTS_LISTED: usize = 200;
/// A webhook gets a heavier run without its shards.
pub const ALERT_RUN_BYTES: u64 = 256 * KIB as u64;
/// To one destination: this many messages at once, and then one more at each gap.
pub const WEBHOOK_PACE: (u64, Span) = (50, Span(200));
pub const MESSAGE_PACE: (u64, Span) = (3, Span::seconds(60));
pub const ALERT_ATTEMPT: Span = Span::seconds(60);
/// To one destination at once, if it is slow to answer.
pub const ALERTS_IN_FLIGHT: usize = 16;
/// Failed messages that one destination keeps apart. Past that, they are merged.
pub const FAILED_WEBHOOK_POSTS: usize = 50;
pub const FAILED_MESSAGES: usize = 8;
/// The longest `Retry-After` that a destination is granted.
pub const ALERT_RETRY_AFTER: Span = Span::hours(1);
/// What one node sends at once. A message takes a slot for each `ALERT_SLOT_BYTES`.
pub const ALERT_SLOTS: usize = 4096;
pub const ALERT_SLOT_BYTES: usize = 32 * KIB;
/// A node with more secrets than this lists none, and no warning says that it lacks one.
pub const SECRETS_LISTED: usize = 1000;
/// A message that fails when its alerts are this old is given up.
pub const ALERT_RETRIES: Span = Span::days(1);

// Imports.

pub const IMPORT_FILE_BYTES: usize = 32 * MIB;
/// The errors, and the remarks, that an import lists. Any more are only counted.
pub const IMPORT_ERRORS: usize = 1000;
pub const IMPORT_REMARKS: usize = 100_000;
/// The rows that are read from one export of a database, and the columns and SQL tokens of one.
pub const IMPORT_ROWS: usize = 2 * JOBS_PER_REQUEST;
pub const IMPORT_COLUMNS: usize = 100;
pub const IMPORT_ROW_TOKENS: usize = 10_000;
/// Of SQL outside its texts with no space, comma or bracket, or in one of MySQL's `/*! */` comments.
pub const IMPORT_UNBROKEN_SQL_BYTES: usize = MIB;
/// Of what a file writes once and uses many times, such as a column's default or a bean's parent.
pub const IMPORT_COPIED_BYTES: usize = 64 * MIB;
/// Of a whole file of YAML or JSON, with its aliases and dotted keys written out.
pub const IMPORT_EXPANDED_BYTES: usize = 256 * MIB;
/// Of YAML, JSON, serialized Java objects, and the parents of a Spring bean.
pub const IMPORT_DEPTH: usize = 64;
/// In one value, with those that they lead to.
pub const IMPORT_PLACEHOLDERS: usize = 100;
/// Each job of a crontab gets a copy of all its variables.
pub const CRONTAB_VARIABLES: usize = 1000;
pub const CRONTAB_VARIABLE_BYTES: usize = 64 * KIB;
