//! Checks the Hiera data: each file by itself, and then as each target sees it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::findings::Findings;
use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::value::Value;
use crate::engine::hiera::{DataFile, Hiera};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, Session};
use crate::engine::report::text::{self, escape_controls};

/// The facts that the `facts` task finds on any host.
const COMMON_FACTS: &str = "os networking processors identity memory kernel kernelrelease \
    hostname domain fqdn osfamily operatingsystem operatingsystemrelease \
    operatingsystemmajrelease lsbdistcodename architecture hardwaremodel virtual is_virtual \
    timezone processorcount";

/// Returns how many data files there are.
pub fn check(session: &Arc<Session>, targets: &[Target], findings: &mut Findings) -> Result<usize> {
    let hierarchy_file = session.project.path("hiera-config", "hiera.yaml");
    let earlier_problems = findings.problems.len();
    let count = check_files(session, findings).unwrap_or_else(|error| {
        findings.add_error(&hierarchy_file, error);
        0
    });
    // A file that is wrong by itself would be reported again for each key of each target.
    if findings.problems.len() == earlier_problems {
        let context = Context::new(session.clone(), true);
        for target in targets {
            if let Err(error) = check_target(&context, session.hiera()?, target) {
                findings.add_error(&hierarchy_file, error);
            }
        }
    }
    report_skipped_levels(session, targets);
    Ok(count)
}

/// Looks up each of a target's keys. If all can be read, each module then checks its own.
fn check_target(context: &Context, hiera: &Hiera, target: &Target) -> Result<()> {
    let session = &context.session;
    let mut view = hiera.node(session.scope(target));
    let keys = view.own_keys()?;
    Error::all(keys.iter().filter_map(|key| view.lookup_whole(key).err()))?;
    let modules = session.extensions.iter();
    let problems = modules.filter_map(|module| module.check_data(context, target).err());
    Error::all(problems.chain(context.check_resources(target).err()))
}

/// A key that a bundled module reads.
struct Setting {
    key: String,
    /// The module's index among the session's extensions.
    extension: usize,
}

struct FileChecker<'a> {
    session: &'a Session,
    settings: Vec<Setting>,
    /// How many files set each key.
    file_counts: HashMap<&'a str, usize>,
}

/// Checks each file by itself, and returns how many there are.
fn check_files(session: &Session, findings: &mut Findings) -> Result<usize> {
    let files = session.hiera()?.every_file();
    let mut settings = Vec::new();
    for (extension, module) in session.extensions.iter().enumerate() {
        for (key, _) in module.settings() {
            settings.push(Setting { key, extension });
        }
    }
    let mut file_counts = HashMap::new();
    for data in files.iter().filter_map(|(_, data)| data.as_ref().ok()) {
        for key in data.values.keys() {
            *file_counts.entry(key.as_str()).or_default() += 1;
        }
    }
    let checker = FileChecker {
        session,
        settings,
        file_counts,
    };
    for (path, data) in &files {
        match data {
            Ok(data) => checker.check(path, data, findings),
            Err(error) => findings.add_error(path, error.clone()),
        }
    }
    Ok(files.len())
}

impl FileChecker<'_> {
    fn check(&self, path: &Path, data: &DataFile, findings: &mut Findings) {
        for loss in &data.losses {
            findings.add_error(path, loss.clone());
        }
        for (key, value) in &data.values {
            if let Err(error) = self.check_key(key, value) {
                let line = data.lines.get(key).copied();
                findings.add(path, line, &error.msg, error.hint.clone());
            }
        }
    }

    /// Checks that a key of a bundled module is one of its settings, and has a good value.
    fn check_key(&self, key: &str, value: &Value) -> Result<()> {
        let Some((module, _)) = key.split_once("::") else {
            return Ok(());
        };
        if let Some(setting) = self.settings.iter().find(|setting| setting.key == key) {
            if !self.is_complete(key, value) {
                return Ok(());
            }
            let outcome = self.session.extensions[setting.extension].check_setting(key, value);
            return outcome.map_err(|why| Error::invalid(format!("{key}: {why}")));
        }
        let prefix = format!("{module}::");
        let all_keys = self.settings.iter().map(|setting| &setting.key);
        let module_keys: Vec<&String> = all_keys.filter(|it| it.starts_with(&prefix)).collect();
        if module_keys.is_empty() || self.is_puppet_module(module) {
            return Ok(());
        }
        Err(Error::invalid(format!("{key} is not a setting")).suggest(key, module_keys))
    }

    /// Whether a value can be judged by itself. It cannot if it is interpolated or encrypted, or
    /// if it is a map that may be merged with those of other files.
    fn is_complete(&self, key: &str, value: &Value) -> bool {
        let text = value.to_json();
        let may_be_merged = value.as_map().is_some() && self.file_counts[key] > 1;
        !text.contains("%{") && !pkcs7::has_token(&text) && !may_be_merged
    }

    /// Whether the module has Puppet classes, whose parameters its keys may be.
    fn is_puppet_module(&self, module: &str) -> bool {
        let folder = self.session.project.module_dir(module);
        folder.is_some_and(|folder| folder.join("manifests").is_dir())
    }
}

/// Names each level that no target reads, because its path has a variable that none of them has.
fn report_skipped_levels(session: &Session, targets: &[Target]) {
    let Ok(hiera) = session.hiera() else { return };
    let Some((first, others)) = targets.split_first() else {
        return;
    };
    let mut levels = hiera.undefined_variables(&session.scope(first));
    for target in others {
        let target_levels = hiera.undefined_variables(&session.scope(target));
        for ((_, variables), (_, target_variables)) in levels.iter_mut().zip(target_levels) {
            variables.retain(|variable| target_variables.contains(variable));
        }
    }
    for (level, variables) in &levels {
        for variable in variables {
            report_undefined_variable(level, variable);
        }
    }
}

/// A missing fact gets a note and no warning, because only a host knows its own facts.
fn report_undefined_variable(level: &str, variable: &str) {
    let name = variable.trim_start_matches("::");
    let path = name.trim_start_matches("facts.");
    let root = path.split('.').next().unwrap_or_default();
    if COMMON_FACTS.split_whitespace().any(|fact| fact == root) || root.starts_with("ipaddress") {
        return;
    }
    if name.starts_with("facts.") {
        text::err(&escape_controls(&format!(
            "note: the level '{level}' is skipped on hosts that lack the fact '{root}'\n"
        )));
    } else {
        log::warn!(
            "the level '{level}' is skipped: no target has '{variable}'; \
             for a host's fact, write facts.{root}"
        );
    }
}
