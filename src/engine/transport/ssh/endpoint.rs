//! Where one connection goes and how it logs in: the target's options laid over the ssh config.

use std::path::{Path, PathBuf};

use super::config::Settings;
use super::tokens::Tokens;
use crate::base::error::Result;
use crate::base::files;
use crate::engine::transport::options::{LOCAL_USER, Options};
use crate::engine::transport::{codes, connect_error};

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
    /// The host key that the target's options name. No other is trusted then.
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
        refuse_undecided(alias, options, config)?;
        let host = config.real_name(alias);
        let port = port(alias, options, config)?;
        let user = options
            .user
            .clone()
            .or(config.word("user"))
            .unwrap_or_else(|| LOCAL_USER.clone());
        let tokens = Tokens::new(alias, &host, port, &user, config);
        let paths_or = |keyword: &str, defaults: &[&str]| match config.words(keyword) {
            Some(names) => tokens.paths(&names),
            None => tokens.paths(defaults),
        };

        let own_key = own_key(options, project);
        let mut other_keys = tokens.paths(&config.all("identityfile"));
        if other_keys.is_empty() && own_key.is_none() {
            let folder = files::home().join(".ssh");
            other_keys = ["id_ed25519", "id_ecdsa", "id_rsa"]
                .map(|name| folder.join(name))
                .into();
        }
        let certificates = tokens.paths(&config.all("certificatefile"));
        let agent = agent_socket(options, config, &tokens);
        let identities_only = config
            .word("identitiesonly")
            .is_some_and(|flag| flag.eq_ignore_ascii_case("yes"));
        let route = route(options, config, &tokens);

        let checking = checking(options, config);
        let mut known_hosts = paths_or(
            "userknownhostsfile",
            &["~/.ssh/known_hosts", "~/.ssh/known_hosts2"],
        );
        let own_known_hosts = known_hosts.first().cloned();
        known_hosts.extend(paths_or(
            "globalknownhostsfile",
            &["/etc/ssh/ssh_known_hosts"],
        ));
        let (key_name, key_port) = match config.word("hostkeyalias") {
            Some(name) => (name.to_lowercase(), 22),
            None => (host.to_lowercase(), port),
        };
        let revoked_keys = if checking == Checking::Off {
            None
        } else {
            paths_or("revokedhostkeys", &[]).pop()
        };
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

fn port(alias: &str, options: &Options, config: &Settings) -> Result<u16> {
    if let Some(port) = options.port {
        return Ok(port);
    }
    let Some(text) = config.word("port") else {
        return Ok(22);
    };
    text.parse().map_err(|_| {
        let why = format!("the ssh config gives {alias} the Port '{text}', which is no port");
        connect_error(codes::CONNECT_ERROR, why)
    })
}

/// The key that the option `private-key` gives, as a path or as `key-data`.
fn own_key(options: &Options, project: &Path) -> Option<KeySource> {
    if let Some(path) = options.private_key.as_str() {
        return Some(KeySource::File(files::expand(path, project)));
    }
    let text = options.private_key.get("key-data").as_str()?;
    Some(KeySource::Text(text.to_owned()))
}

/// The socket of ssh-agent. `IdentityAgent` may give a path, or the name of a variable.
fn agent_socket(options: &Options, config: &Settings, tokens: &Tokens) -> Option<PathBuf> {
    if !options.load_config {
        return None;
    }
    let setting = config.word("identityagent");
    let variable = match setting.as_deref() {
        None | Some("SSH_AUTH_SOCK") => "SSH_AUTH_SOCK",
        Some(name) if name.starts_with('$') && !name.starts_with("${") => &name[1..],
        Some(path) => return tokens.paths(&[path]).pop(),
    };
    std::env::var_os(variable).map(PathBuf::from)
}

fn route(options: &Options, config: &Settings, tokens: &Tokens) -> Route {
    let hops = options.proxyjump.clone().or(config.word("proxyjump"));
    match (hops, config.raw("proxycommand")) {
        (Some(hops), _) if hops != "none" => Route::Jump(tokens.fill(&hops)),
        (None, Some(command)) if command != "none" => Route::Command(tokens.fill_quoted(command)),
        _ => Route::Direct,
    }
}

fn checking(options: &Options, config: &Settings) -> Checking {
    let strictness = config
        .word("stricthostkeychecking")
        .unwrap_or_default()
        .to_lowercase();
    match options.host_key_check {
        Some(false) if options.host_key.is_none() => Checking::Off,
        None if ["no", "off", "false", "accept-new"].contains(&strictness.as_str()) => {
            Checking::AcceptNew
        }
        _ => Checking::Strict,
    }
}

/// Fails if a skipped `Match` block could change where the connection goes, or which host key is
/// trusted.
fn refuse_undecided(alias: &str, options: &Options, config: &Settings) -> Result<()> {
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
    let Some((keyword, criterion)) = config
        .undecided
        .iter()
        .find(|(keyword, _)| matters(keyword))
    else {
        return Ok(());
    };
    let why = format!(
        "the ssh config may give {alias} a {keyword} in a 'Match {criterion}' block, \
         which only ssh reads"
    );
    Err(connect_error(codes::CONNECT_ERROR, why)
        .hint("set native-ssh, or set load-config to false"))
}
