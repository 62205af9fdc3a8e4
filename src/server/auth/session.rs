//! Session cookies, which a browser sends in place of a token.
//!
//! A cookie's text names the token by digest and is signed with a key that follows from the
//! cluster's secret. So any node accepts it, and one without a quorum can still sign a person in.
//! Only signing out is a write.

use quorate_model::{SignIn, Time};
use quorate_raft::Secret;
use ring::hmac;

use super::random_id;

#[derive(Clone)]
pub(crate) struct SessionSigner {
    key: hmac::Key,
    /// Cookies ignore ports, so two clusters on one host must use two names.
    pub cookie_name: String,
}

impl SessionSigner {
    pub(crate) fn new(secret: &Secret) -> SessionSigner {
        let suffix = hex::encode(&secret.derive("session cookie name")[..4]);
        SessionSigner {
            key: hmac::Key::new(hmac::HMAC_SHA256, &secret.derive("session key")),
            cookie_name: format!("quorate_session_{suffix}"),
        }
    }

    /// The text of a new session.
    pub(crate) fn sign(&self, token: &[u8; 32], expires: Time) -> String {
        let id = random_id().to_be_bytes();
        let claim = [&token[..], &expires.0.to_be_bytes(), &id].concat();
        hex::encode([&claim, hmac::sign(&self.key, &claim).as_ref()].concat())
    }

    /// The token's digest and the session, if this cluster signed the text.
    pub(crate) fn verify(&self, text: &str) -> Option<([u8; 32], SignIn)> {
        let bytes = hex::decode(text).ok()?;
        let (token, rest) = bytes.split_first_chunk::<32>()?;
        let (expires, rest) = rest.split_first_chunk()?;
        let (id, tag) = rest.split_first_chunk()?;
        hmac::verify(&self.key, &bytes[..bytes.len() - tag.len()], tag).ok()?;
        let session = SignIn {
            expires: Time(i64::from_be_bytes(*expires)),
            id: u64::from_be_bytes(*id),
        };
        Some((*token, session))
    }
}

#[cfg(test)]
mod tests {
    use quorate_engine::{Command, CommandKind, Request, State};
    use quorate_model::{ADMIN, limits};

    use super::*;
    use crate::server::auth::{Authenticator, Credential, Principal, admin_token};

    fn secret(letter: &str) -> Secret {
        Secret::new(&letter.repeat(32)).unwrap()
    }

    fn admin(authenticator: &Authenticator) -> Principal {
        let Credential::Admin(admin) = authenticator.classify(&admin_token(&secret("a"))) else {
            panic!("it is not the admin's");
        };
        admin
    }

    #[test]
    fn only_this_clusters_unchanged_text_opens() {
        let signer = SessionSigner::new(&secret("a"));
        let text = signer.sign(&[7; 32], Time(99));
        let (token, session) = SessionSigner::new(&secret("a")).verify(&text).unwrap();
        assert_eq!((token, session.expires), ([7; 32], Time(99)));
        assert_eq!(SessionSigner::new(&secret("b")).verify(&text), None);
        for place in 0..text.len() {
            let other = if &text[place..=place] == "0" {
                "1"
            } else {
                "0"
            };
            let changed = [&text[..place], other, &text[place + 1..]].concat();
            assert_eq!(signer.verify(&changed), None);
            assert_eq!(signer.verify(&text[..place]), None);
        }
    }

    #[test]
    fn a_session_ends_at_its_expiry_or_its_own_sign_out_for_good() {
        let authenticator = Authenticator::new(&secret("a"), None);
        let (token, mut state) = (admin(&authenticator).token.digest, State::default());
        let session = |id: usize| SignIn {
            expires: Time(1000 + id as i64),
            id: id as u64,
        };
        let holds = |state: &State, id, now| {
            (authenticator.signed_in(state, &token, session(id), Time(now))).is_some()
        };
        assert!(holds(&state, 0, 999) && !holds(&state, 0, 1000));
        let last = limits::SIGN_OUTS + 10;
        for id in 0..last {
            let request = Request::SignOut {
                token,
                session: session(id),
            };
            let by = ADMIN.into();
            state.apply(Command {
                now: Time(0),
                kind: CommandKind::Request { by, request },
            });
        }
        assert!((0..last).all(|id| !holds(&state, id, 0)));
        assert!(holds(&state, last, 0));
    }
}
