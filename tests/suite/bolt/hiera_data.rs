//! What data files may hold: dotted keys, interpolation, and YAML as Ruby reads it.

use super::{MISSING, finds, levels};

#[test]
fn a_dotted_key_descends_after_the_merge() {
    let upper =
        "a: {list: [x, {y: 1}], 80: int, '81': text, b.c: dotted, none: ~, word: w}\nvm.swap: 10";
    let project = levels(&[upper, "a: {low: 1}"]);
    let rows = [
        ("a.list.1.y", "1"),
        ("A", MISSING),
        ("a.low", MISSING),
        ("a.low --merge deep", "1"),
        (r#"'a."b.c"'"#, r#""dotted""#),
        (r#""'vm.swap'""#, "10"),
        ("vm.swap", MISSING),
        ("a.80", r#""int""#),
        ("a.81", MISSING),
        (r#"'a."81"'"#, r#""text""#),
        ("a.list.2", MISSING),
        ("a.list.-1", MISSING),
        ("a.none", "null"),
        ("a.none.x", MISSING),
        ("a.word.x", "error: String"),
        ("a.list.x", "error: Array"),
        ("a..b", "error: not a valid key"),
    ];
    for (words, expected) in rows {
        finds(&project, words, expected);
    }
}

#[test]
fn strings_are_interpolated() {
    let rows = [
        (
            "%{facts.os.family} %{osfamily} %{::osfamily} %{ ::os.family }",
            r#""Debian Debian Debian Debian""#,
        ),
        (
            "%{facts.roles.1} %{cores} %{virtual} %{environment}",
            r#""web 4 true production""#,
        ),
        (
            "%{trusted.certname} %{trusted.hostname} %{trusted.domain}",
            r#""web1.example.com web1 example.com""#,
        ),
        ("<%{unset}%{facts.os.unset}%{none}%{}%{fqdn}>", r#""<>""#),
        ("%{unclosed", r#""%{unclosed""#),
        (
            "%{scope('role')} %{hiera('port')} %{lookup('map.a')}<%{lookup('unset')}>",
            r#""web 80 1<>""#,
        ),
        ("%{lookup('port')}%{lookup('port')}", r#""8080""#),
        ("%{alias('port')}", "80"),
        ("%{alias('merged')}", "[1,2]"),
        ("%{alias('unset')}", r#""""#),
        ("%{alias('nothing')}", "null"),
        ("%{literal('%')}{role} %%{}{role}", r#""%{role} %{role}""#),
        ("%{alias('keyed')}", r#"{"web":["4"]}"#),
        ("%{role.x}", "error: String"),
        ("%{facts['os']}", "error: not a valid key"),
        ("%{lookup( 'port' )}", "error: not a valid key"),
        ("%{upcase('a')}", "error: upcase"),
        ("x%{alias('port')}", "error: whole string"),
        ("%{lookup('k')}", "error: refers to itself"),
        ("%{lookup('app.logs')}", "error: refers to itself"),
    ];
    let lower = r#"
k: lower
port: 80
map: {a: 1}
nothing: ~
merged: [2]
keyed: {"%{role}": ["%{cores}"]}
"%{role}": top
app: {root: /srv, logs: "%{lookup('app.root')}/logs"}
unused: "%{bogus('a')}"
lookup_options: {merged: {merge: unique}}"#;
    for (text, expected) in rows {
        finds(
            &levels(&[&format!("k: \"{text}\"\nmerged: [1]"), lower]),
            "k",
            expected,
        );
    }
    finds(&levels(&[lower]), "web", MISSING);
}

#[test]
fn inserted_text_is_never_interpolated_again() {
    let project = levels(&[
        "secret: hunter2\nfact: '%{sly}'\nagain: \"%{lookup('fact')}\"\nkeyed: {'%{sly}': 1}",
    ]);
    finds(&project, "fact", r#""%{lookup('secret')}""#);
    finds(&project, "again", r#""%{lookup('secret')}""#);
    finds(&project, "keyed", r#"{"%{lookup('secret')}":1}"#);
}

#[test]
fn files_are_read_as_ruby_reads_them() {
    let rows = [
        (
            "k: [yes, oN, tRuE, No, off, NuLL, ~]",
            "[true,true,true,false,false,null,null]",
        ),
        (
            "k: [0644, -0644, 00, 0x1F, 0b101, +12, 1_000]",
            "[420,-420,0,31,5,12,1000]",
        ),
        (
            "k: [1.10, 1., .5, 1.0e+3, 1_0.5]",
            "[1.1,1.0,0.5,1000.0,10.5]",
        ),
        (
            "k: [y, n, 089, 1.2.3, 0o644, 1e3, 1.0e3]",
            r#"["y","n","089","1.2.3","0o644","1e3","1.0e3"]"#,
        ),
        (
            "k: ['yes', \"1\", !!str 2, !!int '3', !!float 4]",
            r#"["yes","1","2",3,4.0]"#,
        ),
        (
            "k:\n- 8080:80\n- 2024-01-15\n- 22:22",
            r#"["8080:80","2024-01-15","22:22"]"#,
        ),
        ("k: |\r\n  1\r\n  2\r\n", r#""1\n2\n""#),
        ("k: {80: a, 0x10: b}", r#"{"80":"a","16":"b"}"#),
        ("k: {on: a}", "error: quotes"),
        (
            "a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2}\nk: {<<: [*b, {x: 9}], z: 3}",
            r#"{"x":1,"y":2,"z":3}"#,
        ),
        ("k: 1\nk: 2", "2"),
        ("\u{feff}---\na: 1\nk: 2\n---\nk: 3", "2"),
        ("", r#""lower""#),
        ("# nothing", r#""lower""#),
        ("[k]", "error: should hold a map"),
        ("k: %{role}", "error: line 1"),
        ("k: *nowhere", "error: line 1"),
    ];
    for (text, expected) in rows {
        finds(&levels(&[text, "k: lower"]), "k", expected);
    }
    finds(&levels(&["k: 1", "other: ["]), "k", "error: 1.yaml");
}
