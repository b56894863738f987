use serde_json::json;

use crate::support::{Project, beside};

#[test]
fn a_new_project_is_whole_and_git_ignores_its_secrets() {
    let project = Project::empty().file(".gitignore", "mine\r\n.rerun.json");
    project
        .run("init --masters '192.0.2.11, cp2=192.0.2.12,007' --workers ops@w-1:2222 --user ops")
        .exits(0);
    project
        .json("inventory show -t masters,workers")
        .includes(json!({"inventory": {"targets": ["192.0.2.11", "cp2", "007", "w-1"]}}));
    project
        .run("check --strict")
        .exits(0)
        .says("4 targets, 1 data file, 1 task, 1 plan");
    project.run("plan test").exits(0).says("1 passed");
    project
        .json("run plan site::hello -t localhost --noop")
        .gives(json!(["localhost"]));
    project
        .json("run plan site::hello -t localhost")
        .gives(json!(["localhost"]));
    project
        .json("run plan site::hello -t localhost")
        .gives(json!([]));
    let sealed = project.run("secret encrypt hidden").exits(0).stdout.clone();
    project
        .run(&format!("secret decrypt {sealed}"))
        .exits(0)
        .says("hidden");
    assert_eq!(project.mode("keys/private_key.pkcs7.pem"), 0o600);

    let project = project
        .file("kubernetes.kubeconfig", "")
        .file("backups/a.tar", "");
    let listed = beside(
        &project,
        "sh",
        &["-c", "git init -q && git ls-files -o --exclude-standard"],
    );
    let files = ".gitignore bolt-project.yaml hiera/common.yaml inventory.yaml \
        keys/public_key.pkcs7.pem plans/hello.rhai tasks/hello.json tasks/hello.sh \
        tests/plans/hello.yaml";
    assert_eq!(
        listed
            .stdout
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        files
    );
    assert!(
        project
            .read(".gitignore")
            .starts_with("mine\n.rerun.json\n/keys")
    );
}

#[test]
fn nothing_is_replaced_and_bad_hosts_leave_nothing() {
    let project = Project::empty().file("inventory.yaml", "# mine");
    project
        .run("init")
        .fails_with("inventory.yaml: already exists");
    for hosts in ["a,a", "all", "me:hunter22@a", "'a b'", "a=", "a:http"] {
        project
            .run(&format!("init new --masters {hosts}"))
            .exits(1)
            .never_says("hunter22");
    }
    assert_eq!(
        (
            std::fs::read_dir(project.path("")).unwrap().count(),
            project.read("inventory.yaml").as_str()
        ),
        (1, "# mine")
    );
}

#[test]
fn a_project_inside_another_is_its_own() {
    let project = Project::demo();
    project.run("init inner/most --cluster").exits(0);
    project
        .json("inventory show -t workers --project inner/most")
        .includes(json!({"inventory": {"targets": ["w1", "w2"]}}));
}

#[test]
fn new_tasks_and_plans_run_as_they_are() {
    for (project, name) in [
        (Project::demo(), "demo::extra"),
        (Project::empty(), "any::extra"),
        (Project::empty(), "bare"),
    ] {
        for kind in ["task", "plan"] {
            project.run(&format!("{kind} new {name}")).exits(0);
            project
                .run(&format!("run {kind} {name} -t localhost"))
                .exits(0);
            project
                .run(&format!("{kind} new {name}"))
                .fails_with("already exists");
        }
    }
    Project::demo()
        .run("task new extra")
        .fails_with("did you mean 'demo::extra'?");
    Project::demo()
        .run("plan new ../Out")
        .fails_with("cannot name");
}

#[test]
fn a_project_that_asks_for_no_cluster_shows_its_own_work_first() {
    let project = Project::empty();
    project
        .run("init --hosts web1=192.0.2.21")
        .exits(0)
        .never_says("kubernetes");
    project.run("check --strict").exits(0).says("1 target");
    let written = project.read("hiera/common.yaml") + project.read("inventory.yaml").as_str();
    assert!(
        !written.contains("kubernetes") && !written.contains("masters"),
        "{written}"
    );
    for kind in ["task", "plan"] {
        let listed = project
            .run(&format!("{kind} show"))
            .says("see --filter kubernetes::")
            .stdout
            .clone();
        assert!(
            listed.lines().nth(1).unwrap().starts_with("site::hello"),
            "{listed}"
        );
        assert!(listed.lines().count() < 15, "{listed}");
    }
    project
        .run("plan show --filter kubernetes::")
        .says("kubernetes::upgrade");
    project.json("plan show").says("kubernetes::upgrade");
}

#[test]
fn a_new_python_task_looks_before_it_changes() {
    let project = Project::demo();
    project
        .run("task new demo::greet --python")
        .exits(0)
        .says("greet.py");
    for (flags, changed) in [("--noop", true), ("", true), ("", false)] {
        let run = project.json(&format!("run task demo::greet -t n1 {flags}"));
        assert_eq!(run.exits(0).answer()["changed"], changed);
    }
}
