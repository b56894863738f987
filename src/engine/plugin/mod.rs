//! Answers the `_plugin` references in inventories and plans, and the `secret` commands.
//!
//! The inventory is locked while a reference resolves, so nothing here may select targets from it.

mod cache;
mod localhost;
mod module;
mod pkcs7;
mod simple;
mod terraform;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cache::Cache;
use localhost::Localhost;
use module::Module;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, INTERRUPTED, Result, UNSUPPORTED};
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, With, secret};
use crate::engine::executor::Executor;
use crate::engine::inventory::reference::{self, resolve_all};
use crate::engine::project::Project;
use crate::engine::task::Task;

const BUILT_IN: [&str; 7] = [
    "env_var",
    "prompt",
    "yaml",
    "task",
    "pkcs7",
    "terraform",
    "openstack",
];

/// What a plugin can be asked to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Hook {
    Resolve,
    CreateKeys,
    Encrypt,
    Decrypt,
}

impl Hook {
    fn name(self) -> &'static str {
        match self {
            Hook::Resolve => "resolve_reference",
            Hook::CreateKeys => "secret_createkeys",
            Hook::Encrypt => "secret_encrypt",
            Hook::Decrypt => "secret_decrypt",
        }
    }
}

/// The `openstack` plugin, which lives higher up. It is given a reference's keys.
pub type Servers = Box<dyn Fn(Map) -> Result<Value> + Send + Sync>;

pub struct Plugins {
    servers: Servers,
    project: Arc<Project>,
    localhost: Localhost,
    cache: Cache,
    /// Each plugin's entry under the project's `plugins`, once its own references are resolved.
    settings: Mutex<HashMap<String, Map>>,
}

/// Calls plugins, and tracks whose settings are being resolved, so that a circle is found.
struct Chain<'a> {
    plugins: &'a Plugins,
    /// The plugins whose settings wait for this call.
    waiting: Vec<&'a str>,
}

impl Plugins {
    pub fn new(project: Arc<Project>, executor: &Executor, servers: Servers) -> Plugins {
        Plugins {
            servers,
            localhost: Localhost::new(&project, executor),
            cache: Cache::new(&project),
            project,
            settings: Mutex::default(),
        }
    }

    pub fn call(&self, name: &str, hook: Hook, options: Map) -> Result<Value> {
        self.chain().call(name, hook, options)
    }

    fn chain(&self) -> Chain<'_> {
        Chain {
            plugins: self,
            waiting: Vec::new(),
        }
    }

    pub fn clear_cache(&self) -> Result<()> {
        self.cache.clear()
    }

    pub fn close(&self) {
        self.localhost.close();
    }
}

impl reference::Plugins for Plugins {
    fn answer(&self, reference: &Map) -> Result<Value> {
        self.chain().answer(reference)
    }
}

/// Answers from files and variables alone. Every other reference counts as unset.
pub struct Offline(pub Arc<Plugins>);

impl reference::Plugins for Offline {
    fn answer(&self, reference: &Map) -> Result<Value> {
        match plugin_name(reference).as_str() {
            "yaml" | "puppetdb" => self.0.answer(reference),
            // Whoever only checks a project may have neither its variables nor its key.
            "env_var" | "pkcs7" => Ok(self.0.answer(reference).unwrap_or_default()),
            name if BUILT_IN.contains(&name) => Ok(Value::Null),
            name => Module::load(&self.0.project, name).map(|_| Value::Null),
        }
    }
}

impl reference::Plugins for Chain<'_> {
    fn answer(&self, reference: &Map) -> Result<Value> {
        let name = plugin_name(reference);
        let mut options = reference.clone();
        options.retain(|key, _| !key.starts_with('_'));
        let is_secret = matches!(name.as_str(), "prompt" | "pkcs7");
        // The openstack plugin's answer may hold a private key.
        let may_hold_secret = is_secret || self.is_builtin_openstack(&name);
        let answer = self.plugins.cache.answer(reference, may_hold_secret, || {
            self.call(&name, Hook::Resolve, options)
        })?;
        if is_secret {
            secret::remember_all(&answer);
        }
        Ok(answer)
    }
}

