//! The functions that only expressions have.

use serde_json::json;

use super::{assert_errors, assert_values, block, evaluate};
use crate::support::Project;

#[test]
fn iteration() {
    assert_values(
        r#"
        [map([a, b]) |$i, $x| { "$i$x" }, {a => 1}.map |$k, $v| { [$v, $k] }, {a => 1}.map |$pair| { $pair }] --> [["0a","1b"],[[1,"a"]],[["a",1]]]
        [3.map |$n| { $n }, 'ab'.map |$c| { $c }, Integer[2, 4].map |$n| { $n }] --> [[0,1,2],["a","b"],[2,3,4]]
        [[1, 2, 3].filter |$n| { $n != 2 }, [a, b].filter |$i, $x| { $i == 1 }, {a => 1, b => 2}.filter |$k, $v| { $v > 1 }] --> [[1,3],["b"],{"b":2}]
        [1, 2].each |$n| { 0 } --> [1,2]
        [[1, 2].reduce(10) |$a, $n| { $a + $n }, [].reduce |$a, $n| { 1 }, {a => 1}.reduce(0) |$a, $p| { $a + $p[1] }] --> [13,null,1]
        [1, 2, 3].reduce([0]) |$a, $n| { if $n == 2 { $a } else { ($a << [$n]) + {k => $n} } } --> [0,[1],["k",1],[3],["k",3]]
        [a, b, a, c].reduce({b => 0}) |$a, $n| { if $n == c { break() }; $a.merge({$n => $n}) } --> {"b":"b","a":"a"}
        [[1, 2].reduce([]) |$a, $n| { $a + $a.length }, [1, 2].reduce([]) |$a, $n| { $a + getvar('a').length }] --> [[0,1],[0,1]]
        [[1, 2].reduce([]) |$a, $n| { if $n == 2 { next([9]) }; $a + $n }, [1, 2].reduce([]) |$a, $n| { if $n == 1 { $a + $n } }] --> [[9],null]
        [1, 1.0, -0.0, {a => 1, b => 2}, 'A'] - [1, 0.0, {b => 2, a => 1}, 'a'] --> [1.0,"A"]
        [[1, 0].any |$n| { 1 / $n == 1 }, [].any |$n| { true }, [].all |$n| { false }, {a => 1}.all |$k, $v| { $v == 2 }] --> [true,false,true,false]
        [[1, 2, 3].partition |$n| { $n > 1 }, [a, bb, c].group_by |$s| { $s.length }] --> [[[2,3],[1]],{"1":["a","c"],"2":["bb"]}]
        [[a, b].index(b), 'éab'.index('b'), 'éab'.index(/a/), {k => 1}.index(1), {k => 1}.index |$v| { $v == 1 }, [1].index |$n| { false }] --> [1,2,1,"k","k",null]
        [[1, 2, 3].reverse_each, [1, 2, 3].step(2), [1, 2, 3].slice(2), [1, 2, 3].slice(2) |$a, $b| { 0 }] --> [[3,2,1],[1,3],[[1,2],[3]],[1,2,3]]
        [1.then |$n| { $n + 1 }, undef.then |$n| { 1 }, undef.lest || { 5 }, false.lest || { 5 }] --> [2,null,5,false]
        "#,
    );
}

