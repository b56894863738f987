//! The kinds of value that settings take. Each says what it is, and refuses what it is not.

use std::fmt;
use std::net::IpAddr;

use indexmap::IndexMap;
use ipnet::IpNet;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::kubernetes::version::Version;
use crate::value::{Map, Value, secret};

pub trait Kind: DeserializeOwned {
    /// For errors and for the reference page.
    fn describe() -> String;
}

macro_rules! kinds {
    ($($kind:ty => $text:literal),* $(,)?) => {
        $(impl Kind for $kind {
            fn describe() -> String {
                $text.into()
            }
        })*
    };
}

kinds! {
    bool => "true or false", String => "text", u8 => "a number up to 255", u16 => "a port", u32 => "a whole number",
    Map => "a map", Value => "any value", IpAddr => "an IP address", Version => "a version such as 1.2.3",
    Ranges => "a CIDR, or two with a comma", Endpoint => "HOST:PORT", Flag => "\"name: value\"", Taint => "{key, value, effect}",
    Volume => "{hostPath, mountPath, readOnly, pathType}", Registry => "{mirrors, tls, auth}", Members => "NAME:IP,NAME:IP",
}

impl<T: Kind> Kind for Option<T> {
    fn describe() -> String {
        T::describe()
    }
}

impl<T: Kind> Kind for Vec<T> {
    fn describe() -> String {
        format!("a list, each {}", T::describe())
    }
}

impl<K: Kind + std::hash::Hash + Eq, T: Kind> Kind for IndexMap<K, Box<T>> {
    fn describe() -> String {
        format!("a map, each {}", T::describe())
    }
}

/// Declares a kind of string. `clean` tidies it, and gives nothing if it is not of that kind.
macro_rules! text {
    ($name:ident, $what:literal, |$text:ident| $clean:expr) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(pub String);

        kinds!($name => $what);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(given: String) -> Result<$name, String> {
                let $text = given.trim();
                $clean.map(|clean| $name(String::from(clean))).ok_or_else(|| format!("'{given:.60}' is not {}", $what))
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl From<&$name> for Value {
            fn from(text: &$name) -> Value {
                text.0.as_str().into()
            }
        }
    };
}

fn made_of<'a>(text: &'a str, extra: &str) -> Option<&'a str> {
    Some(text).filter(|text| {
        !text.is_empty()
            && !text.starts_with('-')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    })
}

fn hex_digits(text: &str, count: usize) -> Option<&str> {
    Some(text).filter(|text| text.len() == count && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|label| made_of(label, "-").is_some() && !label.ends_with('-'))
}

pub fn remember_password(url: &str) {
    let login = url.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    if let Some((_, password)) = login.and_then(|(login, _)| login.split_once(':')) {
        secret::remember(password);
    }
}

fn url(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once("://")?;
    remember_password(text);
    let is_clean =
        !rest.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control() || "\"'\\#".contains(c));
    (is_clean && ["http", "https", "file", "socks5", "socks5h"].contains(&scheme)).then_some(text)
}

fn duration(text: &str) -> Option<&str> {
    // Go, which reads most of these, has no unit for days.
    crate::kubernetes::seconds_in(text).filter(|_| !text.contains('d')).map(|_| text)
}

text!(Word, "one word", |text| made_of(text, "._+~:/@-"));
text!(Words, "words, separated by commas or spaces", |text| made_of(text, "._+~:/@-,*[] ")
    .or(Some(text).filter(|it| it.is_empty())));
text!(Calendar, "a systemd calendar event", |text| made_of(text, "*-:,./~+_ "));
text!(Name, "a DNS name", |text| Some(text.to_lowercase()).filter(|name| is_dns_name(name)));
text!(FileName, "a file name", |text| made_of(text, "._-").filter(|name| !name.starts_with('.')));
text!(Path, "an absolute path", |text| made_of(text, "._+@/-")
    .filter(|path| path.starts_with('/') && !path.contains("..")));
text!(Url, "a URL", |text| url(text));
text!(Sha256, "64 hexadecimal digits", |text| hex_digits(text.trim_start_matches("sha256:"), 64)
    .map(str::to_lowercase));
