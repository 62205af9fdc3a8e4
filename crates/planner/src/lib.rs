//! Every decision that the leader takes, and the explanations of what came of them.
//!
//! Nothing here reads a clock, waits or does I/O. A driver passes each event to the [`Planner`]
//! with the state and the time, and carries out what comes back. The server and the simulation are
//! both such drivers, so they run the same decisions.
//!
//! A planner lives for one term and starts empty. What it remembers, such as when each worker was
//! last heard from, only saves work or delays a decision. So a new leader needs no recovery: the
//! same code finds what is overdue in the state's indexes. The engine checks every decision again
//! when it applies it.
//!
//! | Module | Decides |
//! |---|---|
//! | `planner` | What each poll, update, request and tick leads to |
//! | `firing`, `precedence` | Which due times become runs, and which go first |
//! | [`rounds`] | Which runs of connected jobs belong together |
//! | `dispatch`, `review` | When a shard is offered, and when it moves to another worker |
//! | `slots`, `shares`, `input_shares`, `crowding` | Whether a worker has room for a shard, who is next, and what has taken the room |
//! | `quotas` | Who gets the next room in a pool or a namespace |
//! | `liveness` | Which workers are alive, and what each is told next |
//! | `placement`, `route` | Which worker a shard goes to |
//! | `clock` | Whether the leader's wall clock can be trusted |
//! | [`explain`] | Why a job did or did not run |
//! | [`view`] | How the API shows the state's records |

mod clock;
mod crowding;
mod dispatch;
pub mod explain;
mod firing;
mod input_shares;
mod liveness;
mod placement;
mod planner;
mod precedence;
mod quotas;
mod review;
pub mod rounds;
mod route;
mod schedules;
mod shares;
mod slots;
pub mod view;

pub use clock::{ClockComparison, Now, compare_clocks};
pub use crowding::{Crowding, Resource};
pub use placement::preview;
pub use planner::{
    AcceptedPoll, Admission, FiringChange, HeldPoll, PendingClaims, Planner, Tick,
    forget_removed_nodes,
};
