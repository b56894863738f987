//! The flags. As in Bolt, every command accepts all of them, anywhere among its words.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::engine::executor::limits::{self, Amount};
use crate::engine::inventory::config::TRANSPORTS;
use crate::engine::report::logger;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub data: Data,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
#[command(next_help_heading = "Targets")]
pub struct Selection {
    /// Names, groups, aliases, globs or URIs, separated by commas; or @FILE, or - for stdin
    #[arg(
        short,
        long,
        global = true,
        value_name = "TARGETS",
        conflicts_with = "rerun"
    )]
    pub targets: Vec<String>,
    /// The targets of the last run
    #[arg(long, global = true, value_parser = ["all", "failure", "success"])]
    pub rerun: Option<String>,
    /// Keep the targets with this fact, as os.family=Debian or os.name!=Ubuntu
    #[arg(long = "where", global = true, value_name = "FACT=VALUE")]
    pub conditions: Vec<String>,
    #[arg(short, long, global = true, hide = true)]
    pub query: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct Run {
    /// Show what a task, plan or upload would change, and change nothing
    #[arg(long, global = true)]
    pub noop: bool,
    /// Parameters as a JSON object; or @FILE, or - for stdin
    #[arg(long, global = true, value_name = "JSON")]
    pub params: Option<String>,
    /// An environment variable for a command or script
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    pub env_var: Vec<String>,
    /// How many targets are worked on at once [default: 100]
    #[arg(short, long, global = true, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub concurrency: Option<u32>,
    /// Stop a step on a target after this long
    #[arg(long, global = true, value_name = "SECONDS", value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// Finish each step on this many targets, or this share, before the next ones
    #[arg(long, global = true, value_name = "N[%]", value_parser = limits::batch_size)]
    pub batch: Option<Amount>,
    /// Run a whole plan on this many targets, or this share, before the next ones
    #[arg(long, global = true, value_name = "N[%]", value_parser = limits::batch_size)]
    pub serial: Option<Amount>,
    /// Start no more targets once more than this many have failed [default with --batch: 0]
    #[arg(long, global = true, value_name = "N[%]")]
    pub max_failures: Option<Amount>,
    /// Agree to whatever a plan asks to have confirmed
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Exit 2 if the run succeeded and changed something, or would have
    #[arg(long, global = true)]
    pub detailed_exitcodes: bool,
    /// Do not record the targets for --rerun
    #[arg(long, global = true, overrides_with = "save_rerun")]
    pub no_save_rerun: bool,
    #[arg(long, global = true, hide = true)]
    pub save_rerun: bool,
    #[arg(long, global = true, hide = true)]
    compile_concurrency: Option<u32>,
}

