//! Keys, certificates and encrypted values.

pub mod key_files;
pub mod pkcs7;
pub mod x509;

use rcgen::{KeyPair, RsaKeySize};

pub fn rsa_key(bits: u64) -> Result<KeyPair, String> {
    let size = match bits {
        2048 => RsaKeySize::_2048,
        3072 => RsaKeySize::_3072,
        4096 => RsaKeySize::_4096,
        _ => {
            return Err(format!(
                "an RSA key has 2048, 3072 or 4096 bits, not {bits}"
            ));
        }
    };
    KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size).map_err(|error| error.to_string())
}

/// Trims each line of a PEM text, because one that was pasted may be indented or end in blanks.
pub fn tidy(pem: &str) -> String {
    pem.trim()
        .lines()
        .flat_map(|line| [line.trim(), "\n"])
        .collect()
}

/// The SHA-256 digest, in hexadecimal digits.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
