//! The syntax and operators of expressions.

use serde_json::json;

use super::{assert_errors, assert_values, evaluate, run};
use crate::support::Project;

#[test]
fn the_style_of_a_string_decides_whether_it_is_evaluated() {
    let plan = r#"
parameters:
  n: {default: 2}
  conf: {default: {a: [x, "$n"]}}
steps: []
return:
  $n: [$n, {deep: $n + 1}]
  plain: a $n
  single: '$n'
  folded: >
    $n
  double: "$n ${n} ${$n + 1} ${conf['a'][0]} ${conf.keys.length} \"\\$n\" $(date) $ \t"
  typed: [yes, off, 010, "010", ~]
  default: $conf
  block: |
    $n = 5
    $n * 2
  after: $n
"#;
    run(plan).gives(json!({
        "$n": [2, {"deep": 3}], "plain": "a $n", "single": "$n", "folded": "$n\n",
        "double": "2 2 3 x 1 \"\\2\" $(date) $ \t", "typed": [true, false, 8, "010", null],
        "default": {"a": ["x", "$n"]}, "block": 10, "after": 2,
    }));
}

#[test]
fn literals_and_interpolation() {
    assert_values(
        r#"
        [1, 0x1F, 010, 1.5, 1e3, 2.5e-1, -3, true, undef, bare, a-b, m::n,] --> [1,31,8,1.5,1000.0,0.25,-3,true,null,"bare","a-b","m::n"]
        {'a' => 1, b => {c => []}, 3 => 4,} --> {"a":1,"b":{"c":[]},"3":4}
        'it\'s \\ \n $x' --> "it's \\ \\n $x"
        "\t\n\$x \"\\ \u00e9\u{1F600}\s\q" --> "\t\n$x \"\\ é😀 \\q"
        $x = 'a'; "$x-${x}b ${x.upcase} ${"<${x}>"} ${upcase($x)} ${1 + 1} $x[0]" --> "a-ab A <a> A 2 a[0]"
        "${[1, 'a', undef, 2.0]} ${{a => [b]}} ${undef}${true} ${1e20 + 0} ${/a/}" --> "[1, a, , 2.0] {a => [b]} true 1.0e+20 /a/"
        "${if true { 'y' } else { 'n' }}" --> "y"
        1 /* two */ + 2 # three --> 3
        [$a, $b] = [1, 2]; [$c] = {c => 3}; $d = $e = 4; [$a, $b, $c, $d, $e] --> [1,2,3,4,4]
        $a = [1, 2]; [0, *$a, max(*$a)] --> [0,1,2,2]
        $a = [5]; $a [0] --> [0]
        "#,
    );
    evaluate(
        Project::demo(),
        "$a = [1, 2]\n  .map |$x| { $x }\n  .length\n($a + 1)",
    )
    .gives(json!(3));
}

#[test]
fn indexing() {
    assert_values(
        r#"
        $a = [1, 2, 3]; [$a[0], $a[-1], $a[3], $a[-4]] --> [1,3,null,null]
        $a = [1, 2, 3]; [$a[1, 2], $a[1, 9], $a[1, -1], $a[0, -2], $a[-2, 1], $a[5, 1], $a[-4, 2], $a[2, -3]] --> [[2,3],[2,3],[2,3],[1,2],[2],[],[1],[]]
        $h = {a => 1, b => 2}; [$h['a'], $h['A'], $h[a, z, b]] --> [1,null,[1,2]]
        ['héllo'[1], 'hello'[1, 3], 'hello'[-2, -1], 'a'[5]] --> ["é","ell","lo",""]
        "#,
    );
}

#[test]
fn arithmetic_and_joining() {
    assert_values(
        r#"
        [1 + 2 * 3, (1 + 2) * 3, 10 - 2 - 3, 7 / 2, -7 / 2, 7 / -2, -7 % 3, 7 % -3, 7.0 / 2, 1 + 0.5] --> [7,9,5,3,-4,-4,2,-2,3.5,1.5]
        $x = 8; [$x / 2 / 2, $x-1, 1 << 4, -17 >> 2, '2' + 3] --> [2,7,16,-5,5]
        [[1] + [2], [1] + 2, [1] << [2], [1, 2, 1] - 1, ['a', 'A'] - ['a']] --> [[1,2],[1,2],[1,[2]],[2],["A"]]
        [{a => 1, b => {c => 1}} + {b => {d => 2}}, {a => 1, b => 2} - 'a'] --> [{"a":1,"b":{"d":2}},{"b":2}]
        "#,
    );
}

#[test]
fn comparison_and_truth() {
    assert_values(
        r#"
        ['a' == 'A', ['a'] == ['A'], {k => 'a'} == {k => 'A'}, 1 == 1.0, 1 != '1', undef != '', 'a' < 'B', 2 <= 2, 3 > 2.5, 2 >= 2] --> [true,true,true,true,true,true,true,true,true,true]
        [{k => 1} == {'K' => 1}, 'b' < 'A', 'a' != 'A'] --> [false,false,false]
        ['ELL' in 'hello', 'A' in ['a'], 'K' in {k => 1}, /^h/ in ['x', 'hi'], Integer in ['a', 1], 3 in [1], 'a' in undef] --> [true,true,true,true,true,false,false]
        [!0, !'', ![], !undef, !false, 0 and '', undef or false, true or false and false] --> [false,false,false,true,true,true,false,true]
        [false and $nowhere, true or 1 / 0] --> [false,true]
        ['abc' =~ /B/, 'abc' =~ /(?i)B/, 'a/b' =~ /a\/b/, 'abc' =~ '^a', 'abc' !~ /z/] --> [false,true,true,true,true]
        $n = 3; [5 =~ Integer[1, 9], 5 =~ Integer[1, $n], 5 =~ Float, [a] =~ Array[String], undef !~ NotUndef] --> [true,false,false,true,true]
        "#,
    );
}

