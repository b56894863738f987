use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Project, Run, beside};

/// The words that a shell offered, in order and without repeats.
fn sorted(run: Run) -> String {
    let words: BTreeSet<&str> = run.exits(0).stdout.split_whitespace().collect();
    Vec::from_iter(words).join(" ")
}

#[test]
fn each_shell_completes_the_projects_names() {
    let project = Project::demo()
        .file("tasks/restart.sh", "")
        .file("tasks/restart.json", r#"{"parameters": {"unit": {}}}"#);
    let cases = [
        ("keelbolt hist", "history"),
        ("keelbolt run task demo::r", "demo::restart"),
        ("keelbolt --noop task run demo::restart u", "unit="),
        ("keelbolt run plan kubernetes::upg", "kubernetes::upgrade"),
        ("keelbolt run command id -t n1,n2", "n1,n2"),
        ("keelbolt run command id -t a", "all"),
        ("keelbolt check --str", "--stream --strict"),
        ("keelbolt check --format h", "human"),
    ];
    for (typed, offered) in cases {
        let bash = r#"source <(keelbolt completions bash)
            COMP_WORDBREAKS=' :' COMP_LINE=$0 COMP_POINT=${#0}
            _keelbolt; echo "${COMPREPLY[@]}""#;
        assert_eq!(
            sorted(beside(&project, "bash", &["-c", bash, typed])),
            offered.rsplit(':').next().unwrap()
        );
        let fish = "keelbolt completions fish | source; complete -C $argv[1]";
        assert_eq!(
            sorted(beside(
                &project,
                "fish",
                &["--no-config", "-c", fish, typed]
            )),
            offered
        );
        // zsh completes only in its line editor, so the test types the keys there, and then has
        // the editor show its line.
        let zsh = r#"zmodload zsh/zpty; zpty z zsh -fi
            setup='autoload compinit; compinit -uD; source <(keelbolt completions zsh)'
            show='show() { print "<$BUFFER>"DONE }; zle -N show; bindkey ^X show'
            zpty -w z "$setup; $show"
            zpty -wn z "$0"$'\t\C-X'; zpty -r z seen '*>DONE*'; print -r -- $seen"#;
        // With several offers, zsh completes only their common start.
        let wanted = if offered.contains(' ') {
            "--str"
        } else {
            offered
        };
        beside(&project, "timeout", &["60", "zsh", "-fc", zsh, typed])
            .says(&format!("<{} {wanted}", typed.rsplit_once(' ').unwrap().0));
    }
}

#[test]
fn every_kind_of_name_gets_a_suggestion() {
    let project = Project::demo().file("hiera/common.yaml", "greeting: 1");
    let slips = [
        ("histroy", "history"),
        ("check --stirct", "--strict"),
        ("run task servce -t n1", "'service'"),
        ("run task service nmae=a action=status -t n1", "'name'"),
        ("run plan kubernetes::statsu -t n1", "'kubernetes::status'"),
        ("inventory show -t alll", "'all'"),
        ("lookup greting -t n1", "'greeting'"),
    ];
    for (line, meant) in slips {
        let run = project.run(line);
        assert!(
            run.stderr
                .lines()
                .any(|it| it.contains(meant)
                    && (it.contains("did you mean") || it.contains("similar"))),
            "{line}: {}",
            run.stderr
        );
    }
}

#[test]
fn help_and_the_man_pages_have_examples() {
    let project = Project::empty();
    for words in ["", "run", "run plan", "kubetool", "secret encrypt"] {
        project
            .run(&format!("{words} --help"))
            .exits(0)
            .says("Examples:\n  keelbolt ");
    }
    project.run("man pages").exits(0);
    beside(&project, "man", &["-l", "pages/keelbolt-run-plan.1"])
        .exits(0)
        .says("kubernetes::cluster")
        .says("--noop");
}

#[test]
fn the_schemas_accept_good_files_and_refuse_slips() {
    let project = Project::empty();
    project.run("init --cluster").exits(0);
    let fits = |schema: &str, text: &str| {
        let document: Value = serde_yaml::from_str(text).unwrap();
        std::fs::write(project.path("instance.json"), document.to_string()).unwrap();
        let schema = format!(".keelbolt/schemas/{schema}.json");
        let run = beside(
            &project,
            "/usr/bin/jsonschema",
            &["-i", "instance.json", &schema],
        );
        assert!(!run.stderr.contains("Traceback"), "{}", run.stderr);
        run.status == 0
    };
    let files = [
        ("project", "bolt-project.yaml", "name:"),
        ("inventory", "inventory.yaml", "run-as:"),
        ("data", "hiera/common.yaml", "provider:"),
        ("task", "tasks/hello.json", "type\":"),
        ("plan-test", "tests/plans/hello.yaml", "calls:"),
    ];
    for (schema, file, key) in files {
        let text = project.read(file);
        assert!(
            fits(schema, &text) && !fits(schema, &text.replace(key, &format!("x{key}"))),
            "{file}"
        );
    }
    let definitions = project.read(".keelbolt/schemas/keelbolt.d.rhai");
    assert!(
        definitions.contains("fn run_task(task: ?, targets: ?) -> ?;")
            && definitions.contains("module kubernetes {")
    );
}
