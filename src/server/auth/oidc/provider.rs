//! The provider's side of the code flow. The `openidconnect` crate builds each request, and checks the
//! ID token's issuer, audience, signature, expiry and nonce.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use openidconnect::core::{
    CoreAuthDisplay, CoreAuthPrompt, CoreAuthenticationFlow, CoreClientAuthMethod,
    CoreErrorResponseType, CoreGenderClaim, CoreJsonWebKey, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm, CoreProviderMetadata, CoreRevocableToken, CoreRevocationErrorResponse,
    CoreTokenIntrospectionResponse, CoreTokenType,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret,
    CsrfToken, EmptyExtraTokenFields, EndpointMaybeSet, EndpointNotSet, EndpointSet, IdTokenFields,
    IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RequestTokenError, Scope, StandardErrorResponse, StandardTokenResponse, SubjectIdentifier,
    UserInfoClaims,
};
use parking_lot::Mutex;
use quorate_model::limits;
use serde::{Deserialize, Serialize};

use super::claims::Claims;
use super::http::Http;
use super::{Settings, SignInError};

/// How long the provider's endpoints and keys are used before they are fetched again.
const METADATA_LIFE: Duration = Duration::from_secs(60);
/// How long a failure to fetch them is the answer to every caller.
const FAILURE_LIFE: Duration = Duration::from_secs(1);

/// The claims that the specification does not name, such as groups.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    claims: serde_json::Map<String, serde_json::Value>,
}

impl AdditionalClaims for OtherClaims {}

type Tokens = StandardTokenResponse<
    IdTokenFields<
        OtherClaims,
        EmptyExtraTokenFields,
        CoreGenderClaim,
        CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm,
    >,
    CoreTokenType,
>;

/// The library's `CoreClient`, with [`OtherClaims`].
type Client = openidconnect::Client<
    OtherClaims,
    CoreAuthDisplay,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJsonWebKey,
    CoreAuthPrompt,
    StandardErrorResponse<CoreErrorResponseType>,
    Tokens,
    CoreTokenIntrospectionResponse,
    CoreRevocableToken,
    CoreRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

type Metadata = Result<Arc<CoreProviderMetadata>, SignInError>;
/// One fetch, which all callers share. It gives the time at which it ended.
type Discovery = Shared<BoxFuture<'static, (Instant, Metadata)>>;

/// What ties the two halves of one sign-in together.
pub(super) struct Flow {
    pub state: String,
    pub nonce: String,
    pub verifier: String,
    pub redirect_uri: String,
}

pub(super) struct Provider {
    pub settings: Settings,
    issuer: IssuerUrl,
    http: Http,
    discovery: Mutex<Option<Discovery>>,
}

impl Provider {
    /// Calls nobody, so a node starts while its provider is down.
    pub(super) fn new(settings: Settings) -> anyhow::Result<Provider> {
        Ok(Provider {
            issuer: IssuerUrl::new(settings.issuer.clone())?,
            http: Http::new(&settings)?,
            discovery: Mutex::default(),
            settings,
        })
    }

