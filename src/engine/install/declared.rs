//! The modules that a project declares under `modules`.

use std::collections::HashSet;
use std::fmt;

use nodejs_semver::{Range, Version};

use super::problem;
use super::without_login;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::base::yaml;
use crate::engine::project::FILE;
use crate::engine::project::content::is_word;

const KEYS: [&str; 5] = ["name", "version_requirement", "git", "ref", "resolve"];

#[derive(Clone)]
pub struct Module {
    /// Without its owner. It is empty for one in git whose `metadata.json` is still to be read.
    pub name: String,
    pub origin: Origin,
    /// Whether its dependencies are installed too.
    pub resolves: bool,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    /// `version` is exact or a range. If it is empty, any will do.
    Forge {
        owner: String,
        version: String,
    },
    Git {
        url: String,
        reference: String,
    },
    /// The user keeps it in the modules' folder.
    Local,
}

/// The name without its owner, if it has one. It becomes the name of a folder.
pub fn short_name(full_name: &str) -> Result<String> {
    let name = full_name.rsplit(['-', '/']).next().unwrap_or_default();
    if !is_word(name) {
        return Err(problem(format!(
            "'{full_name}' cannot name a module: use a-z, 0-9 and _"
        )));
    }
    Ok(name.to_owned())
}

impl Module {
    pub fn of_forge(full_name: &str, version: &str) -> Result<Module> {
        let is_owner =
            |owner: &str| !owner.is_empty() && owner.chars().all(|c| c.is_ascii_alphanumeric());
        let Some((owner, name)) = full_name
            .split_once(['-', '/'])
            .filter(|(owner, name)| is_owner(owner) && is_word(name))
        else {
            return Err(problem(format!(
                "'{full_name}' should name a module of the Forge, as puppetlabs-apt does"
            )));
        };
        if !version.is_empty() && Range::parse(version).is_err() {
            return Err(problem(format!(
                "{full_name}: '{version}' is not a version, nor a range such as '>= 1.2.0 < 2.0.0'"
            )));
        }
        let origin = Origin::Forge {
            owner: owner.to_lowercase(),
            version: version.to_owned(),
        };
        Ok(Module {
            name: name.to_owned(),
            origin,
            resolves: true,
        })
    }

    /// Whether it may be had in this version.
    pub fn allows(&self, version: &Version) -> bool {
        match &self.origin {
            Origin::Forge { version: range, .. } if !range.is_empty() => {
                Range::parse(range).is_ok_and(|range| range.satisfies(version))
            }
            _ => !version.is_prerelease(),
        }
    }

    /// Its version, if that is exact.
    pub fn version(&self) -> Option<Version> {
        match &self.origin {
            Origin::Forge { version, .. } => Version::parse(version)
                .ok()
                .filter(|it| it.to_string() == *version),
            _ => None,
        }
    }

    fn is_satisfied_by(&self, locked: &Module) -> bool {
        match (&self.origin, &locked.origin) {
            (Origin::Forge { owner, .. }, Origin::Forge { owner: other, .. }) => {
                self.name == locked.name
                    && owner == other
                    && locked.version().is_some_and(|it| self.allows(&it))
            }
            // A commit is a pin for whatever branch or tag is declared.
            (Origin::Git { url, .. }, Origin::Git { url: other, .. }) => url == other,
            _ => false,
        }
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = match &self.origin {
            Origin::Forge { owner, version } => format!("{owner}-{} {version}", self.name),
            Origin::Git { url, reference } => {
                format!("{} {reference} from {}", self.name, without_login(url))
            }
            Origin::Local => format!("{}, a local module", self.name),
        };
        f.write_str(text.trim())
    }
}

pub fn read(list: &Value) -> Result<Vec<Module>> {
    let modules: Result<Vec<Module>> = list.items().iter().map(read_entry).collect();
    let modules = modules.map_err(|error| error.within(FILE))?;
    require_distinct(&modules).map_err(|error| error.within(FILE))?;
    Ok(modules)
}

pub fn require_distinct(modules: &[Module]) -> Result<()> {
    let mut seen = HashSet::new();
    match modules
        .iter()
        .find(|it| !it.name.is_empty() && !seen.insert(&it.name))
    {
        Some(twice) => Err(problem(format!("two modules are named {}", twice.name))),
        None => Ok(()),
    }
}

