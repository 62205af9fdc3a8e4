//! `quorate token` and `quorate ca`: what a client needs to be let in, and to trust the cluster.

use anyhow::{Context, Result};
use quorate::server::auth;
use quorate::server::node::Config;
use quorate_api::wire;
use quorate_model::Role;
use quorate_raft::Secret;
use reqwest::Method;

use crate::cli::connect::{ApiClient, ClusterOptions, dev_folder, once};
use crate::cli::input;
use crate::cli::output::{Table, print_line, print_stderr};
use crate::cli::time::Prefer;

/// Print the admin token, from --config or a running `quorate dev`, or manage the other tokens
#[derive(clap::Args)]
#[command(after_help = "Examples:
  export QUORATE_TOKEN=$(quorate token --config n1.toml)
  quorate token create grafana --role read --expires 90d
  quorate token create billing-app --role app --group billing")]
pub(crate) struct Token {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a token and print it, only this once; --namespace limits it to that namespace
    Create {
        name: String,
        /// read, operator, app, worker or admin
        #[arg(long, value_parser = input::parse_word::<Role>)]
        role: Role,
        /// For --role app: it changes and runs only this group's jobs
        #[arg(long)]
        group: Option<String>,
        /// A duration such as 90d, or a time [default: never]
        #[arg(long, value_name = "WHEN")]
        expires: Option<String>,
    },
    /// List the tokens, without their secret values
    List,
    /// End a token at once
    Revoke { name: String },
}

/// Print the certificate of the cluster's own CA, from --config or a running `quorate dev`
#[derive(clap::Args)]
#[command(after_help = "Example:
  quorate ca --config n1.toml > ca.pem
  export QUORATE_CA=$PWD/ca.pem")]
pub(crate) struct Ca {}

impl Token {
    pub(crate) async fn run(self, options: &ClusterOptions) -> Result<()> {
        let Some(command) = self.command else {
            return print_line(auth::admin_token(&secret(options)?));
        };
        let api = options.connect()?;
        match command {
            Command::Create {
                name,
                role,
                group,
                expires,
            } => create(&api, name, role, group, expires).await,
            Command::List => list(&api).await,
            Command::Revoke { name } => {
                api.client
                    .delete(api.request(Method::DELETE, &["tokens", &name]))
                    .await?;
                api.confirm(format!("Revoked {name}."))
            }
        }
    }
}

impl Ca {
    pub(crate) fn run(self, options: &ClusterOptions) -> Result<()> {
        print_line(auth::ca_pem(&secret(options)?).trim_end())
    }
}

fn secret(options: &ClusterOptions) -> Result<Secret> {
    let file = match &options.config {
        Some(file) => file.clone(),
        None => dev_folder::running()?
            .context("this comes from the cluster's secret; give --config NODE_FILE, or start `quorate dev`")?
            .remove(0),
    };
    Ok(Config::load(&file)?.secret)
}

async fn create(
    api: &ApiClient,
    name: String,
    role: Role,
    group: Option<String>,
    expires: Option<String>,
) -> Result<()> {
    let zone = api.cluster_zone().await?;
    let token = wire::NewToken {
        name,
        role,
        group,
        namespace: api
            .namespace
            .clone()
            .filter(|name| name != wire::ALL_NAMESPACES),
        expires: zone
            .parse_optional(expires.as_deref(), Prefer::Future)?
            .map(String::from),
    };
    let request = once(api.post(&["tokens"])).json(&token);
    let print = |issued: &wire::IssuedToken| {
        print_stderr("Keep this token: it is not shown again.");
        print_line(&issued.token)
    };
    api.fetch(request).await?.print(print).map(drop)
}

async fn list(api: &ApiClient) -> Result<()> {
    let mut pages = api.pages(api.get(&["tokens"]), None);
    if api.json {
        return pages.print_json().await;
    }
    let zone = api.cluster_zone().await?;
    let mut table = Table::new([
        "NAME",
        "ROLE",
        "NAMESPACE",
        "GROUP",
        "EXPIRES",
        "CREATED",
        "BY",
    ]);
    for token in pages.all::<wire::Token>().await? {
        table.row([
            token.name,
            wire::variant_name(token.role),
            token.namespace.unwrap_or_default(),
            token.group.unwrap_or_default(),
            zone.format(token.expires_at),
            zone.format(token.created_at),
            token.created_by.unwrap_or_default(),
        ]);
    }
    table.finish("There is only the admin token.")
}
