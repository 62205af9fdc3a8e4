//! Which servers are trusted, and which versions of HTTP they are offered.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context;
use ring::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio::sync::OnceCell;
use tracing::warn;

use super::connect::Version;

pub(super) const HTTP2: &[u8] = b"h2";

/// One for each version that may be the newest offered.
pub(super) struct Configs([Arc<ClientConfig>; 2]);

impl Configs {
    pub(super) fn offering(&self, newest: Version) -> Arc<ClientConfig> {
        let Configs([http1, http2]) = self;
        match newest {
            Version::Http1 => http1.clone(),
            Version::Http2 => http2.clone(),
        }
    }
}

/// Trusts the system's roots, and shows no certificate.
pub(super) async fn system() -> anyhow::Result<&'static Configs> {
    static CONFIGS: OnceCell<Configs> = OnceCell::const_new();
    CONFIGS.get_or_try_init(|| own(None, None)).await
}

/// Both are in PEM. No error repeats any of their text.
pub(super) async fn own(ca: Option<&str>, client_cert: Option<&str>) -> anyhow::Result<Configs> {
    let verifier = match ca {
        Some(pem) => Verifier::trusting(certificates(pem, "ca")?)
            .context("the secret in `ca` has no certificate that can be trusted")?,
        None => system_verifier().await?,
    };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let http1 = match client_cert {
        Some(pem) => {
            let chain = certificates(pem, "client_cert")?;
            let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok().context(
                "the secret in `client_cert` must also hold the private key, in PEM and not encrypted",
            )?;
            (builder.with_client_auth_cert(chain, key))
                .context("the first certificate in `client_cert` must be of X.509 version 3, and fit its key")?
        }
        None => builder.with_no_client_auth(),
    };
    let mut http2 = http1.clone();
    http2.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into()];
    Ok(Configs([http1, http2].map(Arc::new)))
}

fn certificates(pem: &str, field: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    (read.ok().filter(|all| !all.is_empty()))
        .with_context(|| format!("the secret in `{field}` must hold a certificate in PEM"))
}

/// The system's roots are read at the first call, since that takes time and memory.
async fn system_verifier() -> anyhow::Result<Arc<Verifier>> {
    static VERIFIER: OnceCell<Arc<Verifier>> = OnceCell::const_new();
    let load = || async {
        let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
        for error in &found.errors {
            warn!("cannot read some root certificates: {error}");
        }
        Verifier::trusting(found.certs).context(
            "this host has no root certificates: install them, or name a file in SSL_CERT_FILE",
        )
    };
    VERIFIER.get_or_try_init(load).await.cloned()
}

#[expect(deprecated, reason = "ring is the one provider that is built in")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Adds what to do about it, if the error is that a server's certificate is not trusted.
pub(super) fn explain(error: Box<dyn std::error::Error + Send + Sync>) -> anyhow::Error {
    // hyper-rustls wraps rustls's error in two of `io::Error`, whose `source` skips what it wraps.
    let mut cause: &(dyn std::error::Error + 'static) = error.as_ref();
    while let Some(inner) = cause.downcast_ref().and_then(std::io::Error::get_ref) {
        cause = inner;
    }
    match cause.downcast_ref() {
        Some(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => anyhow::anyhow!(
            "its certificate is from a CA that is not trusted, or is self-signed. Give that CA, or the self-signed certificate, in a job's `http.ca`. Without that field, the system's CAs count, or the file in SSL_CERT_FILE"
        ),
        _ => anyhow::Error::from_boxed(error),
    }
}

fn fingerprint(certificate: &CertificateDer<'_>) -> Vec<u8> {
    digest(&SHA256, certificate).as_ref().into()
}

/// The usual checks, but a server may present one of the trusted certificates itself, even if that
/// is marked as a CA. `openssl req -x509` marks a self-signed certificate so, and curl accepts it.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    /// Of the trusted certificates.
    fingerprints: HashSet<Vec<u8>>,
}

impl Verifier {
    /// `None` if none of them can be a root.
    fn trusting(certificates: Vec<CertificateDer<'static>>) -> Option<Arc<Verifier>> {
        let fingerprints = certificates.iter().map(fingerprint).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
        Some(Arc::new(Verifier {
            usual: usual.build().ok()?,
            fingerprints,
        }))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match (self.usual).verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // webpki checks the dates before it gives this error, and the name after.
            Err(Error::InvalidCertificate(CertificateError::Other(other)))
                if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                if !self.fingerprints.contains(&fingerprint(certificate)) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.usual).verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.usual).verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
