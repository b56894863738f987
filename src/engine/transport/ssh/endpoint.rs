//! Where one connection goes and how it logs in: the target's options laid over the ssh config.

use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::config::Settings;
use crate::base::error::Result;
use crate::base::files;
use crate::engine::transport::connect_error;
use crate::engine::transport::options::{LOCAL_USER, Options};
use crate::engine::transport::quote::quote;

#[derive(Clone, Copy, PartialEq)]
pub enum Checking {
    Strict,
    AcceptNew,
    Off,
}

pub enum Route {
    Direct,
    /// Hops, separated by commas.
    Jump(String),
    Command(String),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum KeySource {
    File(PathBuf),
    Text(String),
}

pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub route: Route,
    /// The key that the target names, which must exist.
    pub own_key: Option<KeySource>,
    /// Keys to try if they exist.
    pub other_keys: Vec<PathBuf>,
    pub certificates: Vec<PathBuf>,
    pub agent: Option<PathBuf>,
    /// Whether the agent may offer only the keys named here.
    pub identities_only: bool,
    pub checking: Checking,
    /// The key that the target names. No other is trusted then.
    pub host_key: Option<String>,
    /// The name to look for in known_hosts, without a port.
    pub key_name: String,
    pub key_port: u16,
    pub known_hosts: Vec<PathBuf>,
    pub revoked_keys: Option<PathBuf>,
    /// Where a new key is recorded.
    pub own_known_hosts: Option<PathBuf>,
}

impl Endpoint {
    pub fn new(
        alias: &str,
        options: &Options,
        config: &Settings,
        project: &Path,
    ) -> Result<Endpoint> {
        refuse_doubts(alias, options, config)?;
        let host = config.real_name(alias);
        let port = match (options.port, config.word("port")) {
            (None, Some(text)) => text.parse().map_err(|_| {
                connect_error(
                    "CONNECT_ERROR",
                    format!("the ssh config gives {alias} the Port '{text}', which is no port"),
                )
            })?,
            (given, _) => given.unwrap_or(22),
        };
        let user = options
            .user
            .clone()
            .or(config.word("user"))
            .unwrap_or_else(|| LOCAL_USER.clone());
        let home = files::home();
        let (machine, jump) = (
            crate::base::user::machine(),
            config.word("proxyjump").filter(|hops| hops != "none"),
        );
        let fill = |template: &str, escape: fn(&str) -> String| {
            let token = |letter: char| match letter {
                'h' => Some(host.clone()),
                'n' => Some(alias.to_owned()),
                'p' => Some(port.to_string()),
                'r' => Some(user.clone()),
                'u' => Some(LOCAL_USER.clone()),
                'd' => Some(home.display().to_string()),
                'i' => Some(rustix::process::getuid().as_raw().to_string()),
                'j' => Some(jump.clone().unwrap_or_default()),
                'k' => Some(
                    config
                        .word("hostkeyalias")
                        .unwrap_or_else(|| alias.to_owned()),
                ),
                'l' => Some(machine.clone()),
                'L' => machine.split('.').next().map(str::to_owned),
                'C' => {
                    let all = format!(
                        "{machine}{host}{port}{user}{}",
                        jump.as_deref().unwrap_or_default()
                    );
                    Some(hex::encode(digest(
                        &SHA1_FOR_LEGACY_USE_ONLY,
                        all.as_bytes(),
                    )))
                }
                _ => None,
            };
            fill_tokens(template, |letter| token(letter).map(|text| escape(&text)))
        };
        let paths = |names: Vec<String>| -> Vec<PathBuf> {
            names
                .iter()
                .filter(|name| *name != "none")
                .map(|name| files::expand(fill(&with_variables(name), str::to_owned), &home))
                .collect()
        };
        let listed_or = |keyword: &str, usual: &[&str]| {
            paths(
                config
                    .words(keyword)
                    .unwrap_or_else(|| usual.iter().map(|name| (*name).to_owned()).collect()),
            )
        };

        let own_key = match (
            options.private_key.as_str(),
            options.private_key.get("key-data").as_str(),
        ) {
            (Some(path), _) => Some(KeySource::File(files::expand(path, project))),
            (_, text) => text.map(|text| KeySource::Text(text.to_owned())),
        };
        let mut other_keys = paths(config.all("identityfile"));
        if other_keys.is_empty() && own_key.is_none() {
            other_keys = ["id_ed25519", "id_ecdsa", "id_rsa"]
                .map(|name| home.join(".ssh").join(name))
                .into();
        }
        let agent = match config.word("identityagent").as_deref() {
            _ if !options.load_config => None,
            None | Some("SSH_AUTH_SOCK") => std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from),
            Some(named) => match named
                .strip_prefix('$')
                .filter(|rest| !rest.starts_with('{'))
            {
                Some(variable) => std::env::var_os(variable).map(PathBuf::from),
                None => paths(vec![named.to_owned()]).pop(),
            },
        };
        let route = match (
            options.proxyjump.clone().or(config.word("proxyjump")),
            config.raw("proxycommand"),
        ) {
            (Some(hops), _) if hops != "none" => Route::Jump(fill(&hops, str::to_owned)),
            (None, Some(command)) if command != "none" => Route::Command(fill(command, quote)),
            _ => Route::Direct,
        };
        let strictness = config
            .word("stricthostkeychecking")
            .unwrap_or_default()
            .to_lowercase();
        let checking = match options.host_key_check {
            Some(false) if options.host_key.is_none() => Checking::Off,
            None if ["no", "off", "false", "accept-new"].contains(&strictness.as_str()) => {
                Checking::AcceptNew
            }
            _ => Checking::Strict,
        };
        let mut known_hosts = listed_or(
            "userknownhostsfile",
            &["~/.ssh/known_hosts", "~/.ssh/known_hosts2"],
        );
        let own_known_hosts = known_hosts.first().cloned();
        known_hosts.extend(listed_or(
            "globalknownhostsfile",
            &["/etc/ssh/ssh_known_hosts"],
        ));
        let (key_name, key_port) = config
            .word("hostkeyalias")
            .map_or((host.to_lowercase(), port), |name| {
                (name.to_lowercase(), 22)
            });
        let revoked_keys = listed_or("revokedhostkeys", &[])
            .pop()
            .filter(|_| checking != Checking::Off);
        let certificates = paths(config.all("certificatefile"));
        let identities_only = config
            .word("identitiesonly")
            .is_some_and(|flag| flag.eq_ignore_ascii_case("yes"));
        let password = options.password.clone();
        Ok(Endpoint {
            host,
            port,
            user,
            password,
            route,
            own_key,
            other_keys,
            certificates,
            agent,
            identities_only,
            checking,
            host_key: options.host_key.clone(),
            key_name,
            key_port,
            known_hosts,
            revoked_keys,
            own_known_hosts,
        })
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} port {}", self.host, self.port)
    }
}

