//! The kinds of value that settings take. Each says what it is, and refuses what it is not.

mod compound;

use std::fmt;
use std::net::IpAddr;

pub use compound::*;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::value::{Map, Value};
use crate::modules::kubernetes::version::Version;
use crate::modules::support::settings::text::{
    is_dns_name, is_hex, is_made_of, seconds_in, url_scheme,
};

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
    Labels => "a map of labels",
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
    is_made_of(text, extra).then_some(text)
}

fn hex_digits(text: &str, count: usize) -> Option<&str> {
    is_hex(text, count).then_some(text)
}

fn url(text: &str) -> Option<&str> {
    let is_known = ["http", "https", "file", "socks5", "socks5h"].contains(&url_scheme(text)?);
    (is_known && !text.contains(['"', '\'', '\\', '#'])).then_some(text)
}

fn duration(text: &str) -> Option<&str> {
    // Go, which reads most of these, has no unit for days.
    seconds_in(text)
        .filter(|_| !text.contains('d'))
        .map(|_| text)
}

text!(Word, "one word", |text| made_of(text, "._+~:/@-"));
text!(Words, "words, separated by commas or spaces", |text| {
    made_of(text, "._+~:/@-,*[] ").or(Some(text).filter(|it| it.is_empty()))
});
text!(Calendar, "a systemd calendar event", |text| made_of(
    text,
    "*-:,./~+_ "
));
text!(Name, "a DNS name", |text| Some(text.to_lowercase())
    .filter(|name| is_dns_name(name)));
text!(FileName, "a file name", |text| made_of(text, "._-")
    .filter(|name| !name.starts_with('.')));
text!(Path, "an absolute path", |text| made_of(text, "._+@/-")
    .filter(|path| path.starts_with('/') && !path.contains("..")));
text!(Url, "a URL", |text| url(text));
text!(Sha256, "64 hexadecimal digits", |text| hex_digits(
    text.trim_start_matches("sha256:"),
    64
)
.map(str::to_lowercase));
text!(Fingerprint, "a key's 40-digit fingerprint", |text| {
    hex_digits(text.replace(' ', "").trim_start_matches("0x"), 40).map(str::to_uppercase)
});
text!(Duration, "a duration such as 1h30m", |text| duration(text));
text!(
    San,
    "a DNS name or an IP address",
    |text| match text.parse::<IpAddr>() {
        Ok(address) => Some(address.to_string()),
        Err(_) => Some(text.to_lowercase())
            .filter(|name| is_dns_name(name.strip_prefix("*.").unwrap_or(name))),
    }
);
text!(
    Token,
    "a token of 6 characters of a-z0-9, a dot, and 16 more",
    |text| {
        let fits = |part: &str, count| {
            part.len() == count
                && part
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        };
        text.split_once('.')
            .filter(|(id, secret)| fits(id, 6) && fits(secret, 16))
            .map(|_| text)
    }
);
text!(Pem, "PEM text", |text| {
    let lines: Vec<&str> = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    text.contains("-----BEGIN ")
        .then(|| lines.join("\n") + "\n")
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
