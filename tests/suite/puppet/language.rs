use serde_json::json;

use super::with_plan;
use crate::support::Project;

#[test]
fn statements_and_literals_give_puppets_values() {
    let rows = [
        ("1 + 1", json!(null)),
        ("[1, 2, 3].each |$n| { if $n == 2 { return $n } }", json!(2)),
        ("return { first => 1 }", json!({"first": 1})),
        (
            "[$a, [$b, $c]] = [1, [2, 3]]; return [$c, *{ k => $a }, x => $b]",
            json!([3, ["k", 1], {"x": 2}]),
        ),
        (
            "$h = { 1 => one, '1' => text }; return [$h[1], $h['1'], $h.keys[0] + 1]",
            json!(["one", "text", 2]),
        ),
        (
            "return with(1, 2, 3) |$first, Integer *$rest| { $rest }",
            json!([2, 3]),
        ),
        (
            "$x = 'v'\nreturn [@(\"A\"/L), @(B)]\n  ${x} \\\n  on\n  |- A\n  $x\n  B",
            json!(["v on", "  $x\n"]),
        ),
        (
            "return [Integer[1, 5] < Numeric, [{ a => 1 }] =~ Array[Struct[a => Integer]], '/etc' =~ Stdlib::ABSOLUTEpath]",
            json!([true, true, true]),
        ),
        (
            "return strftime(Timestamp('2020-02-28') + Timespan({ days => 2 }), '%F')",
            json!("2020-03-01"),
        ),
        (
            "return [SemVer('1.10.0') > SemVer('1.9.0'), '2.0.0' =~ SemVerRange('1.x')]",
            json!([true, false]),
        ),
        (
            "return inline_epp('<% $l.each |$i| { -%>\n<%= $i %>,<% } %>', l => [1, 2])",
            json!("1,2,"),
        ),
        (
            "return parsehocon('a { b: 1 }\na.c = [x]')",
            json!({"a": {"b": 1, "c": ["x"]}}),
        ),
        (
            "return ResultSet([Result(get_target('n1'), { _error => { kind => k, msg => m } })]).error_set.names",
            json!(["n1"]),
        ),
        (
            "return [type([1]) <= Array[Integer], type({ a => [''] }) <= Hash[String, Array[Integer]], 'a' =~ Enum['A', true], /a/ =~ Scalar]",
            json!([true, false, true, true]),
        ),
        (
            "return [Integer(-1.7, 10, true), String([1, a], '%s'), call(upcase, a), [1, 2].delete_at(-1), bool2num(true)]",
            json!([1, "[1, 'a']", "A", [1], 1]),
        ),
        ("return md5(a)", json!("0cc175b9c0f1b6a831c399e269772661")),
    ];
    for (body, expected) in rows {
        assert_eq!(
            with_plan(body).json("run plan demo").exits(0).document(),
            expected,
            "{body}"
        );
    }
}

#[test]
fn a_mistake_names_its_file_and_line_and_cannot_be_caught() {
    let rows = [
        ("$a = 1\n$a == 2\nreturn $a", "has no effect", 3),
        ("\nfile { '/a': }", "apply block", 3),
        ("return { 'a' => 1 }", "needs parentheses", 2),
        ("$t = @(END)\ntext", "no line ends the heredoc", 2),
        ("catch_errors() || {\nfail('stop') }", "stop", 3),
        ("\n\nreturn 1 =~ No::Such", "no type is named No::Such", 4),
    ];
    for (body, text, line) in rows {
        let run = with_plan(body).json("run plan demo");
        run.fails_with(text).includes(
            json!({"kind": "bolt/pal-error", "details": {"file": "plans/init.pp", "line": line}}),
        );
    }
}

#[test]
fn an_unknown_function_fails_only_when_it_is_reached_and_check_finds_it() {
    let project = with_plan("if false { demo::in_ruby() }\nif false { nosuch() }\nreturn done")
        .file("lib/puppet/functions/demo/in_ruby.rb", "");
    project.json("run plan demo").gives(json!("done"));
    project
        .run("check")
        .exits(1)
        .says("plans/init.pp:2: demo::in_ruby, a function in Ruby")
        .says("plans/init.pp:3: no function is named 'nosuch'");
}

#[test]
fn endless_recursion_is_an_error() {
    let project = with_plan("return demo::again()").file(
        "functions/again.pp",
        "function demo::again() { demo::again() }",
    );
    project.run("run plan demo").fails_with("nested more than");
    let project = with_plan("return 1 =~ Demo::Loop")
        .file("types/loop.pp", "type Demo::Loop = Optional[Demo::Loop]");
    project
        .run("run plan demo")
        .fails_with("is defined as itself");
}

#[test]
fn each_kind_of_plan_calls_the_others_and_shares_a_modules_aliases() {
    let project = Project::demo()
        .file("types/port.pp", "# A port.\ntype Demo::Port = Integer[1, 65535]\n")
        .file("functions/next.pp", "function demo::next(Demo::Port $port) >> Demo::Port { $port + 1 }")
        .file("plans/init.rhai", "//! parameters: { port: { type: 'Demo::Port' } }\nfn plan(params) { run_plan(\"demo::pp\", params) }")
        .file("plans/pp.pp", "\u{feff}plan demo::pp(Demo::Port $port, $other = demo::next($port)) {\r\n  return run_plan('demo::yaml', port => $other)\r\n}\r\n")
        .file("plans/yaml.yaml", "parameters: { port: { type: 'Demo::Port' } }\nsteps: []\nreturn: $port.demo::next\n")
        .file("tasks/listen.json", r#"{"parameters": {"port": {"type": "Demo::Port"}}}"#)
        .file("tasks/listen.sh", "#!/bin/sh\necho $PT_port");
    project.json("run plan demo port=80").gives(json!(82));
    project
        .run("run plan demo port=0")
        .fails_with("expects Demo::Port");
    project
        .run("run task demo::listen port=70000 -t n1")
        .fails_with("expects Demo::Port");
}

#[test]
fn plan_show_has_the_comment_and_the_defaults_as_code() {
    let text = "# @summary Deploys.\n# @param ports Where\n#   it listens.\nplan demo(Array $ports = [80,  443], Optional[String] $tag) {}";
    let project = Project::demo().file("plans/init.pp", text);
    project
        .run("plan show demo")
        .says("Deploys.")
        .says("it listens.")
        .says("Default: [80,  443]")
        .says("[ports=VALUE] tag=VALUE");
}

#[test]
fn a_preview_skips_commands_and_a_test_stubs_them_and_needs_no_puppet() {
    let project = with_plan("run_command('touch made', 'n1')\nreturn apply('n1', _description => site) { include ntp }.ok").file(
        "tests/plans/demo.yaml",
        "- name: it applies\n  plan: demo\n  stubs: [{command: 'touch *'}, {apply: site}]\n  expect:\n    calls: [{command: touch made}, {apply: site, targets: [n1]}]\n    result: true\n",
    );
    project.run("plan test").exits(0);
    with_plan("run_command('touch made', 'n1')")
        .run("run plan demo --noop")
        .exits(0)
        .says("touch made");
    assert!(!project.path("made").exists());
}
