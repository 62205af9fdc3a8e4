//! The TLS roots and the settings of the client that calls a cluster.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, redirect};

/// The certificates in a PEM file. `setting` is what named the file.
pub fn roots_in(file: &Path, setting: &str) -> Result<Vec<Certificate>> {
    let path = file.display();
    let pem = std::fs::read(file)
        .with_context(|| format!("cannot read {path}, the file that {setting} names"))?;
    let roots = Certificate::from_pem_bundle(&pem).unwrap_or_default();
    ensure!(
        !roots.is_empty(),
        "{setting} names {path}, which holds no PEM certificate; `quorate ca` prints the cluster's"
    );
    Ok(roots)
}

/// The system's trusted certificates, less any that rustls cannot parse.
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

/// The client follows no redirects, which could carry a token to another host.
pub fn builder() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "ring is the one provider that is built in")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
}
