//! Turns the flags and the project's settings into what a command works with.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::flags::{Flags, Format, switch};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::terminal;
use crate::base::value::{Map, Value, map};
use crate::base::yaml;
use crate::engine::executor::Executor;
use crate::engine::executor::limits::Limits;
use crate::engine::hiera::Hiera;
use crate::engine::inventory::config::TRANSPORTS;
use crate::engine::inventory::{Inventory, reference};
use crate::engine::plan::{Choices, Session};
use crate::engine::plugin::{Offline, Plugins};
use crate::engine::project::Project;
use crate::engine::report::timings::Timings;
use crate::engine::report::{Reporter, logger, text};
use crate::modules::kubernetes::Kubernetes;
use crate::modules::monitoring::Monitoring;
use crate::modules::nfs::Nfs;
use crate::modules::openstack::OpenStack;
use crate::modules::workloads::Workloads;

pub struct App {
    pub flags: Flags,
    pub project: Arc<Project>,
    pub reporter: Arc<Reporter>,
    pub executor: Arc<Executor>,
    pub plugins: Arc<Plugins>,
    /// Whether `--rerun failure` would now finish what this run began.
    pub can_retry_failures: AtomicBool,
    openstack: OpenStack,
}

impl App {
    pub fn new(flags: Flags, in_plan: bool) -> Result<App> {
        let Flags {
            output, data, run, ..
        } = &flags;
        logger::start(output.log_level);
        text::set_color(switch(output.color, output.no_color));
        let project = Arc::new(Project::load(
            data.project.as_deref(),
            data.modulepath.as_deref(),
        )?);
        logger::configure(&project, output.log_level.is_some())?;
        text::set_color(
            switch(output.color, output.no_color).or(project.setting("color").as_bool()),
        );

        let json = output.format.map_or(
            project.setting("format").as_str() == Some("json"),
            Format::is_for_programs,
        );
        let verbose = switch(output.verbose, output.no_verbose).unwrap_or(!in_plan);
        let stream =
            switch(output.stream, output.no_stream).unwrap_or(project.setting("stream").is_true());
        let mut reporter = Reporter::new(json, verbose, stream, in_plan);
        reporter.journal.streams = output.format == Some(Format::Jsonl);
        reporter.timings = output.timings.then(Timings::start);
        let reporter = Arc::new(reporter);
        let concurrency = run
            .concurrency
            .map(i128::from)
            .or(project.setting("concurrency").as_int())
            .unwrap_or(100);
        let executor = Arc::new(Executor::new(
            &project.root,
            concurrency.try_into().unwrap_or(usize::MAX),
            reporter.clone(),
        ));
        let openstack = OpenStack::new(executor.stopping.clone());
        let servers = {
            let (openstack, project) = (openstack.clone(), project.clone());
            let (file, set) = (hiera_file(&flags), data.set.clone());
            // The inventory is read before a session exists, so this plugin loads the data for itself.
            move |options| {
                let hiera = Hiera::load(project.clone(), file.as_deref(), overrides(&set)?)?;
                openstack.targets(&hiera, &project.root, options)
            }
        };
        let plugins = Arc::new(Plugins::new(project.clone(), &executor, Box::new(servers)));
        if data.clear_cache {
            plugins.clear_cache()?;
        }
        Ok(App {
            flags,
            project,
            reporter,
            executor,
            plugins,
            can_retry_failures: AtomicBool::new(false),
            openstack,
        })
    }

    /// Reads the inventory. `facts` stands in for what hosts would say.
    pub fn session(&self, facts: Option<Map>) -> Result<Arc<Session>> {
        let inventory = self.inventory(self.plugins.clone())?;
        self.session_of(
            inventory,
            Choices {
                facts,
                ..self.choices()?
            },
        )
    }

    fn inventory(&self, plugins: Arc<dyn reference::Plugins>) -> Result<Inventory> {
        Inventory::load(
            &self.project,
            self.flags.data.inventoryfile.as_deref(),
            self.transport_flags()?,
            plugins,
        )
    }

    /// The inventory, less what its plugins would have to ask anyone for.
    pub fn offline_inventory(&self) -> Result<Inventory> {
        self.inventory(Arc::new(Offline(self.plugins.clone())))
    }

    /// For commands that go on without one.
    pub fn no_inventory(&self) -> Result<Inventory> {
        Inventory::load(
            &self.project,
            Some("/dev/null".as_ref()),
            Map::new(),
            Arc::new(Offline(self.plugins.clone())),
        )
    }

    pub fn choices(&self) -> Result<Choices> {
        let Flags { data, run, .. } = &self.flags;
        let limits = Limits {
            timeout: run.timeout,
            batch: run.batch,
            max_failures: run.max_failures,
            concurrency: None,
        };
        let (hiera_file, overrides) = (hiera_file(&self.flags), overrides(&data.set)?);
        Ok(Choices {
            hiera_file,
            overrides,
            limits,
            yes: run.yes,
            ..Choices::default()
        })
    }

