//! What keeps a job's alerts from their destinations.

use quorate_engine::{AlertStatus, AlertWait, State};
use quorate_model::{Destination, Spec, Time};

/// A destination is named by its place in the job, since its URL may be a credential.
pub(super) fn alert_warnings(state: &State, spec: &Spec, now: Time) -> Vec<String> {
    let mut warnings = Vec::new();
    let entries = state.notify_of(spec);
    let field = match spec.notify.is_empty() {
        true => "the default notify",
        false => "notify",
    };
    for (index, notify) in entries.iter().enumerate() {
        let place = match entries.len() {
            1 => field.to_owned(),
            _ => format!("{field}[{index}]"),
        };
        let status = state.alert_status(&spec.key, &notify.destination, now);
        let loss = (status.last_loss)
            .map(|(time, error)| format!("an alert was given up at {time}: {error}"));
        let causes = missing_secrets(state, &notify.destination)
            .chain(wait(&status))
            .chain(loss);
        warnings.extend(causes.map(|cause| format!("{place}: {cause}")));
    }
    warnings
}

fn missing_secrets(state: &State, destination: &Destination) -> impl Iterator<Item = String> {
    let values = std::iter::once(&destination.url).chain(&destination.sign);
    values
        .chain(destination.headers.values())
        .filter_map(|value| {
            let name = value.secret()?;
            let nodes = Vec::from_iter(state.nodes_without_secret(name).map(|node| &**node));
            let nodes = (!nodes.is_empty()).then(|| nodes.join(", "))?;
            Some(format!(
                "the secret {name:?} is missing or unreadable on {nodes}"
            ))
        })
}

fn wait(status: &AlertStatus) -> Option<String> {
    let alerts_wait = match status.undelivered {
        1 => "1 alert waits".to_owned(),
        count => format!("{count} alerts wait"),
    };
    Some(match *status.wait.as_ref()? {
        AlertWait::Failed { since, error, .. } if status.undelivered == 0 => {
            format!("other jobs' alerts have not got through since {since}: {error}")
        }
        AlertWait::Failed {
            since,
            error,
            next_attempt,
        } => {
            let next = next_attempt.map_or("under way".into(), |time| format!("at {time}"));
            format!(
                "its alerts have not got through since {since}: {error}; {alerts_wait}, and the \
                 next attempt is {next}"
            )
        }
        AlertWait::Answer { since } => {
            format!("{alerts_wait} for an answer to the message that was sent at {since}")
        }
        AlertWait::Pause { until } => {
            format!("{alerts_wait} until {until}, as the destination asked")
        }
        AlertWait::Pace { until } => {
            format!("{alerts_wait} until {until}, to keep to the destination's pace")
        }
        AlertWait::Sender { since } => format!(
            "{alerts_wait} for a node with room to send, since {since}; the nodes' logs say what \
             holds their slots"
        ),
    })
}
