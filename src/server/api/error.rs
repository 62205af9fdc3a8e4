//! Every way in which a call can fail, as a problem with a stable code.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use quorate_api::document::FieldError;
use quorate_api::wire::{Problem, ProblemCode};
use quorate_engine::Refusal;
use quorate_protocol::WorkerRejection;

use crate::server::cluster::ClusterError;

/// A detail quotes what the caller sent, which may be megabytes.
const DETAIL_CHARACTERS: usize = 2000;

pub(super) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(super) struct Error {
    code: ProblemCode,
    detail: String,
    index: Option<usize>,
    field: Option<String>,
}

impl Error {
    pub(super) fn new(code: ProblemCode, detail: impl ToString) -> Error {
        Error {
            code,
            detail: detail.to_string(),
            index: None,
            field: None,
        }
    }

    pub(super) fn invalid(field: &str, detail: impl std::fmt::Display) -> Error {
        Error::new(ProblemCode::Invalid, format!("{field}: {detail}")).in_field(field)
    }

    pub(super) fn not_found(detail: String) -> Error {
        Error::new(ProblemCode::NotFound, detail)
    }

    pub(super) fn busy(cause: impl std::fmt::Display) -> Error {
        Error::new(ProblemCode::Busy, format!("{cause}; try again"))
    }

    pub(super) fn bad_token() -> Error {
        Error::new(
            ProblemCode::Unauthorized,
            "the token is not one of this cluster's, or it has expired or been revoked",
        )
    }

    pub(super) fn code(&self) -> ProblemCode {
        self.code
    }

    pub(super) fn in_field(self, field: &str) -> Error {
        Error {
            field: (!field.is_empty()).then(|| shorten(field)),
            ..self
        }
    }

    pub(super) fn at(self, index: Option<usize>) -> Error {
        Error { index, ..self }
    }

    /// Restates the error of a request that had already changed `done` timers, since `no_quorum`
    /// would promise that nothing changed.
    pub(super) fn after_partial_write(self, done: u64) -> Error {
        match self.code {
            ProblemCode::NoQuorum | ProblemCode::OutcomeUnknown if done > 0 => Error::new(
                ProblemCode::OutcomeUnknown,
                format!("it stopped after {done} timers; repeat it: {}", self.detail),
            ),
            _ => self,
        }
    }

    fn status(&self) -> StatusCode {
        match self.code {
            ProblemCode::Unauthorized => StatusCode::UNAUTHORIZED,
            ProblemCode::Forbidden => StatusCode::FORBIDDEN,
            ProblemCode::NotFound => StatusCode::NOT_FOUND,
            ProblemCode::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            ProblemCode::Timeout => StatusCode::REQUEST_TIMEOUT,
            ProblemCode::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            ProblemCode::Conflict | ProblemCode::Replaced => StatusCode::CONFLICT,
            ProblemCode::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
            ProblemCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ProblemCode::UnsupportedMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            ProblemCode::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            ProblemCode::NoQuorum | ProblemCode::OutcomeUnknown | ProblemCode::Busy => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            ProblemCode::ProviderUnavailable => StatusCode::BAD_GATEWAY,
            ProblemCode::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

fn shorten(text: &str) -> String {
    text.chars().take(DETAIL_CHARACTERS).collect()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = self.status();
        let problem = Problem {
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            code: self.code,
            detail: shorten(&self.detail),
            index: self.index,
            field: self.field,
        };
        let kind = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (status, kind, axum::Json(problem)).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        let code = match &refusal {
            Refusal::NotFound(_) => ProblemCode::NotFound,
            Refusal::PreconditionFailed(_) => ProblemCode::PreconditionFailed,
            Refusal::Conflict(_) => ProblemCode::Conflict,
            Refusal::TooLarge(_) => ProblemCode::TooLarge,
            Refusal::DiskFull(_) => ProblemCode::DiskFull,
            Refusal::Forbidden(_) => ProblemCode::Forbidden,
            Refusal::TokenRevoked => return Error::bad_token(),
            Refusal::TooManyToPrune => {
                return Error::new(ProblemCode::TooLarge, refusal).in_field("prune");
            }
            Refusal::Invalid {
                index,
                field,
                message,
            } => return Error::invalid(field, message).at(Some(*index)),
        };
        Error::new(code, refusal)
    }
}

/// A path such as `[17].cron` or `jobs[17].cron` becomes an index and a field.
impl From<FieldError> for Error {
    fn from(invalid: FieldError) -> Error {
        let item = invalid.field.split_once('[').and_then(|(list, rest)| {
            let (index, field) = rest.split_once(']')?;
            let field = match list {
                "" | "jobs" => field.trim_start_matches('.').to_owned(),
                "calendars" | "pools" | "namespaces" => format!("{list}{field}"),
                _ => return None,
            };
            Some((index.parse().ok()?, field))
        });
        let error = Error::new(ProblemCode::Invalid, &invalid);
        match item {
            Some((index, field)) => error.in_field(&field).at(Some(index)),
            None => error.in_field(&invalid.field),
        }
    }
}

impl From<ClusterError> for Error {
    fn from(failure: ClusterError) -> Error {
        match failure {
            ClusterError::Refused(refusal) => refusal.into(),
            ClusterError::UnexpectedAnswer => Error::new(ProblemCode::Internal, failure),
            ClusterError::NoQuorum => Error::new(ProblemCode::NoQuorum, failure),
            ClusterError::OutcomeUnknown => Error::new(ProblemCode::OutcomeUnknown, failure),
        }
    }
}

impl From<WorkerRejection> for Error {
    fn from(rejection: WorkerRejection) -> Error {
        let code = match rejection {
            WorkerRejection::Replaced => ProblemCode::Replaced,
            WorkerRejection::NotYours => ProblemCode::Forbidden,
            WorkerRejection::NameTaken | WorkerRejection::Full | WorkerRejection::Repeated => {
                ProblemCode::Conflict
            }
        };
        Error::new(code, rejection)
    }
}
