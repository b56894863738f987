//! The functions and values that every plan has.

use serde_json::json;

use super::{assert_errors, assert_values, assert_values_in, evaluate, with_plan};
use crate::support::Project;

fn with_tasks() -> Project {
    Project::demo()
        .file("tasks/echo.sh", "cat")
        .file("tasks/text.sh", "printf hi")
        .file(
            "tasks/secret.sh",
            r#"echo '{"_sensitive": {"key": "hunter2"}}'"#,
        )
        .file(
            "tasks/picky.sh",
            r#"echo '{"_error": {"msg": "no", "kind": "a/b", "details": {"n": 1}}}'"#,
        )
}

#[test]
fn actions_take_a_description_and_options() {
    assert_values_in(
        with_tasks().file("files/s.sh", "#!/bin/sh\nprintf \"$1$A\""),
        r#"
        run_command('printf $A', n1, 'Words', {_env_vars => {'A' => 1}})[0]['stdout'] --> "1"
        run_script('demo/s.sh', n1, {arguments => [a], _env_vars => {'A' => b}})[0]['stdout'] --> "ab"
        run_task('demo::echo', n1, 'Words', {a => get_target(n2), _catch_errors => true})[0].value --> {"a":"n2","_task":"demo::echo"}
        run_task_with('demo::echo', all) |$t| { {me => $t.name} }.map |$r| { $r['me'] } --> ["n1","n2"]
        catch_errors() || { run_task_with('demo::picky', n1) |$t| { {} } }.details['action'] --> "run_task"
        write_file('text', 'written', n1); file::read('written') --> "text"
        upload_file('demo/s.sh', 'no/such/folder', n1, {_catch_errors => true}).ok --> false
        download_file('inventory.yaml', 'd', n1); dir::children('downloads/d/n1') --> ["inventory.yaml"]
        wait_until_available(n1).to_data --> [{"target":"n1","action":"wait_until_available","object":"wait until available","status":"success","value":{}}]
        without_default_logging() || { run_command('true', n1).ok } --> true
        "#,
    );
    assert_errors(
        r#"
        download_file('a', '../b', n1) --> relative path
        download_file('a', '/b', n1) --> relative path
        run_script('demo/absent', n1) --> no such file
        run_command(1, n1) --> should be a string
        "#,
    );
}

#[test]
fn waiting_for_a_target_that_never_answers_times_out() {
    let inventory = "targets: [{name: n1, config: {transport: local, local: {run-as: ada, run-as-command: ['false']}}}]";
    let code = "wait_until_available(n1, {wait_time => 0.1, retry_interval => 0.05, _catch_errors => true})[0].error.kind";
    evaluate(Project::demo().file("inventory.yaml", inventory), code)
        .gives(json!("puppetlabs.tasks/exception-error"));
}

#[test]
fn results_and_sets_have_bolts_members() {
    assert_values_in(
        with_tasks(),
        r#"
        $s = run_task('demo::text', 'n2,n1'); [$s.ok, $s.count, $s.empty, $s.names, $s.targets, $s.results.length, $s[0, 1].length] --> [true,2,false,["n2","n1"],["n2","n1"],2,2]
        $s = run_task('demo::text', all); [$s.first.target, $s[-1].target, $s[2], $s.find(n2).target, $s.find(n9), $s.map |$i, $r| { $i }] --> ["n1","n2",null,"n2",null,[0,1]]
        $s = run_task('demo::text', all); [$s.ok_set.count, $s.error_set.count, $s.filter_set |$r| { $r.target == get_target(n2) }.names] --> [2,0,["n2"]]
        $r = run_task('demo::text', n1)[0]; [$r.value, $r['x'], $r.ok, $r.status, $r.message, $r.error, $r.sensitive, $r.action] --> [{"_output":"hi"},null,true,"success","hi",null,null,"task"]
        run_task('demo::text', n1)[0].to_data --> {"target":"n1","action":"task","object":"demo::text","status":"success","value":{"_output":"hi"}}
        $e = run_task('demo::picky', n1, {_catch_errors => true})[0].error; [$e.kind, $e.msg, $e.message, $e.details, $e.issue_code] --> ["a/b","no","no",{"n":1},null]
        $s = run_task('demo::secret', n1)[0].sensitive; ["$s", $s.unwrap['key']] --> ["Sensitive [value redacted]","hunter2"]
        "#,
    );
}

