//! Rhai plans, and each trap of the language that the engine closes.

use serde_json::json;

use crate::support::{Project, Run};

fn with_plan(body: &str) -> Project {
    Project::demo().file("plans/p.rhai", format!("fn plan(params) {{\n{body}\n}}\n"))
}

fn run(body: &str) -> Run {
    with_plan(body).json("run plan demo::p")
}

#[test]
fn parameters_are_typed_defaulted_and_shown() {
    let plan = "//! summary: Echo.
//! parameters:
//!   targets: { type: TargetSpec }
//!   count: { type: 'Integer[1]', default: 2 }
//!   note: { type: 'Optional[String]' }
fn plan(params) { params }";
    let project = Project::demo().file("plans/init.rhai", plan);
    project
        .json("run plan demo -t n1 -t n2")
        .gives(json!({"targets": "n1,n2", "count": 2, "note": null}));
    project
        .json("plan run demo -t n1 note=5")
        .includes(json!({"note": "5"}));
    project
        .run("run plan demo count=0 cuont=1")
        .fails_with("expects Integer[1]")
        .says("did you mean 'count'")
        .says("'targets'");
    project
        .json("plan show demo")
        .includes(json!({"summary": "Echo.", "parameters": {"count": {"default_value": 2}}}));
}

#[test]
fn results_have_bolts_members() {
    let body = r#"let set = run_command("echo hi", "all");
        let names = []; for result in set { names.push(result.target.name); }
        [set.ok, set.count, names, set[1]["stdout"], set.find("n1").value.exit_code, type_of(set), set.first.target,
         set.filter_set(|result| result.target.name == "n2").names]"#;
    run(body).gives(json!([
        true,
        2,
        ["n1", "n2"],
        "hi\n",
        0,
        "ResultSet",
        "n1",
        ["n2"]
    ]));
}

