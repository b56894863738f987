//! The transports and the executor, against real servers on loopback.

mod containers;
mod contract;
mod failures;
mod host_keys;
mod limits;
mod logins;
pub mod machine;
mod odd_hosts;
mod output;
pub mod package;
mod routes;
mod service;
mod sessions;
mod sudo;
mod transfers;
mod untrusted;
mod users_text;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Project, Run};

const CONNECT: &str = "puppetlabs.tasks/connect-error";
const ESCALATE: &str = "puppetlabs.tasks/escalate-error";

/// Goes around the test harness, which would swallow the line.
pub fn announce_skip(why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("SKIPPED {test}: {why}\n").as_bytes(),
    )
    .unwrap();
}

#[track_caller]
pub fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// By its file `stat` in /proc.
fn is_running(stat: &str) -> bool {
    std::fs::read_to_string(stat).is_ok_and(|stat| !stat.contains(") Z "))
}

impl Project {
    /// A project named `demo` with one target, `host`.
    fn with_host(transport: &str, options: Value) -> Project {
        let inventory = json!({"targets": [{"name": "host"}], "config": {"transport": transport, transport: options}});
        Project::empty()
            .file("bolt-project.yaml", "name: demo\n")
            .file("inventory.yaml", inventory.to_string())
    }

    /// Adds the plan `demo::steps`, in which `t` is the targets.
    fn with_steps(self, body: &str) -> Project {
        let header = "//! parameters:\n//!   targets: { type: TargetSpec }\n";
        self.file(
            "plans/steps.rhai",
            format!("{header}fn plan(params) {{ let t = params.targets;\n{body}\n}}\n"),
        )
    }

    fn run_steps(&self) -> Run {
        self.json("run plan demo::steps -t all --timeout 30")
    }

    fn whoami(&self) -> Run {
        self.json("run command 'id -un' -t host")
    }
}

impl Run {
    #[track_caller]
    fn answers(&self, value: Value) -> &Run {
        self.includes(json!({"items": [{"value": value}]}))
    }

    #[track_caller]
    fn prints(&self, stdout: &str) -> &Run {
        self.exits(0).answers(json!({"stdout": stdout}))
    }

    #[track_caller]
    fn is_refused(&self, kind: &str, issue_code: &str) -> &Run {
        self.exits(1)
            .answers(json!({"_error": {"kind": kind, "issue_code": issue_code}}))
    }
}
