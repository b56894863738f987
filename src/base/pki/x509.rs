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

/// A certificate and its key, both in PEM. The key is empty where it is kept elsewhere.
#[derive(Clone, Default, PartialEq, serde::Deserialize, serde::Serialize)]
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

/// The key that a preview signs with, in place of one that was left on its host. A preview writes
/// nothing.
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
    let (_, certificate) =
        X509Certificate::from_der(block.contents()).map_err(|_| "it is not a certificate")?;
    Ok(read(&certificate))
}

pub fn pin(public_key_der: &[u8]) -> String {
    super::sha256(public_key_der)
}

pub fn inspect(text: &str) -> Result<Contents, String> {
    with_certificate(text, |certificate| {
        let mut names = BTreeSet::new();
        if let Ok(Some(extension)) = certificate.subject_alternative_name() {
            names.extend(extension.value.general_names.iter().filter_map(host_of));
        }
        Contents {
            common_name: common_name_of(certificate.subject()),
            issuer: common_name_of(certificate.issuer()),
            begins: certificate.validity().not_before.to_datetime(),
            names,
            expires: certificate.validity().not_after.to_datetime(),
            is_authority: certificate.is_ca(),
            pin: pin(certificate.public_key().raw),
        }
    })
}

/// An alternative name as text, if it is a DNS name or an address.
fn host_of(name: &GeneralName) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some(name.to_lowercase()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
            let v6 = <[u8; 16]>::try_from(*bytes).map(IpAddr::from);
            Some(v4.or(v6).ok()?.to_string())
        }
        _ => None,
    }
}

fn common_name_of(name: &X509Name) -> String {
    let first = name.iter_common_name().next();
    let text = first.and_then(|attribute| attribute.as_str().ok());
    text.unwrap_or_default().to_owned()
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
    // The serial number is random. rcgen would derive it from the key, and so repeat it in a
    // reissue.
    let serial = [&[0x40][..], &crate::base::random::bytes::<15>()].concat();
    parameters.serial_number = Some(serial.into());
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
        let certificate = parameters
            .self_signed(&key)
            .map_err(|error| error.to_string())?;
        Ok(Pair {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Whether it holds the certificate's own key, and not a stand-in or none.
    pub fn has_real_key(&self) -> bool {
        !self.key.is_empty() && self.key != stand_in_key()
    }

    /// Issues a certificate with a new key. It never outlives this authority.
    pub fn issue(&self, request: &Request, kind: KeyKind) -> Result<Pair, String> {
        self.issue_to(None, request, kind)
    }

    /// Like `issue`, for a member of an organization.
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
        let authority_expires = inspect(&self.certificate)?.expires;
        parameters.not_after = parameters.not_after.min(authority_expires);
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.use_authority_key_identifier_extension = true;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        if matches!(kind, KeyKind::Rsa(_)) {
            parameters.key_usages.push(KeyUsagePurpose::KeyEncipherment);
        }
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        if request.server {
            parameters
                .extended_key_usages
                .push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        let key = kind.generate()?;
        let certificate = parameters
            .signed_by(&key, &issuer)
            .map_err(|error| error.to_string())?;
        Ok(Pair {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Why this pair cannot be used: as an authority, or as a certificate of `authority` that
    /// holds `names`.
    pub fn flaw(&self, authority: Option<&Pair>, names: &[String]) -> Option<String> {
        self.check(authority, names).err()
    }

    fn check(&self, authority: Option<&Pair>, names: &[String]) -> Result<(), String> {
        let contents = inspect(&self.certificate)?;
        if contents.expires < OffsetDateTime::now_utc() {
            return Err(format!("it expired on {}", contents.expires.date()));
        }
        if self.has_real_key() {
            let key = read_key(&self.key).map_err(|why| format!("its key: {why}"))?;
            if pin(&key.subject_public_key_info()) != contents.pin {
                return Err("its key belongs to another certificate".into());
            }
        }
        if let Some(missing) = names.iter().find(|name| !contents.names.contains(*name)) {
            return Err(format!("it is not valid for {missing}"));
        }
        match authority {
            Some(authority) if !self.is_signed_by(authority)? => {
                Err("another authority issued it".into())
            }
            None if !contents.is_authority => Err("it is not a certificate authority".into()),
            _ => Ok(()),
        }
    }

    fn is_signed_by(&self, authority: &Pair) -> Result<bool, String> {
        with_certificate(&authority.certificate, |issuer| {
            with_certificate(&self.certificate, |own| {
                own.verify_signature(Some(issuer.public_key())).is_ok()
            })
        })?
    }
}
