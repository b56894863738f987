//! Resources and rolling plans.

mod accounts;
mod commands;
mod files;
mod helpers;
pub mod host;
mod lines;
mod mistakes;
mod relations;
mod rolling;
mod software;
mod webserver;

use serde_json::Value;

use crate::support::{Project, Run};

const PLAN: &str = r#"//! parameters:
//!   targets: { type: TargetSpec }
fn plan(params) { resources(params.targets, from_json(file::read("list.json"))) }
"#;

impl Project {
    /// Applies a list to one target. `{dir}` in it stands for the project's folder.
    fn apply(&self, target: &str, list: &Value, flags: &str) -> Run {
        let folder = self.path("").display().to_string();
        let list = list.to_string().replace("{dir}/", &folder);
        std::fs::create_dir_all(self.path("plans")).unwrap();
        std::fs::write(self.path("plans/apply.rhai"), PLAN).unwrap();
        std::fs::write(self.path("list.json"), list).unwrap();
        self.json(&format!(
            "run plan demo::apply -t {target} --timeout 100 {flags}"
        ))
    }
}

impl Run {
    /// The value of the only result of a plan that returned it, or that failed with it.
    #[track_caller]
    fn report(&self) -> Value {
        let document = self.document();
        let results = document.pointer("/details/result_set").unwrap_or(&document);
        let value = results[0]["value"].clone();
        assert!(value.is_object(), "{}{}", self.stdout, self.stderr);
        value
    }

    /// Each change as "ACTION RESOURCE".
    fn changes(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let report = self.report();
        let changes = report["changes"].as_array().unwrap().iter();
        changes
            .map(|it| format!("{} {}", text(&it["action"]), text(&it["resource"])))
            .collect()
    }

    /// What became of each resource, in the order of their turns.
    fn outcomes(&self) -> String {
        let report = self.report();
        let outcomes = report["resources"].as_object().unwrap().values();
        Vec::from_iter(outcomes.map(|it| it.as_str().unwrap())).join(" ")
    }
}

/// A plan whose `t` is its targets.
fn with_plan(project: Project, body: &str) -> Project {
    let header = "//! parameters:\n//!   targets: { type: TargetSpec }\n";
    project.file(
        "plans/init.rhai",
        format!("{header}fn plan(params) {{ let t = params.targets;\n{body}\n}}\n"),
    )
}

/// A project whose targets are this machine, and whose marks stay in the project.
fn local() -> Project {
    let project = Project::demo();
    // As root, the marks would go to this machine's /var/lib. An `id` of our own keeps them at home.
    project.executable(
        "bin/id",
        "#!/bin/sh\n[ \"$*\" != -u ] || exec echo 1000\nexec /usr/bin/id \"$@\"\n",
    )
}
