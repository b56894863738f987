//! The projects in `examples/` and `inventory/`, and the bundled plans.

use serde_json::json;

use crate::support::{Project, ROOT, beside};

#[test]
fn the_local_example_gives_each_target_its_own_greeting() {
    Project::example("local")
        .json("run plan tour -t all")
        .gives(
            json!({"alpha": "Hello from alpha, on Linux", "beta": "Bonjour from beta, on Linux"}),
        );
}

#[test]
fn the_starter_inventory_has_both_roles() {
    let run = Project::empty().json(&format!(
        "inventory show -t masters,workers -i {ROOT}/inventory/cluster.yaml"
    ));
    run.includes(json!({"inventory": {"targets": ["cp1", "cp2", "cp3", "w1", "w2"]}}));
}

/// A project that holds a copy of every bundled plan, because `check` skips the bundled ones.
fn copy_of_the_bundled_plans() -> Project {
    let project = Project::empty();
    beside(&project, "cp", &["-r", &format!("{ROOT}/plans"), "."]).exits(0);
    project
}

/// The file of each bundled plan, from the repository's root. Libraries are left out.
fn bundled_plans() -> Vec<String> {
    let mut plans = Vec::new();
    for path in glob::glob(&format!("{ROOT}/plans/**/*.rhai")).unwrap() {
        let path = path.unwrap();
        if std::fs::read_to_string(&path).unwrap().contains("fn plan(") {
            plans.push(path.strip_prefix(ROOT).unwrap().display().to_string());
        }
    }
    plans
}

#[test]
fn every_name_in_the_bundled_plans_exists() {
    let in_puppet = glob::glob(&format!("{ROOT}/plans/**/*.pp"))
        .unwrap()
        .count();
    copy_of_the_bundled_plans()
        .json("check --strict")
        .gives(json!({"problems": []}))
        .says(&format!(" {} plans.", bundled_plans().len() + in_puppet));
}

#[test]
fn a_misspelt_name_is_found_in_every_bundled_plan() {
    let rows = [
        (r#"run_comand("id", "a")"#, "run_comand"),
        ("kubernetes::chekc(1)", "kubernetes::chekc"),
        (r#"run_task("servce", "a")"#, "servce"),
        (r#"run_plan("rebot", "a")"#, "rebot"),
        ("prams.targets", "prams"),
    ];
    for (code, name) in rows {
        let mut project = copy_of_the_bundled_plans();
        for plan in bundled_plans() {
            let text = format!("{}\nfn misspelt() {{ {code} }}\n", project.read(&plan));
            project = project.file(&plan, text);
        }
        let run = project.run("check");
        run.exits(1);
        for plan in bundled_plans() {
            let is_report = |line: &str| line.starts_with(&plan) && line.contains(name);
            let is_found = run.stdout.lines().any(is_report);
            assert!(is_found, "{name} in {plan}:\n{}", run.stdout);
        }
    }
}

#[test]
fn the_probe_whose_answer_holds_keys_cannot_be_run_by_hand() {
    Project::empty()
        .run("run task kubernetes::probe -t localhost")
        .fails_with("for the module's own use");
}

#[test]
fn targets_of_two_clusters_are_refused() {
    let project = Project::demo().file(
        "hiera/nodes/n2.yaml",
        "kubernetes::kubernetes_cluster_name: west",
    );
    project
        .run("run plan kubernetes::controller -t all --noop")
        .fails_with("more than one cluster: kubernetes, west");
}

#[test]
fn the_microservices_example_varies_by_site() {
    for (site, replicas) in [("staging", 2), ("production", 6)] {
        Project::example("microservices")
            .json(&format!("run plan kube::render name=web -t {site}"))
            .includes(json!({"items": [{"spec": {"replicas": replicas}}, {"kind": "Service"}]}));
    }
}

#[test]
fn the_dcae_example_gives_a_deployment_of_each_type() {
    let run = Project::example("dcae").run("run plan dcae::render -t central");
    assert_eq!(run.exits(0).stdout.matches("kind: Deployment").count(), 4);
}
