//! Converts the worker protocol's JSON types to and from those of `quorate_protocol` and the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use quorate_model::{
    Action, Code, Fence, Handler, Hold, Key, Outcome, Process, Program, Reason, Span, Ticket, Time,
    Verdict, stable_hash,
};
use quorate_protocol::Offer;

use super::worker::{
    Base64, Decimal, Ending, Grant, GrantedHandler, GrantedProcess, Report, TicketText, Work,
};
use crate::attempt::{LocalTime, result_text, tail_text};

/// The verdicts that a remote worker can report. Any other is sent as `Ending::Error`.
const ENDINGS: [(Ending, Verdict); 9] = [
    (Ending::Succeeded, Verdict::Succeeded),
    (Ending::Error, Verdict::Failed(Reason::Error)),
    (Ending::Exit, Verdict::Failed(Reason::Exit)),
    (Ending::Cancelled, Verdict::Cancelled(Reason::ByHand)),
    (Ending::Timeout, Verdict::Failed(Reason::Timeout)),
    (Ending::WorkerLost, Verdict::Lost(Reason::WorkerLost)),
    (Ending::WorkerStopped, Verdict::Lost(Reason::WorkerStopped)),
    (Ending::BadResult, Verdict::Failed(Reason::BadResult)),
    (Ending::Skipped, Verdict::Skipped(Reason::Declined)),
];

impl From<TicketText> for String {
    fn from(TicketText(ticket): TicketText) -> String {
        format!("{}.{}.{}", ticket.run, ticket.shard, ticket.attempt)
    }
}

impl TryFrom<String> for TicketText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<TicketText, Self::Error> {
        let mut parts = text.splitn(3, '.');
        let mut read = || {
            Some(TicketText(Ticket {
                run: parts.next()?.parse().ok()?,
                shard: parts.next()?.parse().ok()?,
                attempt: parts.next()?.parse().ok()?,
            }))
        };
        read().ok_or("it is not a ticket that the cluster gave out")
    }
}

impl From<Decimal> for String {
    fn from(Decimal(number): Decimal) -> String {
        number.to_string()
    }
}

impl TryFrom<String> for Decimal {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Decimal, Self::Error> {
        text.parse().map(Decimal)
    }
}

impl From<Base64> for String {
    fn from(Base64(bytes): Base64) -> String {
        BASE64_STANDARD.encode(bytes)
    }
}

impl TryFrom<String> for Base64 {
    type Error = String;

    fn try_from(text: String) -> Result<Base64, String> {
        let bytes = BASE64_STANDARD.decode(text);
        bytes
            .map(Base64)
            .map_err(|error| format!("it is not base64: {error}"))
    }
}

impl From<quorate_protocol::Work> for Work {
    fn from(work: quorate_protocol::Work) -> Work {
        let offers = |timer| {
            let offers = work.offers.iter().filter(|offer| offer.timer == timer);
            offers.map(|offer| TicketText(offer.ticket)).collect()
        };
        Work {
            offers: offers(false),
            timer_offers: offers(true),
            stops: work.stops.iter().copied().map(TicketText).collect(),
        }
    }
}

impl From<Work> for quorate_protocol::Work {
    fn from(work: Work) -> quorate_protocol::Work {
        let offer = |timer| move |TicketText(ticket)| Offer { ticket, timer };
        let timers = work.timer_offers.into_iter().map(offer(true));
        quorate_protocol::Work {
            offers: work
                .offers
                .into_iter()
                .map(offer(false))
                .chain(timers)
                .collect(),
            stops: work.stops.into_iter().map(|text| text.0).collect(),
            clock: None,
        }
    }
}

impl From<(Ticket, Outcome)> for Report {
    fn from((ticket, outcome): (Ticket, Outcome)) -> Report {
        let known = ENDINGS.iter().find(|(_, each)| *each == outcome.verdict);
        let (exit_code, signal) = match outcome.code {
            Some(Code::Exit(code)) => (Some(code), None),
            Some(Code::Signal(signal)) => (None, Some(signal)),
            Some(Code::Http(_)) | None => (None, None),
        };
        Report {
            ticket: TicketText(ticket),
            result: known.map_or(Ending::Error, |(ending, _)| *ending),
            elapsed_ms: outcome.elapsed.0,
            tail: Some(Base64(outcome.tail.into_boxed_bytes().into())),
            output_bytes: Some(outcome.output_bytes),
            exit_code,
            signal,
            value: (outcome.result).map(|result| BASE64_STANDARD.encode(&*result)),
        }
    }
}

impl From<Report> for (Ticket, Outcome) {
    fn from(report: Report) -> (Ticket, Outcome) {
        let known = ENDINGS.iter().find(|(each, _)| *each == report.result);
        let mut verdict = known.map_or(Verdict::Failed(Reason::Error), |(_, verdict)| *verdict);
        let Base64(mut tail) = report.tail.unwrap_or_default();
        let output_bytes = report.output_bytes.unwrap_or(tail.len() as u64);
        let is_truncated = output_bytes > tail.len() as u64;
        let value = report.value.filter(|_| verdict == Verdict::Succeeded);
        let result = value
            .map_or(Ok(None), decode_result)
            .unwrap_or_else(|cause| {
                verdict = Verdict::Failed(Reason::BadResult);
                if tail.last().is_some_and(|last| *last != b'\n') {
                    tail.push(b'\n');
                }
                tail.extend(format!("quorate: {cause}\n").as_bytes());
                None
            });
        let outcome = Outcome {
            verdict,
            code: (report.exit_code.map(Code::Exit)).or(report.signal.map(Code::Signal)),
            elapsed: Span(report.elapsed_ms),
            tail: tail_text(&tail, is_truncated),
            output_bytes,
            result,
            retry_after: None,
        };
        (report.ticket.0, outcome)
    }
}

