//! The options that each transport takes under `config`, with their types and defaults.

use std::sync::LazyLock;

use super::reference::{holds_reference, is_reference};
use crate::base::error::{Error, Result};
use crate::base::value::types::Type;
use crate::base::value::{Map, Value, map, secret};
use crate::engine::project::warn_unknown;

pub const TRANSPORTS: [&str; 5] = ["ssh", "local", "docker", "podman", "remote"];
/// Bolt has these too. A target that uses one is refused when it is reached, so an inventory may
/// still list it.
pub const UNSUPPORTED_TRANSPORTS: [&str; 4] = ["winrm", "pcp", "lxd", "jail"];

const ANY: &[&str] = &["ssh", "local", "docker", "podman"];
const SSH: &[&str] = &["ssh"];
const NAMED: &[&str] = &["ssh", "docker", "podman"];
const CONTAINERS: &[&str] = &["docker", "podman"];
const WORDS: &str = "Variant[String, Array[String]]";

/// Each option's name, the transports that take it, and its type.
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
            "batch-mode" => true,
            "cleanup" => true,
            "connect-timeout" => 10,
            "disconnect-timeout" => 5,
            "load-config" => true,
            "login-shell" => "bash",
            "tty" => false,
        },
        "remote" => map! { "run-on" => "localhost" },
        _ => map! { "cleanup" => true },
    }
}

/// The transports that an inventory may name, whether or not they are supported.
fn transport_names() -> impl Iterator<Item = &'static str> {
    TRANSPORTS.into_iter().chain(UNSUPPORTED_TRANSPORTS)
}

fn is_transport(name: &str) -> bool {
    transport_names().any(|known| known == name)
}

/// Checks the parts of a `config` that need no plugin, so that a mistake is found whichever
/// targets are chosen.
pub fn check_written(config: &Value, subject: &str) -> Result<()> {
    if is_reference(config) {
        return Ok(());
    }
    let mut problems = Vec::new();
    for (key, value) in config.entries() {
        if value.is_null() || is_reference(value) {
            continue;
        }
        if key == "transport" {
            if !value.as_str().is_some_and(is_transport) {
                let error = unknown(&value.to_string(), subject);
                problems.push(error.with_kind("bolt/validation-error"));
            }
        } else if is_transport(key) {
            let mut written = value.clone();
            if let Value::Map(written) = &mut written {
                written.retain(|_, option| !holds_reference(option));
            }
            if let Err(error) = options(key, &map! { key => written }.into(), subject) {
                problems.push(error);
            }
        } else {
            let known = transport_names().chain(["transport"]);
            warn_unknown(format!("the config of {subject}"), key, known);
        }
    }
    Error::all(problems)
}

/// Removes nulls and empty maps. An option that a plugin left null must not hide the value of a
/// group above.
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
    if !is_transport(transport) {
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
        if let Err(error) = check_option(transport, key, value) {
            problems.push(error.within(subject));
        }
        options.insert(key.clone(), value.clone());
    }
    Error::all(problems)?;
    // An extension may be written with or without its dot.
    if let Some(Value::Map(interpreters)) = options.get_mut("interpreters") {
        for (extension, program) in std::mem::take(interpreters) {
            interpreters.insert(format!(".{}", extension.trim_start_matches('.')), program);
        }
    }
    Ok(options)
}

/// Checks an option's type, warns if it is unknown, and records it if it is a secret.
fn check_option(transport: &str, key: &str, value: &Value) -> Result<()> {
    let key_data = value.get("key-data");
    let is_secret = key.ends_with("password") || key == "token" || !key_data.is_null();
    if is_secret && let Some(text) = value.as_str().or(key_data.as_str()) {
        secret::remember(text);
    }
    let mut known = Vec::new();
    for ((name, transports, _), kind) in OPTIONS.iter().zip(TYPES.iter()) {
        if !transports.contains(&transport) {
            continue;
        }
        if *name == key {
            return match kind.mismatch(value, is_secret) {
                Some(why) => Err(Error::invalid(format!("config.{transport}.{key} {why}"))),
                None => Ok(()),
            };
        }
        known.push(*name);
    }
    // A remote target's options are its tasks' own, and an unsupported transport's are not known.
    if ANY.contains(&transport) {
        warn_unknown(format!("config.{transport}"), key, known);
    }
    Ok(())
}