fn read_entry(entry: &Value) -> Result<Module> {
    if let Some(name) = entry.as_str() {
        return Module::of_forge(name, "");
    }
    if let Some((key, _)) = entry
        .entries()
        .find(|(key, _)| !KEYS.contains(&key.as_str()))
    {
        return Err(problem(format!("a module cannot have the key '{key}'")).suggest(key, KEYS));
    }
    let text = |key: &str| match entry.get(key) {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.trim().to_owned()),
        // 1.10 would be read as 1.1.
        other => Err(problem(format!(
            "a module's {key}, {other}, should be in quotes"
        ))),
    };
    let resolves = entry.get("resolve").as_bool() != Some(false);
    let name = text("name")?;
    if entry.get("git").is_null() {
        let module = Module {
            resolves,
            ..Module::of_forge(&name, &text("version_requirement")?)?
        };
        if !resolves && module.version().is_none() && !entry.get("version_requirement").is_null() {
            return Err(problem(format!(
                "{name} has resolve: false, so its version must be exact"
            )));
        }
        return Ok(module);
    }
    let reference = Some(text("ref")?).filter(|it| !it.is_empty());
    Ok(Module {
        name: if name.is_empty() && resolves {
            name
        } else {
            short_name(&name)?
        },
        origin: Origin::Git {
            url: text("git")?,
            reference: reference.unwrap_or("HEAD".into()),
        },
        resolves,
    })
}

/// Fails unless the Puppetfile pins every declared module, in a version that the project allows.
pub fn require_satisfied(declared: &[Module], locked: &[Module]) -> Result<()> {
    let unsatisfied = declared
        .iter()
        .filter(|wanted| !locked.iter().any(|it| wanted.is_satisfied_by(it)));
    Error::all(unsatisfied.map(|module| {
        problem(format!(
            "the Puppetfile does not pin {module}, which {FILE} declares"
        ))
        .hint("--force resolves the versions anew, and overwrites the Puppetfile")
    }))
}

/// The text of a project's file with one more module. Its comments and its order stay.
pub fn with_module(text: &str, name: &str) -> Result<String> {
    let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let start = lines
        .iter()
        .position(|line| line.starts_with("modules:"))
        .unwrap_or_else(|| {
            lines.push("modules:".into());
            lines.len() - 1
        });
    if let Some((items, rest)) = lines[start].split_once(']') {
        let comma = if items.trim_end().ends_with(['[', ',']) {
            ""
        } else {
            ", "
        };
        lines[start] = format!("{}{comma}{name}]{rest}", items.trim_end());
    } else {
        let is_inside = |line: &&String| line.is_empty() || line.starts_with([' ', '-', '#']);
        let below: Vec<&String> = lines[start + 1..].iter().take_while(is_inside).collect();
        let has_data =
            |line: &&String| !line.trim().is_empty() && !line.trim_start().starts_with('#');
        let indent = below
            .iter()
            .copied()
            .find(has_data)
            .map_or(2, |line| line.len() - line.trim_start().len());
        let length = below.iter().rposition(has_data).map_or(0, |last| last + 1);
        lines.insert(
            start + 1 + length,
            format!("{}- {name}", " ".repeat(indent)),
        );
    }
    let edited = lines.join(line_break) + line_break;

    let read = |text: &str| yaml::parse(text, FILE.as_ref()).map(|it| it.to_map());
    let mut wanted = read(text)?;
    let modules = wanted.entry("modules".into()).or_default();
    *modules = modules
        .items()
        .iter()
        .cloned()
        .chain([name.into()])
        .collect();
    if read(&edited).is_ok_and(|got| got == wanted) {
        return Ok(edited);
    }
    Err(problem(format!(
        "{FILE} is laid out in a way that cannot be edited safely"
    ))
    .hint(format!(
        "add {name} under `modules`, and run `keelbolt module install --force`"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_added_to_a_list_in_any_style() {
        let rows = [
            ("name: p", "name: p\nmodules:\n  - a-b\n"),
            ("modules: []  # none\n", "modules: [a-b]  # none\n"),
            ("modules: [x-y]\r\n", "modules: [x-y, a-b]\r\n"),
            (
                "modules:\n- git: u\n  ref: r\n\n# next\nname: p\n",
                "modules:\n- git: u\n  ref: r\n- a-b\n\n# next\nname: p\n",
            ),
        ];
        for (before, after) in rows {
            assert_eq!(with_module(before, "a-b").unwrap(), after);
        }
        assert!(with_module("{name: p}", "a-b").is_err());
    }
}
