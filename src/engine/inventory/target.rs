//! A host, and the data that the inventory and the running plan have given it.

use std::sync::{Arc, Mutex};

use super::config;
use super::uri::{Uri, without_password};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::{Map, Object, Value, deep_merge, map, secret};

/// What a group or a target may carry.
#[derive(Clone, Default)]
pub struct Data {
    pub config: Map,
    pub facts: Map,
    pub vars: Map,
    pub features: Vec<String>,
    pub plugin_hooks: Map,
}

impl Data {
    pub const KEYS: [&str; 5] = ["config", "facts", "vars", "features", "plugin_hooks"];

    /// `member` gives the value of each key.
    pub fn read(subject: &str, member: impl Fn(&str) -> Result<Value>) -> Result<Data> {
        let wrong = |key: &str, wanted: &str, got: &Value| {
            Error::invalid(format!(
                "{subject}: '{key}' should be {wanted}, not {}",
                got.type_name()
            ))
        };
        let map = |key: &str| match member(key)? {
            Value::Map(map) => Ok(map),
            Value::Null => Ok(Map::new()),
            other => Err(wrong(key, "a map", &other)),
        };
        let features = match member("features")? {
            list @ Value::Array(_) => list.flatten().iter().map(Value::to_string).collect(),
            Value::Null => Vec::new(),
            other => return Err(wrong("features", "a list", &other)),
        };
        Ok(Data {
            config: map("config")?,
            facts: map("facts")?,
            vars: map("vars")?,
            features,
            plugin_hooks: map("plugin_hooks")?,
        })
    }

    /// Lays data of higher precedence over this.
    pub fn overlay(&mut self, upper: &Data) {
        deep_merge(&mut self.config, &upper.config);
        deep_merge(&mut self.facts, &upper.facts);
        self.vars.extend(upper.vars.clone());
        self.plugin_hooks.extend(upper.plugin_hooks.clone());
        for feature in &upper.features {
            if !self.features.contains(feature) {
                self.features.push(feature.clone());
            }
        }
    }
}

/// Everything known of a target at one moment.
#[derive(Default)]
pub struct Profile {
    pub data: Data,
    /// Highest precedence first, ending in `all`.
    pub groups: Vec<String>,
    pub transport: String,
    /// The transport's options, with their defaults.
    pub options: Map,
}

#[derive(Default)]
struct State {
    inherited: Data,
    /// What the plan has set since.
    changed: Data,
    withdrawn_features: Vec<String>,
    profile: Arc<Profile>,
}

/// A handle: every clone sees the same data.
#[derive(Clone)]
pub struct Target(Arc<Identity>);

pub struct Identity {
    pub name: String,
    /// The name, less any password.
    pub safe_name: String,
    pub uri: Option<String>,
    pub aliases: Vec<String>,
    parts: Uri,
    state: Mutex<State>,
}

impl Target {
    pub(super) fn new(name: &str, uri: Option<&str>, aliases: Vec<String>) -> Result<Target> {
        let parts = uri.map(Uri::parse).transpose()?.unwrap_or_default();
        secret::remember(parts.password.as_deref().unwrap_or_default());
        let safe_name = without_password(name);
        secret::remember_name(name, &safe_name);
        Ok(Target(Arc::new(Identity {
            name: name.to_owned(),
            safe_name,
            uri: uri.map(str::to_owned),
            aliases,
            parts,
            state: Mutex::default(),
        })))
    }

    /// This machine, whatever any inventory says of that name.
    pub fn localhost() -> Result<Target> {
        let target = Target::new("localhost", Some("local://localhost"), Vec::new())?;
        target.inherit(Data::default(), Vec::new())?;
        Ok(target)
    }

    pub fn profile(&self) -> Arc<Profile> {
        self.state.locked().profile.clone()
    }