#[test]
fn conditionals_yield_values() {
    assert_values(
        r#"
        [1, 2, 3].map |$n| { if $n == 1 { 'one' } elsif $n == 2 { 'two' } else { 'many' } } --> ["one","two","many"]
        [if false { 1 }, unless false { 1 }, unless true { 1 } else { 2 }] --> [null,1,2]
        if true { $inside = 1 }; $inside --> 1
        ['A', 'b1', 7, true].map |$x| { $x ? { default => 'other', 'a' => 'letter', /b(\d)/ => $1, Integer => 'number' } } --> ["letter","1","number","other"]
        3 > 2 ? { true => 'yes', false => 'no' } --> "yes"
        [b, [1, 2], z].map |$x| { case $x { 'a', 'b': { 1 } [1, default]: { 2 } } } --> [1,2,null]
        [if 'v1.2' =~ /(\d)\.(\d)/ { "$0 ${2}" }, $1] --> ["1.2 2",null]
        "#,
    );
}

#[test]
fn lambdas_see_outer_variables_and_can_jump() {
    assert_values(
        r#"
        $x = 1; $y = 10; [[5].map |$x| { $z = $x + $y; $z }, $x, defined('$z'), defined('$y')] --> [[15],1,false,true]
        with(1) |Integer $a, $b = 2| { $a + $b } --> 3
        [1, 2, 3, 4].map |$n| { if $n == 2 { next(0) }; if $n == 4 { break() }; $n } --> [1,0,3]
        [1, 2, 3].reduce |$sum, $n| { if $n == 3 { break() }; $sum + $n } --> 3
        parallelize([1]) |$n| { return $n + 1; 0 } --> [2]
        "#,
    );
    run("steps:\n- eval: |\n    [1].each |$n| { return('early') }\nreturn: late")
        .gives(json!("early"));
}

#[test]
fn a_faulty_expression_is_an_evaluation_error() {
    assert_errors(
        r#"
        $nope --> no variable is named $nope
        [1].map |$x| { $y } --> no variable is named $y
        "echo $HOME" --> single quotes
        $x = 1; $x = 2 --> is set already
        1 / 0 --> division by zero
        1.0 / 0 --> division by zero
        9223372036854775807 + 1 --> 64 bits
        1 << 4000000000 --> 64 bits
        1e308 * 10 --> 64 bits
        'a' + 'b' --> interpolation
        1 < 'a' --> cannot be compared
        undef['a'] --> cannot be indexed
        [1]['a'] --> cannot be indexed
        1 =~ /1/ --> only a string
        1 ? { 2 => 3 } --> no option
        'a'.names --> has no member 'names'
        [1].map |$a, $b, $c| { 1 } --> takes 3 values
        [1].map |String $a| { 1 } --> expects String
        Strnig --> no type is named
        break() --> inside a lambda
        fail 'on purpose' --> on purpose
        1 + --> syntax error
        @(END) --> no line ends the heredoc
        "#,
    );
}

#[test]
fn an_error_names_its_line_in_the_file() {
    let line = |plan: &str| run(plan).exits(1).document()["details"]["line"].clone();
    assert_eq!(line("steps:\n- eval: |\n    $a = 0\n\n    1 / $a\n"), 5);
    assert_eq!(line("steps:\n- eval: |\n\n\n    1 / 0\n"), 5);
    assert_eq!(line("steps:\n- eval: |\n    1 / 0\n"), 3);
    assert_eq!(line("steps:\n- eval: 1\n- message: \"a\\n${1 / 0}\"\n"), 3);
    assert_eq!(line("steps:\r\n- eval: |\r\n    1\r\n    [1,,]\r\n"), 4);
}

#[test]
fn nesting_and_size_are_bounded() {
    let nests = [
        "(",
        "[",
        "!",
        "- ",
        "\"${",
        "if true {",
        "$a = ",
        "with() || {",
        "1 + ",
        "1 ? {1 => ",
    ];
    for code in nests
        .map(|nest| nest.repeat(20_000))
        .into_iter()
        .chain([format!("[]{}", ".sort".repeat(20_000))])
    {
        let project = Project::demo().file(
            "plans/q.yaml",
            format!("steps:\n- eval: {}", super::block(&code)),
        );
        project
            .json("plan show demo::q")
            .fails_with("more than 200 deep");
    }
    assert_errors(
        r#"
        200.reduce([]) |$all, $n| { [$all] } --> nested more than 128
        40.reduce('x') |$text, $n| { "${text}${text}" } --> larger than 256 MiB
        $s = sprintf('%10000d', 1); 40000.reduce([]) |$all, $n| { $all << $s } --> larger than 256 MiB
        range(1, 9223372036854775807) --> at most 1000000
        Integer.each |$n| { $n } --> at most 1000000
        sprintf('%999999999d', 1) --> wider than
        "#,
    );
    run("steps:\n- plan: demo::p").fails_with("nested more than 48");
}
