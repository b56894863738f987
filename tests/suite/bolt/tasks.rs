//! Bolt's task specification: parameters, input, implementations, files and results.

use serde_json::{Value, json};

use super::ECHO;
use crate::support::{Project, Run};

fn task(metadata: Value, script: &str) -> Project {
    Project::demo()
        .file("tasks/t.json", metadata.to_string())
        .file("tasks/t.sh", script)
}

fn run(project: &Project, words: &str) -> Run {
    project.json(&format!("task run demo::t -t n1 {words}"))
}

#[track_caller]
fn never_starts(run: &Run, text: &str) {
    run.fails_with(text)
        .includes(json!({"items": [], "_error": {"kind": "bolt/pal-error"}}));
}

#[test]
fn a_word_is_json_if_that_fits_the_type_and_otherwise_text() {
    let rows = [
        ("Any", "5", json!(5)),
        ("Data", "true", json!(true)),
        ("Data", "[1]", json!([1])),
        ("Data", "\"5\"", json!("5")),
        ("Data", "007", json!("007")),
        ("Data", "a b=c", json!("a b=c")),
        ("String", "5", json!("5")),
        ("String", "null", json!("null")),
        ("String", "{\"a\": 1}", json!("{\"a\": 1}")),
        ("String", "\"x\"", json!("x")),
        ("String", "", json!("")),
        ("Optional[String]", "null", json!(null)),
        ("Variant[Integer[0,10], String]", "5", json!(5)),
        ("Variant[Integer[0,10], String]", "500", json!("500")),
        ("Float", "1.0", json!(1.0)),
    ];
    for (kind, word, expected) in rows {
        let project = task(json!({"parameters": {"p": {"type": kind}}}), ECHO);
        assert_eq!(
            run(&project, &format!("'p={word}'")).answer(),
            json!({"p": expected, "_task": "demo::t"}),
            "{kind}"
        );
    }
    never_starts(
        &run(
            &task(json!({"parameters": {"p": {"type": "Float"}}}), ECHO),
            "p=1",
        ),
        "Float",
    );
}

