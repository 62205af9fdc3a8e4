//! A worker and its profile as they were stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Fence, Name, Profile, Span, Ticket, Time, WorkerId};
use serde::{Deserialize, Deserializer};

use crate::{Claim, Worker};

#[derive(Deserialize)]
#[serde(remote = "Profile")]
struct StoredProfile {
    node: bool,
    folder: u64,
    start: u64,
    shell: bool,
    group: Option<Name>,
    handlers: BTreeSet<Name>,
    labels: BTreeMap<String, String>,
    namespace: Option<Name>,
    slots: u32,
    executor: Option<Name>,
    owner: Option<Name>,
    #[serde(skip)]
    call_slots: u32,
}

#[derive(Deserialize)]
#[serde(remote = "Worker")]
pub(super) struct StoredWorker {
    id: WorkerId,
    name: Name,
    #[serde(deserialize_with = "read_profile")]
    profile: Arc<Profile>,
    incarnation: u64,
    earlier_incarnations: Vec<u64>,
    since: Time,
    absent_since: Option<Time>,
    draining: bool,
    left: bool,
    contacts: u64,
    sequence: u64,
    #[serde(deserialize_with = "read_claims")]
    claims: OrdMap<Ticket, Claim>,
    stops: OrdSet<Ticket>,
}

#[derive(Deserialize)]
#[serde(remote = "Claim")]
struct StoredClaim {
    fence: Fence,
    lease: Span,
    after_renewal: Span,
    at_least: Time,
    #[serde(skip)]
    at_most: Option<Time>,
    timed_out: bool,
    orphaned: bool,
    #[serde(skip)]
    callback_by: Option<Time>,
}

fn read_claims<'de, D: Deserializer<'de>>(input: D) -> Result<OrdMap<Ticket, Claim>, D::Error> {
    #[derive(Deserialize)]
    struct Stored(#[serde(with = "StoredClaim")] Claim);
    let claims = BTreeMap::<Ticket, Stored>::deserialize(input)?.into_iter();
    Ok(claims.map(|(ticket, claim)| (ticket, claim.0)).collect())
}

pub(super) fn read_profile<'de, D: Deserializer<'de>>(input: D) -> Result<Arc<Profile>, D::Error> {
    StoredProfile::deserialize(input).map(Arc::new)
}
