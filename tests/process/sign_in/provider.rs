//! An OpenID provider that a test can make lie, change its keys, or go down. It signs in whoever the
//! test names, with no page. The browser tests use a real one.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Form, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD as BASE64};
use parking_lot::{Mutex, MutexGuard};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use support::{Port, Value, json};
use tokio::runtime::Runtime;
use url::Url;

pub(super) const CLIENT_SECRET: &str = "the-client-secret";

type Fields = HashMap<String, String>;
type Shared = Arc<Mutex<Behaviour>>;

pub(super) struct Provider {
    pub issuer: String,
    behaviour: Shared,
    runtime: Option<Runtime>,
    port: Port,
}

pub(super) struct Behaviour {
    /// These are added to the usual ones, or replace them.
    pub claims: Value,
    pub metadata: Value,
    pub key: EcdsaKeyPair,
    /// Signs in place of the key that is published.
    pub other_key: Option<EcdsaKeyPair>,
    pub is_unsigned: bool,
    pub user_info: Value,
    /// The paths that have been called.
    pub calls: Vec<String>,
    issuer: String,
    /// Each code's request and claims.
    codes: HashMap<String, (Fields, Value)>,
}

pub(super) fn new_key() -> EcdsaKeyPair {
    let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
    let document = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
    EcdsaKeyPair::from_pkcs8(algorithm, document.as_ref(), &random).unwrap()
}

impl Provider {
    /// It is down until it is started.
    pub(super) fn new() -> Provider {
        let port = Port::reserve();
        let issuer = format!("http://{}", port.address());
        let behaviour = Behaviour {
            claims: json!({}),
            metadata: json!({}),
            key: new_key(),
            other_key: None,
            is_unsigned: false,
            user_info: json!({"sub": "7"}),
            calls: Vec::new(),
            issuer: issuer.clone(),
            codes: HashMap::new(),
        };
        Provider {
            issuer,
            behaviour: Arc::new(Mutex::new(behaviour)),
            runtime: None,
            port,
        }
    }

    pub(super) fn start(&mut self) {
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(metadata))
            .route("/keys", get(keys))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .route("/userinfo", get(user_info))
            .layer(from_fn_with_state(self.behaviour.clone(), count))
            .with_state(self.behaviour.clone());
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(self.port.address()));
        runtime.spawn(axum::serve(listener.unwrap(), routes).into_future());
        self.runtime = Some(runtime);
    }

    pub(super) fn stop(&mut self) {
        self.runtime = None;
    }

    pub(super) fn set(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock()
    }

    /// The query with which it would send back a browser that came to this URL.
    pub(super) fn answer(&self, url: &str) -> String {
        let request = Url::parse(url)
            .unwrap()
            .query_pairs()
            .into_owned()
            .collect();
        self.set().authorize(request).query().unwrap().into()
    }
}

impl Behaviour {
    fn authorize(&mut self, request: Fields) -> Url {
        assert_eq!(request["code_challenge_method"], "S256");
        let (code, now) = (format!("for-{}", request["state"]), support::now() / 1000);
        let usual = json!({
            "iss": self.issuer, "aud": "quorate", "sub": "7", "iat": now, "exp": now + 300,
            "nonce": request["nonce"], "email": "one@example.com", "groups": ["platform"],
        });
        let answer = [("code", &code), ("state", &request["state"])];
        let back = Url::parse_with_params(&request["redirect_uri"], answer).unwrap();
        (self.codes).insert(code, (request, changed(usual, &self.claims)));
        back
    }

    fn key_id(&self) -> String {
        hex::encode(&self.key.public_key().as_ref()[..8])
    }

    fn id_token(&self, claims: &Value) -> String {
        let algorithm = if self.is_unsigned { "none" } else { "ES256" };
        let head = json!({"alg": algorithm, "kid": self.key_id()});
        let text = [&head, claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        let key = self.other_key.as_ref().unwrap_or(&self.key);
        match self.is_unsigned {
            true => format!("{text}."),
            false => {
                let signature = key.sign(&SystemRandom::new(), text.as_bytes()).unwrap();
                format!("{text}.{}", BASE64.encode(signature))
            }
        }
    }
}

/// A null removes its field.
fn changed(mut usual: Value, changes: &Value) -> Value {
    let fields = usual.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    usual
}

async fn count(State(shared): State<Shared>, request: Request, next: Next) -> Response {
    shared.lock().calls.push(request.uri().path().into());
    next.run(request).await
}

async fn metadata(State(shared): State<Shared>) -> Json<Value> {
    let behaviour = shared.lock();
    let at = |path| format!("{}/{path}", behaviour.issuer);
    let usual = json!({
        "issuer": behaviour.issuer, "authorization_endpoint": at("authorize"),
        "token_endpoint": at("token"), "jwks_uri": at("keys"), "userinfo_endpoint": at("userinfo"),
        "response_types_supported": ["code"], "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["ES256", "none"],
    });
    Json(changed(usual, &behaviour.metadata))
}

async fn keys(State(shared): State<Shared>) -> Json<Value> {
    let behaviour = shared.lock();
    let (x, y) = behaviour.key.public_key().as_ref()[1..].split_at(32);
    Json(json!({"keys": [{
        "kty": "EC", "crv": "P-256", "kid": behaviour.key_id(), "x": BASE64.encode(x), "y": BASE64.encode(y),
    }]}))
}

async fn authorize(State(shared): State<Shared>, Query(request): Query<Fields>) -> Redirect {
    Redirect::to(shared.lock().authorize(request).as_str())
}

async fn token(
    State(shared): State<Shared>,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> Response {
    let mut behaviour = shared.lock();
    let client = format!(
        "Basic {}",
        STANDARD.encode(format!("quorate:{CLIENT_SECRET}"))
    );
    let challenge = BASE64.encode(digest(&SHA256, form["code_verifier"].as_bytes()));
    let granted = behaviour
        .codes
        .remove(&form["code"])
        .filter(|(request, _)| {
            headers[header::AUTHORIZATION] == client
                && request["code_challenge"] == challenge
                && request["redirect_uri"] == form["redirect_uri"]
        });
    let Some((_, claims)) = granted else {
        return (
            StatusCode::BAD_REQUEST,
            Json(json!({"error": "invalid_grant"})),
        )
            .into_response();
    };
    let id_token = behaviour.id_token(&claims);
    Json(json!({"token_type": "Bearer", "access_token": "access", "id_token": id_token}))
        .into_response()
}

async fn user_info(State(shared): State<Shared>) -> Json<Value> {
    Json(shared.lock().user_info.clone())
}
