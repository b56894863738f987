//! The options that each transport takes under `config`, with their types and defaults.

use std::sync::LazyLock;

use super::reference::{holds_reference, is_reference};
use crate::base::error::{Error, Result};
use crate::base::value::types::Type;
use crate::base::value::{Map, Value, map, secret};
use crate::engine::project::warn_unknown;

pub const TRANSPORTS: [&str; 5] = ["ssh", "local", "docker", "podman", "remote"];
/// Bolt has these too. A target that uses one is refused when it is reached, so an inventory may still list it.
pub const FOREIGN_TRANSPORTS: [&str; 4] = ["winrm", "pcp", "lxd", "jail"];

const ANY: &[&str] = &["ssh", "local", "docker", "podman"];
const SSH: &[&str] = &["ssh"];
const NAMED: &[&str] = &["ssh", "docker", "podman"];
const CONTAINERS: &[&str] = &["docker", "podman"];
const WORDS: &str = "Variant[String, Array[String]]";

pub const OPTIONS: [(&str, &[&str], &str); 35] = [
    ("tmpdir", ANY, "String"),
    ("cleanup", ANY, "Boolean"),
    (
        "interpreters",
        ANY,
        "Hash[String, Variant[String, Array[String]]]",
    ),
    ("extensions", ANY, "Array"),
    ("run-as", ANY, "String"),
    ("sudo-password", ANY, "String"),
    ("sudo-executable", ANY, "String"),
    ("run-as-command", ANY, "Array[String]"),
    ("host", NAMED, "String"),
    ("tty", NAMED, "Boolean"),
    ("port", SSH, "Integer[0, 65535]"),
    ("user", SSH, "String"),
    ("password", SSH, "String"),
    (
        "private-key",
        SSH,
        "Variant[String, Struct[{'key-data' => String}]]",
    ),
    ("host-key-check", SSH, "Boolean"),
    ("host-key", SSH, "String"),
    ("connect-timeout", SSH, "Integer[1]"),
    ("disconnect-timeout", SSH, "Integer[0]"),
    ("load-config", SSH, "Boolean"),
    ("proxyjump", SSH, "String"),
    ("proxyjump-host-key", SSH, "String"),
    ("script-dir", SSH, "String"),
    (
        "login-shell",
        SSH,
        "Enum[sh, bash, zsh, dash, ksh, fish, tcsh, csh, powershell]",
    ),
    ("encryption-algorithms", SSH, "Array[String]"),
    ("kex-algorithms", SSH, "Array[String]"),
    ("mac-algorithms", SSH, "Array[String]"),
    ("host-key-algorithms", SSH, "Array[String]"),
    ("native-ssh", SSH, "Boolean"),
    ("ssh-command", SSH, WORDS),
    ("copy-command", SSH, WORDS),
    ("batch-mode", SSH, "Boolean"),
    ("bundled-ruby", &["local"], "Boolean"),
    ("service-url", CONTAINERS, "String"),
    ("shell-command", CONTAINERS, "String"),
    ("run-on", &["remote"], "String"),
];

static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    OPTIONS
        .iter()
        .map(|(.., kind)| Type::parse(kind).unwrap_or_else(|_| Type::any()))
        .collect()
});

fn defaults(transport: &str) -> Map {
    match transport {
        "ssh" => map! {
            "batch-mode" => true, "cleanup" => true, "connect-timeout" => 10, "disconnect-timeout" => 5,
            "load-config" => true, "login-shell" => "bash", "tty" => false,
        },
        "remote" => map! { "run-on" => "localhost" },
        _ => map! { "cleanup" => true },
    }
}

/// Checks whatever part of a `config` needs no plugin, so that a slip is found whichever targets are chosen.
pub fn check_written(config: &Value, subject: &str) -> Result<()> {
    let names = || TRANSPORTS.into_iter().chain(FOREIGN_TRANSPORTS);
    let check = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        (_, Value::Null) => Ok(()),
        ("transport", name) if names().any(|known| name.as_str() == Some(known)) => Ok(()),
        ("transport", name) => {
            Err(unknown(&name.to_string(), subject).with_kind("bolt/validation-error"))
        }
        (transport, given) if names().any(|known| known == transport) => {
            let mut written = given.clone();
            if let Value::Map(written) = &mut written {
                written.retain(|_, option| !holds_reference(option));
            }
            options(transport, &map! { transport => written }.into(), subject).map(drop)
        }
        _ => {
            warn_unknown(
                format!("the config of {subject}"),
                key,
                names().chain(["transport"]),
            );
            Ok(())
        }
    };
    let written = config
        .entries()
        .filter(|(_, value)| !is_reference(config) && !is_reference(value));
    Error::all(written.filter_map(|entry| check(entry).err()))
}

/// An option that a plugin left null must not hide the value of a group above.
pub fn drop_nulls(config: &mut Map) {
    config.retain(|_, value| {
        if let Value::Map(inner) = value {
            drop_nulls(inner);
        }
        !value.is_null() && value.as_map().is_none_or(|inner| !inner.is_empty())
    });
}

fn unknown(transport: &str, subject: &str) -> Error {
    let problem = Error::new(
        "bolt/unknown-transport",
        format!("{subject}: no transport is named '{transport}'"),
    );
    problem
        .hint(format!("the transports are {}", TRANSPORTS.join(", ")))
        .suggest(transport, TRANSPORTS)
}

/// One transport's options, checked and with their defaults.
pub fn options(transport: &str, config: &Value, subject: &str) -> Result<Map> {
    if !TRANSPORTS.contains(&transport) && !FOREIGN_TRANSPORTS.contains(&transport) {
        return Err(unknown(transport, subject));
    }
    let given = config.get(transport).reveal();
    if !matches!(given, Value::Map(_) | Value::Null) {
        return Err(Error::invalid(format!(
            "{subject}: config.{transport} should be a map of options"
        )));
    }
    let mut options = defaults(transport);
    let mut problems = Vec::new();
    for (key, value) in given.entries().filter(|(_, value)| !value.is_null()) {
        let is_secret =
            key.ends_with("password") || key == "token" || value.get("key-data") != &Value::Null;
        if is_secret {
            secret::remember(
                value
                    .as_str()
                    .or(value.get("key-data").as_str())
                    .unwrap_or_default(),
            );
        }
        match OPTIONS
            .iter()
            .position(|(name, transports, _)| name == key && transports.contains(&transport))
        {
            Some(at) => {
                let why = TYPES[at].mismatch(value, is_secret);
                problems.extend(why.map(|why| {
                    Error::invalid(format!("{subject}: config.{transport}.{key} {why}"))
                }));
            }
            None if ANY.contains(&transport) => {
                let known = OPTIONS
                    .iter()
                    .filter(|(_, transports, _)| transports.contains(&transport));
                warn_unknown(
                    format!("config.{transport}"),
                    key,
                    known.map(|(name, ..)| *name),
                )
            }
            None => {}
        }
        options.insert(key.clone(), value.clone());
    }
    if let Some(Value::Map(interpreters)) = options.get_mut("interpreters") {
        let dotted = |(key, program): (String, Value)| {
            (format!(".{}", key.trim_start_matches('.')), program)
        };
        *interpreters = std::mem::take(interpreters)
            .into_iter()
            .map(dotted)
            .collect();
    }
    Error::all(problems).map(|()| options)
}
