//! Single sign-on by OpenID Connect: the code flow with PKCE, and the sessions that it gives.
//!
//! A node keeps nothing for a sign-in under way or for a session. Both are signed texts that the
//! client holds, so any node takes the next step and a stranger can fill no memory. The provider is
//! called only while someone signs in, and at a bounded rate.
//!
//! | File | What it owns |
//! |---|---|
//! | `provider`, `http` | the calls to the provider, and the checks of what it answers |
//! | `claims` | reading a name and groups from the claims |
//! | `roles` | which roles those groups give |
//! | `ticket` | a sign-in under way |
//! | `person` | a session, and the role of each call |
//! | `signer` | signing tickets and sessions |

mod claims;
mod http;
mod person;
mod provider;
mod roles;
mod ticket;

use std::time::Instant;

use crate::server::auth::signer::Signer;
use parking_lot::Mutex;
pub(crate) use person::{Person, Session};
use provider::{Flow, Provider};
use quorate_model::{SignIn, Span, Time, limits};
use quorate_raft::Secret;
use roles::RoleMap;
pub use roles::{GroupRole, RoleBinding};
pub(crate) use ticket::Relay;
use ticket::{SignInTicket, code_in};

use super::{digest_of, random_id, random_text};
use crate::server::token_bucket::TokenBucket;

/// Where the provider sends the browser back to, below the console's URL.
pub(crate) const CALLBACK_PATH: &str = "/v1/oidc/callback";
const SESSION_PREFIX: &str = "quorate_login_";

/// The `[oidc]` table of a node file.
#[derive(Clone)]
pub struct Settings {
    /// Exactly as the provider spells it.
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Trusted in place of the system's authorities.
    pub roots: Option<Vec<reqwest::Certificate>>,
    /// `None` asks for `email` and `profile`, and for `groups` if the provider lists it.
    pub scopes: Option<Vec<String>>,
    pub groups_claim: String,
    pub name_claim: Option<String>,
    pub session: Span,
    pub roles: Vec<GroupRole>,
}

pub(crate) struct Oidc {
    provider: Provider,
    roles: RoleMap,
    tickets: Signer,
    sessions: Signer,
    pub console_url: String,
    bucket: Mutex<TokenBucket>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum SignInError {
    #[error("{0}")]
    Refused(String),
    #[error("the sign-in provider cannot be used, but tokens still work: {0}")]
    Unavailable(String),
    #[error("this node finishes a sign-in every {}", limits::SIGN_IN_PACE.1)]
    Busy,
}

pub(crate) struct Started {
    pub url: String,
    pub state: String,
    pub ticket: String,
}

impl Oidc {
    pub(crate) fn new(
        settings: Settings,
        secret: &Secret,
        console_url: String,
    ) -> anyhow::Result<Oidc> {
        // With the client in the key, a new provider or a new client secret ends every session.
        let client = (
            &settings.issuer,
            &settings.client_id,
            &settings.client_secret,
        );
        let client = serde_json::to_vec(&client)?;
        Ok(Oidc {
            tickets: Signer::new(&secret.derive("sign-in tickets"), &client),
            sessions: Signer::new(&secret.derive("people's sessions"), &client),
            roles: RoleMap::new(&settings.roles),
            provider: Provider::new(settings)?,
            console_url,
            bucket: Mutex::new(TokenBucket::full(Instant::now())),
        })
    }

    pub(crate) fn issuer(&self) -> &str {
        &self.provider.settings.issuer
    }

    pub(crate) async fn start(&self, relay: Relay, now: Time) -> Result<Started, SignInError> {
        let ticket = SignInTicket {
            random: random_text(),
            expires: now + limits::SIGN_IN_WAIT,
            relay,
            redirect_uri: format!("{}{CALLBACK_PATH}", self.console_url),
        };
        let flow = ticket.flow(&self.tickets);
        Ok(Started {
            url: self.provider.authorization_url(&flow).await?,
            state: flow.state,
            ticket: self.tickets.sign(&ticket),
        })
    }

    /// `answer` is the query with which the provider sent the browser back.
    pub(crate) async fn finish(
        &self,
        ticket: &str,
        answer: &str,
        now: Time,
    ) -> Result<(Person, Relay), SignInError> {
        let ticket =
            (self.tickets.verify::<SignInTicket>(ticket)).filter(|ticket| now < ticket.expires);
        let ticket = ticket.ok_or_else(|| {
            SignInError::Refused(format!(
                "this sign-in took more than {}, or is not this cluster's; start again",
                limits::SIGN_IN_WAIT
            ))
        })?;
        let flow = ticket.flow(&self.tickets);
        let code = code_in(answer, &flow.state).map_err(SignInError::Refused)?;
        if !self
            .bucket
            .lock()
            .take(limits::SIGN_IN_PACE, Instant::now())
        {
            return Err(SignInError::Busy);
        }
        let person = self.identify(&flow, code, now).await;
        if let Err(error) = &person {
            tracing::warn!("a sign-in failed: {:?}", error.to_string());
        }
        Ok((person?, ticket.relay))
    }

