//! Certificate authorities, the certificates that they issue, and reading either back.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::LazyLock;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use time::{Duration, OffsetDateTime};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate, X509Name};

const AUTHORITY_LIFE: Duration = Duration::days(3650);
/// A host whose clock is a little behind must still accept a new certificate.
const BACKDATE: Duration = Duration::minutes(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyKind {
    P256,
    P384,
    Rsa(u64),
}

/// Both in PEM. The key is empty where it is kept elsewhere.
#[derive(Clone, Default, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub struct Request<'a> {
    pub common_name: &'a str,
    /// DNS names and addresses.
    pub names: &'a [String],
    /// Whether it is good for a server as well as for a client.
    pub server: bool,
    pub life: Duration,
}

/// What a certificate says.
pub struct Contents {
    pub common_name: String,
    /// The common name of whoever signed it.
    pub issuer: String,
    pub begins: OffsetDateTime,
    pub names: BTreeSet<String>,
    pub expires: OffsetDateTime,
    pub is_authority: bool,
    /// The SHA-256 of its public key, in hexadecimal. It survives a reissue with the same key.
    pub pin: String,
}

impl KeyKind {
    pub fn generate(self) -> Result<KeyPair, String> {
        match self {
            KeyKind::P256 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
                .map_err(|error| error.to_string()),
            KeyKind::P384 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384)
                .map_err(|error| error.to_string()),
            KeyKind::Rsa(bits) => super::rsa_key(bits),
        }
    }
}

/// Takes PKCS#8, PKCS#1 and SEC1, after any `EC PARAMETERS` block.
pub fn read_key(text: &str) -> Result<KeyPair, String> {
    let blocks = pem::parse_many(text).unwrap_or_default();
    let key = blocks
        .iter()
        .find(|block| block.tag().ends_with("PRIVATE KEY"))
        .ok_or("it is not a private key in PEM")?;
    KeyPair::try_from(key.contents())
        .map_err(|_| "it is not an unencrypted RSA or ECDSA key".into())
}

/// The key that a preview signs with, in place of one that was left on its host. A preview writes nothing.
pub fn stand_in_key() -> &'static str {
    static KEY: LazyLock<String> = LazyLock::new(|| {
        KeyKind::P256
            .generate()
            .map(|key| key.serialize_pem())
            .unwrap_or_default()
    });
    &KEY
}

fn with_certificate<T>(text: &str, read: impl FnOnce(&X509Certificate) -> T) -> Result<T, String> {
    let block = pem::parse(text).map_err(|_| "it is not a certificate in PEM")?;
    X509Certificate::from_der(block.contents())
        .map(|(_, certificate)| read(&certificate))
        .map_err(|_| "it is not a certificate".into())
}

pub fn pin(public_key_der: &[u8]) -> String {
    super::sha256(public_key_der)
}

pub fn inspect(text: &str) -> Result<Contents, String> {
    let name = |name: &GeneralName| match name {
        GeneralName::DNSName(name) => Some(name.to_lowercase()),
        GeneralName::IPAddress(bytes) => {
            let address = <[u8; 4]>::try_from(*bytes)
                .map(IpAddr::from)
                .or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
            address.ok().map(|address| address.to_string())
        }
        _ => None,
    };
    with_certificate(text, |certificate| {
        let alternative = certificate.subject_alternative_name().ok().flatten();
        let common = |name: &X509Name| {
            name.iter_common_name()
                .next()
                .and_then(|it| it.as_str().ok())
                .unwrap_or_default()
                .to_owned()
        };
        Contents {
            common_name: common(certificate.subject()),
            issuer: common(certificate.issuer()),
            begins: certificate.validity().not_before.to_datetime(),
            names: alternative
                .iter()
                .flat_map(|names| &names.value.general_names)
                .filter_map(name)
                .collect(),
            expires: certificate.validity().not_after.to_datetime(),
            is_authority: certificate.is_ca(),
            pin: pin(certificate.public_key().raw),
        }
    })
}

/// Each certificate of a bundle, by itself.
pub fn split(bundle: &str) -> Vec<String> {
    let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let blocks = pem::parse_many(bundle).unwrap_or_default();
    blocks
        .iter()
        .filter(|block| block.tag() == "CERTIFICATE")
        .map(|block| pem::encode_config(block, style))
        .collect()
}

