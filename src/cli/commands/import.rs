//! `quorate import`: another scheduler's file as a job file.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use nix::unistd::{Uid, User};
use quorate_api::document::{Diagnostic, FileError, check_name};
use quorate_import::crontab::{self, Format};
use quorate_import::{Imported, Settings, Spring, elasticjob, kubernetes, quartz, xxl};
use quorate_model::limits;
use quorate_schedule::zone_name;

use crate::cli::connect::ClusterOptions;
use crate::cli::input::{self, TextFile};
use crate::cli::output::{self, counted, escape_line, print_stderr};
use crate::cli::time;

/// Turn another scheduler's jobs into a job file; needs no cluster
#[derive(clap::Args)]
#[command(
    after_help = "The job file goes to standard output, and what will behave differently to standard error. If a
line is left out, the others are still written, and the exit status is 1.

Examples:
  crontab -l | quorate import crontab - --host web-13 --user deploy > web-13.toml
  quorate import elasticjob application.yml --timezone Asia/Shanghai --paused > jobs.toml"
)]
pub(crate) struct Import {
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
        run_as: RunAs,
        /// The file has a user column, as /etc/crontab has
        #[arg(long, conflicts_with = "user")]
        system: bool,
        /// The file is Supercronic's, whose lines may have a second and a year
        #[arg(long, conflicts_with = "system")]
        supercronic: bool,
    },
    /// Spring Boot YAML or properties, Spring XML, or a job's configuration from ZooKeeper
    Elasticjob {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        run_as: RunAs,
        /// The workers that serve Java jobs [default: the registry's namespace]
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
        #[command(flatten)]
        spring: SpringOptions,
    },
    /// xxl_job_group and xxl_job_info, as SQL, CSV or JSON; needs --timezone, and implies --paused
    XxlJob {
        #[command(flatten)]
        input: Input,
        /// Go on even if a job's trigger_next_time is not one of its due times in that zone
        #[arg(long)]
        ignore_next_times: bool,
    },
    /// quartz_jobs.xml, Spring's beans, or SQL with the QRTZ_ tables or RuoYi's sys_job
    Quartz {
        #[command(flatten)]
        input: Input,
        /// The workers that serve the jobs [default: quartz]
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
        #[command(flatten)]
        spring: SpringOptions,
    },
    /// CronJobs, as YAML or JSON; each run makes a Job from its CronJob with kubectl
    Kubernetes {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        run_as: RunAs,
    },
}

