//! The credential in a callback's URL. It names one attempt, and only the cluster can make one.

use quorate_model::{Fence, JobId, RunId, Ticket, Time};
use quorate_protocol::Grant;
use quorate_raft::Secret;

use super::signer::Signer;

/// The job, the run's number, the shard, the attempt, its fence and its due time.
type Named = (u64, u64, u32, u32, u64, i64);

pub(crate) struct CallbackSigner(Signer);

impl CallbackSigner {
    pub(crate) fn new(secret: &Secret) -> CallbackSigner {
        CallbackSigner(Signer::new(&secret.derive("callbacks"), b"attempt"))
    }

    pub(crate) fn sign(&self, grant: &Grant) -> String {
        let Ticket {
            run,
            shard,
            attempt,
        } = grant.ticket;
        let named: Named = (
            run.job.0,
            run.number,
            shard,
            attempt,
            grant.fence.0,
            grant.due.0,
        );
        self.0.sign(&named)
    }

    pub(crate) fn verify(&self, text: &str) -> Option<(Ticket, Fence, Time)> {
        let (job, number, shard, attempt, fence, due): Named = self.0.verify(text)?;
        let run = RunId {
            job: JobId(job),
            number,
        };
        Some((
            Ticket {
                run,
                shard,
                attempt,
            },
            Fence(fence),
            Time(due),
        ))
    }
}
