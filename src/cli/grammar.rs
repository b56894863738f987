//! The commands, and reading them from the words that were typed.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use super::examples;
use super::flags::Flags;
use super::kubetool::Kubetool;

/// Runs commands, tasks and plans over SSH, and builds highly available kubeadm clusters
#[derive(Parser)]
#[command(
    name = "keelbolt",
    version,
    args_override_self = true,
    max_term_width = 110
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a project: an inventory, data, secret keys, and a sample task, plan and test
    Init(Init),
    /// Find the mistakes in a project, without connecting
    Check {
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
    },
    /// Run a command, script, task or plan
    #[command(subcommand)]
    Run(Run),
    /// Apply a Puppet manifest to targets
    Apply(Apply),
    /// Install, add or list modules
    #[command(subcommand)]
    Module(Modules),
    /// Upload or download files
    #[command(subcommand)]
    File(File),
    /// List targets
    #[command(subcommand)]
    Inventory(Inventory),
    /// List groups
    #[command(subcommand)]
    Group(Group),
    /// List, describe or add tasks
    #[command(subcommand)]
    Task(Tasks),
    /// List, describe, add or test plans
    #[command(subcommand)]
    Plan(Plans),
    /// List or describe earlier runs
    #[command(subcommand)]
    History(History),
    /// Look up one key in Hiera
    Lookup(Lookup),
    /// Show targets' merged Hiera data
    #[command(subcommand)]
    Config(Config),
    /// Write a cluster's data, certificates and token; see `keelbolt kubetool --help`
    Kubetool {
        #[arg(skip)]
        flags: Option<Box<Kubetool>>,
    },
    /// Make or replace a key pair, and encrypt, decrypt or edit values for inventories and data
    Secret(Secret),
    /// Turn another tool's files into Hiera data, or an inventory
    #[command(subcommand)]
    Import(Import),
    /// Print the script that completes commands, targets, tasks and plans in a shell
    Completions { shell: Shell },
    /// Write JSON schemas and Rhai definitions for editors
    Schemas {
        /// [default: .keelbolt/schemas in the project]
        folder: Option<PathBuf>,
    },
    /// Write the man pages
    Man { folder: PathBuf },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Apply {
    /// A path, or MODULE/FILE
    pub manifest: Option<String>,
    /// The manifest's code, in place of a file
    #[arg(long, short = 'e', value_name = "CODE")]
    pub execute: Option<String>,
}

#[derive(Subcommand)]
pub enum Modules {
    /// Install the project's modules into .modules, from the Forge and from git
    Install {
        /// Resolve the versions anew, and overwrite the Puppetfile
        #[arg(long)]
        force: bool,
        /// Install the Puppetfile as it is
        #[arg(long, conflicts_with = "force")]
        no_resolve: bool,
    },
    /// Add a module of the Forge to the project, and install it
    Add {
        /// OWNER-NAME
        name: String,
    },
    /// List the modules, or describe one
    Show { name: Option<String> },
}

#[derive(Args, Default)]
pub struct Init {
    /// It is made if need be [default: this one]
    pub folder: Option<PathBuf>,
    /// The hosts, as HOST or NAME=HOST, separated by commas
    #[arg(long, value_name = "HOSTS", value_delimiter = ',')]
    pub hosts: Vec<String>,
    /// Start with a Kubernetes cluster's groups and settings, as --masters and --workers also do
    #[arg(long)]
    pub cluster: bool,
    /// The cluster's controllers, in the same way as --hosts
    #[arg(
        long,
        visible_alias = "controllers",
        value_name = "HOSTS",
        value_delimiter = ','
    )]
    pub masters: Vec<String>,
    /// The workers, in the same way
    #[arg(long, value_name = "HOSTS", value_delimiter = ',')]
    pub workers: Vec<String>,
}

