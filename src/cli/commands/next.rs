//! `quorate next`: tries a cron expression without a cluster.

use anyhow::Result;
use quorate::server::node::config::host_timezone;
use quorate_model::{Dialect, Span, Timing, Trigger};
use quorate_schedule::{self as schedule, Schedule};

use crate::cli::input;
use crate::cli::output::{counted, print_line, print_stderr};
use crate::cli::time::{self, Prefer};

/// Print the next times of a cron expression; needs no cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate next '30 2 * * MON-FRI' --timezone Europe/Berlin
  quorate next '0 0 2 ? * 6L' --dialect quartz --count 12")]
pub(crate) struct Next {
    /// Five, six or seven fields, in quotes
    #[arg(value_name = "EXPR")]
    expression: String,
    /// An IANA name or an offset [default: this host's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// unix, quartz or spring [default: told from the expression]
    #[arg(long, value_parser = input::parse_word::<Dialect>)]
    dialect: Option<Dialect>,
    /// Print times later than this one
    #[arg(long, value_name = "TIME", default_value = "now")]
    after: String,
    /// How many times to print
    #[arg(long, value_name = "N", default_value_t = 5)]
    count: u32,
}

impl Next {
    pub(crate) fn run(self) -> Result<()> {
        let timing = Timing {
            trigger: Trigger::Cron {
                dialect: schedule::dialect_of(&self.expression, self.dialect)?,
                expression: self.expression.into(),
            },
            timezone: self.timezone.map_or_else(host_timezone, Into::into),
            start: None,
            end: None,
            calendar: None,
            jitter: Span::ZERO,
        };
        let schedule = Schedule::new(&timing, None)?;
        let zone = schedule.zone();
        let mut after = time::parse_argument(&self.after, zone, time::now(), Prefer::Past)?;
        for printed in 0..self.count {
            let Some(time) = schedule.next(after) else {
                let last = time::rfc3339(after, zone);
                anyhow::ensure!(printed > 0, "this schedule never fires after {last}");
                print_stderr(format!(
                    "The schedule ends after {}.",
                    counted(printed, "time")
                ));
                break;
            };
            print_line(time::rfc3339(time, zone))?;
            after = time;
        }
        Ok(())
    }
}
