//! `quorate token` and `quorate ca`: what a client needs to be let in, and to trust the cluster.

use anyhow::{Context, Result};
use quorate::server::auth;
use quorate::server::node::Config;
use quorate_api::wire;
use quorate_model::Role;
use quorate_raft::Secret;
use reqwest::Method;

use super::dev_folder;
use super::output::{Table, remark, say};
use super::session::{Options, Session};
use super::times::Sense;

/// Print the admin token, or manage the other tokens
#[derive(clap::Args)]
#[command(after_help = "Examples:
  export QUORATE_TOKEN=$(quorate token --config n1.toml)
  quorate token create grafana --role read --expires 90d
  quorate token create billing-app --role app --namespace billing")]
pub struct Token {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a token and print it, this once; with --namespace it reaches only that one
    Create {
        name: String,
        /// read, operator, app, worker or admin
        #[arg(long, value_parser = super::word::<Role>)]
        role: Role,
        /// A duration such as 90d, or a time [default: never]
        #[arg(long, value_name = "WHEN")]
        expires: Option<String>,
    },
    /// List the tokens, without their text
    List,
    /// End a token at once
    Revoke { name: String },
}

/// Print the certificate of the cluster's own CA, which signs the API's HTTPS
#[derive(clap::Args)]
#[command(after_help = "Example:
  quorate ca --config n1.toml > ca.pem
  export QUORATE_CA=$PWD/ca.pem")]
pub struct Ca {}

impl Token {
    pub async fn run(self, options: &Options) -> Result<()> {
        let Some(command) = self.command else {
            return say(auth::admin_token(&secret(options)?));
        };
        let session = options.connect()?;
        match command {
            Command::Create {
                name,
                role,
                expires,
            } => create(&session, name, role, expires).await,
            Command::List => list(&session).await,
            Command::Revoke { name } => {
                session
                    .client
                    .remove(session.call(Method::DELETE, &["tokens", &name]))
                    .await?;
                session.confirm(format!("Revoked {name}."))
            }
        }
    }
}

impl Ca {
    pub fn run(self, options: &Options) -> Result<()> {
        say(auth::ca_pem(&secret(options)?).trim_end())
    }
}

fn secret(options: &Options) -> Result<Secret> {
    let file = match &options.config {
        Some(file) => file.clone(),
        None => dev_folder::running()?
            .context("this comes from the cluster's secret; give --config NODE_FILE, or start `quorate dev`")?
            .remove(0),
    };
    Ok(Config::load(&file)?.secret)
}

async fn create(
    session: &Session,
    name: String,
    role: Role,
    expires: Option<String>,
) -> Result<()> {
    let zone = session.cluster_zone().await?;
    let token = wire::NewToken {
        name,
        role,
        namespace: session
            .namespace
            .clone()
            .filter(|name| name != wire::ALL_NAMESPACES),
        expires: zone
            .read_if(expires.as_deref(), Sense::Future)?
            .map(String::from),
    };
    let call = session.post(&["tokens"]).json(&token).once_if(true);
    let print = async |issued: &wire::IssuedToken| {
        remark("Keep this token: it is not shown again.");
        say(&issued.token)
    };
    session.show(call, print).await.map(drop)
}

async fn list(session: &Session) -> Result<()> {
    let pages = session.pages::<wire::Token>(session.get(&["tokens"]), None);
    if session.json {
        return pages.print_json().await;
    }
    let zone = session.cluster_zone().await?;
    let mut table = Table::new(["NAME", "ROLE", "NAMESPACE", "EXPIRES", "CREATED", "BY"]);
    for token in pages.all().await? {
        table.row([
            token.name,
            wire::word(token.role),
            token.namespace.unwrap_or_default(),
            zone.show(token.expires_at),
            zone.show(token.created_at),
            token.created_by.unwrap_or_default(),
        ]);
    }
    table.finish("There is only the admin token.")
}
