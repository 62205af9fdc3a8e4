//! The worker protocol as JSON, which `docs/reference/worker-protocol.md` specifies. `worker_codec.rs`
//! converts these types to and from those of `quorate_protocol`.

use std::collections::BTreeMap;

use quorate_model::{Name, Ticket};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use crate::document::{JobDoc, ValueDoc};

/// Names one attempt. It is opaque.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(as = Ticket, value_type = String)]
pub struct TicketText(pub Ticket);

/// An unsigned 64-bit number in decimal. As a JSON number, some languages would round it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Decimal(pub u64);

/// Bytes in base64.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, format = Byte)]
pub struct Base64(pub Vec<u8>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    pub worker: String,
    /// Random, and drawn when the process starts.
    pub incarnation: String,
    /// Names a folder that only one process can hold. Only a process with the same one, or with none as
    /// the last had, proves that the last has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<Decimal>,
    pub group: Option<String>,
    pub handlers: Option<Vec<String>>,
    /// It runs `shell` and `command` jobs.
    pub shell: Option<bool>,
    pub labels: Option<BTreeMap<String, String>>,
    /// If neither the call nor its token names a namespace, it serves only `default`, and not all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_namespace: bool,
    pub slots: u32,
    pub draining: Option<bool>,
    /// How long the node may hold this poll.
    pub wait_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Work {
    pub offers: Vec<TicketText>,
    pub timer_offers: Vec<TicketText>,
    pub stops: Vec<TicketText>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    pub worker: String,
    pub incarnation: String,
    /// Higher at every sending, repeats included.
    pub sequence: u64,
    pub reports: Option<Vec<Report>>,
    /// Granted, but surely never started.
    pub disowned: Option<Vec<TicketText>>,
    pub claims: Option<Vec<TicketText>>,
    /// All its attempts have ended, and this is its last word.
    pub leaving: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub ticket: TicketText,
    pub result: Ending,
    pub elapsed_ms: u64,
    /// The end of the output.
    pub tail: Option<Base64>,
    pub output_bytes: Option<u64>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// What a success gives its children: JSON text, as UTF-8 in base64. A bad one fails the attempt.
    // It is not a `Base64`, whose error would refuse the whole update.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = Byte)]
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Error,
    Exit,
    Cancelled,
    Timeout,
    WorkerLost,
    WorkerStopped,
    BadResult,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Grants {
    /// A claim that has none was refused.
    pub grants: Vec<Grant>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    pub ticket: TicketText,
    pub fence: Decimal,
    /// From sending the last request that was answered.
    pub hold_ms: u64,
    /// From first sending the claim.
    pub claim_hold_ms: u64,
    /// From sending the update that brought the grant. Both holds end by then.
    pub hold_limit_ms: Option<u64>,
    pub timeout_ms: Option<u64>,
    #[schema(value_type = String)]
    pub namespace: Name,
    #[schema(value_type = String)]
    pub job: Name,
    pub run: String,
    pub due_ms: i64,
    /// The day of the due time in the job's zone, such as `2027-01-05`.
    #[serde(default)]
    pub date: String,
    /// The due time in RFC 3339, with the offset of the job's zone.
    #[serde(default)]
    pub local_time: String,
    #[serde(default)]
    #[schema(value_type = String)]
    pub timezone: Name,
    /// Set if the run has parents. It is opaque, and changes if the run's inputs may have.
    pub inputs: Option<String>,
    pub shard: u32,
    pub shards: u32,
    pub attempt: u32,
    #[schema(value_type = Option<String>)]
    pub param: Option<Name>,
    #[schema(value_type = Option<String>)]
    pub payload: Option<Name>,
    #[schema(value_type = Option<String>)]
    pub timer: Option<Name>,
    pub timer_version: Option<Decimal>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub manual: bool,
    pub idempotency_key: String,
    pub handler: Option<GrantedHandler>,
    pub process: Option<GrantedProcess>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GrantedHandler {
    #[schema(value_type = String)]
    pub group: Name,
    #[schema(value_type = String)]
    pub name: Name,
    pub param: Option<String>,
    /// Some job runs after this one, and may read its result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_children: bool,
}

/// It has either `shell` or `command`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GrantedProcess {
    pub shell: Option<String>,
    pub command: Option<Vec<String>>,
    /// The worker reads each secret on its own host.
    pub env: BTreeMap<String, ValueDoc>,
    pub dir: Option<String>,
    pub user: Option<String>,
    pub stdin: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InputsRequest {
    /// As in the grant.
    pub run: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    pub worker: String,
    pub incarnation: String,
    pub parts: Vec<UploadPart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadPart {
    pub ticket: TicketText,
    pub offset: u64,
    pub data: Base64,
    /// Nothing follows.
    pub end: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    /// By part: the offset that this node wants next, or null if it wants no more.
    pub next: Vec<Option<u64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Declare {
    pub worker: String,
    pub incarnation: String,
    pub jobs: Vec<JobDoc>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Declared {
    /// In the order of the request.
    pub jobs: Vec<DeclaredJob>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeclaredJob {
    pub namespace: String,
    pub name: String,
    pub effect: DeclaredEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeclaredEffect {
    Created,
    Updated,
    Unchanged,
    /// Workers that are up have declared a later definition.
    Superseded,
    /// The job was deleted after this process had declared it.
    Deleted,
}
