//! The `openstack` module, where a real cloud is not needed or cannot be made to fail. The scenarios use a real one.

mod cloud;
mod clouds;
mod credentials;
mod deletions;
mod example;
mod faults;
mod import;
mod mock;
mod owners;
mod plugin;
mod settings;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Project, Run, beside};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl";

fn keygen(project: &Project, name: &str) -> String {
    beside(
        project,
        "ssh-keygen",
        &["-q", "-t", "ed25519", "-N", "", "-f", name],
    )
    .exits(0);
    project.read(&format!("{name}.pub"))
}

fn cloud_config(server: &Value) -> Value {
    let text = String::from_utf8(
        BASE64_STANDARD
            .decode(server["user_data"].as_str().unwrap())
            .unwrap(),
    )
    .unwrap();
    assert!(text.starts_with("#cloud-config\n"));
    serde_yaml::from_str(&text).unwrap()
}

impl Project {
    /// A project for one controller and one worker, with these further keys. It has no credentials.
    fn with_settings(lines: &[&str]) -> Project {
        let key = format!("agent_key_public: {KEY}");
        let usual = [
            "image: blank",
            "flavor: small",
            "public_network_name: front",
            "workers: 1",
            &key,
        ];
        let data: String = usual
            .iter()
            .chain(lines)
            .map(|line| format!("openstack::{line}\n"))
            .collect();
        Project::empty().file("hiera/common.yaml", data)
    }

    fn logging_in_at(self, url: &str) -> Project {
        self.env("OS_AUTH_URL", url)
            .env("OS_USERNAME", "ada")
            .env("OS_PASSWORD", "hunter22")
            .env("OS_PROJECT_NAME", "lab")
    }

    /// A project whose one controller and two workers exist.
    fn built_in(mock: &mock::Mock) -> Project {
        let project = Project::with_settings(&["workers: 2"]).logging_in_at(&mock.url);
        project.up().exits(0);
        project
    }

    fn up(&self) -> Run {
        self.run("run plan openstack::up bootstrap=false")
    }

    /// Logs in and lists, and no more.
    fn look(&self) -> Run {
        self.run("run plan openstack::down --noop")
    }
}
