//! Turns the flags and the project's settings into what a command works with.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::flags::{Flags, Format, switch};
use super::words::overrides;
use crate::base::error::Result;
use crate::base::files;
use crate::base::value::{Map, Value};
use crate::engine::executor::Executor;
use crate::engine::executor::limits::Limits;
use crate::engine::hiera::Hiera;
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

const DEFAULT_CONCURRENCY: i128 = 100;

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
        let color = switch(output.color, output.no_color);
        text::set_color(color);
        let project = Arc::new(Project::load(
            data.project.as_deref(),
            data.modulepath.as_deref(),
        )?);
        logger::configure(&project, output.log_level.is_some())?;
        text::set_color(color.or(project.setting("color").as_bool()));

        let json = match output.format {
            Some(format) => format.is_for_programs(),
            None => project.setting("format").as_str() == Some("json"),
        };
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
            .unwrap_or(DEFAULT_CONCURRENCY);
        let executor = Arc::new(Executor::new(
            &project.root,
            concurrency.try_into().unwrap_or(usize::MAX),
            reporter.clone(),
        ));
        let openstack = OpenStack::new(executor.stopping.clone());
        let servers = {
            let openstack = openstack.clone();
            let project = project.clone();
            let file = hiera_file(&flags);
            let set = data.set.clone();
            // This plugin loads the data for itself, because the inventory is read before a
            // session exists.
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

    /// Reads the inventory and starts a session. With `facts`, hosts are not asked for theirs.
    pub fn session(&self, facts: Option<Map>) -> Result<Arc<Session>> {
        let inventory = self.inventory(self.plugins.clone())?;
        let choices = Choices {
            facts,
            ..self.choices()?
        };
        self.session_of(inventory, choices)
    }

    fn inventory(&self, plugins: Arc<dyn reference::Plugins>) -> Result<Inventory> {
        Inventory::load(
            &self.project,
            self.flags.data.inventoryfile.as_deref(),
            self.flags.connection.to_config()?,
            plugins,
        )
    }

    /// Reads the inventory without the plugins that would ask a person, a host or a service.
    pub fn offline_inventory(&self) -> Result<Inventory> {
        self.inventory(Arc::new(Offline(self.plugins.clone())))
    }

    /// An empty inventory, for commands that need no targets.
    pub fn no_inventory(&self) -> Result<Inventory> {
        Inventory::empty(&self.project, Arc::new(Offline(self.plugins.clone())))
    }

    pub fn choices(&self) -> Result<Choices> {
        let Flags { data, run, .. } = &self.flags;
        let limits = Limits {
            timeout: run.timeout,
            // Outside a plan there is one step, so the two flags mean the same.
            batch: run.batch.or(run.serial.filter(|_| !self.reporter.in_plan)),
            max_failures: run.max_failures,
            concurrency: None,
        };
        Ok(Choices {
            hiera_file: hiera_file(&self.flags),
            overrides: overrides(&data.set)?,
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

    /// Prints `document` with `--format json`, and otherwise what `human` makes of it.
    pub fn print(&self, document: impl Into<Value>, human: impl FnOnce(&Value) -> String) {
        let document = document.into();
        if self.reporter.json {
            self.reporter.document(&document)
        } else {
            text::out(&human(&document))
        }
    }

    /// Prints a module's report, whose text for people is its `_output`.
    pub fn print_report(&self, report: Value) {
        self.print(report, |report| {
            text::escape_controls(&report.get("_output").to_string())
        });
    }
}

pub fn hiera_file(flags: &Flags) -> Option<std::path::PathBuf> {
    flags.data.hiera_config.as_deref().map(files::typed)
}
