//! Where a listener binds, whether it speaks TLS, and under which certificate.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use quorate_model::is_loopback;
use quorate_raft::Secret;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::TlsAcceptor;

use crate::server::auth;
use crate::server::cluster::wall_clock;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// As clients reach it: `host:port`.
    pub address: String,
    pub bind: String,
    pub secret: Secret,
    pub tls: Tls,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Tls {
    /// Plain if `bind` is loopback, and otherwise under the cluster's own CA.
    Automatic,
    Plain,
    Files {
        cert: PathBuf,
        key: PathBuf,
    },
}

impl Options {
    /// Where clients reach the API.
    pub(crate) fn url(&self) -> String {
        format!(
            "{}://{}",
            if self.is_secure() { "https" } else { "http" },
            self.address
        )
    }

    /// Decided from the text of `bind`, without resolving it, so that a client that reads the
    /// node's file comes to the same answer.
    fn is_secure(&self) -> bool {
        match self.tls {
            Tls::Automatic => !is_loopback(host_of(&self.bind)),
            Tls::Plain => false,
            Tls::Files { .. } => true,
        }
    }

    pub(crate) fn acceptor(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        let (chain, key) = match &self.tls {
            _ if !self.is_secure() => return Ok(None),
            Tls::Files { cert, key } => (
                CertificateDer::pem_file_iter(cert)
                    .and_then(Iterator::collect)
                    .with_context(|| format!("cannot read tls_cert {}", cert.display()))?,
                PrivateKeyDer::from_pem_file(key)
                    .with_context(|| format!("cannot read tls_key {}", key.display()))?,
            ),
            _ => {
                let (certificate, key) =
                    auth::node_identity(&self.secret, self.hosts(), wall_clock())?;
                (vec![certificate], key)
            }
        };
        #[expect(deprecated, reason = "ring is the one provider that is built in")]
        let config = rustls::ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::ring::default_provider(),
        ))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("tls_cert must hold a certificate in PEM, and tls_key its key")?;
        Ok(Some(Arc::new(config).into()))
    }

    fn hosts(&self) -> Vec<String> {
        let own_name = nix::unistd::gethostname().unwrap_or_default();
        let hosts = [
            host_of(&self.address),
            host_of(&self.bind),
            own_name.to_str().unwrap_or_default(),
            "localhost",
            "127.0.0.1",
            "::1",
        ];
        let valid = hosts
            .into_iter()
            .filter(|host| ServerName::try_from(*host).is_ok());
        std::collections::BTreeSet::from_iter(valid)
            .into_iter()
            .map(String::from)
            .collect()
    }
}

fn host_of(address: &str) -> &str {
    address
        .rsplit_once(':')
        .map_or(address, |(host, _)| host)
        .trim_matches(['[', ']'])
}