#[test]
fn parameters_get_defaults_and_are_checked() {
    let declared = json!({"need": {"type": "String"}, "flag": {"type": "Boolean", "default": true}, "may": {}});
    let project = task(json!({"parameters": declared}), ECHO)
        .file("p.json", r#"{"need": "5", "flag": null}"#);
    let rows = [
        ("need=a", json!({"need": "a", "flag": true})),
        (
            "need=a flag=false _other=1",
            json!({"need": "a", "flag": false}),
        ),
        ("--params @p.json", json!({"need": "5", "flag": true})),
        (
            r#"--params '{"need": "a", "may": "[1]"}'"#,
            json!({"need": "a", "flag": true, "may": "[1]"}),
        ),
    ];
    for (words, mut expected) in rows {
        expected["_task"] = json!("demo::t");
        assert_eq!(run(&project, words).answer(), expected, "{words}");
    }
    for (words, text) in [
        ("", "'need'"),
        ("need=a flog=1", "did you mean 'flag'"),
        ("--params '{\"need\": 5}'", "String"),
    ] {
        never_starts(&run(&project, words), text);
    }
    never_starts(&run(&task(json!({"parameters": {}}), ECHO), "a=1"), "'a'");
    assert_eq!(run(&task(json!({}), ECHO), "a=1").answer()["a"], 1);
}

#[test]
fn the_input_method_picks_stdin_the_environment_or_both() {
    let script =
        "#!/bin/sh\nprintf '%s|' \"$(cat)\" \"$PT_s\" \"$PT_list\" \"$PT_none\" \"$PT__task\"";
    let (stdin, env) = (
        r#"{"s":"a 'b","list":[1,{"k":"v"}],"none":null,"_task":"demo::t"}"#,
        r#"a 'b|[1,{"k":"v"}]|null|demo::t"#,
    );
    let rows = [
        (json!("stdin"), stdin, "|||"),
        (json!("environment"), "", env),
        (json!("both"), stdin, env),
        (json!(null), stdin, env),
    ];
    for (method, stdin, env) in rows {
        let run = run(
            &task(json!({"input_method": method}), script),
            r#""s=a 'b" 'list=[1, {"k": "v"}]' none=null"#,
        );
        assert_eq!(
            run.answer()["_output"],
            format!("{stdin}|{env}|"),
            "{method}"
        );
    }
}

#[test]
fn the_first_implementation_that_suits_each_target_runs() {
    let listed = json!([
        {"name": "gpu.sh", "requirements": ["gpu", "cuda"]},
        {"name": "t.sh", "requirements": ["shell", "gpu"], "input_method": "environment"},
    ]);
    let inventory = "
config: {transport: local}
targets: [{name: both, features: [cuda, gpu]}, {name: one, features: [gpu]}, {name: none}]";
    let project = task(
        json!({"implementations": listed}),
        "#!/bin/sh\ncat; printf plain",
    )
    .file("tasks/gpu.sh", "#!/bin/sh\nprintf cuda")
    .file("inventory.yaml", inventory);
    let items = json!([
        {"value": {"_output": "cuda"}}, {"value": {"_output": "plain"}},
        {"object": null, "status": "failure", "value": {"_error": {"kind": "bolt/no-implementation"}}},
    ]);
    project
        .json("task run demo::t -t all")
        .exits(1)
        .includes(json!({"items": items}));
}

#[test]
fn extra_files_lie_under_installdir() {
    let metadata = json!({"files": ["m/lib/"], "implementations": [{"name": "t.sh", "files": ["demo/files/a"]}]});
    let project = task(
        metadata,
        "#!/bin/sh\ncd \"$PT__installdir\" && find . -type f | LC_ALL=C sort",
    )
    .file("files/a", "")
    .file("files/unlisted", "")
    .file("modules/m/lib/x/y", "");
    assert_eq!(
        run(&project, "").answer()["_output"],
        "./demo/files/a\n./demo/tasks/t.sh\n./m/lib/x/y\n"
    );
}

#[test]
fn a_task_that_cannot_be_loaded_runs_nowhere() {
    let rows = [
        (json!({"files": ["demo/files/absent"]}), "does not exist"),
        (json!({"files": ["demo/data/a"]}), "MODULE/files"),
        (json!({"files": ["demo/files/../tasks/t.sh"]}), "'..'"),
        (json!({"files": ["demo/tasks"]}), "end in /"),
        (
            json!({"implementations": [{"name": "absent.sh"}]}),
            "absent.sh",
        ),
        (json!({"input_method": "pigeon"}), "pigeon"),
        (json!({"parameters": {"Bad": {}}}), "'Bad'"),
    ];
    for (metadata, text) in rows {
        never_starts(&run(&task(metadata, ECHO), ""), text);
    }
    never_starts(
        &run(&task(json!({}), ECHO).file("tasks/t.py", ""), ""),
        "implementations",
    );
    never_starts(
        &run(&task(json!({}), ECHO).file("tasks/t.json", "{"), ""),
        "t.json",
    );
}

#[test]
fn noop_reaches_only_a_task_that_supports_it() {
    let project = task(json!({"supports_noop": true}), ECHO);
    assert_eq!(
        run(&project, "--noop").answer(),
        json!({"_noop": true, "_task": "demo::t"})
    );
    assert_eq!(run(&project, "").answer(), json!({"_task": "demo::t"}));
    never_starts(&run(&task(json!({}), ECHO), "--noop"), "noop");
}

#[test]
fn stdout_and_the_exit_code_make_the_result() {
    let failed = json!({"kind": "puppetlabs.tasks/task-error", "issue_code": "TASK_ERROR", "details": {"exit_code": 2}});
    let invalid = |original| json!({"_error": {"kind": "bolt/invalid-task-error", "details": {"original_error": original}}});
    let rows = [
        (r#"echo ' {"a": 1} '; echo noise >&2"#, json!({"a": 1})),
        ("true", json!({"_output": ""})),
        ("echo '[1]'", json!({"_output": "[1]\n"})),
        ("echo '{} {}'", json!({"_output": "{} {}\n"})),
        (
            r#"echo '{"_sensitive": {"pin": 1}}'"#,
            json!({"_sensitive": "Sensitive [value redacted]"}),
        ),
        (
            r#"echo '{"a": 1}'; echo noise >&2; exit 2"#,
            json!({"a": 1, "_error": failed}),
        ),
        (
            r#"echo '{"_error": null}'; exit 2"#,
            json!({"_error": failed}),
        ),
        (
            r"printf '\377'",
            json!({"_error": {"kind": "puppetlabs.tasks/task-error"}}),
        ),
        (
            r#"echo '{"_error": {"msg": "m"}}'"#,
            json!({"_error": {"msg": "m", "kind": "bolt/error", "details": {}}}),
        ),
        (
            r#"echo '{"_error": {"msg": "m", "kind": "my/own"}}'; exit 2"#,
            json!({"_error": {"kind": "my/own"}}),
        ),
        (r#"echo '{"_error": "text"}'"#, invalid(json!("text"))),
        (
            r#"echo '{"_error": {"kind": "k"}}'"#,
            invalid(json!({"kind": "k"})),
        ),
        (r#"echo '{"_error": null}'"#, invalid(json!(null))),
    ];
    for (script, expected) in rows {
        let run = run(&task(json!({}), &format!("#!/bin/sh\n{script}")), "");
        run.exits(expected.get("_error").is_some().into())
            .includes(json!({"items": [{"value": expected}]}));
        assert_eq!(
            run.stdout.contains("noise"),
            script.contains("noise >&2; exit")
        );
    }
    run(&task(json!({}), "#!/bin/sh\necho why >&2; exit 2"), "")
        .fails_with("stderr contained:\\nwhy");
}

#[test]
fn a_sensitive_parameter_reaches_the_task_but_no_log_or_error() {
    let metadata = json!({"parameters": {"pin": {"type": "String[6]", "sensitive": true}}});
    let project = task(
        metadata,
        "#!/bin/sh\necho \"$PT_pin\" > got; echo \"bad $PT_pin\" >&2; exit 1",
    );
    run(&project, "pin=hunter2 --log-level trace")
        .fails_with("bad")
        .never_says("hunter2");
    assert_eq!(project.read("got"), "hunter2\n");
    never_starts(run(&project, "pin=short").never_says("short"), "'pin'");
}

#[test]
fn a_remote_task_runs_on_the_proxy_and_only_for_remote_targets() {
    let inventory = "
targets:
  - {name: n1, uri: 'https://me:p%40ss@switch:8443', config: {transport: remote, remote: {run-on: proxy, site: a}}}
  - {name: proxy, config: {transport: local}}";
    let project = task(json!({"remote": true}), ECHO)
        .file("inventory.yaml", inventory)
        .file("tasks/plain.sh", ECHO);
    let described = json!({
        "name": "n1", "uri": "https://me:p%40ss@switch:8443", "protocol": "https", "host": "switch", "port": 8443,
        "user": "me", "password": "p@ss", "run-on": "proxy", "site": "a",
    });
    let ran = run(&project, "");
    assert_eq!(
        ran.includes(json!({"items": [{"target": "n1"}]})).answer()["_target"],
        described
    );
    for words in ["demo::t -t proxy", "demo::plain -t n1"] {
        assert_eq!(
            project.json(&format!("task run {words}")).answer()["_error"]["kind"],
            "bolt/no-implementation"
        );
    }
}

#[test]
fn a_task_can_take_hiera_data_as_shell_assignments() {
    let extension =
        json!({"data": {"servers": "ntp::servers", "opts": "ntp::opts"}, "shell_input": true});
    let script = "#!/bin/sh\neval \"$(cat)\"\nprintf '%s|' \"$PT_servers_count\" \"$PT_servers_1\" \"$PT_opts_mode\"";
    let project = task(json!({"extensions": {"keelbolt": extension}}), script).file(
        "hiera/common.yaml",
        "ntp::servers: [a, \"$(it's)\"]\nntp::opts: {mode: slew}",
    );
    assert_eq!(run(&project, "").answer()["_output"], "2|$(it's)|slew|");
    assert_eq!(run(&project, "servers=[]").answer()["_output"], "0||slew|");
}