/// A block that only ssh can decide on must not be skipped if it may lead elsewhere, or to another key.
fn refuse_doubts(alias: &str, options: &Options, config: &Settings) -> Result<()> {
    let matters = |keyword: &str| match keyword {
        "hostname" => true,
        "port" => options.port.is_none(),
        "proxyjump" | "proxycommand" => options.proxyjump.is_none(),
        "hostkeyalias"
        | "userknownhostsfile"
        | "globalknownhostsfile"
        | "revokedhostkeys"
        | "stricthostkeychecking" => options.host_key_check != Some(false),
        _ => false,
    };
    let Some((keyword, criterion)) = config.doubts.iter().find(|(keyword, _)| matters(keyword))
    else {
        return Ok(());
    };
    let why = format!(
        "the ssh config may give {alias} a {keyword} in a 'Match {criterion}' block, which only ssh reads"
    );
    Err(connect_error("CONNECT_ERROR", why).hint("set native-ssh, or set load-config to false"))
}

/// Fills in each `${NAME}` that the environment has.
fn with_variables(text: &str) -> String {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    let filled = |piece: &str| {
        let (name, rest) = piece.split_once('}')?;
        Some(std::env::var(name).ok()?.replace('%', "%%") + rest)
    };
    pieces.fold(first, |text, piece| {
        text + filled(piece)
            .unwrap_or_else(|| format!("${{{piece}"))
            .as_str()
    })
}

fn fill_tokens(template: &str, token: impl Fn(char) -> Option<String>) -> String {
    let mut filled = String::new();
    let mut characters = template.chars();
    while let Some(character) = characters.next() {
        match (character == '%').then(|| characters.next()).flatten() {
            None | Some('%') => filled.push(character),
            Some(letter) => filled += &token(letter).unwrap_or_else(|| format!("%{letter}")),
        }
    }
    filled
}
