//! A message as e-mail. Off loopback it needs TLS, unless the URL says `?tls=off`.

use std::time::Duration;

use anyhow::{Context, anyhow};
use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use percent_encoding::percent_decode_str;
use url::Url;

use super::words;
use crate::model::Destination;
use crate::state::Message;

/// Short enough that a second address gets its turn within the attempt.
const CONNECT: Duration = Duration::from_secs(6);

pub async fn send(
    url: &Url,
    destination: &Destination,
    message: &Message,
    text: String,
) -> anyhow::Result<()> {
    let mut mail = lettre::Message::builder()
        .from(destination.from.as_deref().unwrap_or_default().parse()?)
        .subject(format!("Quorate: {}", words::subject(message)))
        // Mail programs show one of two that have the same id.
        .message_id(Some(format!("<{}@quorate.invalid>", message.id)))
        .header(ContentType::TEXT_PLAIN);
    for recipient in &destination.to {
        mail = mail.to(recipient.parse()?);
    }
    let mail = mail.body(text)?;

    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let wrapped = url.scheme() == "smtps";
    let port = url.port().unwrap_or(if wrapped { 465 } else { 25 });
    let mut failure = anyhow!("it has no address");
    for address in super::resolve(host, port).await? {
        let tls = || TlsParameters::new(host.to_owned());
        let tls = match url.query() {
            _ if wrapped => Tls::Wrapper(tls()?),
            None if !address.ip().is_loopback() => Tls::Required(tls()?),
            _ => Tls::None,
        };
        // The address that passed the check is the one that is dialled.
        let server =
            AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(address.ip().to_string());
        let mut server = server.port(port).tls(tls).timeout(Some(CONNECT));
        if !url.username().is_empty() {
            let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let password = plain(url.password().unwrap_or_default());
            server = server.credentials(Credentials::new(plain(url.username()), password));
        }
        match server.build::<Tokio1Executor>().send(mail.clone()).await {
            Ok(_) => return Ok(()),
            Err(error) => failure = anyhow!("{error}"),
        }
    }
    Err(failure).context("the mail server")
}
