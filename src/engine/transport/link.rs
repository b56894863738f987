//! The ways of starting a program on a target.

use std::path::Path;
use std::sync::Arc;

use tokio::process::Command;

use super::options::{LOCAL_USER, Options, words};
use super::pipe::Pipe;
use super::{codes, connect_error, quote, ssh};
use crate::base::error::{Error, Result, UNSUPPORTED};
use crate::base::files;

/// What `ssh` prints when it cannot reach the host.
const SSH_FAILURES: &[&str] = &[
    "ssh: ",
    "kex_exchange",
    "Unable to negotiate",
    "Connection closed by",
    "Connection reset",
    "Connection timed out",
];
/// What `docker` and `podman` print when they cannot reach the container.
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
            options.host.clone().ok_or_else(|| {
                let hint = format!("give it a 'uri', or 'host' under config.{transport}");
                connect_error(codes::CONNECT_ERROR, "it has no host to connect to").hint(hint)
            })
        };
        match transport {
            "local" => Ok(Link::Local),
            "ssh" if options.native_ssh => Ok(native(options, host()?, project)?),
            "ssh" => Ok(Link::Ssh(Arc::new(ssh.connect(&host()?, options).await?))),
            // Their clients refuse `exec -t` unless their own input is a terminal, and ours is a
            // pipe.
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
                codes::CONNECT_ERROR,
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

    /// The user that programs run as, if that is known.
    pub fn user(&self) -> Option<&str> {
        match self {
            Link::Local => Some(&LOCAL_USER),
            Link::Ssh(connection) => Some(&connection.user),
            Link::Native { user, .. } => user.as_deref(),
            Link::Container { .. } => None,
        }
    }

    pub async fn spawn(&self, program: &[String], terminal: bool) -> Result<Pipe> {
        // The login shell reads this line. It is the same in every shell's syntax, fish and tcsh
        // included.
        let line = format!("exec {}", quote::join(program));
        let mut argv: Vec<&str> = Vec::new();
        match self {
            Link::Ssh(connection) => return connection.spawn(&line, terminal).await,
            Link::Local => argv.extend(program.iter().map(String::as_str)),
            Link::Native { client, host, .. } => {
                let terminal_flag = if terminal { "-tt" } else { "-T" };
                argv.extend(client.iter().map(String::as_str));
                argv.extend([terminal_flag, "--", host, &line]);
            }
            Link::Container {
                program: client,
                name,
                ..
            } => {
                argv.extend([client, "exec", "-i", "--", name]);
                argv.extend(program.iter().map(String::as_str));
            }
        }
        let (name, arguments) = argv.split_first().unwrap_or((&"", &[]));
        let mut command = Command::new(name);
        command.args(arguments);
        if let Link::Container {
            program,
            service_url: Some(url),
            ..
        } = self
        {
            let variable = if program == "podman" {
                "CONTAINER_HOST"
            } else {
                "DOCKER_HOST"
            };
            command.env(variable, url);
        }
        // A process group of its own shields the program from Ctrl-C. But it cannot prompt at the
        // terminal from there.
        let may_prompt = matches!(self, Link::Native { may_prompt, .. } if *may_prompt);
        if !may_prompt {
            command.process_group(0);
        }
        Pipe::spawn(&mut command).map_err(|error| {
            connect_error(codes::EXEC_ERROR, format!("cannot start {name}: {error}"))
        })
    }

    /// Returns an error if the last output of a client program shows that it never reached the
    /// target. This is the only place that reads the English of ssh, docker and podman.
    pub fn explain(&self, output: &str) -> Option<Error> {
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
        let code = match self {
            Link::Native { .. } if has(&["Host key verification failed"]) => codes::HOST_KEY_ERROR,
            Link::Native { .. }
                if has(&["Permission denied (", "Too many authentication failures"]) =>
            {
                codes::AUTH_ERROR
            }
            Link::Native { .. } if has(SSH_FAILURES) => codes::CONNECT_ERROR,
            Link::Container { .. } if has(&["executable file", "OCI runtime"]) => return None,
            Link::Container { .. } if has(ENGINE_FAILURES) => codes::CONNECT_ERROR,
            _ => return None,
        };
        Some(connect_error(code, format!("cannot connect: {output}")))
    }
}

/// A link through the system's `ssh`, with the target's options as its arguments.
fn native(options: &Options, host: String, project: &Path) -> Result<Link> {
    let mut client = words(&options.ssh_command);
    if client.is_empty() {
        client.push("ssh".into());
    }
    if options.host_key.is_some() || options.proxyjump_host_key.is_some() {
        return Err(connect_error(
            codes::CONNECT_ERROR,
            "native-ssh takes host keys from known_hosts, not from host-key",
        ));
    }
    for setting in native_settings(options) {
        client.extend(["-o".into(), setting]);
    }
    if let Some(user) = &options.user {
        client.extend(["-l".into(), user.clone()]);
    }
    if !options.load_config {
        client.extend(["-F".into(), "/dev/null".into()]);
    }
    match options.private_key.as_str() {
        Some(path) => client.extend([
            "-i".into(),
            files::expand(path, project).display().to_string(),
        ]),
        None if options.private_key.is_null() => {}
        None => {
            return Err(connect_error(
                codes::CONNECT_ERROR,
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

/// The settings that `ssh` gets with `-o`.
fn native_settings(options: &Options) -> Vec<String> {
    let yes_no = |flag: bool| if flag { "yes" } else { "no" };
    let mut settings = vec![
        format!("BatchMode={}", yes_no(options.batch_mode)),
        format!("ConnectTimeout={}", options.connect_timeout().as_secs()),
        "ServerAliveInterval=15".into(),
        "EscapeChar=none".into(),
    ];
    if let Some(check) = options.host_key_check {
        settings.push(format!("StrictHostKeyChecking={}", yes_no(check)));
        if !check {
            // Otherwise ssh would record the key, and later runs that do check would trust it.
            settings.push("UserKnownHostsFile=/dev/null".into());
        }
    }
    if let Some(port) = options.port {
        settings.push(format!("Port={port}"));
    }
    if let Some(jump) = &options.proxyjump {
        settings.push(format!("ProxyJump={jump}"));
    }
    settings
}
