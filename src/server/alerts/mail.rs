//! A message as e-mail. Off loopback it needs TLS, unless the URL says `?tls=off`.
//!
//! lettre's own `send` does not say which recipients were refused, so the commands are given here.

use std::net::SocketAddr;
use std::time::Duration;

use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use lettre::{Address, Message};
use percent_encoding::percent_decode_str;
use quorate_engine::{AlertMessage, DeliveryFailure, FailureKind};
use quorate_model::{Destination, limits};
use quorate_worker::http::address;
use tokio::time::{Instant, timeout, timeout_at};
use url::{Host, Url};

use super::accounts::{Account, Accounts, SignInError};
use super::attempt::Sent;

/// These two leave time for the server's second address within one attempt.
const CONNECT_TIME: Duration = Duration::from_secs(6);
const GREETING_TIME: Duration = Duration::from_secs(25);
const QUIT_TIME: Duration = Duration::from_millis(500);
const NO_UTF8: &str = "the server does not offer SMTPUTF8, which this address needs";

pub(super) struct Letter<'a> {
    destination: &'a Destination,
    message: &'a AlertMessage,
    /// Its first line is also the subject.
    text: String,
}

/// How the server answered for the recipients who lacked the message.
#[derive(Default)]
struct Recipients {
    /// A bit for each place in `to`.
    accepted: u64,
    refusals: Vec<String>,
    is_any_deferred: bool,
}

impl<'a> Letter<'a> {
    pub(super) fn new(
        destination: &'a Destination,
        message: &'a AlertMessage,
        text: String,
    ) -> Self {
        Letter {
            destination,
            message,
            text,
        }
    }

    pub(super) async fn send(self, url: &Url, accounts: &Accounts, deadline: Instant) -> Sent {
        let silence = |kind| {
            let error = format!("no answer within {}", limits::ALERT_ATTEMPT);
            DeliveryFailure::new(kind, error)
        };
        let account = accounts.get(url);
        let opening = async {
            let mut server = account.sign_in(connect(url, &account)).await?;
            let (mail, recipients) = self.open_transaction(&mut server).await?;
            Ok((server, mail, recipients))
        };
        let opened = timeout_at(deadline, opening).await;
        let (mut server, mail, recipients) =
            opened.unwrap_or_else(|_| Err(silence(FailureKind::Unavailable)))?;
        if recipients.accepted != 0 {
            let answer = timeout_at(deadline, server.message(&mail)).await;
            let answer = answer.map_err(|_| silence(FailureKind::InDoubt))?;
            answer.map_err(|error| data_failure(error, FailureKind::InDoubt))?;
        }
        timeout(QUIT_TIME, server.quit()).await.ok();
        recipients.outcome(self.message.reached)
    }

    /// Goes as far as `DATA`, if any recipient is accepted. Gives the mail to send next.
    async fn open_transaction(
        &self,
        server: &mut AsyncSmtpConnection,
    ) -> Result<(Vec<u8>, Recipients), DeliveryFailure> {
        let offers = |extension| server.server_info().supports_feature(extension);
        let offers_utf8 = offers(Extension::SmtpUtfEight);
        let is_sendable = |mailbox: &Mailbox| offers_utf8 || mailbox.email.user().is_ascii();
        let from = mailbox(self.destination.from.as_deref().unwrap_or_default())?;
        if !is_sendable(&from) {
            return Err(DeliveryFailure::unavailable(format!("{from}: {NO_UTF8}")));
        }
        let to = self.destination.to.iter().map(|text| mailbox(text));
        let to = to.collect::<Result<Vec<_>, _>>()?;
        if !to.iter().any(is_sendable) {
            return Err(DeliveryFailure::unavailable(format!(
                "{}: {NO_UTF8}",
                self.destination.to.join(", ")
            )));
        }
        let mail = self.format(&from, to.iter().filter(|it| is_sendable(it)))?;

        // lettre encodes all else as ASCII, so only an address can need these.
        let mut parameters = Vec::new();
        if !mail.is_ascii() {
            parameters.push(MailParameter::SmtpUtfEight);
            if offers(Extension::EightBitMime) {
                parameters.push(MailParameter::Body(MailBodyParameter::EightBitMime));
            }
        }
        let opened = server
            .command(Mail::new(Some(from.email), parameters))
            .await;
        opened.map_err(|error| unavailable("the mail server refused the sender", error))?;

        let mut recipients = Recipients::default();
        let bits = (0..u64::BITS).map(|place| 1 << place);
        for (bit, to) in bits
            .zip(to)
            .filter(|(bit, _)| self.message.reached & bit == 0)
        {
            if !is_sendable(&to) {
                recipients.refusals.push(format!("{}: {NO_UTF8}", to.email));
                continue;
            }
            match server
                .command(Rcpt::new(to.email.clone(), Vec::new()))
                .await
            {
                Ok(_) => recipients.accepted |= bit,
                Err(error) => {
                    // RFC 5321 has clients read 552 here as 452: too many recipients at once.
                    let is_552 = error.status().is_some_and(|code| u16::from(code) == 552);
                    recipients.is_any_deferred |= !error.is_permanent() || is_552;
                    recipients.refusals.push(format!("{}: {error}", to.email));
                }
            }
        }
        if recipients.accepted != 0 {
            let answer = server.command(Data).await;
            answer.map_err(|error| data_failure(error, FailureKind::Unavailable))?;
        }
        Ok((mail, recipients))
    }