/// The pin of each certificate of a bundle.
pub fn pins(bundle: &str) -> Vec<String> {
    split(bundle)
        .iter()
        .filter_map(|text| inspect(text).ok())
        .map(|contents| contents.pin)
        .collect()
}

fn parameters(request: &Request) -> Result<CertificateParams, String> {
    let mut parameters =
        CertificateParams::new(request.names).map_err(|error| error.to_string())?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters
        .distinguished_name
        .push(DnType::CommonName, request.common_name);
    // rcgen would derive it from the key, and so repeat it in a reissue.
    parameters.serial_number = Some(
        [&[0x40][..], &crate::base::random::bytes::<15>()]
            .concat()
            .into(),
    );
    parameters.not_before = OffsetDateTime::now_utc() - BACKDATE;
    parameters.not_after = OffsetDateTime::now_utc() + request.life;
    Ok(parameters)
}

impl Pair {
    pub fn authority(common_name: &str, kind: KeyKind) -> Result<Pair, String> {
        let mut parameters = parameters(&Request {
            common_name,
            names: &[],
            server: false,
            life: AUTHORITY_LIFE,
        })?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::CrlSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        let key = kind.generate()?;
        Ok(Pair {
            certificate: parameters
                .self_signed(&key)
                .map_err(|error| error.to_string())?
                .pem(),
            key: key.serialize_pem(),
        })
    }

    /// Whether it holds the certificate's own key, and not a stand-in or none.
    pub fn has_real_key(&self) -> bool {
        !self.key.is_empty() && self.key != stand_in_key()
    }

    /// A certificate never outlives its authority.
    pub fn issue(&self, request: &Request, kind: KeyKind) -> Result<Pair, String> {
        self.issue_to(None, request, kind)
    }

    /// The same, for a member of an organization.
    pub fn issue_to(
        &self,
        organization: Option<&str>,
        request: &Request,
        kind: KeyKind,
    ) -> Result<Pair, String> {
        let signer = read_key(&self.key).map_err(|_| "the authority's key is not at hand")?;
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, signer)
            .map_err(|error| error.to_string())?;
        let mut parameters = parameters(request)?;
        if let Some(organization) = organization {
            parameters
                .distinguished_name
                .push(DnType::OrganizationName, organization);
        }
        parameters.not_after = parameters
            .not_after
            .min(inspect(&self.certificate)?.expires);
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.use_authority_key_identifier_extension = true;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters
            .key_usages
            .extend(matches!(kind, KeyKind::Rsa(_)).then_some(KeyUsagePurpose::KeyEncipherment));
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        parameters.extended_key_usages.extend(
            request
                .server
                .then_some(ExtendedKeyUsagePurpose::ServerAuth),
        );
        let key = kind.generate()?;
        Ok(Pair {
            certificate: parameters
                .signed_by(&key, &issuer)
                .map_err(|error| error.to_string())?
                .pem(),
            key: key.serialize_pem(),
        })
    }

    /// Why this pair cannot be used: as an authority, or as a certificate of `authority` that holds `names`.
    pub fn flaw(&self, authority: Option<&Pair>, names: &[String]) -> Option<String> {
        let check = || {
            let contents = inspect(&self.certificate)?;
            let signed = |issuer: &X509Certificate| {
                with_certificate(&self.certificate, |own| {
                    own.verify_signature(Some(issuer.public_key())).is_ok()
                })
            };
            if contents.expires < OffsetDateTime::now_utc() {
                Err(format!("it expired on {}", contents.expires.date()))
            } else if self.has_real_key()
                && pin(&read_key(&self.key)
                    .map_err(|why| format!("its key: {why}"))?
                    .subject_public_key_info())
                    != contents.pin
            {
                Err("its key belongs to another certificate".into())
            } else if let Some(missing) = names.iter().find(|name| !contents.names.contains(*name))
            {
                Err(format!("it is not valid for {missing}"))
            } else {
                match authority {
                    Some(authority) if !with_certificate(&authority.certificate, signed)?? => {
                        Err("another authority issued it".into())
                    }
                    None if !contents.is_authority => {
                        Err("it is not a certificate authority".into())
                    }
                    _ => Ok(()),
                }
            }
        };
        check().err()
    }
}