#[derive(clap::Args)]
struct SpringOptions {
    /// Spring's active profiles [default: those that the file makes active]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    profile: Vec<String>,
    /// A properties or YAML file with values for ${...}; give it once for each
    #[arg(long, value_name = "FILE")]
    properties: Vec<PathBuf>,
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
struct RunAs {
    /// Run commands on the worker that has the label host=NAME [default: any one worker]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Run commands as this account [default: a crontab's owner, or else the worker's]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
}

impl Import {
    pub(crate) fn run(self, options: &ClusterOptions) -> Result<()> {
        let namespace = options.namespace.clone().filter(|name| !name.is_empty());
        if let Some(namespace) = &namespace {
            check_name("--namespace", namespace)?;
        }
        let (name, imported) = self.source.import(namespace)?;
        let jobs = counted(imported.jobs.len(), "job");
        output::print_document(&imported.to_toml())?;
        for (kind, problems, unlisted) in [
            ("note", &imported.remarks, imported.unlisted_remarks),
            ("error", &imported.errors, imported.unlisted_errors),
        ] {
            for Diagnostic { line, message } in problems {
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                print_stderr(escape_line(&format!("{name}{line}: {kind}: {message}")));
            }
            if unlisted > 0 {
                print_stderr(escape_line(&format!("{name}: {kind}: and {unlisted} more")));
            }
        }
        ensure!(
            imported.errors.is_empty(),
            "imported {jobs}, but left out {}",
            counted(imported.errors.len() + imported.unlisted_errors, "item")
        );
        print_stderr(format!("Imported {jobs}."));
        Ok(())
    }
}

impl Source {
    /// Returns the name that messages call the file, and what was imported from it.
    fn import(self, namespace: Option<String>) -> Result<(String, Imported)> {
        let (file, imported) = match self {
            Source::Crontab {
                input,
                run_as,
                system,
                supercronic,
            } => {
                let format = match (system, supercronic) {
                    (true, _) => Format::System,
                    (_, true) => Format::Supercronic,
                    _ => Format::User,
                };
                let owner = owner_of(&input.file);
                let (file, settings) = input.read(run_as, None, namespace)?;
                let settings = Settings { owner, ..settings };
                let imported = crontab::import(&file.text, format, &settings);
                (file, Ok(imported))
            }
            Source::Elasticjob {
                input,
                run_as,
                group,
                spring,
            } => {
                let (file, settings) = input.read(run_as, group, namespace)?;
                let imported = elasticjob::import(&file.text, &spring.read()?, &settings);
                (file, imported)
            }
            Source::XxlJob {
                input,
                ignore_next_times,
            } => {
                let (file, mut settings) = input.read(RunAs::default(), None, namespace)?;
                settings.ignore_next_times = ignore_next_times;
                let imported = xxl::import(&file.text, &settings);
                (file, imported)
            }
            Source::Quartz {
                input,
                group,
                spring,
            } => {
                let (file, settings) = input
                    .read(RunAs::default(), group, namespace)
                    .map_err(advise_hex_blob)?;
                let imported = quartz::import(&file.text, &spring.read()?, &settings);
                (file, imported)
            }
            Source::Kubernetes { input, run_as } => {
                let (file, settings) = input.read(run_as, None, namespace)?;
                let imported = kubernetes::import(&file.text, &settings);
                (file, imported)
            }
        };
        match imported {
            Ok(imported) => Ok((file.name, imported)),
            Err(problem) => Err(file_error(file.name, problem).into()),
        }
    }
}

impl SpringOptions {
    fn read(self) -> Result<Spring> {
        let mut spring = Spring::new(self.profile);
        for path in self.properties {
            let file = read_file(&path)?;
            let added = spring.add_properties(&file.text);
            added.map_err(|problem| file_error(file.name, problem))?;
        }
        Ok(spring)
    }
}

impl Input {
    /// Checks the options, and then reads the file.
    fn read(
        self,
        RunAs { host, user }: RunAs,
        group: Option<String>,
        namespace: Option<String>,
    ) -> Result<(TextFile, Settings)> {
        for (option, value) in [("--host", &host), ("--user", &user), ("--group", &group)] {
            if let Some(value) = value {
                check_name(option, value)?;
            }
        }
        let settings = Settings {
            namespace,
            timezone: self.timezone,
            host,
            user,
            owner: None,
            group,
            paused: self.paused,
            ignore_next_times: false,
            now: time::now(),
        };
        Ok((read_file(&self.file)?, settings))
    }
}

/// Whose crontab this is: the file's owner, or for a pipe from `crontab -l`, whoever runs the command.
/// Root is left out, since root may have saved anyone's.
fn owner_of(path: &Path) -> Option<String> {
    let file = (path.metadata().ok()).filter(|file| file.is_file() && !input::is_stdin(path));
    let owner = file.map_or(Uid::effective(), |file| Uid::from_raw(file.uid()));
    Some(User::from_uid(owner).ok()??.name).filter(|_| !owner.is_root())
}

fn read_file(path: &Path) -> Result<TextFile> {
    input::read_text(path, limits::IMPORT_FILE_BYTES, "import")
}

/// By default `mysqldump` writes Quartz's job data as raw bytes, which are not UTF-8.
fn advise_hex_blob(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::InvalidData) => anyhow!("{error:#}; give mysqldump --hex-blob"),
        _ => error,
    }
}

fn file_error(file: String, problem: Diagnostic) -> FileError {
    let problems = vec![problem];
    FileError { file, problems }
}
