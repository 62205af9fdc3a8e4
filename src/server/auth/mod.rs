//! Who a caller is, what each role may do, and the certificates of the API.
//!
//! The admin token and the CA follow from the cluster's secret, so every node has them from its
//! first moment. Any other token cannot be guessed, and the cluster keeps only its digest. No comparison
//! here takes a time that depends on the text of a token. A person who signs in through `oidc` is
//! given the shape of a token for each call, so handlers need not tell the two apart.

mod callback;
mod certificates;
pub mod oidc;
mod session;
mod signer;

use std::sync::Arc;

pub(super) use callback::CallbackSigner;
pub use certificates::ca_pem;
pub(super) use certificates::node_identity;
use oidc::{Oidc, Person};
use quorate_engine::State;
use quorate_model::{ADMIN, Name, Role, SignIn, Time, Token};
use quorate_raft::Secret;
use ring::digest::{SHA256, digest};
use ring::hmac;
use ring::rand::SystemRandom;
use session::SessionSigner;
use subtle::ConstantTimeEq;

/// Prefixes let a secret scanner, or a person, tell what a leaked text is.
const ADMIN_PREFIX: &str = "quorate_admin_";
const ISSUED_PREFIX: &str = "quorate_token_";

/// What a route asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Permission {
    /// Any valid token.
    AnyToken,
    Read,
    /// Read metrics, which cover every namespace.
    ReadMetrics,
    /// Trigger, pause, resume, cancel, re-run, backfill and release.
    Operate,
    /// Begin and end maintenance windows, and send trial alerts.
    Maintain,
    /// Write timers and handler jobs.
    WriteHandlerJobs,
    /// Speak the worker protocol.
    RunWork,
    /// Write any job or calendar, and read the secrets in jobs.
    WriteAnyJob,
    /// Change nodes, workers and tokens, which belong to no namespace.
    ClusterAdmin,
}

/// A caller whose token is valid.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Principal {
    pub token: Token,
    kind: PrincipalKind,
    /// Set if the caller showed a session in place of the token.
    pub session: Option<SignIn>,
}

#[derive(Clone, Debug, PartialEq)]
enum PrincipalKind {
    /// The admin token, which the state does not hold and nothing can revoke.
    Root,
    Issued,
    Person(Arc<Person>),
}

/// What can be told from a token's text alone, without the state.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Credential {
    Admin(Principal),
    /// It has the form of an issued token, and this digest.
    IssuedToken([u8; 32]),
    /// A session from single sign-on, which may have expired or been ended.
    Person(Principal),
    Invalid,
}

/// Recognizes the credentials that follow from the secret: the admin token, and sessions.
#[derive(Clone)]
pub(super) struct Authenticator {
    admin: [u8; 32],
    token_key: hmac::Key,
    pub sessions: SessionSigner,
    pub callbacks: Arc<CallbackSigner>,
    pub oidc: Option<Arc<Oidc>>,
}

pub fn admin_token(secret: &Secret) -> String {
    format!(
        "{ADMIN_PREFIX}{}",
        hex::encode(secret.derive("admin token"))
    )
}

/// The text of a new token, and its digest.
pub fn new_token() -> (String, [u8; 32]) {
    token_of(&random_text())
}

fn token_of(random: &str) -> (String, [u8; 32]) {
    let text = format!("{ISSUED_PREFIX}{random}");
    let digest = digest_of(&text);
    (text, digest)
}

/// 256 random bits, in hex.
pub fn random_text() -> String {
    let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    hex::encode(bytes.expect("the system has randomness").expose())
}

fn random_id() -> u64 {
    let bytes = ring::rand::generate::<[u8; 8]>(&SystemRandom::new());
    u64::from_be_bytes(bytes.expect("the system has randomness").expose())
}

fn digest_of(text: &str) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(digest(&SHA256, text.as_bytes()).as_ref());
    bytes
}

