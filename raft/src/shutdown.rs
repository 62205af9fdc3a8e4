//! The signal that stops every part of a node, and the fault that caused it, if any.

use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::error::{FatalError, StorageError};
use crate::wait::until;

#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    token: CancellationToken,
    fault: Arc<watch::Sender<Option<FatalError>>>,
}

impl Shutdown {
    /// The token is cancelled when the node begins to stop. Cancelling it stops the node.
    pub(crate) fn token(&self) -> &CancellationToken {
        &self.token
    }

    /// Stops the node because of a fault. Only the first fault is kept.
    pub(crate) fn fail(&self, fatal: FatalError) {
        // Whatever breaks while the node stops is an effect of stopping, and not its cause.
        if !self.token.is_cancelled() {
            self.fault.send_modify(|first| {
                first.get_or_insert(fatal);
            });
            self.token.cancel();
        }
    }

    /// Stops the node because of a storage fault, and returns the fault as openraft takes it.
    pub(crate) fn fail_storage(&self, error: StorageError) -> io::Error {
        self.fail(error.clone().into());
        error.into()
    }

    /// Never resolves if the node was stopped on request.
    pub(crate) async fn until_failed(&self) -> FatalError {
        until(&self.fault, Clone::clone).await
    }
}
