//! The site's own files that a new node needs too: those that settings name, and the units' lines.

use std::path::Path;

use super::{Findings, Subject};
use crate::base::pki::x509;
use crate::base::text::{list, without_login};
use crate::base::value::{Map, Value, map, secret};
use crate::base::yaml;
use crate::modules::kubernetes::jobs::adopt::examine::{HostFiles, MOST_FILES};
use crate::modules::kubernetes::jobs::adopt::units::{self, Fate};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::FilePath;
use crate::modules::support::settings::text::unquoted;

/// The endings of the names under which a configuration file holds a secret.
const SECRET_ENDINGS: [&str; 3] = ["key-data", "auth", "_key"];

/// Where the text of a wanted file goes.
#[derive(Clone, Copy)]
pub enum Destination {
    Nodes,
    Controllers,
    Setting(&'static str),
    /// A setting that holds only during the adoption.
    Passing(&'static str),
}

pub fn describe_units(subject: &Subject, found: &mut Findings) {
    found.set("node_files", Map::new());
    let is_archive = found.settings.contains_key("runc_version");
    for unit in units::of(subject.sections) {
        match unit.fate(is_archive) {
            Fate::Stays => {
                found
                    .wanted_files
                    .insert(unit.path.to_owned(), Destination::Nodes);
            }
            _ if unit.own_lines().is_empty() => {}
            _ if unit.service == "etcd" => {
                let lines = unit.own_lines();
                let names = lines
                    .lines()
                    .filter_map(|line| Some(line.split_once('=')?.0));
                found.leave(format!("etcd's unit loses its {}", list(names)));
            }
            Fate::SetAside | Fate::Replaced => {
                let name = unit.path.rsplit('/').next().unwrap_or_default();
                let stem = name.split('.').next().unwrap_or_default();
                let path = format!(
                    "/etc/systemd/system/{}.service.d/adopted-{stem}.conf",
                    unit.service
                );
                let text = unit.own_lines();
                remember_secrets(&text, false);
                found.merge("node_files", map! { path => text });
            }
        }
    }
}

pub fn take(host: &Host, contents: &HostFiles, found: &mut Findings) {
    if host.is_controller() {
        found.set("controller_files", Map::new());
    }
    for (wanted, destination) in std::mem::take(&mut found.wanted_files) {
        let below = |(path, _): &(&String, &Option<String>)| Path::new(path).starts_with(&wanted);
        let files: Vec<_> = contents.iter().filter(below).collect();
        let setting = match destination {
            Destination::Nodes => "node_files",
            Destination::Controllers => "controller_files",
            Destination::Setting(name) | Destination::Passing(name) => {
                let Some((_, Some(text))) = files.first() else {
                    continue;
                };
                remember_secrets(text, false);
                let is_passing = matches!(destination, Destination::Passing(_));
                let settings = if is_passing {
                    &mut found.passing
                } else {
                    &mut found.settings
                };
                settings.insert(name.to_owned(), text.into());
                continue;
            }
        };
        if files.len() > MOST_FILES {
            found.leave(format!(
                "{wanted} has too many files for the data, so a new node lacks them"
            ));
            continue;
        }
        for (path, text) in files {
            match text
                .as_ref()
                .filter(|_| FilePath::try_from(path.clone()).is_ok())
            {
                Some(text) if text.contains("Written by keelbolt") => {}
                Some(text) if !text.is_empty() => {
                    remember_secrets(text, setting == "controller_files");
                    found.merge(setting, map! { path => text });
                }
                _ => found.leave(format!(
                    "the data cannot hold {path}, so a new node lacks it"
                )),
            }
        }
    }
}

/// Marks the secrets in a file, so that the data has them encrypted and no output shows them. A file
/// of the control plane's in no known form, such as a list of tokens, `may_be_all_secret`.
pub fn remember_secrets(text: &str, may_be_all_secret: bool) {
    let document = yaml::parse(text, "file".as_ref()).unwrap_or_default();
    let is_known =
        matches!(document.get("kind"), Value::String(_)) || !x509::split(text).is_empty();
    if secret::holds_private_key(text) || (may_be_all_secret && !is_known) {
        return secret::remember(text);
    }
    let is_secret_name = |name: &str| {
        secret::is_secret_name(name)
            || SECRET_ENDINGS
                .iter()
                .any(|it| name.to_lowercase().ends_with(it))
    };
    for line in text.lines() {
        for word in line
            .split([' ', '"', '\'', '='])
            .filter(|it| it.contains("://"))
        {
            if without_login(word) != word {
                secret::remember(word);
            }
        }
        // A line may hold several names, as JSON or a unit's Environment does.
        for (at, _) in line.match_indices([':', '=']) {
            let name = line[..at].trim_end().trim_end_matches(['"', '\'']);
            if is_secret_name(name) {
                secret::remember(unquoted(line[at + 1..].trim()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_secrets_of_a_file_are_hidden_and_the_rest_is_not() {
        let lines = [
            (
                "kind: Config\n    secret: c2VjcmV0LW9uZQ==\n",
                "c2VjcmV0LW9uZQ",
            ),
            (
                "kind: Config\n{\"user\": \"x\", \"password\": \"word-of-two\"}",
                "word-of-two",
            ),
            (
                "kind: Config\nEnvironment=\"HTTP_PROXY=http://me:word-of-3@p:80\"",
                "word-of-3",
            ),
        ];
        for (text, hidden) in lines {
            remember_secrets(text, false);
            let shown = secret::scrub(text);
            assert!(
                !shown.contains(hidden) && shown.contains("kind: Config"),
                "{shown}"
            );
        }
    }

    #[test]
    fn a_file_of_no_known_form_is_secret_as_a_whole() {
        let tokens = "31ada4fd-adec-460c,admin,1\n";
        remember_secrets(tokens, true);
        assert!(!secret::scrub(tokens).contains("31ada4fd"));
    }
}