/// The engine checks that it is JSON. What cannot be text, or is too large, never reaches the log.
fn decode_result(value: String) -> Result<Option<Box<str>>, String> {
    let decoded = BASE64_STANDARD.decode(value);
    let bytes = decoded.map_err(|error| format!("the result is not base64: {error}"))?;
    Ok(result_text(&bytes)?.map(Into::into))
}

impl From<quorate_protocol::Grant> for Grant {
    fn from(grant: quorate_protocol::Grant) -> Grant {
        let idempotency_key = grant.idempotency_key();
        let (handler, process) = match Arc::unwrap_or_clone(grant.action) {
            Action::Handler(Handler {
                group,
                name,
                param,
                // These mean nothing to a worker that speaks this protocol.
                xxl: _,
                stopped: _,
            }) => (
                Some(GrantedHandler {
                    group,
                    name,
                    param,
                    has_children: grant.has_children,
                }),
                None,
            ),
            Action::Process(process) => (None, Some(process.into())),
            // HTTP calls are granted only to a node's own worker, which does not use JSON.
            Action::Http(_) => (None, None),
        };
        let (timer, version) = grant.timer.unzip();
        let local = LocalTime::new(grant.due, &grant.timezone);
        let local = local.map(|local| (local.date.to_string(), local.to_string()));
        let (date, local_time) = local.unwrap_or_default();
        Grant {
            ticket: TicketText(grant.ticket),
            fence: Decimal(grant.fence.0),
            hold_ms: grant.hold.after_renewal.0,
            claim_hold_ms: grant.hold.after_claim.0,
            hold_limit_ms: grant.hold.limit.map(|limit| limit.0),
            timeout_ms: grant.timeout.map(|timeout| timeout.0),
            namespace: grant.job.namespace,
            job: grant.job.name,
            run: grant.ticket.run.to_string(),
            due_ms: grant.due.0,
            date,
            local_time,
            timezone: grant.timezone,
            inputs: grant.inputs.map(|version| version.0.to_string()),
            shard: grant.ticket.shard,
            shards: grant.shards,
            attempt: grant.ticket.attempt,
            param: grant.param,
            payload: grant.payload,
            timer,
            timer_version: version.map(Decimal),
            manual: grant.manual,
            idempotency_key,
            handler,
            process,
        }
    }
}

impl From<Process> for GrantedProcess {
    fn from(process: Process) -> GrantedProcess {
        let Process {
            program,
            env,
            dir,
            user,
            stdin,
        } = process;
        let (shell, command) = match program {
            Program::Shell(script) => (Some(script), None),
            Program::Command(words) => (None, Some(words)),
        };
        GrantedProcess {
            shell,
            command,
            env: convert_values(env),
            dir,
            user,
            stdin,
        }
    }
}

fn convert_values<T: Into<U>, U>(env: BTreeMap<String, T>) -> BTreeMap<String, U> {
    let pairs = env.into_iter().map(|(name, value)| (name, value.into()));
    pairs.collect()
}

impl GrantedProcess {
    fn into_process(self, default_user: Option<&str>) -> Process {
        let GrantedProcess {
            shell,
            command,
            env,
            dir,
            user,
            stdin,
        } = self;
        let command = Program::Command(command.unwrap_or_default());
        Process {
            program: shell.map_or(command, Program::Shell),
            env: convert_values(env),
            dir,
            user: user.or(default_user.map(String::from)),
            stdin,
        }
    }
}

impl Grant {
    /// A grant with no action that this version knows becomes an empty command, so that its attempt
    /// fails and is reported.
    pub fn decode(self, default_user: Option<&str>) -> quorate_protocol::Grant {
        let has_children = (self.handler.as_ref()).is_some_and(|handler| handler.has_children);
        let action = match self.handler {
            Some(GrantedHandler {
                group, name, param, ..
            }) => Action::Handler(Handler {
                group,
                name,
                param,
                xxl: None,
                stopped: false,
            }),
            None => Action::Process(self.process.unwrap_or_default().into_process(default_user)),
        };
        quorate_protocol::Grant {
            ticket: self.ticket.0,
            fence: Fence(self.fence.0),
            hold: Hold {
                after_renewal: Span(self.hold_ms),
                after_claim: Span(self.claim_hold_ms),
                limit: self.hold_limit_ms.map(Span),
            },
            job: Key {
                namespace: self.namespace,
                name: self.job,
            },
            action: Arc::new(action),
            timeout: self.timeout_ms.map(Span),
            due: Time(self.due_ms),
            timezone: self.timezone,
            // A worker only compares versions.
            inputs: (self.inputs).map(|text| Time(stable_hash(&[text.as_bytes()]).cast_signed())),
            opens: None,
            prompt: self.timer.is_none(),
            shards: self.shards,
            param: self.param,
            timer: self.timer.zip(self.timer_version.map(|version| version.0)),
            payload: self.payload,
            manual: self.manual,
            has_children,
        }
    }
}