    pub fn session_of(&self, inventory: Inventory, choices: Choices) -> Result<Arc<Session>> {
        Ok(Arc::new(Session::new(
            self.project.clone(),
            inventory,
            self.executor.clone(),
            choices,
            vec![
                Box::new(Kubernetes::default()),
                Box::new(Workloads::default()),
                Box::new(self.openstack.clone()),
                Box::new(Nfs::default()),
                Box::new(Monitoring::default()),
            ],
        )))
    }

    /// The connection flags, in the shape of an inventory's `config`.
    fn transport_flags(&self) -> Result<Map> {
        let flags = &self.flags.connection;
        let secret = |given: &Option<String>, prompt: bool, question: &str| match prompt {
            true => terminal::ask(question, true).map(Some),
            false => Ok(given.clone()),
        };
        let shared = map! {
            "run-as" => flags.run_as.clone(), "sudo-executable" => flags.sudo_executable.clone(), "tmpdir" => flags.tmpdir.clone(),
            "cleanup" => switch(flags.cleanup, flags.no_cleanup),
            "sudo-password" => secret(&flags.sudo_password, flags.sudo_password_prompt, "Password for sudo: ")?,
        };
        let ssh = map! {
            "user" => flags.user.clone(), "password" => secret(&flags.password, flags.password_prompt, "Password: ")?,
            "private-key" => flags.private_key.as_ref().map(files::typed).as_deref(),
            "host-key-check" => switch(flags.host_key_check, flags.no_host_key_check), "connect-timeout" => flags.connect_timeout,
            "tty" => switch(flags.tty, flags.no_tty), "native-ssh" => switch(flags.native_ssh, flags.no_native_ssh),
            "ssh-command" => flags.ssh_command.clone(), "copy-command" => flags.copy_command.clone(),
        };
        let mut config: Map = flags
            .transport
            .iter()
            .map(|name| ("transport".to_owned(), name.into()))
            .collect();
        for transport in TRANSPORTS
            .into_iter()
            .filter(|transport| *transport != "remote")
        {
            let applies = |key: &str| transport == "ssh" || (key == "tty" && transport != "local");
            let options = shared
                .iter()
                .chain(ssh.iter().filter(|(key, _)| applies(key)))
                .filter(|(_, value)| !value.is_null());
            let options: Map = options
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
            config.extend((!options.is_empty()).then(|| (transport.to_owned(), options.into())));
        }
        Ok(config)
    }

    /// Prints `document` with `--format json`, and otherwise what `human` makes of it.
    pub fn print(&self, document: impl Into<Value>, human: impl FnOnce(&Value) -> String) {
        let document = document.into();
        if self.reporter.json {
            self.reporter.document(&document)
        } else {
            text::out(&human(&document))
        }
    }

    /// For a report that has its own words in `_output`.
    pub fn print_report(&self, report: Value) {
        self.print(report, |report| {
            text::escape_controls(&report.get("_output").to_string())
        });
    }
}

pub fn hiera_file(flags: &Flags) -> Option<std::path::PathBuf> {
    flags.data.hiera_config.as_deref().map(files::typed)
}

fn overrides(words: &[String]) -> Result<Map> {
    let value = |(key, text): (String, String)| Ok((key.clone(), override_value(&key, &text)?));
    pairs(words, "--set")?.into_iter().map(value).collect()
}

/// `1.30` and `0644` stay as they were typed: as numbers they would be 1.3 and 420.
fn override_value(key: &str, text: &str) -> Result<Value> {
    match yaml::typed(text) {
        _ if text.starts_with(['[', '{', '"', '\'']) => {
            yaml::parse_strictly(text, Path::new(&format!("--set {key}")))
        }
        number if number.is_respelt(text) => Ok(text.into()),
        typed => Ok(typed),
    }
}

/// Splits each word at its first `=`.
pub fn pairs(words: &[String], what: &str) -> Result<Vec<(String, String)>> {
    let pair = |word: &String| match word.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err(Error::usage(format!(
            "{what} should read NAME=VALUE, but one is '{word}'"
        ))),
    };
    words.iter().map(pair).collect()
}

/// The word itself, or the text of `@FILE`, or of stdin for `-`.
pub fn indirect(word: &str) -> Result<String> {
    match (word, word.strip_prefix('@')) {
        ("-", _) => files::read_from(std::io::stdin(), Path::new("stdin")),
        (_, Some(path)) => files::read_text(&files::typed(path)),
        (word, None) => Ok(word.to_owned()),
    }
}
