//! What every HTTPS client of the program starts from.

use std::sync::Arc;

use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, TlsConfigBuilder, parse_pem};

pub fn trusting(roots: &[Certificate<'static>]) -> TlsConfigBuilder {
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .root_certs(RootCerts::new_with_certs(roots))
}

pub fn system_certificates() -> Vec<Certificate<'static>> {
    let mut certificates = Vec::new();
    for der in &rustls_native_certs::load_native_certs().certs {
        certificates.push(Certificate::from_der(der).to_owned());
    }
    certificates
}

/// The certificates in a PEM text. Anything else in it is passed over.
pub fn certificates_in(text: &str) -> Vec<Certificate<'static>> {
    let mut certificates = Vec::new();
    for item in parse_pem(text.as_bytes()) {
        if let Ok(PemItem::Certificate(certificate)) = item {
            certificates.push(certificate);
        }
    }
    certificates
}
