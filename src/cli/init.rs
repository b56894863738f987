//! `init`, `task new` and `plan new`. They replace no file.

use std::path::{Path, PathBuf};

use super::Ending;
use super::app::App;
use super::grammar::{Cli, Command, Init};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::random;
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::uri::Uri;
use crate::engine::plan::template;
use crate::engine::plugin::Hook;
use crate::engine::project::content::is_word;
use crate::engine::report::text::escape_controls;
use crate::modules::kubernetes;

const STARTER_INVENTORY: &str = include_str!("../../inventory/cluster.yaml");
const TASK: [(&str, &str); 2] = [
    ("sh", include_str!("starter/task.sh")),
    ("json", include_str!("starter/task.json")),
];
const PLAN: &str = include_str!("starter/plan.rhai.hbs");
const IGNORED: [&str; 6] = [
    "/keys/private_key.pkcs7.pem",
    "*.kubeconfig",
    "*.tar",
    "/downloads/",
    ".rerun.json",
    ".plugin_cache.json",
];

/// A new project is the folder that was named or this one, never one above it.
pub fn choose_folder(cli: &mut Cli) -> Result<()> {
    let Command::Init(init) = &cli.command else {
        return Ok(());
    };
    hosts(init)?;
    let folder = files::typed(
        init.folder
            .as_ref()
            .or(cli.flags.data.project.as_ref())
            .unwrap_or(&".".into()),
    );
    std::fs::create_dir_all(&folder).map_err(|error| Error::file(&folder, error))?;
    cli.flags.data.project = Some(folder);
    Ok(())
}

/// The inventory's groups, as YAML.
fn hosts(init: &Init) -> Result<String> {
    let (mut text, mut seen) = ("groups:\n".to_owned(), std::collections::HashSet::new());
    for (group, words) in [("masters", &init.masters), ("workers", &init.workers)] {
        let words: Vec<&str> = words
            .iter()
            .map(|word| word.trim())
            .filter(|word| !word.is_empty())
            .collect();
        text += &format!(
            "  - name: {group}\n    targets:{}\n",
            if words.is_empty() { " []" } else { "" }
        );
        for word in words {
            let (name, address) = word.split_once('=').unwrap_or((word, word));
            let uri = Uri::parse(address)?;
            let name = if name == address {
                uri.host.as_deref().unwrap_or_default()
            } else {
                name
            };
            if uri.password.is_some()
                || uri.host.is_none()
                || !name.chars().all(|c| c.is_ascii_graphic())
                || name.is_empty()
            {
                return Err(Error::usage(format!(
                    "--{group} takes HOST or NAME=HOST, with no password and no spaces"
                )));
            } else if ["all", "masters", "workers"].contains(&name) || !seen.insert(name.to_owned())
            {
                return Err(Error::usage(format!(
                    "'{name}' names more than one host or group"
                )));
            }
            text += &format!(
                "      - {{ name: {}, uri: {} }}\n",
                scalar(name),
                scalar(address)
            );
        }
    }
    Ok(text)
}

fn scalar(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._/".contains(c))
        && crate::base::yaml::typed(text) == text.into();
    if is_plain {
        text.into()
    } else {
        Value::from(text).to_json()
    }
}