    async fn identify(&self, flow: &Flow, code: String, now: Time) -> Result<Person, SignInError> {
        let (settings, wait) = (&self.provider.settings, limits::PROVIDER_WAIT);
        let claims = tokio::time::timeout(wait.duration(), self.provider.claims(flow, code)).await;
        let claims =
            claims.map_err(|_| SignInError::Unavailable(format!("no answer in {wait}")))??;
        let name = claims.name(settings.name_claim.as_deref());
        let (name, claim) = (name.map_err(SignInError::Refused)?, &settings.groups_claim);
        let refusal = |cause: String| SignInError::Refused(format!("{name} {cause}"));
        let groups = claims.groups(claim).ok_or_else(|| {
            refusal(format!(
                "is in no group that has a role here: the provider sent no claim {claim:?}"
            ))
        })?;
        let groups = self.roles.listed(&groups);
        if groups.len() > limits::GROUPS_PER_PERSON {
            let (count, most) = (groups.len(), limits::GROUPS_PER_PERSON);
            return Err(refusal(format!(
                "is in {count} groups that have a role here, and the limit is {most}"
            )));
        }
        let session = Session {
            person: digest_of(&format!("{} {}", settings.issuer, claims.subject())),
            name: name.clone(),
            sign_in: SignIn {
                expires: now + settings.session,
                id: random_id(),
            },
            groups,
            default_namespace: None,
        };
        (self.with_roles(session))
            .ok_or_else(|| refusal("is in no group that has a role here".into()))
    }

    pub(crate) fn sign(&self, session: &Session) -> String {
        format!("{SESSION_PREFIX}{}", self.sessions.sign(session))
    }

    /// `None` unless this cluster signed the text, and its groups still have a role.
    pub(super) fn verify(&self, text: &str) -> Option<Person> {
        self.with_roles(self.sessions.verify(text.strip_prefix(SESSION_PREFIX)?)?)
    }

    fn with_roles(&self, session: Session) -> Option<Person> {
        let grants = self.roles.grants(&session.groups);
        (!grants.is_empty()).then_some(Person { session, grants })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use quorate_engine::State;
    use quorate_model::Role;

    use super::roles::short_digest;
    use super::*;
    use crate::server::auth::Principal;

    fn oidc() -> Oidc {
        let grant = RoleBinding {
            role: Role::Read,
            namespace: None,
        };
        let settings = Settings {
            issuer: "https://login.example.com".into(),
            client_id: "quorate".into(),
            client_secret: None,
            roots: Some(Vec::new()),
            scopes: None,
            groups_claim: "groups".into(),
            name_claim: None,
            session: Span::hours(1),
            roles: vec![GroupRole {
                group: "staff".into(),
                grant,
            }],
        };
        let secret = Secret::new(&"a".repeat(32)).unwrap();
        Oidc::new(settings, &secret, "https://quorate.example.com".into()).unwrap()
    }

    fn session(name: &str, groups: BTreeSet<u64>) -> Session {
        let sign_in = SignIn {
            expires: Time(1000),
            id: u64::MAX,
        };
        Session {
            person: [255; 32],
            name: name.into(),
            sign_in,
            groups,
            default_namespace: Some(u64::MAX),
        }
    }

    #[test]
    fn the_largest_session_fits_in_a_cookie() {
        let groups = (0..limits::GROUPS_PER_PERSON as u64).map(|index| u64::MAX - index);
        let session = session(&"𠮷".repeat(limits::NAME_CHARACTERS), groups.collect());
        let length = oidc().sign(&session).len();
        assert!(length < 4000, "{length}");
    }

    #[test]
    fn a_session_ends_at_its_expiry() {
        let oidc = oidc();
        let text = oidc.sign(&session("ada", [short_digest("staff")].into()));
        let principal = Principal::of_person(oidc.verify(&text).unwrap());
        let holds = |now| principal.is_still_valid(&State::default(), Time(now));
        assert!(holds(999) && !holds(1000));
    }

    #[tokio::test]
    async fn a_ticket_ends_at_its_expiry_and_is_no_session() {
        let oidc = oidc();
        let ticket = oidc.tickets.sign(&SignInTicket {
            random: random_text(),
            expires: Time(1000),
            relay: Relay::Paste,
            redirect_uri: String::new(),
        });
        for (now, cause) in [(999, "another sign-in"), (1000, "took more than")] {
            let error = oidc.finish(&ticket, "", Time(now)).await.unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
        assert!(oidc.sessions.verify::<SignInTicket>(&ticket).is_none());
    }
}