impl Init {
    pub fn is_for_cluster(&self) -> bool {
        self.cluster || !self.masters.is_empty() || !self.workers.is_empty()
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(Subcommand)]
pub enum Plans {
    /// List them all, or describe one
    Show(Show),
    /// Add one to the project, from a commented sample
    New { name: String },
    /// Run plans against stubbed results, with no hosts
    Test {
        /// [default: tests/plans/*.yaml in the project]
        files: Vec<PathBuf>,
    },
}

#[derive(Subcommand)]
pub enum History {
    /// List the project's runs, or describe one
    Show {
        /// An id from the list, or `last`
        id: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Import {
    /// Import a Cloudify blueprint, and list what cannot be carried over
    Blueprint {
        file: PathBuf,
        /// A YAML or JSON file of values for its inputs
        #[arg(long, value_name = "FILE")]
        inputs: Option<PathBuf>,
        /// The project to write to, which need not exist [default: this one]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Import an Ansible inventory, and list what cannot be carried over
    Inventory {
        /// In INI or YAML
        file: PathBuf,
        /// The project to write to, which need not exist [default: this one]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
pub enum Run {
    /// Run a shell command on targets
    Command {
        /// The command; or @FILE, or - for stdin
        command: String,
    },
    /// Copy a script to targets and run it
    Script {
        /// A path, or MODULE/FILE
        script: String,
        /// Put -- before any that start with a dash
        arguments: Vec<String>,
    },
    /// Run a task on targets
    Task(Call),
    /// Run a plan
    Plan(Call),
}

#[derive(Args)]
pub struct Call {
    pub name: String,
    #[arg(value_name = "NAME=VALUE")]
    pub parameters: Vec<String>,
}

#[derive(Subcommand)]
pub enum File {
    /// Copy a file or folder to targets
    Upload { source: String, destination: String },
    /// Copy a file or folder from each target to FOLDER/TARGET/
    Download { source: String, folder: PathBuf },
}

#[derive(Subcommand)]
pub enum Inventory {
    /// List the chosen targets, or all of them, without connecting
    Show {
        /// Include each target's config, facts, vars and groups
        #[arg(long)]
        detail: bool,
    },
}

#[derive(Subcommand)]
pub enum Group {
    /// List the inventory's groups
    Show,
}

#[derive(Subcommand)]
pub enum Tasks {
    /// List them all, or describe one
    Show(Show),
    /// Add one to the project, from a commented sample
    New {
        name: String,
        /// Write it in Python, in place of sh
        #[arg(long)]
        python: bool,
    },
}

#[derive(Args)]
pub struct Show {
    pub name: Option<String>,
    /// List only the names that contain this
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Print the plan's file or the task's executable, bundled or not, so that it can be copied
    #[arg(long, requires = "name", conflicts_with = "filter")]
    pub source: bool,
    /// With --source, print this file instead: a task's metadata, implementation or library
    #[arg(long, value_name = "NAME", requires = "source")]
    pub file: Option<String>,
}

#[derive(Args)]
pub struct Lookup {
    pub key: String,
    /// Variables for %{...}
    #[arg(value_name = "NAME=VALUE")]
    pub variables: Vec<String>,
    /// Look up for this node, without connecting, and print the bare value
    #[arg(long, value_name = "NAME", conflicts_with = "plan_hierarchy")]
    pub node: Option<String>,
    /// Look up as plan code does
    #[arg(long)]
    pub plan_hierarchy: bool,
    /// first, unique, hash or deep; or JSON with 'strategy' and deep's options
    #[arg(long)]
    pub merge: Option<String>,
    #[command(flatten)]
    pub view: DataView,
}

#[derive(Subcommand)]
pub enum Config {
    /// Show every key that each target sees
    Show(DataView),
}

#[derive(Args)]
pub struct DataView {
    /// Take facts from this JSON or YAML file, in place of asking the hosts
    #[arg(long, value_name = "FILE")]
    pub facts: Option<PathBuf>,
    /// Say which file each value comes from
    #[arg(long)]
    pub explain: bool,
    /// Print secrets
    #[arg(long)]
    pub reveal: bool,
}

#[derive(Args)]
pub struct Secret {
    #[command(subcommand)]
    pub action: SecretAction,
    /// The plugin that does the work
    #[arg(long, global = true, default_value = "pkcs7")]
    pub plugin: String,
}

#[derive(Subcommand)]
pub enum SecretAction {
    /// Make the project's key pair, under keys/
    Createkeys {
        /// Replace a pair that exists
        #[arg(long)]
        force: bool,
    },
    /// Print the ENC[PKCS7,...] value for a text
    Encrypt {
        /// The text; or - for stdin, which keeps it off the command line
        text: String,
    },
    /// Print the text in an ENC[PKCS7,...] value
    Decrypt {
        /// The value; or - for stdin
        text: String,
    },
    /// Edit a file with its values in the clear, as DEC::PKCS7[text]!, and encrypt them again
    Edit { file: PathBuf },
    /// Make a new key pair, and encrypt every value of the project for it
    Rekey,
}

pub fn command() -> clap::Command {
    examples::attach(Cli::command(), "")
}

pub fn parse(arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    let grammar = command();
    let arguments = commands_first(&grammar, arguments);
    if arguments.get(1).is_some_and(|word| word == "kubetool") {
        let own = Kubetool::try_parse_from(&arguments[1..])?;
        let common = Cli::try_parse_from([&arguments[..2], &own.common_flags()].concat())?;
        return Ok(Cli {
            command: Command::Kubetool {
                flags: Some(Box::new(own)),
            },
            ..common
        });
    }
    Cli::from_arg_matches(&grammar.try_get_matches_from(arguments)?)
}

/// Moves the command's words in front of all flags, and turns Bolt's `task run` into `run task`.
/// With the flags all in one place, a repeated `-t` adds up and a command's own flag may come
/// before the command.
fn commands_first(grammar: &clap::Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut at = 1;
    while at < arguments.len() && !is_whole_command(grammar, &words) {
        let argument = arguments[at].to_string_lossy().into_owned();
        if argument == "--" {
            break;
        }
        if !argument.starts_with('-') {
            words.push(arguments.remove(at));
        } else if takes_value(grammar, &argument) {
            at += 2;
        } else {
            at += 1;
        }
    }
    if words.get(1).is_some_and(|second| second == "run") && words[0] != "help" {
        words.swap(0, 1);
    }
    let start = arguments.len().min(1);
    arguments.splice(start..start, words);
    arguments
}

/// A command has two words, or one if it has no commands below it.
fn is_whole_command(grammar: &clap::Command, words: &[OsString]) -> bool {
    match words {
        [] => false,
        [word] => grammar
            .find_subcommand(word)
            .is_some_and(|command| !command.has_subcommands()),
        _ => true,
    }
}

/// Whether this command, or any below it, has such a flag that is followed by a value.
pub fn takes_value(command: &clap::Command, flag: &str) -> bool {
    let is_named = |argument: &clap::Arg| match flag.strip_prefix("--") {
        Some(long) => argument.get_long() == Some(long),
        None => flag.len() == 2 && argument.get_short() == flag.chars().nth(1),
    };
    for argument in command.get_arguments() {
        if is_named(argument) && argument.get_action().takes_values() {
            return true;
        }
    }
    command
        .get_subcommands()
        .any(|inner| takes_value(inner, flag))
}