impl Chain<'_> {
    fn call(&self, name: &str, hook: Hook, options: Map) -> Result<Value> {
        let Plugins {
            project, localhost, ..
        } = self.plugins;
        let with_settings =
            |options: Map| self.settings(name).map(|settings| settings.with(options));
        let answer = match (name, hook) {
            ("puppetdb", _) => {
                let refusal = Error::new(UNSUPPORTED, "the puppetdb plugin is not supported");
                return Err(refusal.hint(
                    "list the targets, or have a task plugin fetch them; see docs/migrating.md",
                ));
            }
            ("env_var", Hook::Resolve) => simple::env_var(options),
            ("prompt", Hook::Resolve) => simple::prompt(options),
            ("task", Hook::Resolve) => simple::task(project, localhost, options),
            ("yaml", Hook::Resolve) => simple::yaml(project, with_settings(options)?),
            ("terraform", Hook::Resolve) => {
                terraform::targets(project, localhost, with_settings(options)?)
            }
            ("pkcs7", _) => pkcs7::call(project, hook, with_settings(options)?),
            (_, Hook::Resolve) if self.is_builtin_openstack(name) => {
                (self.plugins.servers)(with_settings(options)?)
            }
            _ if BUILT_IN.contains(&name)
                && (name != "openstack" || self.is_builtin_openstack(name)) =>
            {
                Err(unsupported(hook))
            }
            _ => {
                let module = Module::load(project, name)?;
                module.call(localhost, hook, &self.settings(name)?, options)
            }
        };
        answer.map_err(|error| error.within(format!("the {name} plugin")))
    }

    /// Whether this is the built-in `openstack` plugin. A project's own of that name replaces it.
    fn is_builtin_openstack(&self, name: &str) -> bool {
        name == "openstack" && module::manifest_of(&self.plugins.project, name).is_none()
    }

    /// A plugin's entry under the project's `plugins`, with its references resolved.
    fn settings(&self, name: &str) -> Result<Map> {
        if let Some(known) = self.plugins.settings.locked().get(name) {
            return Ok(known.clone());
        }
        if self.waiting.contains(&name) {
            return Err(failed(format!(
                "the settings under plugins.{name} need the {name} plugin itself"
            )));
        }
        let inner = Chain {
            plugins: self.plugins,
            waiting: [&self.waiting[..], &[name]].concat(),
        };
        let written = self.plugins.project.setting("plugins").get(name);
        let settings = match resolve_all(&inner, written)? {
            Value::Map(settings) => settings,
            Value::Null => Map::new(),
            other => {
                return Err(Error::invalid(format!(
                    "plugins.{name} should be a map, not {}",
                    other.type_name()
                )));
            }
        };
        self.plugins
            .settings
            .locked()
            .insert(name.to_owned(), settings.clone());
        Ok(settings)
    }
}

fn plugin_name(reference: &Map) -> String {
    let name = reference.get("_plugin").cloned();
    name.unwrap_or_default().to_string()
}

const PLUGIN_ERROR: &str = "bolt/plugin-error";

/// The error of a plugin that was asked properly, and could not answer.
fn failed(msg: impl Into<String>) -> Error {
    Error::new(PLUGIN_ERROR, msg)
}

/// Makes such an error of another one. An interrupt stays what it is.
fn failure(cause: Error) -> Error {
    if cause.kind == INTERRUPTED {
        cause
    } else {
        cause.with_kind(PLUGIN_ERROR)
    }
}

fn unsupported(hook: Hook) -> Error {
    Error::new(
        "bolt/unsupported-hook",
        format!("it has no {} hook", hook.name()),
    )
}

fn bind(task: &Task, parameters: Map) -> Result<Map> {
    task.bind(parameters)
        .map_err(|error| error.with_kind("bolt/validation-error"))
}

/// Reads a plugin's options. A null option counts as one that is left out.
fn decode<T: DeserializeOwned>(mut options: Map) -> Result<T> {
    options.retain(|_, value| !value.is_null());
    Value::Map(options).decode().map_err(Error::invalid)
}