text!(Fingerprint, "a key's 40-digit fingerprint", |text| hex_digits(
    text.replace(' ', "").trim_start_matches("0x"),
    40
)
.map(str::to_uppercase));
text!(Duration, "a duration such as 1h30m", |text| duration(text));
text!(San, "a DNS name or an IP address", |text| match text.parse::<IpAddr>() {
    Ok(address) => Some(address.to_string()),
    Err(_) => Some(text.to_lowercase()).filter(|name| is_dns_name(name.strip_prefix("*.").unwrap_or(name))),
});
text!(Token, "a token of 6 characters of a-z0-9, a dot, and 16 more", |text| {
    let fits = |part: &str, count| {
        part.len() == count && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    text.split_once('.').filter(|(id, secret)| fits(id, 6) && fits(secret, 16)).map(|_| text)
});
text!(Pem, "PEM text", |text| {
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    text.contains("-----BEGIN ").then(|| lines.join("\n") + "\n")
});

/// Declares a kind that is one of some words.
macro_rules! choice {
    ($name:ident: $($variant:ident = $word:literal $(| $alias:literal)*),+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word $(, alias = $alias)*)] $variant),+
        }

        impl Kind for $name {
            fn describe() -> String {
                format!("one of {}", [$($word),+].join(", "))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(match self { $($name::$variant => $word),+ })
            }
        }
    };
}

choice!(Runtime: Containerd = "cri_containerd" | "containerd", Docker = "docker");
choice!(Method: Archive = "archive" | "wget", Package = "package");
choice!(EndpointKind: LocalProxy = "local_proxy", VirtualIp = "virtual_ip", External = "external");
choice!(Network: Flannel = "flannel", Calico = "calico", Tigera = "calico-tigera", Cilium = "cilium", Weave = "weave", None = "none");
choice!(CgroupDriver: Systemd = "systemd", Cgroupfs = "cgroupfs");
choice!(ProxyMode: Iptables = "iptables" | "", Nftables = "nftables", Ipvs = "ipvs");
choice!(ClusterState: New = "new", Existing = "existing");
choice!(Compaction: Periodic = "periodic", Revision = "revision");
choice!(OciRuntime: Runc = "runc", Nvidia = "nvidia");
choice!(Selinux: Permissive = "permissive", Enforcing = "enforcing");
choice!(Effect: NoSchedule = "NoSchedule", PreferNoSchedule = "PreferNoSchedule", NoExecute = "NoExecute");

/// One range, or one of each IP family.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Ranges(pub Vec<IpNet>);

impl TryFrom<String> for Ranges {
    type Error = String;

    fn try_from(text: String) -> Result<Ranges, String> {
        let range = |part: &str| match part.trim().parse::<IpNet>() {
            Ok(range) if range == range.trunc() => Ok(range),
            Ok(range) => Err(format!("'{range}' is not the start of its range; that is {}", range.trunc())),
            Err(_) => Err(format!("'{part}' is not a range such as 10.244.0.0/16")),
        };
        match text.split(',').map(range).collect::<Result<Vec<_>, _>>()?[..] {
            [one] => Ok(Ranges(vec![one])),
            [one, other] if one.addr().is_ipv4() != other.addr().is_ipv4() => Ok(Ranges(vec![one, other])),
            _ => Err("it takes at most one range of each IP family".into()),
        }
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(IpNet::to_string).collect::<Vec<_>>().join(","))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Endpoint, String> {
        let parts =
            crate::inventory::uri::Uri::parse(text.trim()).ok().filter(|uri| uri.user.is_none() && uri.port != Some(0));
        let endpoint = parts
            .and_then(|uri| Some(Endpoint { host: San::try_from(uri.host?).ok()?.0, port: uri.port.unwrap_or(6443) }));
        endpoint.ok_or(format!("'{text}' is not HOST:PORT"))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// A component's flag. The old module wrote `name: value`; `--name=value`, and a map of one key, mean the same.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Flag {
    pub name: String,
    pub value: String,
}

impl TryFrom<Value> for Flag {
    type Error = String;

