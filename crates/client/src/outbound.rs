//! What every HTTP client here starts from, apart from that of `http` actions.

use reqwest::{Certificate, redirect};

pub fn system_roots() -> Vec<Certificate> {
    let system = rustls_native_certs::load_native_certs().certs;
    let usable = |der: &&rustls::pki_types::CertificateDer| {
        rustls::RootCertStore::empty().add((*der).clone()).is_ok()
    };
    system
        .iter()
        .filter(usable)
        .filter_map(|der| Certificate::from_der(der).ok())
        .collect()
}

/// It follows no redirect, which would carry a token elsewhere.
pub fn builder() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "ring is the one provider that is built in")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
}