impl App {
    pub fn init(&self, init: &Init) -> Result<Ending> {
        let (root, connection) = (&self.project.root, &self.flags.connection);
        let mut inventory = STARTER_INVENTORY.to_owned();
        if !init.masters.is_empty() || !init.workers.is_empty() {
            let key = connection
                .private_key
                .as_ref()
                .map(|key| files::typed(key).display().to_string());
            let option = |name: &str, given: Option<&str>, sample: &str| {
                given.map_or(format!("    # {name}: {sample}\n"), |value| {
                    format!("    {name}: {}\n", scalar(value))
                })
            };
            let login = option("user", connection.user.as_deref(), "ops")
                + option("private-key", key.as_deref(), "~/.ssh/id_ed25519").as_str();
            inventory = inventory
                .split("groups:\n")
                .next()
                .unwrap_or_default()
                .replace("    user: ops\n", &login)
                + hosts(init)?.as_str();
        }
        let values = Value::from(map! {
            "task" => "site::hello", "plan" => "site::hello", "version" => kubernetes::default_version(),
            "id" => random::hex::<6>(),
        });
        let filled = |text: &str| template::render(text, "a sample", &values);
        let made = [
            (
                "bolt-project.yaml",
                filled(include_str!("starter/bolt-project.yaml.hbs"))?,
            ),
            (
                "inventory.yaml",
                format!(
                    "# yaml-language-server: $schema=.keelbolt/schemas/inventory.json\n{inventory}"
                ),
            ),
            (
                "hiera/common.yaml",
                filled(include_str!("starter/common.yaml.hbs"))?,
            ),
            ("tasks/hello.sh", TASK[0].1.into()),
            ("tasks/hello.json", TASK[1].1.into()),
            ("plans/hello.rhai", filled(PLAN)?),
            (
                "tests/plans/hello.yaml",
                include_str!("starter/test.yaml").into(),
            ),
        ];
        let mut written = create(made.map(|(name, text)| (root.join(name), text)).into())?;

        // Before there is a key that could be committed.
        let ignore = root.join(".gitignore");
        let old = files::read_if_there(&ignore)?.unwrap_or_default();
        let lacking = IGNORED
            .into_iter()
            .filter(|line| !old.lines().any(|has| has.trim() == *line));
        let lines: String = old
            .lines()
            .chain(lacking)
            .map(|line| format!("{line}\n"))
            .collect();
        files::write(&ignore, lines.as_bytes(), 0o644)?;
        written.push(ignore);
        if !root.join("keys").exists() {
            let pair = self.plugins.call("pkcs7", Hook::CreateKeys, Map::new())?;
            written.extend(pair.items().iter().map(|path| path.to_string().into()));
        }
        self.write_schemas(None)?;
        if init.masters.len().is_multiple_of(2) && !init.masters.is_empty() {
            log::warn!(
                "a cluster needs an odd number of controllers, and these are {}",
                init.masters.len()
            );
        }
        let ending = self.list_written(written);
        crate::engine::report::text::err(
            "Next: `keelbolt run plan kubernetes::cluster -t all --noop` there shows what a cluster would change.\n",
        );
        Ok(ending)
    }

    pub fn new_task(&self, name: &str) -> Result<Ending> {
        let stem = self.home("tasks", name)?;
        create(
            TASK.map(|(extension, text)| (stem.with_extension(extension), text.to_owned()))
                .into(),
        )
        .map(|it| self.list_written(it))
    }

    pub fn new_plan(&self, name: &str) -> Result<Ending> {
        let text = template::render(PLAN, "a sample", &map! { "plan" => name }.into())?;
        create(vec![(
            self.home("plans", name)?.with_extension("rhai"),
            text,
        )])
        .map(|it| self.list_written(it))
    }

    /// Where the project itself would hold a task or plan, less the extension.
    fn home(&self, kind: &str, name: &str) -> Result<PathBuf> {
        if !name.split("::").all(is_word) || (kind == "tasks" && name.matches("::").count() > 1) {
            let problem = Error::usage(format!("'{name}' cannot name one of the project's {kind}"));
            return Err(
                problem.hint("write it as site::restart, in lower-case letters, digits and _")
            );
        }
        let own = self.project.root.join(kind);
        let home = self
            .project
            .candidates(kind, name)
            .into_iter()
            .find(|it| it.folder.path().starts_with(&own));
        let home = home.ok_or_else(|| {
            let project = self.project.name.as_deref().unwrap_or_default();
            let last = name.rsplit("::").next().unwrap_or_default();
            Error::usage(format!("this project's {kind} start with {project}::"))
                .hint(format!("did you mean '{project}::{last}'?"))
        })?;
        match home.files().first() {
            Some(taken) => Err(Error::file(taken.path(), "already exists")),
            None => Ok(home.folder.path().join(home.stem)),
        }
    }

    pub fn list_written(&self, paths: Vec<PathBuf>) -> Ending {
        let short = |path: &Path| {
            path.strip_prefix(files::here())
                .unwrap_or(path)
                .display()
                .to_string()
        };
        let names: Value = paths.iter().map(|path| path.as_path()).collect();
        self.print(map! { "written" => names }, |_| {
            paths
                .iter()
                .map(|it| escape_controls(&format!("Wrote {}\n", short(it))))
                .collect()
        });
        Ending::Success
    }
}

/// Writes none if any exists.
fn create(made: Vec<(PathBuf, String)>) -> Result<Vec<PathBuf>> {
    let taken = made
        .iter()
        .filter(|(path, _)| path.symlink_metadata().is_ok());
    Error::all(
        taken.map(|(path, _)| Error::file(path, "already exists").hint("name an empty folder")),
    )?;
    made.into_iter()
        .map(|(path, text)| files::write(&path, text.as_bytes(), 0o644).map(|()| path))
        .collect()
}