impl Authenticator {
    pub(super) fn new(secret: &Secret, oidc: Option<Arc<Oidc>>) -> Authenticator {
        Authenticator {
            admin: digest_of(&admin_token(secret)),
            token_key: hmac::Key::new(hmac::HMAC_SHA256, &secret.derive("issued tokens")),
            sessions: SessionSigner::new(secret),
            callbacks: Arc::new(CallbackSigner::new(secret)),
            oidc,
        }
    }

    /// As [`new_token`], but the same on every node for one seed.
    pub(super) fn token_from(&self, seed: &str) -> (String, [u8; 32]) {
        token_of(&hex::encode(hmac::sign(&self.token_key, seed.as_bytes())))
    }

    pub(super) fn classify(&self, text: &str) -> Credential {
        let digest = digest_of(text);
        if let Some(admin) = self.admin_with(digest) {
            return Credential::Admin(admin);
        }
        match text.strip_prefix(ISSUED_PREFIX) {
            Some(random) if random.len() == 64 => Credential::IssuedToken(digest),
            _ => self
                .person(text)
                .map_or(Credential::Invalid, Credential::Person),
        }
    }

    /// The person whose session this is, whether or not it has ended.
    pub(super) fn person(&self, text: &str) -> Option<Principal> {
        self.oidc.as_ref()?.verify(text).map(Principal::of_person)
    }

    /// `None` if the session or its token has ended.
    pub(super) fn signed_in(
        &self,
        state: &State,
        token: &[u8; 32],
        session: SignIn,
        now: Time,
    ) -> Option<Principal> {
        let holder = self
            .admin_with(*token)
            .or_else(|| Principal::issued(state, token, now))?;
        let principal = Principal {
            session: Some(session),
            ..holder
        };
        principal.is_still_valid(state, now).then_some(principal)
    }

    fn admin_with(&self, digest: [u8; 32]) -> Option<Principal> {
        bool::from(digest[..].ct_eq(&self.admin)).then(|| Principal {
            token: Token {
                name: ADMIN.into(),
                digest,
                role: Role::Admin,
                namespace: None,
                expires: None,
                group: None,
            },
            kind: PrincipalKind::Root,
            session: None,
        })
    }
}

impl Principal {
    /// `None` if no such token was issued, or it has expired or been revoked.
    pub(super) fn issued(state: &State, digest: &[u8; 32], now: Time) -> Option<Principal> {
        let token = &state.token_with(digest)?.token;
        (!token.has_expired(now)).then(|| Principal {
            token: token.clone(),
            kind: PrincipalKind::Issued,
            session: None,
        })
    }

    fn of_person(person: Person) -> Principal {
        let (session, grant) = (&person.session, person.grant_for(None));
        Principal {
            token: Token {
                name: session.name.clone(),
                digest: session.person,
                role: grant.role,
                namespace: grant.namespace,
                expires: Some(session.sign_in.expires),
                group: None,
            },
            session: Some(session.sign_in),
            kind: PrincipalKind::Person(Arc::new(person)),
        }
    }

    pub(super) fn person(&self) -> Option<&Person> {
        match &self.kind {
            PrincipalKind::Person(person) => Some(person),
            _ => None,
        }
    }

    /// Gives a person their role in the namespace that a call names. The call then reaches no further
    /// than that role, so a strong role in one namespace never applies in another.
    pub(super) fn select_namespace(&mut self, namespace: Option<&str>) {
        if let PrincipalKind::Person(person) = &self.kind {
            let grant = person.grant_for(namespace);
            (self.token.role, self.token.namespace) = (grant.role, grant.namespace);
        }
    }

    /// Checks again, for a request that outlasts its authentication, such as a stream.
    pub(super) fn is_still_valid(&self, state: &State, now: Time) -> bool {
        let digest = &self.token.digest;
        let lasts =
            |session: SignIn| now < session.expires && !state.has_signed_out(digest, session);
        self.session.is_none_or(lasts)
            && (self.kind != PrincipalKind::Issued
                || Principal::issued(state, digest, now).is_some())
    }