    pub(super) async fn authorization_url(&self, flow: &Flow) -> Result<String, SignInError> {
        let metadata = self.metadata(METADATA_LIFE).await?;
        let (state, nonce) = (flow.state.clone(), flow.nonce.clone());
        let verifier = PkceCodeVerifier::new(flow.verifier.clone());
        let (url, ..) = (self.client(&metadata, flow)?)
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || CsrfToken::new(state),
                || Nonce::new(nonce),
            )
            .add_scopes(self.scopes(&metadata))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier))
            .url();
        Ok(url.into())
    }

    /// Trades the code for the claims of the person who signed in.
    pub(super) async fn claims(&self, flow: &Flow, code: String) -> Result<Claims, SignInError> {
        let client = self.client(&*self.metadata(METADATA_LIFE).await?, flow)?;
        let exchange = (client.exchange_code(AuthorizationCode::new(code)))
            .map_err(unavailable)?
            .set_pkce_verifier(PkceCodeVerifier::new(flow.verifier.clone()));
        let tokens = (exchange.request_async(&self.http).await).map_err(|error| match error {
            RequestTokenError::ServerResponse(answer) => {
                SignInError::Refused(format!("the provider refused the code: {answer}"))
            }
            other => unavailable(other),
        })?;
        let mut claims = match verify(&client, &tokens, flow) {
            // The provider may have changed its keys since they were fetched.
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                let client = self.client(&*self.metadata(Duration::ZERO).await?, flow)?;
                verify(&client, &tokens, flow)
            }
            verified => verified,
        }
        .map_err(|error| {
            SignInError::Refused(format!("the ID token is not valid: {}", causes(error)))
        })?;

        // The specification lets a provider keep all but the subject out of the ID token.
        let name_claim = self.settings.name_claim.as_deref().unwrap_or("email");
        let wanted = [name_claim, &self.settings.groups_claim];
        let subject = SubjectIdentifier::new(claims.subject().into());
        if wanted.iter().any(|claim| claims.get(claim).is_none())
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject))
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                (request.request_async(&self.http).await).map_err(unavailable)?;
            claims.fill_from(Claims::of(&more));
        }
        Ok(claims)
    }

    /// At most one fetch is under way, and a caller that hangs up does not end it.
    fn metadata(&self, max_age: Duration) -> impl Future<Output = Metadata> + use<> {
        let mut slot = self.discovery.lock();
        slot.take_if(|discovery| match discovery.peek() {
            Some((at, Ok(_))) => at.elapsed() >= max_age,
            Some((at, Err(_))) => at.elapsed() >= FAILURE_LIFE,
            None => false,
        });
        let discovery = slot.get_or_insert_with(|| {
            let fetch = discover(self.issuer.clone(), self.http.clone());
            let fetch = fetch.map(|found| (Instant::now(), found)).boxed().shared();
            tokio::spawn(fetch.clone());
            fetch
        });
        discovery.clone().map(|(_, metadata)| metadata)
    }

    fn client(&self, metadata: &CoreProviderMetadata, flow: &Flow) -> Result<Client, SignInError> {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let auth_type = match methods {
            Some(methods) if !methods.contains(&CoreClientAuthMethod::ClientSecretBasic) => {
                AuthType::RequestBody
            }
            _ => AuthType::BasicAuth,
        };
        let client = Client::from_provider_metadata(
            metadata.clone(),
            ClientId::new(self.settings.client_id.clone()),
            self.settings.client_secret.clone().map(ClientSecret::new),
        );
        let redirect = RedirectUrl::new(flow.redirect_uri.clone()).map_err(unavailable)?;
        Ok(client.set_auth_type(auth_type).set_redirect_uri(redirect))
    }

    /// Some providers send groups only for the scope `groups`, and others refuse a scope that they
    /// do not know. The library adds `openid`.
    fn scopes(&self, metadata: &CoreProviderMetadata) -> Vec<Scope> {
        let scope = |name: &str| Scope::new(name.into());
        if let Some(stated) = &self.settings.scopes {
            let others = stated.iter().filter(|name| *name != "openid");
            return others.map(|name| scope(name)).collect();
        }
        let mut scopes = vec![scope("email"), scope("profile")];
        if (metadata.scopes_supported()).is_some_and(|known| known.contains(&scope("groups"))) {
            scopes.push(scope("groups"));
        }
        scopes
    }
}

async fn discover(issuer: IssuerUrl, http: Http) -> Metadata {
    let wait = limits::PROVIDER_WAIT;
    let fetch = async {
        let metadata = CoreProviderMetadata::discover_async(issuer, &http).await?;
        // A browser is sent to this one, so no call of the node's own would check it.
        http.check_secure(metadata.authorization_endpoint().url())?;
        anyhow::Ok(Arc::new(metadata))
    };
    let fetched = tokio::time::timeout(wait.duration(), fetch).await;
    let fetched = fetched.unwrap_or_else(|_| Err(anyhow::anyhow!("no answer in {wait}")));
    (fetched.map_err(unavailable)).inspect_err(|error| tracing::warn!("{:?}", error.to_string()))
}

fn verify(
    client: &Client,
    tokens: &Tokens,
    flow: &Flow,
) -> Result<Claims, ClaimsVerificationError> {
    let token = tokens.extra_fields().id_token();
    let token = token.ok_or_else(|| ClaimsVerificationError::Other("none was sent".into()))?;
    let claims = token.claims(&client.id_token_verifier(), &Nonce::new(flow.nonce.clone()))?;
    Ok(Claims::of(claims))
}

fn unavailable(error: impl Into<anyhow::Error>) -> SignInError {
    SignInError::Unavailable(causes(error))
}

fn causes(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}
