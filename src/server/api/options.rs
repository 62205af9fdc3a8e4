//! Where a listener binds, whether it speaks TLS, and under which certificate.

use std::collections::BTreeSet;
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
        let valid = (hosts.into_iter().map(String::from))
            .chain(kubernetes_names(host_of(&self.address)))
            .filter(|host| ServerName::try_from(host.as_str()).is_ok());
        Vec::from_iter(BTreeSet::from_iter(valid))
    }
}

/// For a host of the form `POD.SERVICE.NAMESPACE.svc[.DOMAIN]`, every name that Kubernetes resolves
/// to that pod. The Service's own names are among them, and a pod's search path lets a client stop
/// after any label.
fn kubernetes_names(host: &str) -> Vec<String> {
    let labels = Vec::from_iter(host.splitn(5, '.'));
    let (pod, service, namespace, domain) = match labels[..] {
        [pod, service, namespace, "svc"] => (pod, service, namespace, "cluster.local"),
        [pod, service, namespace, "svc", domain] => (pod, service, namespace, domain),
        _ => return Vec::new(),
    };
    let spellings = |name: String| {
        [
            format!("{name}.{namespace}.svc.{domain}"),
            format!("{name}.{namespace}.svc"),
            format!("{name}.{namespace}"),
            name,
        ]
    };
    let names = [format!("{pod}.{service}"), service.to_owned()];
    names.into_iter().flat_map(spellings).collect()
}

fn host_of(address: &str) -> &str {
    address
        .rsplit_once(':')
        .map_or(address, |(host, _)| host)
        .trim_matches(['[', ']'])
}
