//! The ways of starting a program on a target.

use std::path::Path;
use std::sync::Arc;

use tokio::process::Command;

use super::options::{LOCAL_USER, Options, words};
use super::pipe::Pipe;
use super::{connect_error, quote, ssh};
use crate::base::error::{Error, Result, UNSUPPORTED};
use crate::base::files;

const SSH_FAILURES: &[&str] = &[
    "ssh: ",
    "kex_exchange",
    "Unable to negotiate",
    "Connection closed by",
    "Connection reset",
    "Connection timed out",
];
const ENGINE_FAILURES: &[&str] = &[
    "Error response from daemon",
    "Error: ",
    "connect to the ",
    "error during connect",
];

pub enum Link {
    Local,
    Ssh(Arc<ssh::Connection>),
    /// The system's `ssh`, with its arguments up to the host.
    Native {
        client: Vec<String>,
        host: String,
        user: Option<String>,
        may_prompt: bool,
    },
    /// `docker` or `podman`.
    Container {
        program: String,
        name: String,
        service_url: Option<String>,
    },
}

impl Link {
    pub async fn open(
        transport: &str,
        options: &Options,
        ssh: &ssh::Client,
        project: &Path,
    ) -> Result<Link> {
        let host = || {
            let problem = connect_error("CONNECT_ERROR", "it has no host to connect to");
            options.host.clone().ok_or(problem.hint(format!(
                "give it a 'uri', or 'host' under config.{transport}"
            )))
        };
        match transport {
            "local" => Ok(Link::Local),
            "ssh" if options.native_ssh => Ok(native(options, host()?, project)?),
            "ssh" => Ok(Link::Ssh(Arc::new(ssh.connect(&host()?, options).await?))),
            // Their clients refuse `exec -t` unless their own input is a terminal, and ours is a pipe.
            "docker" | "podman" if options.tty => {
                let problem = Error::new(
                    UNSUPPORTED,
                    format!("'tty' is not supported with {transport}"),
                );
                Err(problem.hint(format!("remove it from config.{transport}")))
            }
            "docker" | "podman" => Ok(Link::Container {
                program: transport.into(),
                name: host()?,
                service_url: options.service_url.clone(),
            }),
            "remote" => Err(connect_error(
                "CONNECT_ERROR",
                "a remote target runs only remote tasks",
            )),
            other => {
                let name = if other == "winrm" { "WinRM" } else { other };
                let problem = Error::new(
                    UNSUPPORTED,
                    format!("the {name} transport is not supported"),
                );
                Err(problem.hint("see docs/migrating.md"))
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self, Link::Ssh(connection) if connection.is_closed())
    }

    pub fn has_terminals(&self) -> bool {
        matches!(self, Link::Ssh(_) | Link::Native { .. })
    }

    /// Who programs run as, where that is known.
    pub fn user(&self) -> Option<&str> {
        match self {
            Link::Local => Some(&LOCAL_USER),
            Link::Ssh(connection) => Some(&connection.user),
            Link::Native { user, .. } => user.as_deref(),
            Link::Container { .. } => None,
        }
    }

    pub async fn spawn(&self, program: &[String], terminal: bool) -> Result<Pipe> {
        // The login shell reads this line. It is the same in every shell's syntax, fish and tcsh included.
        let line = format!("exec {}", quote::join(program));
        let argv: Vec<&str> = match self {
            Link::Ssh(connection) => return connection.spawn(&line, terminal).await,
            Link::Local => program.iter().map(String::as_str).collect(),
            Link::Native { client, host, .. } => client
                .iter()
                .map(String::as_str)
                .chain([if terminal { "-tt" } else { "-T" }, "--", host, &line])
                .collect(),
            Link::Container {
                program: cli, name, ..
            } => [cli, "exec", "-i", "--", name]
                .into_iter()
                .chain(program.iter().map(String::as_str))
                .collect(),
        };
        let (name, arguments) = argv.split_first().unwrap_or((&"", &[]));
        let mut command = Command::new(name);
        command.args(arguments);
        if let Link::Container {
            program,
            service_url: Some(url),
            ..
        } = self
        {
            command.env(
                if program == "podman" {
                    "CONTAINER_HOST"
                } else {
                    "DOCKER_HOST"
                },
                url,
            );
        }
        // In a group of its own it does not see Ctrl-C, but it cannot ask anything at the terminal either.
        if !matches!(
            self,
            Link::Native {
                may_prompt: true,
                ..
            }
        ) {
            command.process_group(0);
        }
        Pipe::spawn(&mut command)
            .map_err(|error| connect_error("EXEC_ERROR", format!("cannot start {name}: {error}")))
    }

    /// The error, if what a client program said as it ended shows that it never reached the target.
    pub fn explain(&self, said: &str) -> Option<Error> {
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let code = match self {
            Link::Native { .. } if has(&["Host key verification failed"]) => "HOST_KEY_ERROR",
            Link::Native { .. }
                if has(&["Permission denied (", "Too many authentication failures"]) =>
            {
                "AUTH_ERROR"
            }
            Link::Native { .. } if has(SSH_FAILURES) => "CONNECT_ERROR",
            Link::Container { .. } if has(&["executable file", "OCI runtime"]) => return None,
            Link::Container { .. } if has(ENGINE_FAILURES) => "CONNECT_ERROR",
            _ => return None,
        };
        Some(connect_error(code, format!("cannot connect: {said}")))
    }
}

fn native(options: &Options, host: String, project: &Path) -> Result<Link> {
    let mut client = Some(words(&options.ssh_command))
        .filter(|words| !words.is_empty())
        .unwrap_or_else(|| vec!["ssh".into()]);
    if options.host_key.is_some() || options.proxyjump_host_key.is_some() {
        return Err(connect_error(
            "CONNECT_ERROR",
            "native-ssh takes host keys from known_hosts, not from host-key",
        ));
    }
    let yes_no = |flag: bool| if flag { "yes" } else { "no" };
    let settings = [
        Some(format!("BatchMode={}", yes_no(options.batch_mode))),
        Some(format!(
            "ConnectTimeout={}",
            options.connect_timeout().as_secs()
        )),
        Some("ServerAliveInterval=15".into()),
        Some("EscapeChar=none".into()),
        options
            .host_key_check
            .map(|check| format!("StrictHostKeyChecking={}", yes_no(check))),
        // Or ssh would record the key, and later runs that do check would trust it.
        (options.host_key_check == Some(false)).then(|| "UserKnownHostsFile=/dev/null".into()),
        options.port.map(|port| format!("Port={port}")),
        options
            .proxyjump
            .as_ref()
            .map(|jump| format!("ProxyJump={jump}")),
    ];
    client.extend(
        settings
            .into_iter()
            .flatten()
            .flat_map(|setting| ["-o".into(), setting]),
    );
    client.extend(
        options
            .user
            .iter()
            .flat_map(|user| ["-l".into(), user.clone()]),
    );
    client.extend(
        (!options.load_config)
            .then(|| ["-F".into(), "/dev/null".into()])
            .into_iter()
            .flatten(),
    );
    match options.private_key.as_str() {
        Some(path) => client.extend([
            "-i".into(),
            files::expand(path, project).display().to_string(),
        ]),
        None if options.private_key.is_null() => {}
        None => {
            return Err(connect_error(
                "CONNECT_ERROR",
                "native-ssh needs private-key to be a path, not key-data",
            ));
        }
    }
    Ok(Link::Native {
        client,
        host,
        user: options.user.clone(),
        may_prompt: !options.batch_mode,
    })
}
