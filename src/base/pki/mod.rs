//! Keys, certificates and encrypted values.

pub mod key_files;
pub mod pkcs7;
pub mod x509;

use std::io::{BufRead, BufReader};

use aws_lc_rs::digest::{Context, SHA256};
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

/// The length of a stream, and its SHA-256 digest.
pub fn measure(stream: impl std::io::Read) -> std::io::Result<(u64, String)> {
    let mut stream = BufReader::with_capacity(64 << 10, stream);
    let mut size = 0;
    let mut digest = Context::new(&SHA256);
    while let chunk @ [_, ..] = stream.fill_buf()? {
        let length = chunk.len();
        digest.update(chunk);
        stream.consume(length);
        size += length as u64;
    }
    Ok((size, hex::encode(digest.finish())))
}

/// The SHA-256 digest, in hexadecimal digits.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&SHA256, bytes))
}