    fn format<'m>(
        &self,
        from: &Mailbox,
        to: impl Iterator<Item = &'m Mailbox>,
    ) -> Result<Vec<u8>, DeliveryFailure> {
        let mail = Message::builder()
            .from(from.clone())
            .subject(self.text.lines().next().unwrap_or_default())
            // Mail programs show one of two that have the same id.
            .message_id(Some(format!("<{}@quorate.invalid>", self.message.id)))
            .header(ContentType::TEXT_PLAIN);
        let mail = to.fold(mail, |mail, to| mail.to(to.clone()));
        let mail = mail.body(self.text.clone());
        Ok((mail.map_err(|error| unavailable("cannot write the mail", error))?).formatted())
    }
}

impl Recipients {
    /// `reached` holds those who got the message at earlier attempts.
    fn outcome(self, reached: u64) -> Sent {
        if self.refusals.is_empty() {
            return Ok(());
        }
        // A server that refuses everyone is more likely set up wrongly, which someone can put right.
        let (kind, who) = match (reached | self.accepted, self.is_any_deferred) {
            (0, _) => (FailureKind::Unavailable, "the mail server refused"),
            (_, true) => (FailureKind::Unavailable, "it has reached all but"),
            (_, false) => (FailureKind::Final, "it has reached all but"),
        };
        Err(DeliveryFailure {
            reached: self.accepted,
            ..DeliveryFailure::new(kind, format!("{who} {}", self.refusals.join("; ")))
        })
    }
}

/// With the domain in its ASCII form, which every server takes.
fn mailbox(text: &str) -> Result<Mailbox, DeliveryFailure> {
    let mut mailbox: Mailbox = text.parse().map_err(|error| unavailable(text, error))?;
    if !mailbox.email.domain().is_ascii() {
        let domain =
            Host::parse(mailbox.email.domain()).map_err(|error| unavailable(text, error))?;
        mailbox.email = Address::new(mailbox.email.user(), domain.to_string())
            .map_err(|error| unavailable(text, error))?;
    }
    Ok(mailbox)
}

fn unavailable(what: &str, error: impl std::fmt::Display) -> DeliveryFailure {
    DeliveryFailure::unavailable(format!("{what}: {error}"))
}

/// `if_unanswered` is the kind of failure if the connection broke.
fn data_failure(error: SmtpError, if_unanswered: FailureKind) -> DeliveryFailure {
    let (kind, what) = match error.status() {
        None => (if_unanswered, "no answer"),
        Some(_) if error.is_permanent() => (FailureKind::Rejected, "the mail server refused it"),
        Some(_) => (FailureKind::Unavailable, "the mail server put it off"),
    };
    DeliveryFailure::new(kind, format!("{what}: {error}"))
}

/// Signs in at the first of the server's addresses that answers.
async fn connect(url: &Url, account: &Account) -> Result<AsyncSmtpConnection, SignInError> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let port = (url.port()).unwrap_or(if url.scheme() == "smtps" { 465 } else { 25 });
    let found = address::resolve(host, port).await;
    let found = found.map_err(|it| SignInError::Other(format!("cannot resolve {host}: {it}")))?;
    let mut cause = "it has no address".to_owned();
    for address in found {
        match timeout(GREETING_TIME, greet(url, host, address, account)).await {
            Ok(Ok(server)) => return authenticate(url, server).await,
            Ok(Err(error)) => cause = error.to_string(),
            Err(_) => cause = "it does not answer".into(),
        }
    }
    let error = format!("cannot reach the mail server: {cause}");
    Err(SignInError::Other(error))
}

async fn greet(
    url: &Url,
    host: &str,
    address: SocketAddr,
    account: &Account,
) -> Result<AsyncSmtpConnection, SmtpError> {
    let tls = || match account.tls.get() {
        Some(made) => Ok(made.clone()),
        None => {
            TlsParameters::new(host.to_owned()).map(|it| account.tls.get_or_init(|| it).clone())
        }
    };
    let hello = ClientId::default();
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
    Ok(server)
}

async fn authenticate(
    url: &Url,
    mut server: AsyncSmtpConnection,
) -> Result<AsyncSmtpConnection, SignInError> {
    if url.username().is_empty() {
        return Ok(server);
    }
    let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let password = url.password().unwrap_or_default();
    let credentials = Credentials::new(plain(url.username()), plain(password));
    match server.auth(DEFAULT_MECHANISMS, &credentials).await {
        Ok(_) => Ok(server),
        Err(error) if error.is_permanent() => Err(SignInError::Refused(error.to_string())),
        Err(error) => Err(SignInError::Other(format!(
            "cannot sign in to the mail server: {error}"
        ))),
    }
}