#[test]
fn collections() {
    assert_values(
        r#"
        ['é'.length, [1, 2].size(), length({a => 1}), [].empty, undef.empty, 'a'.empty, 0.empty] --> [1,2,1,true,true,false,false]
        [{b => 1, a => 2}.keys, {b => 1, a => 2}.values, {a => undef}.has_key(a), [a].member('A'), [a, a, undef].count] --> [["b","a"],[1,2],true,false,2]
        [[1, [a, undef], 2.5].join('-'), [a, b].join, [1, [2, [3]]].flatten, flatten(1, [2])] --> ["1-a--2.5","ab",[1,2,3],[1,2]]
        [[b, 'C', a].sort, [10, 9, 1.5].sort, 'cab'.sort, [1, 3, 2].sort |$a, $b| { compare($b, $a) }] --> [["C","a","b"],[1.5,9,10],"abc",[3,2,1]]
        [[a, 'A', a, 1, '1'].unique, 'aab'.unique, [a, 'A'].unique |$s| { $s.downcase }, [1, 2].reverse] --> [["a","A",1,"1"],"ab",["a"],[2,1]]
        $h = {a => [{'b.c' => 1}]}; [$h.dig(a, 0, 'b.c'), $h.dig(z, y), $h.get('a.0."b.c"'), $h.get('a.1', 9), getvar('h.a').length] --> [1,null,1,9,1]
        [concat([1], 1, [2]), union([1], [1, 2]), intersection([1, 2], [2]), difference([1, 2], [2])] --> [[1,1,2],[1,2],[2],[1]]
        [[1, 2].delete(1), {a => 1}.delete(a), 'aba'.delete(a), [1, undef].delete_undef_values, zip([1], [2]), pick(undef, '', 0)] --> [[2],{},"b",[1],[[1,2]],0]
        [merge({a => {b => 1}}, {a => {c => 2}}), stdlib::deep_merge({a => {b => 1}}, {a => {c => 2}})] --> [{"a":{"c":2}},{"a":{"b":1,"c":2}}]
        "#,
    );
}

#[test]
fn strings() {
    assert_values(
        r#"
        ['é'.upcase, ['A'].downcase, 'aB c'.capitalize, 'a_b'.camelcase] --> ["É",["a"],"Ab c","AB"]
        [" a \n".strip, ' a '.lstrip, ' a '.rstrip, "a\n\r\n".chomp, 'aé'.chop] --> ["a","a "," a","a\n","a"]
        [',a,,b,,'.split(','), 'a.b'.split('[.]'), 'a.b'.split('.'), 'ab'.split(''), 'a  b'.split(/\s+/), 'a-b'.split(/(-)/), ''.split(',')] --> [["","a","","b"],["a","b"],[],["a","b"],["a","b"],["a","-","b"],[]]
        ['ab'.match(/(a)(x)?/), 'ab'.match('z')] --> [["a","a",null],null]
        [regsubst('aAa', 'a', 'x'), regsubst('aAa', 'a', 'x', 'GI'), regsubst(['ab'], /(a)(b)/, '\2\1$1')] --> ["xAa","xxx",["ba$1"]]
        sprintf('%s|%5s|%-3s|%03d|%+d|%05d|%.2f|%#x|%o|%b|%.1e|%p|%.1s|%%', 'a', 'b', 'c', 7, 7, -7, 1.005e2, 255, 8, 5, 1234, 'q', 'xy') --> "a|    b|c  |007|+7|-0007|100.50|0xff|10|101|1.2e+03|'q'|x|%"
        [prefix([1], a), suffix([1], a), 'ab'.start_with(a), 'ab'.stdlib::end_with([a]), shellquote('a b', [c])] --> [["a1"],["1a"],true,false,"'a b' c"]
        [basename('/a/b.c', '.c'), dirname('/a/b'), dirname('b')] --> ["b","/a","."]
        [parsejson('{"a":1}'), parsejson('{', 0), parseyaml('a: no'), to_json([1]), to_json_pretty([1])] --> [{"a":1},0,{"a":false},"[1]","[\n  1\n]\n"]
        "#,
    );
}