#[test]
fn targets_have_bolts_members_and_keep_what_is_set() {
    let inventory = "
targets:
  - {name: a, alias: first, uri: 'ssh://ada:pw@host:2222', vars: {v: 1}, facts: {os: {name: x}}, features: [f]}
  - name: b
groups:
  - {name: g, vars: {from: group}, config: {ssh: {user: bob}}}";
    assert_values_in(
        Project::demo().file("inventory.yaml", inventory),
        r#"
        $t = get_target(first); [$t.name, $t.uri, $t.host, $t.port, $t.user, $t.password, $t.transport, $t.protocol, $t.target_alias] --> ["a","ssh://ada:pw@host:2222","host",2222,"ada","pw","ssh","ssh",["first"]]
        $t = get_target(a); [$t.vars, $t.facts, $t.features, $t.config, $t.transport_config['cleanup']] --> [{"v":1},{"os":{"name":"x"}},["f"],{},true]
        get_targets(['b', '*', [get_target(a)]]) --> ["b","a"]
        $t = get_target('ssh://u:secret@h'); [$t.safe_name, "$t"] --> ["ssh://u@h","ssh://u@h"]
        $t = get_target(a); get_target(a).set_var(w, 2).add_facts({os => {family => y}}); [vars($t), facts($t)] --> [{"v":1,"w":2},{"os":{"name":"x","family":"y"}}]
        get_target(a).set_feature(g).set_feature(f, false).features --> ["g"]
        add_to_group(b, g); [get_targets(g), get_target(b).vars, get_target(b).user] --> [["b"],{"from":"group"},"bob"]
        remove_from_group(b, g); [get_targets(g), get_target(b).vars] --> [[],{}]
        get_target(b).set_config([ssh, port], 23).port --> 23
        get_target(b).set_config(transport, local).transport --> "local"
        resolve_references({a => [1]}) --> {"a":[1]}
        catch_errors() || { get_target(all) }.kind --> "bolt.inventory/validation-error"
        catch_errors() || { add_to_group(a, absent) }.kind --> "bolt.inventory/validation-error"
        catch_errors() || { resolve_references({_plugin => absent}) }.kind --> "bolt/unknown-plugin"
        "#,
    );
}

#[test]
fn the_facts_plan_adds_facts_even_beside_puppets_own_module() {
    let project = Project::demo().file("modules/facts/plans/init.pp", "");
    assert_values_in(
        project,
        "[run_plan(facts, n1).ok, 'os' in get_target(n1).facts] --> [true,true]",
    );
}

#[test]
fn failures_are_raised_and_caught_by_kind() {
    assert_values_in(
        Project::demo().file("plans/bad.yaml", "steps:\n- eval: |\n    1 / 0"),
        r#"
        $e = catch_errors() || { fail_plan(m, 'a/b', {n => 1}, 'CODE') }; [$e.msg, $e.kind, $e.details, $e.issue_code] --> ["m","a/b",{"n":1},"CODE"]
        catch_errors(['bolt/plan-failure']) || { fail_plan(catch_errors() || { fail_plan(m) }) }.msg --> "m"
        catch_errors() || { catch_errors([other]) || { fail_plan(m) }; 'not reached' }.kind --> "bolt/plan-failure"
        catch_errors() || { 5 } --> 5
        catch_errors() || { run_task(absent, n1) }.kind --> "bolt/unknown-task"
        catch_errors() || { run_command('false', n1) }.details['result_set'].names --> ["n1"]
        run_plan('demo::bad', {_catch_errors => true}).kind --> "bolt/evaluation-error"
        "#,
    );
    let error = json!({"kind": "a/b", "msg": "m", "details": {"n": 1}});
    evaluate(Project::demo(), "fail_plan(m, 'a/b', {n => 1})")
        .exits(1)
        .includes(error.clone());
    evaluate(Project::demo(), "Error(m, 'a/b', {n => 1})").gives(error);
    assert_errors(
        r#"
        catch_errors() || { 1 / 0 } --> division by zero
        catch_errors() || { lookup(absent) } --> no value was found
        catch_errors() || { run_task(facts, n1, {a => 1}) } --> no parameter named
        fail_plan(m, {a => 1}) --> should be a string
        "#,
    );
}

