//! Why a request failed, once every server has had its turn.

use quorate_api::wire::{Problem, ProblemCode};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A node answered with an error. `in_doubt` is set if an earlier try of the same request may
    /// have taken effect.
    #[error("{problem}")]
    Refused { problem: Problem, in_doubt: bool },
    /// No node could serve the request. Trying again later may work. `in_doubt` is set if it may have
    /// changed something.
    #[error("{cause}")]
    Unavailable { cause: String, in_doubt: bool },
    /// The request could not be sent, or its answer could not be read.
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Error::Refused { problem, .. } => Some(problem),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        (self.problem()).is_some_and(|problem| problem.code == ProblemCode::NotFound)
    }
}
