//! `task show` and `plan show`.

use indexmap::IndexMap;

use super::Ending;
use super::app::App;
use super::grammar::Show;
use crate::base::error::Result;
use crate::base::text::plural;
use crate::base::value::{Map, Value, map};
use crate::engine::plan::Plan;
use crate::engine::project::content::is_not_content;
use crate::engine::report::text::{escape_controls, indent, table};
use crate::engine::task::{Parameter, Parameters, Task};

/// What a list needs to know of a task or plan.
struct Entry {
    is_private: bool,
    is_bundled: bool,
    description: Option<String>,
}

impl App {
    pub fn show_tasks(&self, show: &Show) -> Result<Ending> {
        let session = self.session(None)?;
        let Some(name) = &show.name else {
            return self.list("tasks", show.filter.as_deref(), |name| {
                let task = session.task(name)?;
                Ok(Entry {
                    is_private: task.metadata.get("private").is_true(),
                    is_bundled: task.module_dir.is_bundled(),
                    description: task.metadata.get("description").as_str().map(str::to_owned),
                })
            });
        };
        if show.source {
            return self.show_task_source(&session, name, show.file.as_deref());
        }
        let task = session.task(name)?;
        self.print(task_document(&task), |_| describe_task(&task));
        Ok(Ending::Success)
    }

    pub fn show_plans(&self, show: &Show) -> Result<Ending> {
        let session = self.session(None)?;
        let Some(name) = &show.name else {
            return self.list("plans", show.filter.as_deref(), |name| {
                let plan = session.plan(name)?;
                let header = &plan.header;
                Ok(Entry {
                    is_private: header.private,
                    is_bundled: plan.module_dir.is_bundled(),
                    description: header.summary.clone().or(header.description.clone()),
                })
            });
        };
        if show.source {
            return self.show_plan_source(&session, name, show.file.as_deref());
        }
        let plan = session.plan(name)?;
        self.print(plan_document(&plan), |_| describe_plan(&plan));
        Ok(Ending::Success)
    }

    /// Lists the public tasks or plans. `kind` is `tasks` or `plans`.
    fn list(
        &self,
        kind: &str,
        filter: Option<&str>,
        load: impl Fn(&str) -> Result<Entry>,
    ) -> Result<Ending> {
        let mut rows = Vec::new();
        for name in self.project.names(kind) {
            if !name.contains(filter.unwrap_or_default()) || !self.may_list(kind, &name) {
                continue;
            }
            match load(&name) {
                Ok(entry) if entry.is_private => {}
                Ok(entry) => rows.push((name, entry)),
                Err(error) if is_not_content(&error) => {}
                Err(error) => log::warn!("{name} is not listed: {error}"),
            }
        }
        let listed: Value = rows
            .iter()
            .map(|(name, entry)| vec![Value::from(name), entry.description.clone().into()])
            .collect();
        let folders = &self.project.modulepath;
        let modulepath: Value = folders.iter().map(|folder| folder.as_path()).collect();
        self.print(map! { kind => listed, "modulepath" => modulepath }, |_| {
            describe_list(kind, &rows, filter.is_some())
        });
        Ok(Ending::Success)
    }

    /// Whether the project's setting `tasks` or `plans`, a list of globs, allows this name.
    fn may_list(&self, kind: &str, name: &str) -> bool {
        let allowed = self.project.setting(kind);
        let matches = |pattern: &Value| {
            glob::Pattern::new(&pattern.to_string()).is_ok_and(|pattern| pattern.matches(name))
        };
        allowed.is_null() || allowed.items().iter().any(matches)
    }
}

/// The project's own tasks or plans come first. If it has any, each bundled module takes only one
/// row, unless the list is filtered.
fn describe_list(kind: &str, entries: &[(String, Entry)], is_filtered: bool) -> String {
    let row = |(name, entry): &(String, Entry)| {
        let description = entry.description.as_deref().unwrap_or_default();
        let first_line = description.lines().next().unwrap_or_default();
        vec![name.clone(), first_line.to_owned()]
    };
    let (bundled, own): (Vec<_>, Vec<_>) = entries.iter().partition(|(_, entry)| entry.is_bundled);
    let mut rows: Vec<Vec<String>> = own.iter().copied().map(row).collect();
    let mut modules: IndexMap<&str, usize> = IndexMap::new();
    for entry in bundled {
        match entry.0.split_once("::") {
            Some((module, _)) if !own.is_empty() && !is_filtered => {
                *modules.entry(module).or_default() += 1
            }
            _ => rows.push(row(entry)),
        }
    }
    for (module, count) in modules {
        let count = plural(count, &format!("bundled {}", kind.trim_end_matches('s')));
        rows.push(vec![
            format!("{module}::*"),
            format!("{count}: see --filter {module}::"),
        ]);
    }
    table(&["NAME", "DESCRIPTION"], rows)
}

