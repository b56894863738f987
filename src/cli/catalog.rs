//! `task show` and `plan show`.

use super::Ending;
use super::app::App;
use crate::base::error::{Result, UNSUPPORTED};
use crate::base::text::list;
use crate::base::value::{Map, Value, map};
use crate::engine::report::text::{escape_controls, indent, table};
use crate::engine::task::{Parameter, Parameters};

/// Whether a task or plan is private, and its one-line description.
type Entry = (bool, Option<String>);

impl App {
    pub fn show_tasks(&self, name: Option<&str>, filter: Option<&str>) -> Result<Ending> {
        let session = self.session(None)?;
        let Some(name) = name else {
            let entry = |metadata: &Value| {
                (
                    metadata.get("private").is_true(),
                    metadata.get("description").as_str().map(str::to_owned),
                )
            };
            return self.list("tasks", filter, |name| {
                session.task(name).map(|task| entry(&task.metadata))
            });
        };
        let task = session.task(name)?;
        let executables = task
            .implementations
            .iter()
            .map(|it| (it.executable.file_name(), it.executable.clone()));
        let files: indexmap::IndexMap<_, _> = executables
            .chain(task.implementations.iter().flat_map(|it| it.files.clone()))
            .collect();
        let files: Value = files
            .iter()
            .map(|(name, file)| map! { "name" => name, "path" => file.to_string() })
            .collect();
        let document = map! { "name" => &task.name, "files" => files, "metadata" => &task.metadata, "module_dir" => task.module_dir.to_string() };
        self.print(document, |_| {
            let usage = format!(
                "keelbolt run task {} --targets TARGETS{}",
                task.name,
                if task.supports_noop { " [--noop]" } else { "" }
            );
            let parameters = task.parameters.clone().unwrap_or_default();
            describe(
                &task.name,
                task.metadata.get("description").as_str(),
                &usage,
                &parameters,
                |parameter| parameter.default.is_none() && !parameter.kind.accepts(&Value::Null),
                &task.module_dir.to_string(),
            )
        });
        Ok(Ending::Success)
    }

    pub fn show_plans(&self, name: Option<&str>, filter: Option<&str>) -> Result<Ending> {
        let session = self.session(None)?;
        let Some(name) = name else {
            let entry = |header: &crate::engine::plan::Header| {
                (
                    header.private,
                    header.summary.clone().or(header.description.clone()),
                )
            };
            return self.list("plans", filter, |name| {
                session.plan(name).map(|plan| entry(&plan.header))
            });
        };
        let plan = session.plan(name)?;
        let header = &plan.header;
        let parameter = |(name, parameter): (&String, &Parameter)| {
            let mut shown =
                map! { "type" => parameter.kind.canonical(), "sensitive" => parameter.sensitive };
            shown.extend(default_of(parameter).map(|default| ("default_value".into(), default)));
            shown.extend(
                parameter
                    .description
                    .as_ref()
                    .map(|text| ("description".into(), text.into())),
            );
            (name.clone(), shown.into())
        };
        let document = map! {
            "name" => &plan.name, "description" => header.description.clone().or(header.summary.clone()),
            "docstring" => header.description.clone(), "summary" => header.summary.clone(), "private" => header.private,
            "module_dir" => plan.module_dir.to_string(), "parameters" => header.parameters.0.iter().map(parameter).collect::<Map>(),
        };
        self.print(document, |_| {
            let about: Vec<&str> = header
                .summary
                .iter()
                .chain(&header.description)
                .map(String::as_str)
                .collect();
            let usage = format!("keelbolt run plan {} [--noop]", plan.name);
            describe(
                &plan.name,
                Some(&about.join("\n\n")),
                &usage,
                &header.parameters,
                |it| plan.requires(it),
                &plan.module_dir.to_string(),
            )
        });
        Ok(Ending::Success)
    }

    /// `kind` is `tasks` or `plans`, which is also the project setting that limits the list.
    fn list(
        &self,
        kind: &str,
        filter: Option<&str>,
        load: impl Fn(&str) -> Result<Entry>,
    ) -> Result<Ending> {
        let allowed = self.project.setting(kind);
        let matches = |pattern: &Value, name: &str| {
            glob::Pattern::new(&pattern.to_string()).is_ok_and(|pattern| pattern.matches(name))
        };
        let is_wanted = |name: &String| {
            name.contains(filter.unwrap_or_default())
                && (allowed.is_null()
                    || allowed.items().iter().any(|pattern| matches(pattern, name)))
        };
        let (mut rows, mut in_puppet) = (Vec::new(), Vec::new());
        for name in self.project.names(kind).into_iter().filter(is_wanted) {
            match load(&name) {
                Ok((private, description)) => {
                    rows.extend((!private).then_some((name, description)))
                }
                // Templates, libraries and notes lie beside tasks and plans.
                Err(error)
                    if error.kind.starts_with("bolt/unknown-") || error.has_code("NOT_A_PLAN") => {}
                Err(error) if error.kind == UNSUPPORTED => in_puppet.push(name),
                Err(error) => log::warn!("{name} is not listed: {error}"),
            }
        }
        if !in_puppet.is_empty() {
            log::warn!(
                "{kind} in the Puppet language are not listed (see docs/migrating.md): {}",
                list(in_puppet)
            );
        }
        let listed: Value = rows
            .iter()
            .map(|(name, description)| vec![Value::from(name), description.clone().into()])
            .collect();
        let modulepath: Value = self
            .project
            .modulepath
            .iter()
            .map(|folder| folder.as_path())
            .collect();
        let row = |(name, about): &(String, Option<String>)| {
            vec![
                name.clone(),
                about.iter().flat_map(|it| it.lines()).take(1).collect(),
            ]
        };
        self.print(map! { kind => listed, "modulepath" => modulepath }, |_| {
            table(&["NAME", "DESCRIPTION"], rows.iter().map(row))
        });
        Ok(Ending::Success)
    }
}

fn default_of(parameter: &Parameter) -> Option<Value> {
    parameter.default.clone().map(|default| {
        if parameter.sensitive {
            Value::sensitive(default)
        } else {
            default
        }
    })
}

fn describe(
    name: &str,
    about: Option<&str>,
    usage: &str,
    parameters: &Parameters,
    is_required: impl Fn(&Parameter) -> bool,
    home: &str,
) -> String {
    let (mut words, mut details) = (String::new(), String::new());
    for (name, parameter) in &parameters.0 {
        words += &if is_required(parameter) {
            format!(" {name}=VALUE")
        } else {
            format!(" [{name}=VALUE]")
        };
        details += &format!(
            "  {name}  {}\n{}",
            parameter.kind,
            indent(parameter.description.as_deref().unwrap_or_default(), 4)
        );
        details.extend(
            default_of(parameter).map(|default| format!("    Default: {}\n", default.to_json())),
        );
    }
    let details = if details.is_empty() {
        details
    } else {
        format!("Parameters\n{details}\n")
    };
    escape_controls(&format!(
        "{name}\n{}\nUsage\n  {usage}{words}\n\n{details}Module\n  {home}\n",
        indent(about.unwrap_or_default(), 2)
    ))
}
