//! The cluster's own CA, and the certificates that it gives to nodes. The keys are ECDSA P-256,
//! which every client accepts.

use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};
use quorate_model::{Span, Time};
use quorate_raft::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData, SignatureAlgorithm,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

/// Covers clients whose clocks are behind.
const VALID_BEFORE: Span = Span::days(30);
/// Some clients refuse a certificate that lasts much over a year. A node makes itself new ones.
const VALID_AFTER: Span = Span::days(365);

/// Signs without randomness (RFC 6979), so the CA's certificate is the same bytes wherever it is
/// made.
struct CaKey {
    private: SigningKey,
    public: Vec<u8>,
}

/// What clients must trust to reach the API of any node.
pub fn ca_pem(secret: &Secret) -> String {
    let key = CaKey::new(secret);
    let certificate = key.parameters().self_signed(&key);
    certificate
        .expect("the CA's parameters are fixed and valid")
        .pem()
}

/// A fresh key, and its certificate for these host names and addresses.
pub(crate) fn node_identity(
    secret: &Secret,
    hosts: Vec<String>,
    now: Time,
) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>), rcgen::Error> {
    let day = |time: Time| {
        let date = time
            .timestamp()
            .to_zoned_datetime(jiff::tz::TimeZone::UTC)
            .date();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name = named("Quorate node".into());
    (parameters.not_before, parameters.not_after) =
        (day(now - VALID_BEFORE), day(now + VALID_AFTER));
    parameters.is_ca = IsCa::ExplicitNoCa;
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    parameters.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let ca = CaKey::new(secret);
    let certificate = parameters.signed_by(&key, &Issuer::new(ca.parameters(), ca))?;
    Ok((
        certificate.der().clone(),
        PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
    ))
}

impl CaKey {
    fn new(secret: &Secret) -> CaKey {
        // One value in four thousand million is past the order of the curve, and is no key.
        let private = (0u64..)
            .find_map(|round| {
                SigningKey::from_slice(&secret.derive(&format!("api ca {round}"))).ok()
            })
            .expect("the search has no end");
        let public = private
            .verifying_key()
            .to_sec1_point(false)
            .as_bytes()
            .to_vec();
        CaKey { private, public }
    }

    fn parameters(&self) -> CertificateParams {
        let mut parameters = CertificateParams::default();
        // Trust stores look a CA up by name, so two clusters must not share one.
        parameters.distinguished_name =
            named(format!("Quorate CA {}", hex::encode(&self.public[1..7])));
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        parameters
    }
}

impl PublicKeyData for CaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for CaKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signature: Signature = self.private.sign(message);
        Ok(signature.to_der().as_bytes().to_vec())
    }
}

fn named(common_name: String) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, common_name);
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ca_follows_from_the_secret_alone() {
        let ca = |letter: &str| ca_pem(&Secret::new(&letter.repeat(32)).unwrap());
        assert_eq!(ca("a"), ca("a"));
        assert_ne!(ca("a"), ca("b"));
    }
}
