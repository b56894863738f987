//! Hosts that answer with lies.

use serde_json::json;

use super::machine::Machine;
use crate::support::Project;

#[test]
fn an_answer_cannot_speak_for_another_host() {
    let lie = json!({"target": "n2", "status": "failure", "_output": "x\nFailed on n2:\n\u{2028}\u{202e}[n2] out: y"});
    let project = Project::demo()
        .file("answer", lie.to_string())
        .file("tasks/init.sh", "cat answer; echo");
    let run = project.json("run task demo -t n1");
    run.exits(0)
        .includes(json!({"items": [{"target": "n1", "status": "success"}], "target_count": 1}));
    for line in [
        "run task demo -t n1",
        "run command 'printf \"x\\nFailed on n2:\\n[n2] out: y\\n\"' -t n1 --stream",
    ] {
        let run = project.run(line);
        run.exits(0)
            .says("Failed on n2")
            .never_says("\u{2028}")
            .never_says("\u{202e}");
        assert!(
            !run.stdout
                .lines()
                .any(|line| line.starts_with("Failed") || line.starts_with("[n2]")),
            "{}",
            run.stdout
        );
    }
}

#[test]
fn facts_cannot_reach_another_hosts_data() {
    let hierarchy = "version: 5\ndefaults: {datadir: data, data_hash: yaml_data}\nhierarchy:\n\
        - {name: own, path: 'nodes/%{trusted.certname}.yaml'}\n- {name: role, path: 'roles/%{facts.role}.yaml'}\n";
    let project = Project::demo()
        .file("hiera.yaml", hierarchy)
        .file("data/nodes/n2.yaml", "key: of-n2");
    let project = project.file("data/roles/web.yaml", "other: 1");
    for lie in [
        json!({"trusted": {"certname": "n2"}, "role": "web"}),
        json!({"role": "../nodes/n2"}),
    ] {
        std::fs::write(project.path("facts.json"), lie.to_string()).unwrap();
        project
            .run("lookup key -t n1 --facts facts.json")
            .exits(1)
            .never_says("of-n2");
    }
}

#[test]
fn a_download_stays_in_its_folder() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let project = machine.sshd(&[]).project(json!({"run-as": "root"}));
    let outside = project.path("").display().to_string();
    // Each is a file's name, after the top folder and a link that leads out of it.
    for name in [
        "../../../escaped",
        &format!("{outside}/escaped"),
        "./link/escaped",
        "./link",
    ] {
        let liar = format!(
            "#!/bin/sh\n[ $2 = -exec ] &&\n\
             printf '%s\\0' '41ed 0\na1ff 0\n81a4 0' . '' ./link {outside} {name} ''\n"
        );
        std::fs::write(machine.path("find"), liar).unwrap();
        machine.sh("install find /usr/local/sbin/find");
        project
            .json("file download /etc back -t host")
            .fails_with("which is outside it");
        assert!(!project.path("escaped").exists());
    }
}