#[test]
fn parallel_and_background_blocks() {
    assert_values(
        r#"
        parallelize([[a, b], [b, a]]) |$p| { run_command("touch ${p[0]}; until [ -e ${p[1]} ]; do sleep 0.01; done", n1, {_timeout => 60}); $p[0] } --> ["a","b"]
        $e = catch_errors() || { parallelize([0, 1]) |$n| { if $n == 1 { fail_plan(m) }; $n } }; [$e.kind, $e.details['failed_indices'], $e.details['results'][0], $e.details['results'][1].msg] --> ["bolt/parallel-failure",[1],0,"m"]
        $one = background() || { 1 }; background(two) || { 2 }; [wait($one), wait(), $one.state] --> [[1],[1,2],"done"]
        $f = background() || { fail_plan(m) }; [wait([$f], {_catch_errors => true})[0].msg, $f.state, catch_errors() || { wait($f) }.kind] --> ["m","error","bolt/parallel-failure"]
        $f = background(slow) || { ctrl::do_until({interval => 0.01}) || { false } }; $e = wait($f, 0.05, {_catch_errors => true})[0]; [$e.kind, $e.details] --> ["bolt/future-timeout-error",{"future":"slow"}]
        wait(background() || { wait() }, {_catch_errors => true})[0].kind --> "bolt/infinite-wait"
        ctrl::do_until({limit => 3}) || { run_command('echo >>count', n1); false } --> false
        ctrl::sleep(0); ctrl::do_until() || { file::read(count).length } --> 3
        "#,
    );
}

#[test]
fn the_terminal_the_environment_and_local_files() {
    assert_values_in(
        Project::demo().env("SET", "yes").file("files/a.txt", "A"),
        r#"
        [prompt(q, {'default' => d}), prompt(q, {'default' => d, sensitive => true}) =~ Sensitive, prompt::menu(q, [a, b], {'default' => b})] --> ["d",true,"b"]
        catch_errors() || { prompt(q) }.kind --> "bolt/no-tty-error"
        [system::env('SET'), system::env('UNSET')] --> ["yes",null]
        [file::read('demo/a.txt'), file::exists('demo/a.txt'), file::readable('demo/a.txt'), file::readable('demo/b')] --> ["A",true,true,false]
        file::write(made, text); $text = file::read(made); file::delete(made); [$text, file::exists(made)] --> ["text",false]
        [file::join('a/', '/b', c), dir::children('demo/files')] --> ["a/b/c",["a.txt"]]
        "#,
    );
    let levels = ["trace", "debug", "info", "warn", "error", "fatal"]
        .map(|level| format!("log::{level}('at {level}');"));
    evaluate(Project::demo(), &levels.concat())
        .gives(json!(null))
        .says("at warn")
        .says("at fatal")
        .never_says("at debug");
}

#[test]
fn lookup_uses_the_plan_hierarchy_and_sees_the_plans_variables() {
    let hiera = "version: 5
hierarchy: [{name: nodes, path: node.yaml}]
plan_hierarchy: [{name: stage, path: '%{stage}.yaml'}, {name: common, path: common.yaml}]";
    let project = || {
        Project::demo()
            .file("hiera.yaml", hiera)
            .file("data/node.yaml", "only_node: 1")
            .file("data/prod.yaml", "word: red\nlist: [a]\nmap: {a: {x: 1}}\nauto: [1]")
            .file("data/common.yaml", "word: blue\nlist: [b, a]\nmap: {a: {y: 2}, b: 3}\nauto: [2]\nsay: \"%{lookup('word')}!\"\nlookup_options: {auto: {merge: unique}}")
    };
    assert_values_in(
        project(),
        r#"
        [lookup(word), [prod].map |$stage| { lookup(say) }] --> ["blue",["red!"]]
        $stage = prod; [lookup(list, Array, unique), lookup(map, Hash, hash), lookup(map, undef, deep), lookup(auto), lookup('map.a.x')] --> [["a","b"],{"a":{"x":1},"b":3},{"a":{"x":1,"y":2},"b":3},[1,2],1]
        [lookup(only_node, undef, undef, 0), lookup(no, {default_value => undef}), lookup({name => word}), lookup(no) |$key| { $key }] --> [0,null,"blue","no"]
        "#,
    );
    evaluate(project(), "lookup(word, Integer)").fails_with("expects Integer");
    let plan = with_plan("steps:\n- {name: stage, eval: prod}\nreturn: |\n  lookup(word)");
    let plan = plan.file(
        "hiera.yaml",
        "version: 5\nhierarchy: [{name: s, path: '%{stage}.yaml'}]",
    );
    plan.file("data/prod.yaml", "word: red")
        .json("run plan demo::p")
        .gives(json!("red"));
}
