//! What is off the path that the other parts measure: every feature once, and firing in other shapes.
//!
//! | File | Holds |
//! |---|---|
//! | `timings` | The table of features, and the ways to time a call or a command |
//! | `fleet` | A cluster whose jobs have all run, for the next five |
//! | `files`, `lists`, `console`, `recovery`, `control` | The features whose cost may grow with the count of jobs |
//! | `logs`, `imports`, `rounds` | Those that have sizes of their own |
//! | `shapes`, `endpoints`, `relay` | The table of firing, what its jobs call, and a slower network |

mod console;
mod control;
mod endpoints;
mod files;
mod fleet;
mod imports;
mod lists;
mod logs;
mod recovery;
mod relay;
mod rounds;
mod shapes;
mod timings;

use clap::ValueEnum;
use fleet::Fleet;
pub use shapes::shapes;
use timings::Timings;

use crate::Options;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Area {
    Files,
    Lists,
    Console,
    Recovery,
    Control,
    Logs,
    Imports,
    Rounds,
}

type FleetArea = (Area, fn(&mut Timings, &mut Fleet));

/// `control` comes last, since it adds jobs and the others count them.
const FLEET_AREAS: [FleetArea; 5] = [
    (Area::Files, files::measure),
    (Area::Lists, lists::measure),
    (Area::Console, console::measure),
    (Area::Recovery, recovery::measure),
    (Area::Control, control::measure),
];

pub fn features(options: &Options) {
    let wanted = |area| options.areas.is_empty() || options.areas.contains(&area);
    let mut timings = Timings::start();
    let fleet_areas = Vec::from_iter(FLEET_AREAS.iter().filter(|(area, _)| wanted(*area)));
    if !fleet_areas.is_empty() {
        for jobs in [100, 100_000] {
            let mut fleet = Fleet::start(jobs);
            for (_, measure) in &fleet_areas {
                timings.set_size(jobs, "jobs");
                measure(&mut timings, &mut fleet);
            }
        }
    }
    if wanted(Area::Logs) {
        logs::measure(&mut timings);
    }
    if wanted(Area::Imports) {
        imports::measure(&mut timings);
    }
    if wanted(Area::Rounds) {
        rounds::measure(&mut timings);
    }
}
