//! A sign-in under way: the ticket that its client holds, and how the provider's answer gets back.

use std::collections::BTreeMap;
use std::fmt;

use quorate_model::Time;
use serde::{Deserialize, Serialize};

use super::provider::Flow;
use crate::server::auth::signer::Signer;

/// A sign-in under way. Its state, nonce and PKCE verifier all follow from its text.
#[derive(Serialize, Deserialize)]
pub(super) struct SignInTicket {
    pub random: String,
    pub expires: Time,
    pub relay: Relay,
    /// Another node may finish the sign-in, and must name the same one.
    pub redirect_uri: String,
}

/// How the provider's answer gets from the browser to the client that began the sign-in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Relay {
    Console,
    Loopback(u16),
    Paste,
}

impl SignInTicket {
    pub(super) fn flow(&self, signer: &Signer) -> Flow {
        let derive = |label| signer.derive(label, &self.random);
        Flow {
            state: format!("{}.{}", self.relay, derive("state")),
            nonce: derive("nonce"),
            verifier: derive("verifier"),
            redirect_uri: self.redirect_uri.clone(),
        }
    }
}

impl Relay {
    /// Nothing vouches for this part of the state. At worst it sends a code to another port of the
    /// browser's own host, and a code is of no use without its ticket.
    pub(crate) fn of_state(state: &str) -> Relay {
        match state.split('.').next().unwrap_or_default() {
            "paste" => Relay::Paste,
            other => other.parse().map_or(Relay::Console, Relay::Loopback),
        }
    }
}

impl fmt::Display for Relay {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Relay::Console => formatter.write_str("console"),
            Relay::Loopback(port) => write!(formatter, "{port}"),
            Relay::Paste => formatter.write_str("paste"),
        }
    }
}

pub(super) fn code_in(answer: &str, state: &str) -> Result<String, String> {
    let fields = BTreeMap::from_iter(url::form_urlencoded::parse(answer.trim().as_bytes()));
    let field = |name: &str| fields.get(name).map(|value| &**value);
    if field("state") != Some(state) {
        return Err("this answer belongs to another sign-in; start again".into());
    }
    match (field("error"), field("code")) {
        (None, Some(code)) => Ok(code.into()),
        (error, _) => Err(format!(
            "the provider answered {:?}",
            Vec::from_iter(error.into_iter().chain(field("error_description"))).join(": ")
        )),
    }
}
