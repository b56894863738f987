//! `ENC[PKCS7,...]` values, as hiera-eyaml and Bolt's pkcs7 plugin write them.

use aws_lc_rs::cipher::{
    AES_128, AES_192, AES_256, DecryptionContext, PaddedBlockDecryptingKey,
    PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{self, Pkcs1PrivateDecryptingKey, Pkcs1PublicEncryptingKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use cms::cert::IssuerAndSerialNumber;
use cms::content_info::{CmsVersion, ContentInfo};
use cms::enveloped_data::{
    EncryptedContentInfo, EnvelopedData, KeyTransRecipientInfo, RecipientIdentifier, RecipientInfo,
    RecipientInfos,
};
use der::asn1::{ObjectIdentifier as Oid, OctetString};
use der::{Any, Decode, Encode};
use x509_cert::Certificate;
use x509_cert::spki::AlgorithmIdentifierOwned as Algorithm;

use crate::base::value::binary::Binary;
use crate::base::value::{Value, secret};

/// Where a project keeps its keys.
pub const PRIVATE_KEY: &str = "keys/private_key.pkcs7.pem";
pub const PUBLIC_KEY: &str = "keys/public_key.pkcs7.pem";

const DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.1");
const ENVELOPED_DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.3");
const RSA_PKCS1: Oid = Oid::new_unwrap("1.2.840.113549.1.1.1");
const AES_256_CBC: Oid = Oid::new_unwrap("2.16.840.1.101.3.4.1.42");

type Attempt<T> = Result<T, Box<dyn std::error::Error>>;

/// A new private key, and the self-signed certificate that serves as its public key. Both are PEM.
pub fn create_keys(bits: u64) -> Result<(String, String), String> {
    let attempt = || -> Attempt<(String, String)> {
        let key = super::rsa_key(bits)?;
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name = rcgen::DistinguishedName::new();
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "eyaml");
        params.serial_number = Some(1.into());
        params.not_before = time::OffsetDateTime::now_utc();
        params.not_after = params.not_before + time::Duration::days(50 * 365);
        Ok((key.serialize_pem(), params.self_signed(&key)?.pem()))
    };
    attempt().map_err(|error| format!("cannot make keys: {error}"))
}

pub fn encrypt(plain: impl AsRef<[u8]>, certificate_pem: &str) -> Result<String, String> {
    let sealed = seal(plain.as_ref(), certificate_pem)
        .map_err(|error| format!("the public key is not an RSA certificate: {error}"))?;
    Ok(format!("ENC[PKCS7,{}]", BASE64_STANDARD.encode(sealed)))
}

fn seal(plain: &[u8], certificate_pem: &str) -> Attempt<Vec<u8>> {
    let certificate =
        Certificate::from_der(pem::parse(certificate_pem)?.contents())?.tbs_certificate;
    let public =
        rsa::PublicEncryptingKey::from_der(&certificate.subject_public_key_info.to_der()?)?;
    let public = Pkcs1PublicEncryptingKey::new(public)?;
    let content_key: [u8; 32] = crate::base::random::bytes();
    let mut wrapped = vec![0; public.ciphertext_size()];
    public.encrypt(&content_key, &mut wrapped)?;

    let mut content = plain.to_vec();
    let context =
        PaddedBlockEncryptingKey::cbc_pkcs7(UnboundCipherKey::new(&AES_256, &content_key)?)?
            .encrypt(&mut content)?;
    let iv: &[u8] = (&context).try_into()?;
    let named = IssuerAndSerialNumber {
        issuer: certificate.issuer,
        serial_number: certificate.serial_number,
    };
    let recipient = RecipientInfo::Ktri(KeyTransRecipientInfo {
        version: CmsVersion::V0,
        rid: RecipientIdentifier::IssuerAndSerialNumber(named),
        key_enc_alg: Algorithm {
            oid: RSA_PKCS1,
            parameters: Some(Any::null()),
        },
        enc_key: OctetString::new(wrapped)?,
    });
    let envelope = EnvelopedData {
        version: CmsVersion::V0,
        originator_info: None,
        recip_infos: RecipientInfos(vec![recipient].try_into()?),
        encrypted_content: EncryptedContentInfo {
            content_type: DATA,
            content_enc_alg: Algorithm {
                oid: AES_256_CBC,
                parameters: Some(Any::encode_from(&OctetString::new(iv)?)?),
            },
            encrypted_content: Some(OctetString::new(content)?),
        },
        unprotected_attrs: None,
    };
    let message = ContentInfo {
        content_type: ENVELOPED_DATA,
        content: Any::encode_from(&envelope)?,
    };
    Ok(message.to_der()?)
}

pub struct PrivateKey(Pkcs1PrivateDecryptingKey);

impl PrivateKey {
    /// Takes PKCS#1 or PKCS#8.
    pub fn from_pem(text: &str) -> Result<PrivateKey, String> {
        let attempt = || -> Attempt<PrivateKey> {
            let block = pem::parse(text)?;
            let pair = rsa::KeyPair::from_der(block.contents())
                .or_else(|_| rsa::KeyPair::from_pkcs8(block.contents()))?;
            let key = rsa::PrivateDecryptingKey::from_pkcs8(pair.as_der()?.as_ref())?;
            Ok(PrivateKey(Pkcs1PrivateDecryptingKey::new(key)?))
        };
        attempt().map_err(|error| {
            format!("not an unencrypted RSA private key of 2048 bits or more ({error})")
        })
    }

    /// Replaces each token in `text` by its plain text.
    pub fn decrypt(&self, mut text: &str) -> Result<String, String> {
        let mut plain = String::new();
        while let Some((before, token, after)) = split_token(text) {
            let opened = String::from_utf8(self.open_token(token)?).map_err(
                |_| "an ENC[...] value holds binary data, which is not UTF-8, where text is needed",
            )?;
            secret::remember(&opened);
            plain += before;
            plain += &opened;
            text = after;
        }
        Ok(plain + text)
    }

    /// Like `decrypt`, but a token that stands alone may hold binary data. That becomes a
    /// Sensitive `Binary`.
    pub fn decrypt_value(&self, text: &str) -> Result<Value, String> {
        let Some(("", token, "")) = split_token(text.trim()) else {
            return self.decrypt(text).map(Value::from);
        };
        match String::from_utf8(self.open_token(token)?) {
            Ok(plain) => {
                secret::remember(&plain);
                Ok(text.replacen(text.trim(), &plain, 1).into())
            }
            Err(error) => Ok(Value::sensitive(Value::object(Binary(error.into_bytes())))),
        }
    }

    pub fn bits(&self) -> u64 {
        self.0.key_size_bits() as u64
    }

    /// The bytes in a whole `ENC[...]`.
    pub fn open_whole(&self, token: &str) -> Result<Vec<u8>, String> {
        let (_, inside, _) = split_token(token).ok_or("that is no ENC[...] value")?;
        self.open_token(inside)
    }

    /// `token` is what stands inside the brackets.
    fn open_token(&self, token: &str) -> Result<Vec<u8>, String> {
        let (method, encoded) = token.split_once(',').unwrap_or(("PKCS7", token));
        if method != "PKCS7" {
            return Err(format!("ENC[{method},...] is not supported; only PKCS7 is"));
        }
        self.open(encoded)
            .map_err(|_| "an ENC[...] value is damaged, or was made for another key".into())
    }

    fn open(&self, encoded: &str) -> Attempt<Vec<u8>> {
        let der = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>())?;
        let envelope: EnvelopedData = ContentInfo::from_der(&der)?.content.decode_as()?;
        let mut recipients = envelope.recip_infos.0.iter();
        let key = recipients
            .find_map(|recipient| self.content_key(recipient))
            .ok_or("no recipient")?;
        let cipher = match key.len() {
            16 => &AES_128,
            24 => &AES_192,
            _ => &AES_256,
        };
        let sealed = envelope.encrypted_content;
        let iv: OctetString = sealed
            .content_enc_alg
            .parameters
            .ok_or("no IV")?
            .decode_as()?;
        let mut content = sealed.encrypted_content.ok_or("no content")?.into_bytes();
        let key = PaddedBlockDecryptingKey::cbc_pkcs7(UnboundCipherKey::new(cipher, &key)?)?;
        let plain = key.decrypt(
            &mut content,
            DecryptionContext::Iv128(iv.as_bytes().try_into()?),
        )?;
        Ok(plain.to_vec())
    }

    /// Decrypts the AES key of a message, if this recipient is our key.
    fn content_key(&self, recipient: &RecipientInfo) -> Option<Vec<u8>> {
        let RecipientInfo::Ktri(recipient) = recipient else {
            return None;
        };
        let mut buffer = vec![0; self.0.min_output_size()];
        let key = self
            .0
            .decrypt(recipient.enc_key.as_bytes(), &mut buffer)
            .ok()?;
        Some(key.to_vec())
    }
}

/// Replaces each whole `ENC[...]` in the text by what `convert` makes of it.
pub fn replace_tokens(
    mut text: &str,
    mut convert: impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let mut converted = String::new();
    while let Some((before, _, after)) = split_token(text) {
        converted += before;
        converted += &convert(&text[before.len()..text.len() - after.len()])?;
        text = after;
    }
    Ok(converted + text)
}

pub fn has_token(text: &str) -> bool {
    split_token(text).is_some()
}

/// Whether `text` is one token and nothing else.
pub fn is_token(text: &str) -> bool {
    matches!(split_token(text), Some(("", _, "")))
}

/// The text before the first token, inside its brackets, and after it.
fn split_token(text: &str) -> Option<(&str, &str, &str)> {
    let is_inside = |c: char| c.is_ascii_alphanumeric() || c.is_whitespace() || "+/=,".contains(c);
    for (at, opening) in text.match_indices("ENC[") {
        let rest = &text[at + opening.len()..];
        let length = rest.find(|c| !is_inside(c)).unwrap_or(rest.len());
        let (token, closing) = rest.split_at(length);
        if !token.is_empty()
            && let Some(after) = closing.strip_prefix(']')
        {
            return Some((&text[..at], token, after));
        }
    }
    None
}
