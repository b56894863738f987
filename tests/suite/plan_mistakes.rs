//! A plan that is wrong, or that never ends, gets a quick answer in plain words.

use serde_json::json;

use crate::support::{Project, Run, beside};

fn rhai(body: &str) -> Project {
    let header = "//! parameters:\n//!   targets: { type: TargetSpec }\n";
    Project::demo().file(
        "plans/init.rhai",
        format!("{header}fn f(n) {{ f(n + 1) }}\nfn plan(params) {{\n{body}\n}}"),
    )
}

fn yaml(code: &str) -> Project {
    Project::demo().file(
        "plans/init.yaml",
        format!("steps:\n- name: it\n  eval: |\n    {code}\nreturn: $it"),
    )
}

/// With 4 GiB of address space.
fn run(project: &Project, flags: &str) -> Run {
    let line = format!(
        "exec timeout 100 prlimit --as=4294967296 keelbolt run plan demo -t n1,n2 --set port=80 {flags}"
    );
    beside(project, "sh", &["-c", &line])
}

#[test]
fn values_that_grow_without_end_are_refused() {
    let growing = [
        r#"let s = "x"; loop { s += s; }"#,
        r#"let m = #{ s: "x" }; loop { m.s += m.s; }"#,
        "let a = [1]; loop { a += a; }",
        "let a = [1]; loop { a = [a, a]; }",
        "let a = []; a.pad(10_000_000_000, 1)",
        r#"let s = ""; s.pad(10_000_000_000, 'x')"#,
        r#"let s = ""; s.pad(100_000, 'x'); s.replace("x", s + "")"#,
        r#"let s = ""; s.pad(100_000, 'x'); replaced(s, "x", s)"#,
        "blob(10_000_000_000)",
    ];
    for body in growing {
        run(&rhai(body), "").fails_with("limit of 256 MiB");
    }
    run(
        &yaml("$s = sprintf('%10000d', 1) range(1, 1000000).join($s)"),
        "",
    )
    .fails_with("limit of 256 MiB");
}

#[test]
fn partials_may_recurse_but_not_without_end() {
    let fill = |template: &str, data: &str| {
        run(
            &rhai(&format!("inline_template(`{template}`, {data})")),
            "--format json",
        )
    };
    let endless = r#"{{#*inline "a"}}{{> b}}{{/inline}}{{#*inline "b"}}{{> a}}{{/inline}}{{> a}}"#;
    fill(endless, "#{}").fails_with("partials are nested more than 32 deep");
    let doubling: String = (0..30)
        .map(|n| {
            format!(
                "{{{{#*inline \"p{n}\"}}}}{{{{> p{0}}}}}{{{{> p{0}}}}}{{{{/inline}}}}",
                n + 1
            )
        })
        .collect();
    fill(
        &(doubling + r#"{{#*inline "p30"}}{{/inline}}{{> p0}}"#),
        "#{}",
    )
    .fails_with("100000 times");
    let tree = "{{#*inline \"node\"}}\n{{name}}\n{{#each kids}}\n  {{> node}}\n{{/each}}\n{{/inline}}\n{{> node}}";
    fill(tree, r#"#{ name: "a", kids: [#{ name: "b", kids: [] }] }"#).gives(json!("a\n  b\n"));
}

#[test]
fn many_parallel_blocks_fit_a_limited_address_space() {
    let body = "let a = []; a.pad(300, 1); parallelize(a, #{ _concurrency: 300 }, |n| { parallelize([1, 2, 3], |m| sleep(0.01)) }).len()";
    run(&rhai(body), "--format json").gives(json!(300));
}

#[test]
fn what_a_newcomer_writes_does_what_was_meant() {
    let meant = [
        (
            "let names = []; for t in params.targets { names.push(t.name) } names",
            json!(["n1", "n2"]),
        ),
        (
            r#"let letters = []; for letter in "ab" { letters.push(letter) } letters"#,
            json!(["a", "b"]),
        ),
        (r#"lookup("n1", "port")"#, json!(80)),
        ("noop()", json!(false)),
    ];
    for (body, value) in meant {
        run(&rhai(body), "--format json").gives(value);
    }
    run(&rhai("noop()"), "--format json --noop").gives(json!(true));
    let braceless =
        yaml("run_command('false', 'n1', '_catch_errors' => true, '_timeout' => 60).ok");
    run(&braceless, "--format json").gives(json!(false));
    let made = yaml(
        "$t = Target.new('name' => 'x', 'vars' => {'a' => 1}); [$t.vars, run_command('true', 'x').ok]",
    );
    run(&made, "--format json").gives(json!([{"a": 1}, true]));
}

#[test]
fn a_slip_is_explained_at_its_line() {
    let slips = [
        (
            r#"template("a.epp", #{})"#,
            "a.epp, a template in Puppet's or Ruby's syntax, is not supported",
        ),
        (
            r#"get_target("n1").facts.os.family"#,
            r#"run_plan("facts", targets)"#,
        ),
        (
            r#"inline_template("{{prot}}", #{ port: 1 })"#,
            "the data has no 'prot'",
        ),
        (
            "run_command('true', params.targets)",
            "strings take double quotes",
        ),
        (
            r#"run_command("true", "n1").map(|it| it.ok)"#,
            ".results.map",
        ),
        (
            "let hosts = [1]; hosts.map(|it| hosts.len())",
            "'hosts' is used inside a closure",
        ),
        (
            r#"lookup(get_target("n1"), "prot")"#,
            "n1: no value was found for the key 'prot'",
        ),
        (
            r#"lookup(get_target("n1"), "prot")"#,
            "did you mean 'port'?",
        ),
        (r#"lookup("n9", "port")"#, "'n9' is no target"),
        ("f(0)", "more than 64 deep"),
    ];
    for (body, why) in slips {
        run(&rhai(body).file("a.epp", "<%= $port %>"), "")
            .fails_with(why)
            .says("plans/init.rhai:5");
    }
}
