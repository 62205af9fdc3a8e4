//! Why a call or a worker failed.

use std::fmt;

use quorate_api::wire::{Problem, ProblemCode};

/// Any error. A handler may return this, or whatever converts to it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call or a worker failed.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument is wrong, or an answer could not be read.
    #[error("{0}")]
    Invalid(String),
    /// A node refused the call.
    #[error("{problem}")]
    Refused {
        /// What the API said.
        problem: Box<Problem>,
        /// An earlier try of the same call got no answer, and may have made the change.
        in_doubt: bool,
    },
    /// No node could serve the call. Trying again later may work.
    #[error("{cause}")]
    Unavailable {
        /// What came of each node.
        cause: String,
        /// The change may have been made.
        in_doubt: bool,
    },
    /// A part of a bulk call failed. Correct the item at fault, and repeat the whole call.
    #[error("{written} were written, and then {}{cause}", index.map(|index| format!("item {index}: ")).unwrap_or_default())]
    Bulk {
        /// How many items had been written before that part.
        written: usize,
        /// The item at fault among all that were given, from 0, if the cluster named one.
        index: Option<usize>,
        /// Why the part failed.
        cause: Box<Error>,
    },
    /// The cluster refused these declared jobs. It took the others.
    #[error("the cluster refuses {}", Vec::from_iter(.0.iter().map(|(job, problem)| format!("the job {job:?}: {problem}"))).join("; and "))]
    Declaration(Vec<(String, Problem)>),
    /// A worker has given up on handlers that did not return. Threads that they started may still be at
    /// work, and a runtime waits for those as it shuts down, so end the process with `std::process::exit`.
    #[error("{0}")]
    Abandoned(String),
    /// A worker has stopped without the cluster's answer to its last results.
    #[error("{0}")]
    Unfinished(String),
}

impl Error {
    /// The API's code, if a node refused the call.
    pub fn code(&self) -> Option<ProblemCode> {
        match self {
            Error::Refused { problem, .. } => Some(problem.code),
            Error::Bulk { cause, .. } => cause.code(),
            _ => None,
        }
    }

    /// Whether the job, run or timer does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(ProblemCode::NotFound)
    }

    pub(crate) fn invalid(cause: impl fmt::Display) -> Error {
        Error::Invalid(format!("{cause:#}"))
    }

    pub(crate) fn refused(problem: Problem) -> Error {
        let (problem, in_doubt) = (Box::new(problem), false);
        Error::Refused { problem, in_doubt }
    }
}

/// Takes from a refusal its item's place in the request. That would mislead a caller, who does not know
/// how the items were divided among requests.
pub(crate) fn forget_place(problem: &mut Problem) -> Option<usize> {
    let place = problem.index.take()?;
    if let Some(rest) = problem.detail.strip_prefix(&format!("[{place}]")) {
        problem.detail = rest.trim_start_matches(['.', ':', ' ']).into();
    }
    Some(place)
}

/// This is what `main` and `unwrap` print, so it is the message and not the fields.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<quorate_client::Error> for Error {
    fn from(error: quorate_client::Error) -> Error {
        match error {
            quorate_client::Error::Refused { problem, in_doubt } => Error::Refused {
                problem: Box::new(problem),
                in_doubt,
            },
            quorate_client::Error::Unavailable { cause, in_doubt } => {
                Error::Unavailable { cause, in_doubt }
            }
            quorate_client::Error::Other(cause) => Error::Invalid(cause),
        }
    }
}
