//! The one certificate that all nodes present and trust, derived from the secret.

use std::sync::Arc;

use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::secret::Secret;

const NAME: &str = "peer.quorate.invalid";
/// The version of everything in `wire`, agreed on before the first frame.
const PROTOCOL: &[u8] = b"quorate-raft/1";
/// What precedes an Ed25519 seed in PKCS #8 (RFC 8410).
const ED25519_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(super) struct Tls {
    pub acceptor: TlsAcceptor,
    pub connector: TlsConnector,
    pub name: ServerName<'static>,
}

impl Tls {
    pub(super) fn new(secret: &Secret) -> Self {
        Self::from_seed(secret.derive("peer identity")).expect("any 32 bytes are an Ed25519 key")
    }

    fn from_seed(seed: [u8; 32]) -> Result<Self, Box<dyn std::error::Error>> {
        let key = PrivateKeyDer::from(PrivatePkcs8KeyDer::from([ED25519_PREFIX, &seed].concat()));
        // It is valid from 1975 to 4096, so a wrong clock cuts no node off.
        let certificate = rcgen::CertificateParams::new([NAME.to_owned()])?
            .self_signed(&rcgen::KeyPair::try_from(&key)?)?;
        let chain = vec![certificate.der().clone()];
        let mut roots = RootCertStore::empty();
        roots.add(certificate.der().clone())?;
        let roots = Arc::new(roots);
        #[expect(deprecated, reason = "only for its lack of post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());

        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(chain.clone(), key.clone_key())?;
        server.alpn_protocols = vec![PROTOCOL.to_vec()];
        server.send_tls13_tickets = 0;

        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        client.alpn_protocols = vec![PROTOCOL.to_vec()];

        Ok(Self {
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
            name: NAME.try_into()?,
        })
    }
}