fn task_document(task: &Task) -> Map {
    let mut files = IndexMap::new();
    for implementation in &task.implementations {
        let executable = &implementation.executable;
        files.insert(executable.file_name(), executable.clone());
    }
    for implementation in &task.implementations {
        files.extend(implementation.files.clone());
    }
    let files: Value = files
        .iter()
        .map(|(name, file)| map! { "name" => name, "path" => file.to_string() })
        .collect();
    map! {
        "name" => &task.name,
        "files" => files,
        "metadata" => &task.metadata,
        "module_dir" => task.module_dir.to_string(),
    }
}

fn describe_task(task: &Task) -> String {
    let noop = if task.supports_noop { " [--noop]" } else { "" };
    let usage = format!("keelbolt run task {} --targets TARGETS{noop}", task.name);
    describe(
        &task.name,
        task.metadata.get("description").as_str(),
        &usage,
        &task.parameters.clone().unwrap_or_default(),
        |parameter| parameter.default.is_none() && !parameter.kind.accepts(&Value::Null),
        Value::to_json,
        &task.module_dir.to_string(),
    )
}

fn plan_document(plan: &Plan) -> Map {
    let header = &plan.header;
    let mut parameters = Map::new();
    for (name, parameter) in &header.parameters.0 {
        let mut shown = map! {
            "type" => parameter.kind.canonical(),
            "sensitive" => parameter.sensitive,
        };
        // Code is no secret: `--source` prints it too.
        let default = if plan.is_in_puppet_language() {
            parameter.default.clone()
        } else {
            default_of(parameter)
        };
        if let Some(default) = default {
            shown.insert("default_value".into(), default);
        }
        if let Some(description) = &parameter.description {
            shown.insert("description".into(), description.into());
        }
        parameters.insert(name.clone(), shown.into());
    }
    let mut texts = [&header.description, &header.summary];
    if plan.is_in_puppet_language() {
        // Bolt describes such a plan by its summary.
        texts.reverse();
    }
    map! {
        "name" => &plan.name,
        "description" => texts.into_iter().flatten().next(),
        "docstring" => header.description.clone(),
        "summary" => header.summary.clone(),
        "private" => header.private,
        "module_dir" => plan.module_dir.to_string(),
        "parameters" => parameters,
    }
}

fn describe_plan(plan: &Plan) -> String {
    let header = &plan.header;
    let paragraphs = header.summary.iter().chain(&header.description);
    let paragraphs: Vec<&str> = paragraphs.map(String::as_str).collect();
    describe(
        &plan.name,
        Some(&paragraphs.join("\n\n")),
        &format!("keelbolt run plan {} [--noop]", plan.name),
        &header.parameters,
        |parameter| plan.requires(parameter),
        if plan.is_in_puppet_language() {
            Value::to_string
        } else {
            Value::to_json
        },
        &plan.module_dir.to_string(),
    )
}

/// A parameter's default as it may be printed.
fn default_of(parameter: &Parameter) -> Option<Value> {
    let default = parameter.default.clone()?;
    if parameter.sensitive {
        return Some(Value::sensitive(default));
    }
    Some(default)
}

fn describe(
    name: &str,
    description: Option<&str>,
    usage: &str,
    parameters: &Parameters,
    is_required: impl Fn(&Parameter) -> bool,
    default_text: fn(&Value) -> String,
    module_dir: &str,
) -> String {
    let mut usage = usage.to_owned();
    let mut details = String::new();
    for (name, parameter) in &parameters.0 {
        if is_required(parameter) {
            usage += &format!(" {name}=VALUE");
        } else {
            usage += &format!(" [{name}=VALUE]");
        }
        details += &format!("  {name}  {}\n", parameter.kind);
        details += &indent(parameter.description.as_deref().unwrap_or_default(), 4);
        if let Some(default) = default_of(parameter) {
            details += &format!("    Default: {}\n", default_text(&default));
        }
    }
    if !details.is_empty() {
        details = format!("Parameters\n{details}\n");
    }
    let description = indent(description.unwrap_or_default(), 2);
    escape_controls(&format!(
        "{name}\n{description}\nUsage\n  {usage}\n\n{details}Module\n  {module_dir}\n"
    ))
}
