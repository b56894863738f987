//! Which certificates the client trusts, and the certificate that it shows.

use std::path::{Path, PathBuf};

use ureq::tls::{Certificate, ClientCert, PrivateKey, TlsConfig};

use super::options::Options;
use crate::base::error::{Error, Result};
use crate::base::{files, tls, yaml};

/// `url` is the address that a warning names.
pub fn config(options: &Options, url: &str) -> Result<TlsConfig> {
    let is_insecure =
        flag(options, "verify") == Some(false) || flag(options, "insecure") == Some(true);
    if is_insecure {
        log::warn!(
            "the certificate of {url} is not checked, as {} asks",
            options.origin
        );
    }
    let roots = match path(options, "cacert") {
        Some(file) => read_certificates(&file)?,
        None => tls::system_certificates(),
    };
    Ok(tls::trusting(&roots)
        .client_cert(client_certificate(options)?)
        .disable_verification(is_insecure)
        .build())
}

fn flag(options: &Options, name: &str) -> Option<bool> {
    yaml::typed(&options.get(name)?).as_bool()
}

fn path(options: &Options, name: &str) -> Option<PathBuf> {
    Some(files::expand(options.get(name)?, Path::new("")))
}

/// The certificate in the option `cert`. Its key is in the option `key`, or else in the same file.
fn client_certificate(options: &Options) -> Result<Option<ClientCert>> {
    let Some(file) = path(options, "cert") else {
        return Ok(None);
    };
    let key_file = path(options, "key").unwrap_or(file.clone());
    let Ok(key) = PrivateKey::from_pem(files::read_text(&key_file)?.as_bytes()) else {
        let why = "it holds no private key in PEM form, or an encrypted one";
        return Err(Error::file(&key_file, why));
    };
    let chain = read_certificates(&file)?;
    Ok(Some(ClientCert::new_with_certs(&chain, key)))
}

fn read_certificates(file: &Path) -> Result<Vec<Certificate<'static>>> {
    let certificates = tls::certificates_in(&files::read_text(file)?);
    if certificates.is_empty() {
        return Err(Error::file(file, "it holds no certificate in PEM form"));
    }
    Ok(certificates)
}
