//! The kinds of value that settings take. Each says what it is, and refuses what it is not.

mod compound;
pub mod hooks;
mod join_command;
mod network;
mod release;

use std::fmt;
use std::net::IpAddr;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::value::{Map, Value};
use crate::modules::kubernetes::version::Version;
use crate::modules::support::settings::text::{
    is_dns_name, is_hex, is_made_of, seconds_in, url_scheme,
};

pub use compound::*;
pub use hooks::Hooks;
pub use join_command::JoinCommand;
pub use network::Network;
pub use release::Release;

pub trait Kind: DeserializeOwned {
    /// Whether the kind names itself when it refuses a text, as in "'x' is not a URL".
    const NAMES_ITSELF: bool = false;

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
    bool => "true or false",
    String => "text",
    u8 => "a number up to 255",
    u16 => "a port",
    u32 => "a whole number",
    Map => "a map",
    Value => "any value",
    IpAddr => "an IP address",
    Version => "a version such as 1.2.3",
    Ranges => "a CIDR, or two with a comma",
    Endpoint => "HOST:PORT",
    Flag => "\"name: value\"",
    Taint => "{key, value, effect}",
    Volume => "{hostPath, mountPath, readOnly, pathType}",
    Registry => "{mirrors, tls, auth}",
    Members => "NAME:IP,NAME:IP",
    Labels => "a map of labels",
    EtcdVariables => "a map of ETCD_ variables",
}

impl<T: Kind> Kind for Option<T> {
    const NAMES_ITSELF: bool = T::NAMES_ITSELF;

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

/// Declares a kind of string. The function `parse` returns the text in its tidy form, or nothing
/// if the text is not of that kind.
macro_rules! text {
    ($name:ident, $what:literal, $parse:ident) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(pub String);

        impl Kind for $name {
            const NAMES_ITSELF: bool = true;

            fn describe() -> String {
                $what.into()
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(given: String) -> Result<$name, String> {
                match $parse(given.trim()) {
                    Some(text) => Ok($name(text.into())),
                    None => Err(format!("'{given:.60}' is not {}", $what)),
                }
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

text!(Word, "one word", word);
text!(Words, "words, separated by commas or spaces", words);
text!(Calendar, "a systemd calendar event", calendar);
text!(Name, "a DNS name", dns_name);
text!(FileName, "a file name", file_name);
text!(PlainName, "a name", file_name);
text!(Path, "an absolute path", path);
text!(FilePath, "a file's absolute path", file_path);
text!(Url, "a URL", url);
text!(Sha256, "64 hexadecimal digits", sha256);
text!(Fingerprint, "a key's 40-digit fingerprint", fingerprint);
text!(Duration, "a duration such as 1h30m", duration);
text!(San, "a DNS name or an IP address", name_or_address);
text!(
    Token,
    "a token of 6 characters of a-z0-9, a dot, and 16 more",
    token
);
text!(Pem, "PEM text", pem);
text!(StorePath, "s3://BUCKET or s3://BUCKET/FOLDER", store_path);
text!(
    Origin,
    "http:// or https:// with a host, and no path",
    origin
);

fn word(text: &str) -> Option<&str> {
    is_made_of(text, "._+~:/@-").then_some(text)
}

fn words(text: &str) -> Option<&str> {
    (text.is_empty() || is_made_of(text, "._+~:/@-,*[] ")).then_some(text)
}

fn calendar(text: &str) -> Option<&str> {
    is_made_of(text, "*-:,./~+_ ").then_some(text)
}

fn dns_name(text: &str) -> Option<String> {
    let name = text.to_lowercase();
    is_dns_name(&name).then_some(name)
}

fn file_name(text: &str) -> Option<&str> {
    (is_made_of(text, "._-") && !text.starts_with('.')).then_some(text)
}

fn path(text: &str) -> Option<&str> {
    let is_absolute = text.starts_with('/') && !text.contains("..");
    (is_absolute && is_made_of(text, "._+@/-")).then_some(text)
}

/// A registry's folder has a colon before its port.
fn file_path(text: &str) -> Option<&str> {
    let is_file = !text.ends_with('/') && path(&text.replace(':', "-")).is_some();
    is_file.then_some(text)
}

fn url(text: &str) -> Option<&str> {
    let is_known = ["http", "https", "file", "socks5", "socks5h"].contains(&url_scheme(text)?);
    (is_known && !text.contains(['"', '\'', '\\', '#'])).then_some(text)
}

/// Its characters need no escaping in a URL or in XML.
fn store_path(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    let path = rest.trim_end_matches('/');
    let is_name = |part: &str| is_made_of(part, "._-") && !part.starts_with('.');
    (scheme.eq_ignore_ascii_case("s3") && path.split('/').all(is_name))
        .then(|| format!("s3://{path}"))
}

/// A signature covers the host as it is sent, which is without its scheme's own port.
fn origin(text: &str) -> Option<String> {
    let text = text.trim_end_matches('/').to_lowercase();
    let (scheme, host) = text.split_once("://")?;
    let own_port = match scheme {
        "http" => ":80",
        "https" => ":443",
        _ => return None,
    };
    let host = host.strip_suffix(own_port).unwrap_or(host);
    is_made_of(host, ".-:[]").then(|| format!("{scheme}://{host}"))
}

fn sha256(text: &str) -> Option<String> {
    let digits = text.trim_start_matches("sha256:");
    is_hex(digits, 64).then(|| digits.to_lowercase())
}

fn fingerprint(text: &str) -> Option<String> {
    let joined = text.replace(' ', "");
    let digits = joined.trim_start_matches("0x");
    is_hex(digits, 40).then(|| digits.to_uppercase())
}

/// Go, which reads most of these, has no unit for days.
fn duration(text: &str) -> Option<&str> {
    (seconds_in(text).is_some() && !text.contains('d')).then_some(text)
}

fn name_or_address(text: &str) -> Option<String> {
    if let Ok(address) = text.parse::<IpAddr>() {
        return Some(address.to_string());
    }
    let name = text.to_lowercase();
    is_dns_name(name.strip_prefix("*.").unwrap_or(&name)).then_some(name)
}

fn token(text: &str) -> Option<&str> {
    let (id, secret) = text.split_once('.')?;
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let fits = |part: &str, length| part.len() == length && part.bytes().all(is_allowed);
    (fits(id, 6) && fits(secret, 16)).then_some(text)
}

fn pem(text: &str) -> Option<String> {
    if !text.contains("-----BEGIN ") {
        return None;
    }
    let mut tidy = String::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        tidy += line;
        tidy += "\n";
    }
    Some(tidy)
}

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
choice!(CgroupDriver: Systemd = "systemd", Cgroupfs = "cgroupfs");
choice!(ProxyMode: Iptables = "iptables" | "", Nftables = "nftables", Ipvs = "ipvs");
choice!(ClusterState: New = "new", Existing = "existing");
choice!(Compaction: Periodic = "periodic", Revision = "revision");
choice!(OciRuntime: Runc = "runc", Nvidia = "nvidia");
choice!(Selinux: Permissive = "permissive", Enforcing = "enforcing");
choice!(Effect: NoSchedule = "NoSchedule", PreferNoSchedule = "PreferNoSchedule", NoExecute = "NoExecute");
choice!(Profile: Plain = "plain", Safe = "safe", Cis = "cis");
