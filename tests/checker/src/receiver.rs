//! What the receiver of a job with `complete = "callback"` does with a call, drawn from a seed.

use quorate_model::Span;

use crate::Random;

/// Of such jobs. The first is shorter than most leases, and the second is longer than all.
pub(crate) const CALLBACK_TIMEOUTS: [Span; 2] = [Span::seconds(2), Span::seconds(6)];

/// Its spans count from the arrival of the call.
pub struct Reception {
    pub answers_after: Span,
    /// With 202. A receiver that answers with an error may call back all the same.
    pub accepts: bool,
    /// When each is first sent, and whether it tells of a success.
    pub callbacks: Vec<(Span, bool)>,
}

impl Reception {
    /// How long a receiver waits before it sends a callback again, and how often it tries in all.
    pub const RETRY_AFTER: Span = Span(250);
    pub const TRIES: usize = 60;

    /// `longest` is in milliseconds, and `failing` is a percentage.
    pub fn draw(mut random: Random, longest: u64, failing: u64) -> Reception {
        let (quick, slow) = (random.span(Span(10)), Span(100) + random.span(Span(400)));
        let (answers_after, takes) = match random.below(100) {
            0..5 => (quick, None),
            // This callback races the timeout, or comes well after it.
            5..12 => {
                let spread = Span(random.pick(&[200, 2000]));
                let timeout = random.pick(&CALLBACK_TIMEOUTS);
                (quick, Some(timeout - Span(100) + random.span(spread)))
            }
            12..27 => (slow, Some(quick)),
            // A fault has time to strike before this answer.
            27..37 => (slow, Some(slow + random.span(Span(longest)))),
            37..50 => (quick, Some(random.span(Span(longest)))),
            _ => (quick, Some(random.span(Span(50)))),
        };
        let succeeded = !random.chance(failing);
        let mut callbacks = Vec::from_iter(takes.map(|takes| (takes, succeeded)));
        if let Some(takes) = takes.filter(|_| random.chance(25)) {
            // Some second callbacks contradict the first.
            let gap = Span(random.pick(&[1, 1000]));
            callbacks.push((takes + random.span(gap), succeeded != random.chance(30)));
        }
        Reception {
            answers_after,
            accepts: !random.chance(5),
            callbacks,
        }
    }

    /// Once the faults are over, all work succeeds at once.
    pub fn prompt() -> Reception {
        Reception {
            answers_after: Span::ZERO,
            accepts: true,
            callbacks: vec![(Span(20), true)],
        }
    }
}
