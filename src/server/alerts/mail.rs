//! A message as e-mail. Off loopback it needs TLS, unless the URL says `?tls=off`.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;
use percent_encoding::percent_decode_str;
use quorate_engine::AlertMessage;
use quorate_model::Destination;
use quorate_worker::http::address;
use tracing::warn;
use url::Url;

use super::text::subject;

/// Short enough to leave time for the server's second address within one attempt.
const CONNECT_TIME: Duration = Duration::from_secs(6);
const QUIT_TIME: Duration = Duration::from_millis(500);

pub(super) async fn send(
    url: &Url,
    destination: &Destination,
    message: &AlertMessage,
    text: String,
) -> anyhow::Result<()> {
    let mut mail = lettre::Message::builder()
        .from(destination.from.as_deref().unwrap_or_default().parse()?)
        .subject(format!("Quorate: {}", subject(message)))
        // Mail programs show one of two that have the same id.
        .message_id(Some(format!("<{}@quorate.invalid>", message.id)))
        .header(ContentType::TEXT_PLAIN);
    for recipient in &destination.to {
        mail = mail.to(recipient.parse()?);
    }
    let mail = mail.body(text)?;

    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let port = url
        .port()
        .unwrap_or(if url.scheme() == "smtps" { 465 } else { 25 });
    let mut server = Err(anyhow!("it has no address"));
    let found = address::resolve(host, port).await;
    for address in found.with_context(|| format!("cannot resolve {host}"))? {
        // lettre's errors repeat their causes in their own text.
        server = connect(url, host, address)
            .await
            .map_err(|error| anyhow!("{error}"));
        if server.is_ok() {
            break;
        }
    }
    let mut server = server.context("cannot reach or sign in to the mail server")?;
    submit(&mut server, &mail).await?;
    tokio::time::timeout(QUIT_TIME, server.quit()).await.ok();
    Ok(())
}

async fn connect(
    url: &Url,
    host: &str,
    address: SocketAddr,
) -> Result<AsyncSmtpConnection, lettre::transport::smtp::Error> {
    let (hello, tls) = (ClientId::default(), || TlsParameters::new(host.to_owned()));
    let (implicit_tls, signs_in) = (url.scheme() == "smtps", !url.username().is_empty());
    let implicit_parameters = implicit_tls.then(tls).transpose()?;
    let mut server = AsyncSmtpConnection::connect_tokio1(
        address,
        Some(CONNECT_TIME),
        &hello,
        implicit_parameters,
        None,
    )
    .await?;
    // A host's own relay often offers TLS under a certificate that nobody trusts.
    let wants_starttls = !address.ip().is_loopback() || (signs_in && server.can_starttls());
    if wants_starttls && !implicit_tls && url.query().is_none() {
        server.starttls(tls()?, &hello).await?;
    }
    if signs_in {
        let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = Credentials::new(
            plain(url.username()),
            plain(url.password().unwrap_or_default()),
        );
        server.auth(DEFAULT_MECHANISMS, &credentials).await?;
    }
    Ok(server)
}

/// lettre's own `send` stops at the first refusal, so one closed mailbox would silence the team.
async fn submit(server: &mut AsyncSmtpConnection, mail: &lettre::Message) -> anyhow::Result<()> {
    let refusal = |error| anyhow!("the mail server refused it: {error}");
    let envelope = mail.envelope();
    server
        .command(Mail::new(envelope.from().cloned(), Vec::new()))
        .await
        .map_err(refusal)?;
    let mut refused = Vec::new();
    for recipient in envelope.to() {
        if let Err(error) = server
            .command(Rcpt::new(recipient.clone(), Vec::new()))
            .await
        {
            refused.push(format!("{recipient}: {error}"));
        }
    }
    if refused.len() == envelope.to().len() {
        bail!("the mail server refused {}", refused.join("; "));
    }
    server.command(Data).await.map_err(refusal)?;
    server.message(&mail.formatted()).await.map_err(refusal)?;
    for refusal in refused {
        warn!("an alert went to all but {refusal}");
    }
    Ok(())
}