#[derive(Args)]
#[command(next_help_heading = "Project and data")]
pub struct Data {
    /// The project's folder [default: the nearest with bolt-project.yaml or Boltdir, else this one]
    #[arg(long, global = true, value_name = "DIR")]
    pub project: Option<PathBuf>,
    /// The inventory [default: inventory.yaml in the project]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub inventoryfile: Option<PathBuf>,
    /// Folders of modules, separated by colons
    #[arg(short, long, global = true, value_name = "DIRS")]
    pub modulepath: Option<String>,
    /// The hierarchy [default: hiera.yaml in the project]
    #[arg(long, global = true, value_name = "FILE")]
    pub hiera_config: Option<PathBuf>,
    /// A value, in YAML, that beats every data file
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Forget the answers that plugins have cached
    #[arg(long, global = true)]
    pub clear_cache: bool,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Connecting (the inventory's settings win over these)")]
pub struct Connection {
    /// The user to log in as
    #[arg(short, long, global = true)]
    pub user: Option<String>,
    /// The login password; others on this machine can see it, so prefer --password-prompt
    #[arg(short, long, global = true)]
    pub password: Option<String>,
    /// Ask for the login password
    #[arg(long, global = true)]
    pub password_prompt: bool,
    /// The private key to log in with
    #[arg(long, global = true, value_name = "FILE")]
    pub private_key: Option<PathBuf>,
    /// Trust any host key
    #[arg(long, global = true, overrides_with = "host_key_check")]
    pub no_host_key_check: bool,
    #[arg(long, global = true, hide = true)]
    pub host_key_check: bool,
    /// The user to become, through sudo
    #[arg(long, global = true, value_name = "USER")]
    pub run_as: Option<String>,
    /// The password for sudo [default: the login password]
    #[arg(long, global = true, value_name = "PASSWORD")]
    pub sudo_password: Option<String>,
    /// Ask for the password for sudo
    #[arg(long, global = true)]
    pub sudo_password_prompt: bool,
    /// The program to use in place of sudo
    #[arg(long, global = true, value_name = "PROGRAM")]
    pub sudo_executable: Option<String>,
    /// ssh, local, docker, podman or remote [default: ssh]
    #[arg(long, global = true, value_parser = TRANSPORTS, hide_possible_values = true)]
    pub transport: Option<String>,
    /// How long to wait for a connection [default: 10]
    #[arg(long, global = true, value_name = "SECONDS")]
    pub connect_timeout: Option<u64>,
    /// Give steps a terminal
    #[arg(long, global = true, overrides_with = "no_tty")]
    pub tty: bool,
    #[arg(long, global = true, hide = true)]
    pub no_tty: bool,
    /// Where scripts are put on targets [default: /tmp]
    #[arg(long, global = true, value_name = "DIR")]
    pub tmpdir: Option<String>,
    /// Leave scripts on targets
    #[arg(long, global = true, overrides_with = "cleanup")]
    pub no_cleanup: bool,
    #[arg(long, global = true, hide = true)]
    pub cleanup: bool,
    /// Connect with the system's ssh
    #[arg(long, global = true, overrides_with = "no_native_ssh")]
    pub native_ssh: bool,
    #[arg(long, global = true, hide = true)]
    pub no_native_ssh: bool,
    /// The command for --native-ssh [default: ssh]
    #[arg(long, global = true, value_name = "COMMAND")]
    pub ssh_command: Option<String>,
    #[arg(long, global = true, hide = true)]
    pub copy_command: Option<String>,
    /// Bolt's flags for WinRM, which scripts pass to every run
    #[arg(long, global = true, hide = true, aliases = ["no-ssl", "ssl-verify", "no-ssl-verify"])]
    ssl: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Human,
    Json,
    Jsonl,
    #[value(hide = true)]
    Rainbow,
}

impl Format {
    pub fn is_for_programs(self) -> bool {
        matches!(self, Format::Json | Format::Jsonl)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// json prints one document on stdout, failures included; jsonl prints each event as it happens
    #[arg(long, global = true)]
    pub format: Option<Format>,
    /// Print output as it arrives
    #[arg(long, global = true, overrides_with = "no_stream")]
    pub stream: bool,
    #[arg(long, global = true, hide = true)]
    pub no_stream: bool,
    /// Print every result [default, except for plans]
    #[arg(short, long, global = true, overrides_with = "no_verbose")]
    pub verbose: bool,
    #[arg(long, global = true, hide = true)]
    pub no_verbose: bool,
    /// Draw where the time went: a bar for each step, and its slowest host
    #[arg(long, global = true)]
    pub timings: bool,
    /// Print no colours
    #[arg(long, global = true, overrides_with = "color")]
    pub no_color: bool,
    #[arg(long, global = true, hide = true)]
    pub color: bool,
    /// trace, debug, info, warn, error or fatal [default: warn]
    #[arg(long, global = true, value_name = "LEVEL", value_parser = logger::level)]
    pub log_level: Option<log::LevelFilter>,
    #[arg(long, global = true, hide = true)]
    pub trace: bool,
}

/// The choice that a `--x` and `--no-x` pair made, if either was given.
pub fn switch(on: bool, off: bool) -> Option<bool> {
    if on {
        Some(true)
    } else if off {
        Some(false)
    } else {
        None
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>() {
        Ok(seconds) if seconds > 0.0 => limits::seconds(seconds),
        _ => Err(format!("'{text}' is not a number of seconds")),
    }
}
