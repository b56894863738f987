//! Reads `group_vars` and `host_vars`. They mostly hold the settings of playbooks, so only those
//! variables are taken that say how to reach a host, or that the inventory's own file has too.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::source::{ALL, Source};
use super::{Report, is_vault, kubespray};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::Map;
use crate::base::yaml::Node;

const EXTENSIONS: [&str; 4] = ["", ".yml", ".yaml", ".json"];
const MAX_DEPTH: usize = 16;

struct Reader<'a> {
    /// The folder of the inventory.
    top: &'a Path,
    wanted: HashSet<String>,
    report: &'a mut Report,
}

pub fn read(top: &Path, source: &mut Source, report: &mut Report) -> Result<()> {
    source.group(ALL);
    let entries = source.hosts.values().chain(source.groups.values());
    let mut wanted: HashSet<String> = entries.flat_map(|it| it.vars.keys().cloned()).collect();
    wanted.insert(kubespray::ADDRESS.into());
    let mut reader = Reader {
        top,
        wanted,
        report,
    };
    for (folder, entries) in [
        ("group_vars", &mut source.groups),
        ("host_vars", &mut source.hosts),
    ] {
        let folder = top.join(folder);
        let present = BTreeSet::from_iter(files::children(&folder));
        for (name, entry) in entries {
            let mut candidates = EXTENSIONS.iter().map(|it| format!("{name}{it}"));
            if let Some(found) = candidates.find(|it| present.contains(it)) {
                reader.add(&folder.join(found), 0, &mut entry.file_vars)?;
            }
        }
    }
    Ok(())
}

impl Reader<'_> {
    fn add(&mut self, path: &Path, depth: usize, vars: &mut Map) -> Result<()> {
        if !path.is_dir() {
            return self.add_file(path, vars);
        }
        if depth > MAX_DEPTH {
            return Err(Error::file(
                path,
                format!("nested more than {MAX_DEPTH} folders deep"),
            ));
        }
        for name in files::children(path) {
            let extension = name.rfind('.').map_or("", |at| &name[at..]);
            if EXTENSIONS.contains(&extension) && !name.starts_with('.') && !name.ends_with('~') {
                self.add(&path.join(name), depth + 1, vars)?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, vars: &mut Map) -> Result<()> {
        let shown = path.strip_prefix(self.top).unwrap_or(path).display();
        let text = files::read_text(path)?;
        if is_vault(&text) {
            self.report
                .leave_out(shown.to_string(), "encrypted by Ansible Vault");
            return Ok(());
        }
        for (name, value) in Node::parse(&text, path)?.to_map_with(Node::to_spelt_value) {
            if name.starts_with("ansible_") || self.wanted.contains(&name) {
                vars.insert(name, value);
            } else {
                let why = "settings of playbooks; put those that you need in Hiera data";
                self.report.leave_out(shown.to_string(), why);
            }
        }
        Ok(())
    }
}