#[test]
fn numbers_and_conversions() {
    assert_values(
        r#"
        [abs(-2), abs(-2.5), ceiling(1.2), floor(-1.2), round(2.5), min(3, 1), max([1, 2.5]), range(1, 5, 2)] --> [2,2.5,2,-2,3,1,2.5,[1,3,5]]
        [versioncmp('1.10', '1.9'), versioncmp('1.2', '1.2'), versioncmp('1.2', '1.2.1'), versioncmp('1-a', '1.a'), compare(a, 'A')] --> [1,0,-1,-1,0]
        [Integer('42'), Integer('-0x1f'), Integer('010'), Integer('010', 10), Integer(-3.9), Integer(true), Integer.new('1'), '2'.convert_to(Integer)] --> [42,-31,8,10,-3,1,1,2]
        [Float('1'), Float(2), Numeric('1.5'), Boolean('Yes'), Boolean(0), str2bool('1')] --> [1.0,2.0,1.5,true,false,true]
        [String(5), String(true), String(undef), String(1.5), String([a, 1.5, undef]), String({a => 1}), String(255, '%x')] --> ["5","true","","1.500000","['a', 1.5, undef]","{'a' => 1}","ff"]
        [Array({a => 1}), Array('x', true), Hash([[a, 1]]), Hash([a, 1]), 'a' =~ Regexp('^a'), Target.new('n1').name] --> [[["a",1]],["x"],{"a":1},{"a":1},true,"n1"]
        ["${type(1)}", assert_type(Integer, 1), assert_type(String, 1) |$wanted, $got| { "$wanted $got" }] --> ["Integer",1,"String Integer"]
        $s = Sensitive('hunter2'); ["$s", $s.unwrap, unwrap($s) |$plain| { $plain.length }, 1.unwrap] --> ["Sensitive [value redacted]","hunter2",7,1]
        $e = Error('m', 'a/b'); [$e =~ Error, $e =~ Error['a/b'], $e =~ Error['c'], $e.msg] --> [true,true,false,"m"]
        "#,
    );
    evaluate(Project::demo(), "warning 'look'")
        .gives(json!(null))
        .says("look");
    assert_errors(
        r#"
        Integer('abc') --> cannot be converted to Integer
        Integer('1.5') --> cannot be converted
        Integer[1, 5]('9') --> cannot be converted
        [1, 'a'].sort --> cannot be compared
        5.length --> should be an array
        {a => 'text'}.dig(a, b) --> to dig into
        assert_type(String, 1) --> expects String
        'a'.split('(') --> not a regular expression
        "#,
    );
}

#[test]
fn no_function_or_operator_panics_on_odd_arguments() {
    let page = include_str!("../../../docs/functions.md")
        .split_once("## Only in YAML and .pp plans")
        .unwrap()
        .1;
    let signatures = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once('`'));
    let call = |(signature, _): (&str, &str)| {
        let block = if signature.ends_with("block)") {
            " |$x| { $x }"
        } else {
            ""
        };
        format!("{}(*$given){block}", signature.split_once('(').unwrap().0)
    };
    let operators = ["+", "-", "*", "/", "%", "<<", ">>", "<", "==", "=~", "in"];
    let calls = signatures
        .map(call)
        .filter(|call| !call.starts_with("warning") && !call.starts_with("err"));
    let mut codes: Vec<String> = calls
        .chain(operators.map(|it| format!("$given[0] {it} $given[-1]")))
        .collect();
    codes.push("$given[0][*$given[1, 2]]".into());
    let plan = |code: &str| {
        format!(
            "parameters: {{given: {{}}}}\nsteps:\n- eval: {}",
            block(code)
        )
    };
    let files = codes.iter().enumerate();
    let project = files.fold(Project::demo(), |it, (at, code)| {
        it.file(&format!("plans/f{at}.yaml"), plan(code))
    });
    let all = format!(
        "$odd = [undef, 0, -1, -9223372036854775807 - 1, 1e300, '', 'é%', [], [[1], 2], {{a => 1}}, /x*/, Integer]
        $lists = $odd.reduce([]) |$all, $a| {{ $all + [[$a]] + $odd.map |$b| {{ [$a, $b] }} + $odd.map |$b| {{ [$a, $b, $b] }} }}
        without_default_logging() || {{
          {}.map |$n| {{ $lists.filter |$given| {{ run_plan(\"demo::f$n\", {{given => $given, _catch_errors => true}}) =~ Error }}.length }}
        }}",
        codes.len()
    );
    let failures = evaluate(project, &all).exits(0).document();
    assert!(codes.len() > 80 && failures.as_array().unwrap().iter().any(|count| count != 0));
}
