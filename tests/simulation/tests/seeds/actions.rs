//! Actions that say how their attempts are to behave, and the attempts that do so.

use checker::Reception;
use quorate_model::{Action, Http, HttpOptions, Process, Program, Reason, Span, Verdict};
use quorate_protocol::Grant;
use simulation::Random;

/// An attempt that may take this many milliseconds always does.
pub const HANGS: u64 = 21_000;

/// `longest` is in milliseconds, and `failing` is a percentage.
pub fn command(longest: u64, failing: u64) -> Action {
    Action::Process(Process {
        program: Program::Command(vec![longest.to_string(), failing.to_string()]),
        env: Default::default(),
        dir: None,
        user: None,
        stdin: None,
    })
}

/// The HTTP call that behaves alike. All of them go to one host.
pub fn as_call(action: &Action) -> Action {
    call(action, None)
}

/// The same, with a receiver that accepts the call and calls back.
pub fn as_call_with_callback(action: &Action) -> Action {
    let options = HttpOptions {
        callback: true,
        ..HttpOptions::default()
    };
    call(action, Some(Box::new(options)))
}

fn call(action: &Action, options: Option<Box<HttpOptions>>) -> Action {
    Action::Http(Http {
        url: format!("http://host/{}", arguments(action).join("/")),
        method: "POST".into(),
        headers: Default::default(),
        body: None,
        result: false,
        options,
    })
}

fn arguments(action: &Action) -> Vec<&str> {
    match action {
        Action::Http(http) => http.url.split('/').skip(3).collect(),
        Action::Process(Process {
            program: Program::Command(arguments),
            ..
        }) => arguments.iter().map(String::as_str).collect(),
        _ => unreachable!("the workload has only commands and calls"),
    }
}

pub fn reception(seed: u64, grant: &Grant) -> Reception {
    let number = |place: usize| arguments(&grant.action)[place].parse().unwrap();
    Reception::draw(Random(seed << 20 | grant.fence.0), number(0), number(1))
}

pub fn behaviour(seed: u64, grant: &Grant) -> (Span, Verdict) {
    if grant.action.completes_by_callback() {
        let reception = reception(seed, grant);
        return match reception.accepts {
            true => (reception.answers_after, Verdict::Succeeded),
            false => (reception.answers_after, Verdict::Failed(Reason::HttpStatus)),
        };
    }
    let arguments = arguments(&grant.action);
    let number = |place: usize| arguments[place].parse().unwrap();
    if number(0) == HANGS {
        return (Span(HANGS), Verdict::Succeeded);
    }
    let mut random = Random(seed << 20 | grant.fence.0);
    // Most are quick, so that a queue which the long ones build up drains again.
    let longest = if random.chance(25) { number(0) } else { 50 };
    let verdict = match random.chance(number(1)) {
        true => Verdict::Failed(Reason::Exit),
        false => Verdict::Succeeded,
    };
    (random.span(Span(longest)), verdict)
}
