//! Declares a worker's jobs once it has joined, and again for as long as it serves.

use std::convert::Infallible;
use std::time::Duration;

use quorate_api::document::JobDoc;
use quorate_api::wire::{Problem, ProblemCode};
use quorate_protocol::Caller;
use quorate_worker::remote::HttpLink;
use tokio::sync::watch;
use tracing::error;

use crate::Error;
use crate::error::forget_place;
use crate::output::Outputs;

/// A rollback takes effect at the next declaration.
const INTERVAL: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// `None` until the cluster has said whether it takes the worker and its jobs.
pub(crate) type Readiness = Option<Result<(), Error>>;

pub(crate) async fn keep_declaring(
    link: &HttpLink<Outputs>,
    jobs: &[JobDoc],
    readiness: &watch::Sender<Readiness>,
) -> Infallible {
    let (mut joined, mut logged) = (link.joined(), None);
    loop {
        let caller = joined.borrow_and_update().clone();
        let declared = match caller {
            Some(_) if jobs.is_empty() => Some(Ok(())),
            Some(caller) => declare(link, &caller, jobs).await,
            None => None,
        };
        let mut pause = RETRY_PAUSE;
        if let Some(declared) = declared {
            let refusal = declared.as_ref().err().map(Error::to_string);
            if let Some(refusal) = refusal.as_ref().filter(|_| refusal != logged) {
                error!("{refusal}");
            }
            (logged, pause) = (refusal, INTERVAL);
            readiness.send_replace(Some(declared));
        }
        // A new incarnation declares at once.
        let _ = tokio::time::timeout(pause, joined.changed()).await;
    }
}

/// Declares every job that the cluster takes. Gives `None` if there was no answer.
async fn declare(link: &HttpLink<Outputs>, caller: &Caller, jobs: &[JobDoc]) -> Readiness {
    let refusal_of = async |jobs: &[JobDoc]| match link.declare(caller, jobs.to_vec()).await {
        Ok(()) => Some(None),
        Err(error) => error.problem().cloned().map(Some),
    };
    if refusal_of(jobs).await?.is_none() {
        return Some(Ok(()));
    }
    // If even no jobs are refused, the token is at fault, or this incarnation has been replaced.
    if let Some(problem) = refusal_of(&[]).await? {
        return (problem.code != ProblemCode::Conflict).then(|| Err(Error::refused(problem)));
    }
    let mut rest = jobs.to_vec();
    loop {
        let (mut parts, mut refused) = (vec![&rest[..]], Vec::<(JobDoc, Problem)>::new());
        while let Some(part) = parts.pop() {
            match (refusal_of(part).await?, part) {
                (None, _) => {}
                (Some(problem), [job]) => refused.push((job.clone(), problem)),
                (Some(_), _) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
            }
        }
        if refused.is_empty() {
            return Some(Ok(()));
        }
        if refused.len() == rest.len() {
            let named = refused.into_iter().map(|(job, mut problem)| {
                forget_place(&mut problem);
                (job.name.unwrap_or_default(), problem)
            });
            return Some(Err(Error::Declaration(named.collect())));
        }
        // Some of these may be children that came before their parents.
        rest = refused.into_iter().map(|(job, _)| job).collect();
    }
}