    pub(super) fn may(&self, permission: Permission) -> bool {
        let whole_cluster = self.token.namespace.is_none();
        // A worker would stop when the session ends.
        let needs_token = permission == Permission::RunWork && self.person().is_some();
        self.has_role_for(permission)
            && !needs_token
            && (whole_cluster
                || !matches!(
                    permission,
                    Permission::ReadMetrics | Permission::ClusterAdmin
                ))
    }

    /// A person may be both `app` and `operator`, and each of those may do what the other may not.
    pub(super) fn has_role_for(&self, permission: Permission) -> bool {
        let allows = |role| permission.roles().contains(&role);
        match self.person() {
            Some(person) => person.roles_in(self.token.namespace.as_deref()).any(allows),
            None => allows(self.token.role),
        }
    }

    pub(super) fn can_access(&self, namespace: &str) -> bool {
        self.token
            .namespace
            .as_deref()
            .is_none_or(|only| only == namespace)
    }

    /// How the audit log names this caller. `actor` is who the caller says is behind the token.
    pub(super) fn audit_name(&self, actor: Option<&str>) -> Name {
        match actor {
            Some(actor) if self.person().is_none() => {
                format!("{} ({actor})", self.token.name).into()
            }
            _ => self.token.name.clone(),
        }
    }
}

/// How an error names the caller.
impl std::fmt::Display for Principal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let name = &self.token.name;
        match (self.person(), &self.token.namespace) {
            (None, _) => write!(formatter, "token \"{name}\""),
            (Some(_), None) => write!(formatter, "{name}"),
            (Some(_), Some(namespace)) => write!(formatter, "{name}, acting in \"{namespace}\","),
        }
    }
}

impl Permission {
    pub(super) fn roles(self) -> &'static [Role] {
        use Role::*;
        match self {
            Permission::AnyToken => &[Read, Operator, App, Worker, Admin],
            Permission::Read | Permission::ReadMetrics => &[Read, Operator, App, Admin],
            Permission::Operate => &[Operator, App, Admin],
            Permission::Maintain => &[Operator, Admin],
            Permission::WriteHandlerJobs => &[App, Admin],
            Permission::RunWork => &[App, Worker, Admin],
            Permission::WriteAnyJob | Permission::ClusterAdmin => &[Admin],
        }
    }
}

#[cfg(test)]
mod tests {
    use quorate_engine::{Command, CommandKind, Request};

    use super::*;

    fn secret(letter: &str) -> Secret {
        Secret::new(&letter.repeat(32)).unwrap()
    }

    #[test]
    fn only_this_clusters_admin_token_is_the_admins() {
        let authenticator = Authenticator::new(&secret("a"), None);
        let own = admin_token(&secret("a"));
        assert!(matches!(authenticator.classify(&own), Credential::Admin(_)));
        for text in [
            "",
            &own[..own.len() - 1],
            &admin_token(&secret("b")),
            &"a".repeat(32),
        ] {
            assert_eq!(authenticator.classify(text), Credential::Invalid, "{text}");
        }
    }

    #[test]
    fn a_token_ends_at_its_expiry_and_frees_its_name() {
        let mut state = State::default();
        let mut issue = |now, expires| {
            let (_, digest) = new_token();
            let token = Token {
                name: "ci".into(),
                digest,
                role: Role::Read,
                namespace: None,
                expires,
                group: None,
            };
            let step = CommandKind::Request {
                by: ADMIN.into(),
                request: Request::IssueToken(token),
            };
            state.apply(Command {
                now: Time(now),
                kind: step,
            });
            (digest, state.clone())
        };
        let valid =
            |state: &State, digest, now| Principal::issued(state, digest, Time(now)).is_some();
        let (first, state) = issue(0, Some(Time(10)));
        assert!(valid(&state, &first, 9) && !valid(&state, &first, 10));
        let (too_soon, state) = issue(9, None);
        assert!(!valid(&state, &too_soon, 9));
        let (second, state) = issue(10, None);
        assert!(valid(&state, &second, 10) && !valid(&state, &first, 0));
    }
}
