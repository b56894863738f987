//! Whom the client trusts, and the certificate that it shows.

use std::path::Path;
use std::sync::Arc;

use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use super::Access;
use crate::base::error::{Error, Result};
use crate::base::files;

pub fn config(access: &Access) -> Result<TlsConfig> {
    let flag = |name: &str| {
        access
            .option(name)
            .and_then(|text| crate::base::yaml::typed(&text).as_bool())
    };
    let unchecked = flag("verify") == Some(false) || flag("insecure") == Some(true);
    if unchecked {
        log::warn!(
            "the certificate of {} is not checked, as {} asks",
            access.url,
            access.origin
        );
    }
    let path = |name: &str| {
        access
            .option(name)
            .map(|path| files::expand(path, Path::new("")))
    };
    let roots = match path("cacert") {
        Some(file) => certificates(&file)?,
        None => {
            let system = rustls_native_certs::load_native_certs().certs;
            system
                .iter()
                .map(|der| Certificate::from_der(der).to_owned())
                .collect()
        }
    };
    let own = path("cert").map(|file| {
        let key_file = path("key").unwrap_or(file.clone());
        let key = PrivateKey::from_pem(files::read_text(&key_file)?.as_bytes());
        let key = key.map_err(|_| {
            Error::file(
                &key_file,
                "it holds no private key in PEM form, or an encrypted one",
            )
        })?;
        Ok::<_, Error>(ClientCert::new_with_certs(&certificates(&file)?, key))
    });
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .root_certs(RootCerts::new_with_certs(&roots))
        .client_cert(own.transpose()?)
        .disable_verification(unchecked)
        .build())
}

fn certificates(file: &Path) -> Result<Vec<Certificate<'static>>> {
    let certificate = |item| {
        if let Ok(PemItem::Certificate(certificate)) = item {
            Some(certificate)
        } else {
            None
        }
    };
    let found: Vec<_> = parse_pem(files::read_text(file)?.as_bytes())
        .filter_map(certificate)
        .collect();
    if found.is_empty() {
        Err(Error::file(file, "it holds no certificate in PEM form"))
    } else {
        Ok(found)
    }
}
