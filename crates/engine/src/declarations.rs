//! Which of two versions of an application has the last word on a job that both declare.
//!
//! Instances declare their jobs again and again, so during a rolling deploy two versions would
//! overwrite each other. A declaration that the job has not had before is therefore taken at once,
//! and an earlier one only when those who made the present one have been gone for a while. So a
//! deploy changes a job once, and so does a rollback.

use std::collections::BTreeMap;

use imbl::OrdMap;
use quorate_model::{Key, Span, WorkerId};
use serde::{Deserialize, Serialize};

use crate::command::reply::{DeclareResult, PutResult};
use crate::context::ApplyContext;

const REMEMBERED_DIGESTS: usize = 16;
/// A worker that has been gone no longer than this may only be restarting, or changing node.
const RESTART_TIME: Span = Span::seconds(15);

pub(crate) type Declarations = OrdMap<Key, Declaration>;
/// One process of a worker: its id and its incarnation.
pub(crate) type Declarer = (WorkerId, u64);

/// What has been declared of one job. Declarations are told apart by their digests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Declaration {
    present: u64,
    /// Newest first.
    earlier: Vec<u64>,
    /// The incarnations of the workers that made the present one.
    declarers: BTreeMap<WorkerId, u64>,
}

impl Declaration {
    pub(crate) fn new(digest: u64) -> Declaration {
        Declaration {
            present: digest,
            ..Declaration::default()
        }
    }

    /// The answer to a declaration that is to leave the job alone. `None` if it is to be applied.
    pub(crate) fn answer_without_change(
        &self,
        digest: u64,
        declarer: Declarer,
        job_exists: bool,
        context: &ApplyContext,
    ) -> Option<DeclareResult> {
        if self.present != digest {
            let superseded = self.earlier.contains(&digest) && self.has_live_declarer(context);
            superseded.then_some(DeclareResult::Superseded)
        } else if job_exists {
            Some(DeclareResult::Taken(PutResult::Unchanged))
        } else {
            // A job that someone deleted comes back with the next process, and not with this one.
            self.was_made_by(declarer).then_some(DeclareResult::Deleted)
        }
    }

    pub(crate) fn record(&mut self, digest: u64, declarer: Declarer, context: &ApplyContext) {
        if self.present != digest {
            self.earlier.retain(|earlier| *earlier != digest);
            self.earlier
                .insert(0, std::mem::replace(&mut self.present, digest));
            self.earlier.truncate(REMEMBERED_DIGESTS);
            self.declarers.clear();
        }
        if !self.was_made_by(declarer) {
            self.declarers
                .retain(|id, incarnation| was_up_lately((*id, *incarnation), context));
            self.declarers.extend([declarer]);
        }
    }

    pub(crate) fn has_live_declarer(&self, context: &ApplyContext) -> bool {
        let mut declarers = self.declarers.iter();
        declarers.any(|(id, incarnation)| was_up_lately((*id, *incarnation), context))
    }

    fn was_made_by(&self, (id, incarnation): Declarer) -> bool {
        self.declarers.get(&id) == Some(&incarnation)
    }
}

fn was_up_lately((id, incarnation): Declarer, context: &ApplyContext) -> bool {
    context.workers.get(id).is_some_and(|worker| {
        let gone_since = match worker.incarnation == incarnation {
            true => worker.absent_since,
            false => Some(worker.since),
        };
        gone_since.is_none_or(|since| context.now - since < RESTART_TIME)
    })
}
