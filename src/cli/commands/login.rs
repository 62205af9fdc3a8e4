//! `quorate login` and `quorate logout`: single sign-on for the command line.
//!
//! The node speaks to the provider. This end holds the ticket, and gets the provider's answer from the
//! browser, on a loopback port or by pasting.

use std::net::Ipv4Addr;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::routing::get;
use jiff::tz::TimeZone;
use quorate_api::wire::{self, ProblemCode};
use quorate_client::{Client, Request};
use quorate_model::limits;
use reqwest::Method;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use crate::cli::connect::{ClusterOptions, discovery, logins};
use crate::cli::output::{print_json, print_line, print_stderr};
use crate::cli::time::format_time;

/// Sign in through your browser, with the cluster's single sign-on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate login --server https://quorate.example.com
  quorate login --paste")]
pub(crate) struct Login {
    /// Paste the browser's answer here, for when the browser is on another machine
    #[arg(long)]
    paste: bool,
}

/// End the session of `quorate login`, on every node
#[derive(clap::Args)]
#[command(after_help = "Example:
  quorate logout --server https://quorate.example.com")]
pub(crate) struct Logout {}

impl Login {
    pub(crate) async fn run(self, options: &ClusterOptions) -> Result<()> {
        let (target, ca) = discovery::for_login(options.server(), options.config.as_deref())?;
        let servers = Vec::from_iter(target.servers.iter().map(Url::to_string));
        let mut signed_in = self.sign_in(&Client::new(target)?).await?;
        logins::save(logins::Login {
            servers,
            ca,
            name: signed_in.name.clone(),
            token: signed_in.token.take().context("the node sent no token")?,
            expires: signed_in.expires_at.0,
        })?;
        if discovery::variable("QUORATE_TOKEN").is_some() {
            print_stderr("warning: QUORATE_TOKEN is set, and commands use it until you unset it");
        }
        match options.json {
            true => print_json(&signed_in),
            false => print_line(summary(&signed_in)),
        }
    }

    async fn sign_in(&self, client: &Client) -> Result<wire::SignedIn> {
        let step = |name| {
            Request::new(Method::POST, &["oidc", name]).extra_time(limits::PROVIDER_WAIT.duration())
        };
        let listener = match self.paste {
            true => None,
            false => Some(
                (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await)
                    .context("cannot listen for the browser; try --paste")?,
            ),
        };
        let address = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let start = step("start").json(&wire::StartSignIn {
            client: wire::SignInClient::Terminal,
            port: address.map(|address| address.port()),
        });
        let wire::StartedSignIn { url, state, ticket } = client.json(start).await?;
        print_stderr(format!("Sign in with your browser, at:\n\n{url}\n"));
        let answer = match listener {
            Some(listener) => {
                print_stderr("Waiting. If the browser is on another machine, use --paste.");
                open_browser(&url);
                receive_answer(listener, state).await?
            }
            None => read_answer()?,
        };
        // A code works once, so a repeat would only hide what happened to the first try.
        let finish = step("finish").no_retry_if(true);
        Ok((client.json(finish.json(&wire::FinishSignIn { ticket, answer }))).await?)
    }
}

impl Logout {
    pub(crate) async fn run(self, options: &ClusterOptions) -> Result<()> {
        let (target, login) = discovery::for_logout(options.server(), options.config.as_deref())?;
        let client = Client::new(target)?;
        let ended = client
            .send(Request::new(Method::DELETE, &["session"]))
            .await;
        logins::forget(&login)?;
        if let Err(error) = ended
            && (error.problem()).is_none_or(|problem| problem.code != ProblemCode::Unauthorized)
        {
            return Err(error).context(format!(
                "this machine has forgotten the session, but a copy of it may work until {}",
                format_time(login.expires, &TimeZone::system())
            ));
        }
        match options.json {
            true => Ok(()),
            false => print_line(format!("Signed out {}.", login.name)),
        }
    }
}

/// Any page can call a loopback port, so only an answer with this sign-in's state ends the wait.
async fn receive_answer(listener: TcpListener, state: String) -> Result<String> {
    let (sender, mut answers) = mpsc::channel(1);
    let receive = move |RawQuery(query): RawQuery| async move {
        let answer = query.unwrap_or_default();
        let is_own = url::form_urlencoded::parse(answer.as_bytes())
            .any(|(name, value)| name == "state" && value == state);
        match is_own && sender.try_send(answer).is_ok() {
            true => (StatusCode::OK, "Go back to the terminal. 请回到终端。\n"),
            false => (
                StatusCode::BAD_REQUEST,
                "`quorate login` does not wait for this sign-in.\n",
            ),
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", get(receive))).into_future());
    let wait = limits::SIGN_IN_WAIT;
    let answer = tokio::time::timeout(wait.duration(), answers.recv()).await;
    (answer.ok().flatten()).with_context(|| format!("nobody signed in within {wait}"))
}

fn read_answer() -> Result<String> {
    print_stderr("Then paste here the line that it shows:");
    let mut answer = String::new();
    (std::io::stdin().read_line(&mut answer)).context("cannot read standard input")?;
    ensure!(!answer.trim().is_empty(), "nothing was pasted");
    Ok(answer)
}

/// The address has been printed, so it does no harm if no browser opens.
fn open_browser(url: &str) {
    let is_set = |name| discovery::variable(name).is_some();
    let program = match discovery::variable("BROWSER") {
        Some(program) => program,
        None if cfg!(target_os = "macos") => "open".into(),
        None if is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") => "xdg-open".into(),
        None => return,
    };
    // These programs open files and applications too, and the address came from a server.
    if url.starts_with("https://") || url.starts_with("http://") {
        let mut browser = Command::new(program);
        browser.arg(url).stdin(Stdio::null());
        let _ = browser.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

fn summary(signed_in: &wire::SignedIn) -> String {
    let roles = signed_in.roles.iter().map(|held| {
        let place = held.namespace.as_deref().unwrap_or("all namespaces");
        format!("\n  {} in {place}", wire::variant_name(held.role))
    });
    let mut pairs = signed_in.roles.windows(2);
    let hint = match pairs.all(|pair| pair[0].namespace == pair[1].namespace) {
        true => "",
        false => "\nCommands have the first role. Give --namespace for another.",
    };
    format!(
        "Signed in as {}, until {}:{}{hint}",
        signed_in.name,
        format_time(signed_in.expires_at.0, &TimeZone::system()),
        String::from_iter(roles)
    )
}
