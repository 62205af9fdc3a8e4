//! The credential in a callback's URL. It names one attempt, and only the cluster can make one.

use quorate_model::{Fence, JobId, RunId, Ticket};
use quorate_raft::Secret;

use super::signer::Signer;

/// The job, the run's number, the shard, the attempt and its fence.
type Named = (u64, u64, u32, u32, u64);

pub(crate) struct CallbackSigner(Signer);

impl CallbackSigner {
    pub(crate) fn new(secret: &Secret) -> CallbackSigner {
        CallbackSigner(Signer::new(&secret.derive("callbacks"), b"attempt"))
    }

    pub(crate) fn sign(&self, ticket: Ticket, fence: Fence) -> String {
        let Ticket {
            run,
            shard,
            attempt,
        } = ticket;
        let named: Named = (run.job.0, run.number, shard, attempt, fence.0);
        self.0.sign(&named)
    }

    pub(crate) fn verify(&self, text: &str) -> Option<(Ticket, Fence)> {
        let (job, number, shard, attempt, fence): Named = self.0.verify(text)?;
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
        ))
    }
}
