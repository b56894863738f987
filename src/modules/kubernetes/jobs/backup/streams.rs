//! Encrypts the members of a backup piece by piece, because a snapshot can be large.

use std::io::{self, Read, Write};

use aws_lc_rs::cipher::{AES_256, EncryptionContext, StreamingEncryptingKey, UnboundCipherKey};

const PIECE: usize = 1 << 16;

/// The AES key of an archive and the initialisation vector of one member, in hexadecimal.
#[derive(Clone, Copy)]
pub struct MemberKey<'a> {
    pub key: &'a str,
    pub iv: &'a str,
}

impl MemberKey<'_> {
    fn cipher(self) -> Option<StreamingEncryptingKey> {
        let key = UnboundCipherKey::new(&AES_256, &hex::decode(self.key).ok()?).ok()?;
        let iv = <[u8; 16]>::try_from(hex::decode(self.iv).ok()?).ok()?;
        StreamingEncryptingKey::less_safe_ctr(key, EncryptionContext::Iv128(iv.into())).ok()
    }
}

/// With a key, it copies through AES-256 in counter mode, which encrypts and decrypts alike.
pub fn copy(from: &mut dyn Read, to: &mut dyn Write, key: Option<MemberKey>) -> io::Result<()> {
    let Some(key) = key else {
        io::copy(from, to)?;
        return Ok(());
    };
    let mut cipher = key
        .cipher()
        .ok_or_else(|| io::Error::other("its key is damaged"))?;
    let mut input = vec![0; PIECE];
    // The library wants room for one more block than it is given.
    let mut output = vec![0; PIECE + 32];
    loop {
        let count = from.read(&mut input)?;
        if count == 0 {
            return Ok(());
        }
        let update = cipher
            .update(&input[..count], &mut output)
            .map_err(io::Error::other)?;
        to.write_all(update.written())?;
    }
}