#[test]
fn misspelt_names_are_all_reported_with_their_lines_before_any_step() {
    let project = with_plan(
        r#"run_command("touch ran", "n1");
        if false { run_tsak("facts", "n1"); }
        [1].map(|n| run_task("servise", "n1"));
        [].push(out::mesage("x"));
        run_task("facts", "n1", #{ extra: 1 });
        get_targets();
        run_plan("demo::inner");"#,
    )
    .file("plans/inner.rhai", "fn plan() {\n  \"a\".trimed()\n}");
    let run = project.run("run plan demo::p");
    run.fails_with("did you mean 'run_task'")
        .says("plans/p.rhai:3")
        .says("no task is named 'servise'")
        .says("plans/p.rhai:4");
    run.says("did you mean 'out::message'")
        .says("no parameter named 'extra'")
        .says("get_targets(spec)")
        .says("plans/inner.rhai:2");
    assert!(!project.path("ran").exists());
}

#[test]
fn a_misspelt_variable_key_or_header_is_an_error() {
    run("let count = 1; if false { cuont }")
        .fails_with("cuont")
        .includes(json!({"details": {"line": 2}}));
    run("#{ a: 1 }.b").fails_with("no key 'b'");
    run(r#"#{ a: 1 }.get("b") ?? 2"#).gives(json!(2));
    Project::demo()
        .file("plans/p.rhai", "//! paramters: {}\nfn plan() {}")
        .run("run plan demo::p")
        .fails_with("did you mean 'parameters'");
}

#[test]
fn parallel_blocks_run_at_once_and_keep_their_order() {
    // Each waits for the other's file, so neither could finish if they ran in turn.
    let body = r#"parallelize([["a", "b"], ["b", "a"]], |pair| {
        run_command(`touch ${pair[0]}; until [ -e ${pair[1]} ]; do sleep 0.01; done`, "n1", #{ _timeout: 60 });
        parallelize([1, 2], |n| pair[0] + n)
    })"#;
    run(body).gives(json!([["a1", "a2"], ["b1", "b2"]]));
}

#[test]
fn a_slow_method_on_a_capture_is_no_data_race() {
    let plan = "fn slow() { sleep(0.2); this.n }\nfn plan() { let config = #{ n: 7 }; parallelize([1, 2, 3], |x| config.slow() + x) }";
    Project::demo()
        .file("plans/p.rhai", plan)
        .json("run plan demo::p")
        .gives(json!([8, 9, 10]));
}

#[test]
fn a_change_to_a_capture_is_an_error_not_a_silent_loss() {
    run("let all = []; parallelize([1], |x| all.push(x)); all").fails_with("return a value");
    run("let sum = 0; parallelize([1], |x| { sum += x; }); sum").fails_with("return a value");
    run("let seen = #{ a: 0 }; parallelize([1], |x| { seen.a = x; }); seen")
        .fails_with("return a value");
    run("let ts = [1]; ts.map(|t| ts.len())").fails_with("call it as a function");
    run("let ts = [1]; ts.parallelize(|t| ts.len())").fails_with("parallelize(items");
    run("let f = 0; f = || f; parallelize([1], |x| f)").fails_with("captures itself");
}

#[test]
fn all_parallel_blocks_finish_before_a_failure_is_raised() {
    let run = run(
        r#"parallelize([0, 1], |n| if n == 0 { fail_plan("no") } else { sleep(0.1); "late" })"#,
    );
    run.exits(1).includes(json!({"kind": "bolt/parallel-failure", "details": {"failed_indices": [0], "results": [{"msg": "no"}, "late"]}}));
}

#[test]
fn background_blocks_copy_loop_variables_and_are_joined() {
    run("let jobs = []; for i in 0..3 { jobs.push(background(|| i)); } wait(jobs)")
        .gives(json!([0, 1, 2]));
    let project = with_plan(r#"background(|| { sleep(0.2); run_command("touch late", "n1") }); 1"#);
    project.json("run plan demo::p").gives(json!(1));
    assert!(project.path("late").exists());
    run("wait(background(|| { loop {} }), 0.05, #{ _catch_errors: true })[0].kind")
        .gives(json!("bolt/future-timeout-error"));
}

#[test]
fn wait_sleeps_until_the_block_ends() {
    // The command's parent is a shell that keelbolt started, so the test tells it keelbolt's own id.
    let body = r#"wait(background(|| sleep(1.5)));
        run_command("cat /proc/$(cat pid)/task/*/status", "n1").first.value.stdout"#;
    let project = with_plan(body);
    let run = crate::support::beside(
        &project,
        "sh",
        &[
            "-c",
            "echo $$ >pid; exec keelbolt run plan demo::p --format json",
        ],
    );
    let status = run.exits(0).document();
    let counts = status
        .as_str()
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    let most_wakings = counts
        .map(|count| count.trim().parse::<u32>().unwrap())
        .max()
        .unwrap();
    assert!(most_wakings < 250, "a thread woke {most_wakings} times");
}

#[test]
fn errors_keep_their_kind_and_details() {
    let body = r#"try { fail_plan("m", "a/b", #{ n: 1 }) } catch (e) { return [e.kind, e.msg, e.details.n]; }"#;
    run(body).gives(json!(["a/b", "m", 1]));
    run(r#"catch_errors(|| run_command("false", "n1")).details.result_set.names"#)
        .gives(json!(["n1"]));
    run(r#"catch_errors(["other"], || fail_plan("m"))"#)
        .exits(1)
        .includes(json!({"kind": "bolt/plan-failure", "details": {"line": 2}}));
    run("catch_errors(|| 1 / 0)")
        .exits(1)
        .includes(json!({"kind": "keelbolt/plan-error"}));
    run(r#"ensure(|| fail_plan("first"), || print("cleaned"))"#)
        .fails_with("first")
        .says("cleaned");
}

#[test]
fn a_failed_step_names_the_host_the_cause_and_the_line() {
    let run = with_plan(r#"run_command("echo broken >&2; exit 3", "n2")"#).run("run plan demo::p");
    run.fails_with("n2: The command failed with exit code 3")
        .says("  broken")
        .says("plans/p.rhai:2");
}

#[test]
fn exit_eval_and_stray_imports_are_refused() {
    run("exit(0)").fails_with("cannot call exit");
    run(r#"Fn("exit").call()"#).fails_with("cannot call exit");
    run(r#"eval("1")"#)
        .exits(1)
        .includes(json!({"kind": "bolt/invalid-plan"}));
    with_plan(r#"import "../x" as x;"#)
        .file("x.rhai", "")
        .run("run plan demo::p")
        .fails_with("no '../x' to import");
}

#[test]
fn libraries_are_imported_checked_and_left_out_of_the_list() {
    let library = "fn twice(block) { parallelize([1, 2], |n| block.call(n)) }\nfn broken() {\n fail_plan(\"inside\") }";
    let plan = |call: &str| {
        format!(
            "import \"demo::util\" as util;\nconst TEN = 10;\nfn plan() {{ let ten = global::TEN; {call} }}"
        )
    };
    let project = |call: &str| {
        Project::demo()
            .file("plans/util.rhai", library)
            .file("plans/p.rhai", plan(call))
    };
    project("util::twice(|n| n * ten)")
        .json("run plan demo::p")
        .gives(json!([10, 20]));
    project("util::twise(1)")
        .run("run plan demo::p")
        .fails_with("did you mean 'twice'");
    project("util::broken()")
        .run("run plan demo::p")
        .fails_with("plans/util.rhai:3")
        .says("called from plans/p.rhai:3");
    project("1")
        .run("plan show")
        .says("demo::p")
        .never_says("util");
}

#[test]
fn endless_recursion_is_an_error_not_a_crash() {
    run("plan(params)").exits(1);
    run(r#"run_plan("demo::p")"#).fails_with("nested more than");
    run("catch_errors(|| plan(params))").exits(1);
    with_plan(r#"import "demo::loops" as l;"#)
        .file("plans/loops.rhai", r#"import "demo::loops" as l;"#)
        .run("run plan demo::p")
        .exits(1);
}

#[test]
fn reserved_words_that_runbooks_need_are_free() {
    run(r#"let package = #{ default: 1, module: 2 }; log::debug("x"); package.default + package.module"#)
        .gives(json!(3));
}

#[test]
fn objects_and_secrets_convert_to_json() {
    let body = r#"let secret = sensitive("hunter2"); [#{ t: get_target("n1"), s: secret }.to_json(), `${secret}`, secret.unwrap.len()]"#;
    run(body).gives(json!([
        r#"{"s":"Sensitive [value redacted]","t":"n1"}"#,
        "Sensitive [value redacted]",
        7
    ]));
    run("|| 1")
        .exits(1)
        .includes(json!({"kind": "bolt/invalid-plan-result"}));
}

#[test]
fn text_helpers_return_values() {
    let body = r#"[" a ".trimmed(), "aba".replaced("a", "c"), sorted([10, 9]), join(["x", 1], "-"), batches([1, 2, 3], 2), shell_quote("a b")]"#;
    run(body).gives(json!(["a", "cbc", [9, 10], "x-1", [[1, 2], [3]], "'a b'"]));
}

#[test]
fn lookups_and_templates_differ_by_target() {
    let body = r#"get_targets("all").map(|t| template("demo/motd.hbs", #{ word: lookup(t, "word"), n: lookup("n", #{ target: t, default: 0 }) }))"#;
    let project = with_plan(body)
        .file("hiera/common.yaml", "word: <b>")
        .file("hiera/nodes/n2.yaml", "word: it's\nn: 2")
        .file(
            "templates/motd.hbs",
            "{{word}} {{n}} {{shell_quote word}}\r\n",
        );
    project
        .json("run plan demo::p")
        .gives(json!(["<b> 0 '<b>'\n", "it's 2 'it'\\''s'\n"]));
    run(r#"inline_template("{{missing}}", #{})"#).fails_with("missing");
}

#[test]
fn noop_previews_tasks_that_can_and_lists_the_steps_that_it_skips() {
    let body = r#"run_command("touch command", "n1");
        run_task("demo::plain", "n1");
        file::write("local", "x");
        ctrl::do_until(|| run_command("true", "n1").first["stdout"] == "never");
        [run_task("demo::careful", "n1").first["noop"], run_command("echo looked", "n1", #{ _read_only: true }).first["stdout"]]"#;
    let project = with_plan(body)
        .file("tasks/plain.sh", "touch task")
        .file("tasks/careful.sh", r#"echo "{\"noop\": $PT__noop}""#)
        .file("tasks/careful.json", r#"{"supports_noop": true}"#);
    let run = project.json("run plan demo::p --noop");
    run.gives(json!([true, "looked\n"]))
        .says("Skipped (no-op): command touch command on n1")
        .says("Skipped (no-op): task demo::plain");
    assert!(
        ["command", "task", "local"]
            .iter()
            .all(|name| !project.path(name).exists())
    );
}

#[test]
fn detailed_exit_codes_follow_what_tasks_report() {
    let project = |changed: bool| {
        with_plan(r#"run_task("demo::t", "n1");"#)
            .file("tasks/t.sh", format!("echo '{{\"changed\": {changed}}}'"))
    };
    project(false)
        .run("run plan demo::p --detailed-exitcodes")
        .exits(0);
    project(true)
        .run("run plan demo::p --detailed-exitcodes")
        .exits(2);
    project(true).run("run plan demo::p").exits(0);
}

#[test]
fn a_task_can_ask_for_each_targets_data() {
    let metadata = r#"{"parameters": {"port": {"type": "Integer"}}, "extensions": {"keelbolt": {"data": {"port": "app::port"}}}}"#;
    let project = Project::demo()
        .file("tasks/t.json", metadata)
        .file("tasks/t.sh", "cat")
        .file("hiera/common.yaml", "app::port: 80\napp::other: 1")
        .file("hiera/nodes/n2.yaml", "app::port: 81");
    let run = project.json("run task demo::t -t all");
    run.includes(json!({"items": [{"value": {"port": 80}}, {"value": {"port": 81}}]}))
        .never_says("other");
    project
        .json("run task demo::t -t n2 port=1")
        .includes(json!({"items": [{"value": {"port": 1}}]}));
}

#[test]
fn confirm_needs_yes_without_a_terminal() {
    let project = with_plan(r#"confirm("Erase?")"#);
    project.run("run plan demo::p").fails_with("--yes");
    project.run("run plan demo::p --yes").exits(0);
}

#[test]
fn an_interrupt_stops_loops_in_every_thread_past_any_catch() {
    let project = with_plan(
        r#"run_command("true", "n1"); parallelize([1, 2], |n| { print("looping"); loop { try { [1].map(|x| { loop {} }) } catch {} } })"#,
    );
    let mut child = project.command("run plan demo::p").spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap()));
    assert!(lines.any(|line| line.unwrap() == "looping"));
    assert!(
        std::process::Command::new("kill")
            .args(["-INT", &child.id().to_string()])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn the_header_is_read_whatever_ends_the_lines() {
    for end in ["\r\n", "\r"] {
        let plan = [
            "\u{feff}//! parameters:",
            "//!   n: { default: 2 }",
            "fn plan(params) { params.n }",
        ]
        .join(end);
        Project::demo()
            .file("plans/p.rhai", plan)
            .json("run plan demo::p")
            .gives(json!(2));
    }
}

#[test]
fn a_misspelt_option_is_a_mistake_even_under_a_yaml_plan() {
    let project =
        with_plan(r#"catch_errors(|| run_command("true", "n1", #{ _catch_error: true }))"#)
            .file("plans/outer.yaml", "steps: [plan: demo::p]");
    for plan in ["demo::p", "demo::outer"] {
        project
            .run(&format!("run plan {plan}"))
            .fails_with("did you mean '_catch_errors'");
    }
}

#[test]
fn a_secret_stays_hidden_in_a_result_and_when_it_is_quoted() {
    run(r#"run_command(sensitive("false hunter" + "22"), "n1")"#)
        .exits(1)
        .never_says("hunter22");
    let quoted = r#"let secret = sensitive("a'b\"ter" + "22");
        log::warn(#{ password: secret.unwrap });
        run_command("false " + shell_quote(secret), "n1")"#;
    with_plan(quoted)
        .run("run plan demo::p")
        .exits(1)
        .never_says("ter22");
}

#[test]
fn an_optional_secret_is_wrapped_like_any_other() {
    let plan = "//! parameters: { word: { type: 'Optional[Sensitive[String]]' } }\nfn plan(params) { [params.word] }";
    let project = Project::demo().file("plans/init.rhai", plan);
    project
        .json("run plan demo word=hunter22")
        .gives(json!(["Sensitive [value redacted]"]))
        .never_says("hunter22");
    project.json("run plan demo").gives(json!([null]));
}

#[test]
fn an_option_of_the_wrong_type_is_refused() {
    with_plan(r#"run_plan("demo::other", #{ _noop: "true" })"#)
        .file("plans/other.rhai", "fn plan(params) { 1 }")
        .run("run plan demo::p")
        .fails_with("_noop should be true or false");
    let rows = [
        (
            r#"run_command("true", "localhost", #{ _run_as: 1000 })"#,
            "_run_as should be a user's name",
        ),
        (
            r#"run_plan("demo::other", #{ _run_as: 1000 })"#,
            "_run_as should be a user's name",
        ),
        (
            r#"run_plan("demo::other", #{ _catch_errors: "yes" })"#,
            "_catch_errors should be true or false",
        ),
        (
            r#"wait(background(|| 1), #{ _catch_errors: "yes" })"#,
            "_catch_errors should be true or false",
        ),
    ];
    for (body, problem) in rows {
        with_plan(body)
            .file("plans/other.rhai", "fn plan(params) { 1 }")
            .run("run plan demo::p")
            .fails_with(problem);
    }
    run(r#"parallelize([1], #{ _concurrency: "few" }, |item| item)"#).fails_with("neither a count");
    run(r#"parallelize([1, 2], #{ _concurrency: "25%" }, |item| item)"#).gives(json!([1, 2]));
    run(r#"ctrl::do_until(#{ limit: "2" }, || true)"#).fails_with("limit should be an integer");
}

#[test]
fn the_warning_says_why_a_plan_takes_no_targets() {
    let plan = "//! parameters: { targets: { type: 'Optional[TargetSpec]' }, nodes: { type: 'Optional[TargetSpec]' } }\nfn plan(params) { 1 }";
    Project::demo()
        .file("plans/init.rhai", plan)
        .run("run plan demo -t localhost")
        .says("has both 'targets' and 'nodes'");
}
