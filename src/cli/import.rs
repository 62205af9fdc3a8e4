//! `quorate import`: another scheduler's file as a job file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use quorate_api::document::{FileError, JobFile, Problem, check_name};
use quorate_import::elasticjob::{self, Spring};
use quorate_import::{Imported, Settings, crontab, quartz, xxl};
use quorate_model::limits;
use quorate_schedule::zone_name;

use super::output::{self, counted, inline, remark};
use super::session::Options;
use super::times;

/// Turn another scheduler's jobs into a job file; needs no cluster
#[derive(clap::Args)]
#[command(
    after_help = "The job file goes to standard output, and what will behave differently to standard error. If a
line is left out, the others are still written, and the exit status is 1.

Examples:
  crontab -l | quorate import crontab - --host web-13 --user deploy > web-13.toml
  quorate import elasticjob application.yml --timezone Asia/Shanghai --paused > jobs.toml"
)]
pub struct Import {
    #[command(subcommand)]
    source: Source,
}

#[derive(clap::Subcommand)]
enum Source {
    /// A user's crontab, /etc/crontab, or a file of /etc/cron.d
    Crontab {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        commands: Commands,
        /// The file has a user column, as /etc/crontab has
        #[arg(long, conflicts_with = "user")]
        system: bool,
    },
    /// Spring Boot YAML or properties, Spring XML, or a job's configuration from ZooKeeper
    Elasticjob {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        commands: Commands,
        /// The workers that serve Java jobs [default: the registry's namespace]
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
        /// Spring's active profiles [default: those that the file makes active]
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        profile: Vec<String>,
        /// A properties or YAML file with values for ${...}; give it once for each
        #[arg(long, value_name = "FILE")]
        properties: Vec<PathBuf>,
    },
    /// xxl_job_group and xxl_job_info, as SQL, CSV or JSON; needs --timezone, and implies --paused
    XxlJob {
        #[command(flatten)]
        input: Input,
        /// Go on even if a job's trigger_next_time is not one of its due times in that zone
        #[arg(long)]
        ignore_next_times: bool,
    },
    /// quartz_jobs.xml
    Quartz {
        #[command(flatten)]
        input: Input,
        /// The workers that serve the jobs [default: quartz]
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
    },
}

#[derive(clap::Args)]
struct Input {
    /// In UTF-8; `-` is standard input
    file: PathBuf,
    /// The zone of the host or JVM that ran these jobs: an IANA name or an offset
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = zone_name)]
    timezone: Option<String>,
    /// Create the jobs paused, to resume them once the old scheduler has stopped
    #[arg(long)]
    paused: bool,
}

#[derive(clap::Args, Default)]
struct Commands {
    /// Run commands on the worker that has the label host=NAME [default: any one worker]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Run commands as this account [default: the worker's]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
}

impl Import {
    pub fn run(self, options: &Options) -> Result<()> {
        let (name, mut imported) = self.source.import()?;
        if let Some(namespace) = options.namespace.as_ref().filter(|name| !name.is_empty()) {
            check_name("--namespace", namespace)?;
            for job in &mut imported.jobs {
                job.namespace = Some(namespace.clone());
            }
        }
        let jobs = counted(imported.jobs.len(), "job");
        output::document(&JobFile::new(imported.jobs, Vec::new()).to_toml())?;
        for (kind, problems) in [("note", &imported.remarks), ("error", &imported.errors)] {
            for Problem { line, message } in problems {
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                remark(inline(&format!("{name}{line}: {kind}: {message}")));
            }
        }
        ensure!(
            imported.errors.is_empty(),
            "imported {jobs}, but left out {}",
            counted(imported.errors.len(), "item")
        );
        remark(format!("Imported {jobs}."));
        Ok(())
    }
}

impl Source {
    /// Also gives the name that messages call the file.
    fn import(self) -> Result<(String, Imported)> {
        match self {
            Source::Crontab {
                input,
                commands,
                system,
            } => input.import(commands, None, |text, settings| {
                Ok(crontab::import(text, system, settings))
            }),
            Source::Elasticjob {
                input,
                commands,
                group,
                profile,
                properties,
            } => {
                let mut spring = Spring::new(profile);
                for path in properties {
                    read(&path, |text| spring.read(text))?;
                }
                input.import(commands, group, |text, settings| {
                    elasticjob::import(text, &spring, settings)
                })
            }
            Source::XxlJob {
                input,
                ignore_next_times,
            } => input.import(Commands::default(), None, |text, settings| {
                let settings = Settings {
                    ignore_next_times,
                    ..settings.clone()
                };
                xxl::import(text, &settings)
            }),
            Source::Quartz { input, group } => {
                input.import(Commands::default(), group, quartz::import)
            }
        }
    }
}

impl Input {
    fn import(
        self,
        Commands { host, user }: Commands,
        group: Option<String>,
        importer: impl FnOnce(&str, &Settings) -> Result<Imported, Problem>,
    ) -> Result<(String, Imported)> {
        for (option, value) in [("--host", &host), ("--user", &user), ("--group", &group)] {
            if let Some(value) = value {
                check_name(option, value)?;
            }
        }
        let settings = Settings {
            timezone: self.timezone,
            host,
            user,
            group,
            paused: self.paused,
            ignore_next_times: false,
            now: times::now(),
        };
        read(&self.file, |text| importer(text, &settings))
    }
}

fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, Problem>) -> Result<(String, T)> {
    let (file, input) = super::input(path)?;
    let limit = limits::IMPORT_FILE_BYTES;
    let text = std::io::read_to_string(std::io::Read::take(input, limit as u64 + 1))
        .with_context(|| format!("cannot read {file} as UTF-8 text"))?;
    ensure!(
        text.len() <= limit,
        "{file} is over the limit of {limit} bytes; import it in parts"
    );
    match parse(&text) {
        Ok(parsed) => Ok((file, parsed)),
        Err(problem) => {
            let problems = vec![problem];
            Err(FileError { file, problems }.into())
        }
    }
}
