//! Hiera's merges, and the `lookup_options` that choose them.

use super::{MISSING, finds, levels};

/// Each row is the values of one key, uppermost first and parted by ` / `, and what they merge to.
#[track_caller]
fn merges(merge: &str, rows: &[(&str, &str)]) {
    for (values, expected) in rows {
        let texts: Vec<String> = values
            .split(" / ")
            .map(|value| format!("k: {value}"))
            .collect();
        let project = levels(&texts.iter().map(String::as_str).collect::<Vec<_>>());
        finds(&project, &format!("k --merge '{merge}'"), expected);
    }
}

#[test]
fn first_takes_the_uppermost_value_even_null() {
    merges(
        "first",
        &[
            ("{a: 1} / {b: 2}", r#"{"a":1}"#),
            ("~ / 1", "null"),
            (" / 1", "null"),
            ("false / 1", "false"),
        ],
    );
}

#[test]
fn unique_flattens_and_lists_the_upper_first() {
    let rows = [
        ("[b, a] / [a, c]", r#"["b","a","c"]"#),
        ("a / [[b, [a]], c]", r#"["a","b","c"]"#),
        ("a", r#"["a"]"#),
        ("[a, a]", r#"["a"]"#),
        ("[1, 1.0] / ['1', 1]", r#"[1,1.0,"1"]"#),
        ("[{a: 1, b: 2}] / [{b: 2, a: 1}]", r#"[{"a":1,"b":2}]"#),
        ("[a] / {b: 1}", "error: Hash"),
        ("[a] / ~", "error: Undef"),
    ];
    merges("unique", &rows);
}

#[test]
fn hash_merges_top_level_keys_only() {
    let rows = [
        (
            "{c: 1, a: {x: 1}} / {a: {y: 2}, b: 2}",
            r#"{"a":{"x":1},"b":2,"c":1}"#,
        ),
        ("{a: ~} / {a: 1}", r#"{"a":null}"#),
        ("[lone]", r#"["lone"]"#),
        ("~ / {a: 1}", "error: Undef"),
        ("{a: 1} / [b]", "error: Array"),
        ("{80: a} / {b: 1}", "error: strings"),
    ];
    merges("hash", &rows);
}

#[test]
fn deep_recurses_and_lists_the_lower_first() {
    let rows = [
        (
            "{c: 1, a: {x: 1}} / {a: {y: 2}, b: 2}",
            r#"{"a":{"y":2,"x":1},"b":2,"c":1}"#,
        ),
        ("[b, a] / [a, [c]]", r#"["a",["c"],"b"]"#),
        ("~ / {a: ~} / {a: 1}", r#"{"a":1}"#),
        ("{a: ~} / {b: 1}", r#"{"b":1,"a":null}"#),
        (
            "{a: [], b: {}} / {a: [1], b: {c: 1}}",
            r#"{"a":[1],"b":{"c":1}}"#,
        ),
        (
            "{a: false, b: x, c: [1]} / {a: true, b: [1], c: {d: 1}}",
            r#"{"a":false,"b":"x","c":[1]}"#,
        ),
        ("{up: [1, 1]} / {low: [1, 1]}", r#"{"low":[1,1],"up":[1]}"#),
        ("[1, 1]", "[1,1]"),
        ("[--a] / [a]", r#"["a","--a"]"#),
        ("[{a: 1}] / [{b: 2}]", r#"[{"b":2},{"a":1}]"#),
    ];
    merges("deep", &rows);
}

#[test]
fn deep_has_options() {
    let sorted = [
        ("[10, 2] / [1.5]", "[1.5,2,10]"),
        ("[a, Z] / ['10', '2']", r#"["10","2","Z","a"]"#),
        (
            "{up: [2, 1]} / {low: [2, 1]}",
            r#"{"low":[2,1],"up":[1,2]}"#,
        ),
        ("[2, 1]", "[2,1]"),
        ("[1] / [a]", "error: only numbers or only strings"),
    ];
    merges(
        r#"{"strategy": "deep", "sort_merged_arrays": true}"#,
        &sorted,
    );
    let paired = [
        (
            "[{a: 1}] / [{a: 2, b: 2}, {c: 3}]",
            r#"[{"a":1,"b":2},{"c":3}]"#,
        ),
        ("[{a: 1}, {c: 3}] / [{b: 2}]", r#"[{"b":2,"a":1},{"c":3}]"#),
        ("[{a: 1}, x] / [{b: 2}]", r#"[{"b":2},{"a":1},"x"]"#),
    ];
    merges(
        r#"{"strategy": "deep", "merge_hash_arrays": true}"#,
        &paired,
    );
    let knocked = [
        ("[--a, c] / [a, b]", r#"["b","c"]"#),
        ("['--', c] / [a, b]", r#"["c"]"#),
        (
            "{a: '--', --b: 1} / {a: 1, b: 2}",
            r#"{"a":"","b":2,"--b":1}"#,
        ),
        ("{new: [--a, b]} / {}", r#"{"new":["b"]}"#),
        ("[--a] / [b] / [a]", r#"["a","b"]"#),
        ("[--a]", r#"["--a"]"#),
        ("[--a] / ~ / [a, b]", r#"["b"]"#),
    ];
    merges(r#"{"strategy": "deep", "knockout_prefix": "--"}"#, &knocked);
}

#[test]
fn the_files_of_one_level_are_merged_first() {
    let config =
        "version: 5\nhierarchy: [{name: a, path: 0.yaml}, {name: b, paths: [1.yaml, 2.yaml]}]";
    let project = levels(&["k: [--a]", "k: [b]", "k: [a]"]).file("hiera.yaml", config);
    finds(
        &project,
        r#"k --merge '{"strategy": "deep", "knockout_prefix": "--"}'"#,
        r#"["b"]"#,
    );
}

#[test]
fn lookup_options_choose_the_merge() {
    let (first, unique, deep) = (r#"["up"]"#, r#"["up","low"]"#, r#"["low","up"]"#);
    let rows = [
        ("{}", "{key: {merge: unique}}", "key", unique),
        ("{}", "{key: {merge: {strategy: deep}}}", "key", deep),
        ("{}", "{key: {merge: unique}}", "key --merge first", first),
        ("{}", "{key: {merge: unique}}", "key.1", r#""low""#),
        ("{key: {}}", "{key: {merge: unique}}", "key", first),
        (
            "{'^k': {merge: deep}}",
            "{key: {merge: unique}}",
            "key",
            unique,
        ),
        (
            "{'^k': {merge: deep}}",
            "{'^.e': {merge: unique}, '^key$': {merge: first}}",
            "key",
            unique,
        ),
        ("{}", "{'k.*': {merge: unique}}", "key", first),
        ("{}", "{key: unique}", "key", first),
        ("{}", "{other: {merge: bogus}}", "key", first),
        ("{}", "{key: {merge: bogus}}", "key", "error: bogus"),
        (
            "{}",
            "{key: {merge: {strategy: unique, knockout_prefix: x}}}",
            "key",
            "error: only a deep merge",
        ),
        (
            "{}",
            "{key: {merge: {strategy: deep, knockout_prefix: ''}}}",
            "key",
            "error: empty",
        ),
        (
            "{}",
            "{key: {merge: {strategy: deep, sorted: true}}}",
            "key",
            "error: sorted",
        ),
        ("{}", "[key]", "key", "error: hash"),
        ("{}", "{key: {merge: unique}}", "lookup_options", MISSING),
    ];
    for (upper, lower, words, expected) in rows {
        let texts = [
            format!("key: [up]\nlookup_options: {upper}"),
            format!("key: [low]\nlookup_options: {lower}"),
        ];
        finds(&levels(&[&texts[0], &texts[1]]), words, expected);
    }
}

#[test]
fn convert_to_changes_the_final_value() {
    let rows = [
        ("'42'", "Integer", "k", "42"),
        ("x", "Integer", "k", "error: Integer"),
        ("42", "String", "k --merge first", r#""42""#),
        ("'yes'", "Boolean", "k", "true"),
        ("x", "[Array, true]", "k", r#"["x"]"#),
        (
            "{a: pin}",
            "Sensitive",
            "k.a",
            r#""Sensitive [value redacted]""#,
        ),
        ("{a: pin}", "Sensitive", "k.a --reveal", r#""pin""#),
        (
            "pin",
            "Sensitive",
            "aliased",
            r#""Sensitive [value redacted]""#,
        ),
        ("pin", "Sensitive", "aliased --reveal", r#""pin""#),
        ("pin", "Sensitive", "pasted --reveal", r#""is pin""#),
    ];
    for (value, kind, words, expected) in rows {
        let users = "aliased: \"%{alias('k')}\"\npasted: \"is %{lookup('k')}\"";
        finds(
            &levels(&[
                users,
                &format!("k: {value}\nlookup_options: {{k: {{convert_to: {kind}}}}}"),
            ]),
            words,
            expected,
        );
    }
}