    /// A transport option. The URI's own parts come first.
    pub fn option(&self, key: &str) -> Value {
        let from_uri: Value = match key {
            "host" => self.parts.host.clone().into(),
            "port" => self.parts.port.into(),
            "user" => self.parts.user.clone().into(),
            "password" => self.parts.password.clone().into(),
            _ => Value::Null,
        };
        if from_uri.is_null() {
            self.profile().options.get(key).cloned().unwrap_or_default()
        } else {
            from_uri
        }
    }

    /// Every option, with the URI's parts laid over them.
    pub fn options(&self) -> Map {
        let mut options = self.profile().options.clone();
        for key in ["host", "port", "user", "password"] {
            options.insert(key.to_owned(), self.option(key));
        }
        options.retain(|_, value| !value.is_null());
        options
    }

    /// The scheme of the URI, or else the transport.
    pub fn protocol(&self) -> String {
        self.parts
            .scheme
            .clone()
            .unwrap_or_else(|| self.profile().transport.clone())
    }

    /// `config` as `inventory show --detail` prints it.
    pub fn config(&self) -> Map {
        let profile = self.profile();
        let transport = &profile.transport;
        map! { "transport" => transport, transport => profile.options.clone() }
    }

    pub(super) fn inherit(&self, data: Data, groups: Vec<String>) -> Result<()> {
        let mut state = self.state.locked();
        state.inherited = data;
        self.refresh(&mut state, groups)
    }

    pub(super) fn forget_changes(&self) {
        let mut state = self.state.locked();
        state.changed = Data::default();
        state.withdrawn_features.clear();
    }

    /// Lays data over the inventory's for the rest of the run.
    pub fn change(&self, data: &Data) -> Result<()> {
        let mut state = self.state.locked();
        let before = state.changed.clone();
        state.changed.overlay(data);
        state
            .withdrawn_features
            .retain(|feature| !data.features.contains(feature));
        let groups = state.profile.groups.clone();
        let outcome = self.refresh(&mut state, groups);
        if outcome.is_err() {
            state.changed = before;
        }
        outcome
    }

    pub fn withdraw_feature(&self, feature: &str) -> Result<()> {
        self.state
            .locked()
            .withdrawn_features
            .push(feature.to_owned());
        self.change(&Data::default())
    }

    /// Builds the profile anew from the inherited data and the plan's changes.
    fn refresh(&self, state: &mut State, groups: Vec<String>) -> Result<()> {
        let mut data = state.inherited.clone();
        data.overlay(&state.changed);
        data.features
            .retain(|feature| !state.withdrawn_features.contains(feature));
        let config = Value::Map(data.config.clone());
        let configured = config.get("transport").present().map(Value::to_string);
        let transport = match (&self.parts.scheme, configured) {
            // A remote target's scheme is the device's protocol, such as https.
            (_, Some(configured)) if configured == "remote" => configured,
            (Some(scheme), _) => scheme.clone(),
            (None, Some(configured)) => configured,
            (None, None) => "ssh".into(),
        };
        let options = config::options(&transport, &config, &self.safe_name)?;
        state.profile = Arc::new(Profile {
            data,
            groups,
            transport,
            options,
        });
        Ok(())
    }

    pub fn detail(&self) -> Map {
        let profile = self.profile();
        let data = profile.data.clone();
        map! {
            "name" => &self.name,
            "uri" => self.uri.clone(),
            "alias" => self.aliases.clone(),
            "config" => self.config(),
            "vars" => data.vars,
            "features" => data.features,
            "facts" => data.facts,
            "plugin_hooks" => data.plugin_hooks,
            "groups" => profile.groups.clone(),
        }
    }
}

impl std::ops::Deref for Target {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.0
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Target) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.safe_name)
    }
}

impl Object for Target {
    fn type_name(&self) -> &'static str {
        "Target"
    }

    fn to_data(&self) -> Value {
        self.name.as_str().into()
    }
}

impl From<&Target> for Value {
    fn from(target: &Target) -> Value {
        Value::object(target.clone())
    }
}