    fn try_from(given: Value) -> Result<Flag, String> {
        let (name, value) = match (given.as_str().map(str::trim), given.entries().collect::<Vec<_>>().as_slice()) {
            (Some(text), _) => {
                let (name, value) = text.split_once([':', '=']).unwrap_or((text, "true"));
                let unquoted =
                    ['"', '\''].into_iter().find_map(|quote| value.trim().strip_prefix(quote)?.strip_suffix(quote));
                (name.trim().to_owned(), unquoted.unwrap_or(value.trim()).to_owned())
            }
            (None, [(name, value)]) if !matches!(value, Value::Map(_) | Value::Array(_) | Value::Null) => {
                ((*name).clone(), value.to_string())
            }
            _ => return Err("a flag reads \"name: value\"".into()),
        };
        let clean = made_of(name.trim_start_matches('-'), "-_").filter(|_| !value.contains(char::is_control));
        Ok(Flag {
            name: clean.ok_or(format!("'{name:.40}' is not a flag's name with a value on one line"))?.to_owned(),
            value,
        })
    }
}

/// Each as `name=value`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Map")]
pub struct Labels(pub Vec<String>);

kinds!(Labels => "a map of labels");

impl TryFrom<Map> for Labels {
    type Error = String;

    fn try_from(given: Map) -> Result<Labels, String> {
        let is_word = |text: &str| {
            text.len() <= 63 && made_of(text, "-_.").is_some() && text.trim_matches(['-', '_', '.']) == text
        };
        let label = |(name, value): (&String, &Value)| {
            let (domain, last) = name.split_once('/').unwrap_or(("a", name));
            let text = value.to_string();
            let is_value = !matches!(value, Value::Float(_)) && (text.is_empty() || is_word(&text));
            let problem =
                || format!("'{name}: {text}' is not a label: each side takes 63 letters, digits and -_. as text");
            (is_dns_name(domain) && is_word(last) && is_value).then(|| format!("{name}={text}")).ok_or_else(problem)
        };
        given.iter().filter(|(_, value)| !value.is_null()).map(label).collect::<Result<_, _>>().map(Labels)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: Word,
    #[serde(default)]
    pub value: Option<Words>,
    pub effect: Effect,
    /// The old module's examples carry it, although only tolerations have one.
    #[serde(default, rename = "operator")]
    pub _operator: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Volume {
    pub host_path: Path,
    pub mount_path: Path,
    pub read_only: Option<bool>,
    pub path_type: Option<Word>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Registry {
    pub mirrors: Mirrors,
    pub tls: RegistryTls,
    pub auth: Option<RegistryAuth>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mirrors {
    #[serde(deserialize_with = "one_or_more")]
    pub endpoint: Vec<Url>,
}

fn one_or_more<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Vec<Url>, D::Error> {
    Value::from(Value::deserialize(source)?.flatten()).decode().map_err(serde::de::Error::custom)
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RegistryTls {
    pub insecure_skip_verify: bool,
    pub ca_file: Option<Path>,
    pub cert_file: Option<Path>,
    pub key_file: Option<Path>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistryAuth {
    pub username: String,
    pub password: String,
}

/// etcd's founders: `name:ip` as the old README wrote them, or `name=https://ip:2380` as etcd does.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Members(pub Vec<(String, IpAddr)>);

impl TryFrom<String> for Members {
    type Error = String;

    fn try_from(text: String) -> Result<Members, String> {
        let mut members: Vec<(String, IpAddr)> = Vec::new();
        for entry in text.split([',', ';', ' ', '\n']).filter(|entry| !entry.is_empty()) {
            let (name, place) = entry.split_once([':', '=']).unwrap_or((entry, ""));
            let bare = place
                .strip_prefix("https://")
                .map_or(place, |rest| rest.trim_end_matches('/').trim_end_matches(":2380"));
            let address = bare.trim_matches(['[', ']']).parse().ok().filter(|_| is_dns_name(name));
            let address = address.ok_or(format!("'{entry}' is not NAME:IP, or NAME=https://IP:2380"))?;
            if let Some((other, _)) =
                members.iter().find(|(other, taken)| other.eq_ignore_ascii_case(name) || *taken == address)
            {
                return Err(format!("'{entry}' repeats the name or the address of {other}"));
            }
            members.push((name.to_owned(), address));
        }
        if members.is_empty() { Err("it lists no member".into()) } else { Ok(Members(members)) }
    }
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let entries: Vec<String> = self
            .0
            .iter()
            .map(|(name, address)| format!("{name}={}", crate::kubernetes::https(*address, 2380)))
            .collect();
        f.write_str(&entries.join(","))
    }
}
