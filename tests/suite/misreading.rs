//! Data is read as it was meant, or the reason why not is named.

use serde_json::json;

use crate::support::{Project, beside};

fn with_levels(levels: &str) -> Project {
    Project::demo().file(
        "hiera.yaml",
        format!("version: 5\nhierarchy:\n{levels}\n- {{name: Common, path: common.yaml}}"),
    )
}

#[test]
fn a_repeated_key_or_a_second_document_is_an_error_with_its_line() {
    let cases = [
        (
            "inventory.yaml",
            "groups:\n- name: web\n  targets: [w1]\n  name: db\n",
            "line 4: the key 'name'",
        ),
        (
            "inventory.yaml",
            "targets: [w1]\r\n---\r\ntargets: [w2]\r\n",
            "line 2: a second document",
        ),
        (
            "bolt-project.yaml",
            "name: demo\nformat: json\nformat: human\n",
            "line 3: the key 'format'",
        ),
        (
            "hiera.yaml",
            "version: 5\nhierarchy: []\nhierarchy: []\n",
            "line 3: the key 'hierarchy'",
        ),
        (
            "plans/init.yaml",
            "steps:\n- command: touch ran\n  targets: n1\n  command: touch ran\n",
            "line 4: the key 'command'",
        ),
        (
            "plans/init.yaml",
            "steps: []\n\n---\nsteps: [\n",
            "line 3: a second document",
        ),
        (
            "plans/init.rhai",
            "//! parameters: {}\n//! parameters: {}\nfn plan() {}",
            "line 2: the key 'parameters'",
        ),
    ];
    for (file, text, why) in cases {
        let project = Project::demo()
            .file(
                "plans/init.yaml",
                "steps: [{eval: \"${lookup('a', undef, undef, 1)}\"}]",
            )
            .file(file, text);
        project.run("run plan demo").fails_with(why).says(file);
        let (line, what) = why.trim_start_matches("line ").split_once(": ").unwrap();
        // A project that cannot be loaded is not checked.
        let placed = if file == "bolt-project.yaml" {
            why.into()
        } else {
            format!("{file}:{line}: {what}")
        };
        project.run("check").fails_with(&placed);
        assert!(!project.path("ran").exists());
    }
    let harmless =
        "---\nvars: &a {x: 1}\nfacts: {<<: *a, x: 2}\ntargets: [w1]\n...\n---\n# nothing\n";
    Project::demo()
        .file("inventory.yaml", harmless)
        .run("check --strict")
        .exits(0);
}

#[test]
fn in_hiera_data_the_last_key_wins_and_check_reports_it() {
    let project = Project::demo().file(
        "hiera/common.yaml",
        "a: 1\nb: {c: 1,\n  c: 2}\na: 2\n---\nd: 1\n",
    );
    project.json("lookup a --node n1").gives(json!(2));
    let problems = [3, 4, 5].map(|line| json!({"file": "hiera/common.yaml", "line": line}));
    project
        .json("check")
        .exits(1)
        .includes(json!({"problems": problems}));
}

#[test]
fn an_unusable_hierarchy_or_data_file_never_falls_back_to_defaults() {
    let cases = [
        (
            "hiera.yaml",
            ":backends: [yaml]\n:hierarchy: [common]\n",
            "version: 5",
        ),
        ("hiera.yaml", "", "version: 5"),
        (
            "hiera/common.yaml",
            "kubernetes::service_cidr:10.0.0.0/24\n",
            "should hold a map",
        ),
        (
            "hiera/common.yaml",
            "- kubernetes::service_cidr: 10.0.0.0/24\n",
            "should hold a map",
        ),
        (
            "hiera/common.yaml",
            "kubernetes::service_cidr:\u{a0}10.0.0.0/24\n",
            "no-break space",
        ),
    ];
    for (file, text, why) in cases {
        let project = Project::demo().file(file, text);
        project
            .run("lookup kubernetes::service_cidr --node n1")
            .fails_with(why)
            .says(file);
        project.run("check").fails_with(why);
    }
}

#[test]
fn clientcert_and_the_common_facts_choose_files() {
    let project = with_levels("- {name: Node, paths: ['nodes/%{::clientcert}.yaml']}")
        .file("data/nodes/n1.yaml", "who: n1")
        .file("data/nodes/n2.yaml", "who: n2")
        .file(
            "data/common.yaml",
            "who: common\nfacts: '%{facts.timezone} %{::processorcount} %{facts.is_virtual}'",
        )
        .file("lie.yaml", "clientcert: n2");
    project
        .run("lookup who -t n1 --facts lie.yaml")
        .exits(0)
        .says("  n1\n");
    project.run("check --strict").exits(0);
    let project = project
        .executable("bin/systemd-detect-virt", "#!/bin/sh\necho oracle")
        .env("TZ", "XYZ5");
    let processors = beside(&project, "nproc", &[]).stdout;
    project
        .run("lookup facts -t n1")
        .exits(0)
        .says(&format!("XYZ {} true", processors.trim()));
    assert_eq!(
        project.json("run task facts -t n1").answer()["virtual"],
        "virtualbox"
    );
}

#[test]
fn an_interfaces_name_stays_whole_in_its_facts() {
    let project = Project::demo().executable(
        "bin/ip",
        "#!/bin/sh\necho '2: br-ex    inet 192.0.2.7/24 scope global br-ex'",
    );
    assert_eq!(
        project.json("run task facts -t n1").answer()["ipaddress_br-ex"],
        "192.0.2.7"
    );
}

#[test]
fn custom_facts_come_from_puppet_where_it_is_installed() {
    let answering = |words: &str, by: &str| {
        format!(
            "#!/bin/sh\ncase $* in '{words}'*) echo '{{\"by\": \"{by}\"}}' ;; *) exit 1 ;; esac"
        )
    };
    let project = Project::demo().executable("bin/facter", &answering("-p", "facter"));
    let project = project.executable("bin/puppet", &answering("facts show", "puppet"));
    assert_eq!(
        project.json("run task facts -t n1").answer()["by"],
        "puppet"
    );
    assert_eq!(
        project
            .executable("bin/puppet", "#!/bin/sh\nexit 1")
            .json("run task facts -t n1")
            .answer()["by"],
        "facter"
    );
}

#[test]
fn a_level_that_lacks_its_variable_is_named() {
    let project = with_levels("- {name: Role, path: 'roles/%{::role}.yaml'}")
        .file("data/common.yaml", "a: 1")
        .file("data/roles/db.yaml", "a: 2");
    project
        .run("lookup a -t n1 --explain")
        .exits(0)
        .says("skipped: no value for ::role");
    project
        .run("check --strict")
        .fails_with("the level 'Role' is skipped");
    project
        .file(
            "inventory.yaml",
            "targets: [{name: a, vars: {role: db}}, b]",
        )
        .run("check --strict")
        .exits(0);
    let custom = with_levels(
        "- {name: Site, path: '%{facts.site}.yaml'}\n- {name: OS, path: '%{facts.os.release.major}.yaml'}",
    );
    custom
        .run("check --strict")
        .exits(0)
        .says("lack the fact 'site'")
        .never_says("'OS'");
}

#[test]
fn a_lookup_without_the_host_says_which_facts_it_lacks() {
    let project = Project::demo()
        .file("hiera/common.yaml", "a: 1")
        .file("facts.yaml", "os: {name: A, family: B}");
    project
        .run("lookup a --node n1")
        .exits(0)
        .never_says("warning");
    let project = project.file("hiera/os/Debian.yaml", "a: 2");
    project
        .run("lookup a --node n1")
        .exits(0)
        .says("may depend on facts")
        .says("facts.os.family");
    project
        .run("lookup a --node n1 --facts facts.yaml")
        .exits(0)
        .never_says("warning");
}

#[test]
fn a_secret_inside_text_is_pasted_and_the_whole_is_sensitive() {
    let data = "lookup_options: {pw: {convert_to: Sensitive}}\npw: sesame\nurl: \"db://app:%{lookup('pw')}@db\"";
    let project = Project::demo().file("hiera/common.yaml", data);
    project
        .json("lookup url --node n1 --reveal")
        .gives(json!("db://app:sesame@db"));
    project
        .json("lookup url --node n1")
        .gives(json!("Sensitive [value redacted]"));
    let plan = project.file(
        "plans/init.rhai",
        r#"fn plan() { run_command(`echo ${lookup("pw")} >ran`, "n1") }"#,
    );
    plan.run("run plan demo")
        .fails_with("a secret was pasted into its text");
    assert!(!plan.path("ran").exists());
}

#[test]
fn numbers_reach_a_script_or_a_task_as_they_were_typed() {
    let project = Project::demo()
        .file("tasks/init.sh", "echo $PT_a $PT_b $PT_c")
        .file("s.sh", "echo $* $MODE");
    project
        .run("run task demo -t n1 a=1.30 b=12345678901234567890123 c=1e3")
        .says("  1.30 12345678901234567890123 1e3\n");
    let steps = "steps:\n- {name: s, script: s.sh, targets: n1, arguments: [1.30, 0644], env_vars: {MODE: 0644}}\n\
        - {name: t, task: demo, targets: n1, parameters: {a: 1.30, b: 0644}}\nreturn: [$s.first.value, $t.first.message]";
    let project = project.file("plans/init.yaml", steps);
    project
        .json("run plan demo")
        .exits(0)
        .includes(json!([{"stdout": "1.30 0644 0644\n"}, "1.30 0644\n"]));
    let typed = project.file(
        "tasks/init.json",
        r#"{"parameters": {"a": {"type": "Float"}, "b": {"type": "Integer"}}}"#,
    );
    typed
        .json("run plan demo")
        .exits(0)
        .includes(json!([{}, "1.3 420\n"]));
    let declared = "parameters: {a: {default: 1.30}, b: {type: Float, default: 1.30}}";
    let typed = typed.file(
        "plans/inner.rhai",
        format!("//! {declared}\nfn plan(it) {{ [it.a, it.b] }}"),
    );
    let outer = "steps: [{name: it, plan: 'demo::inner', parameters: {a: [0644], b: 2.50}}]\nreturn: [$a, $b, $it]";
    let typed = typed.file("plans/outer.yaml", format!("{declared}\n{outer}"));
    typed
        .json("run plan demo::inner")
        .gives(json!(["1.30", 1.3]));
    typed
        .json("run plan demo::outer")
        .gives(json!(["1.30", 1.3, [["0644"], 2.5]]));
    typed
        .json("lookup mode --node n1 --set mode=0644")
        .gives(json!("0644"));
}

#[test]
fn bytes_that_are_not_utf_8_are_named() {
    let utf16 = b"\xff\xfen\x001\x00";
    let project = Project::demo()
        .file("hosts.txt", utf16)
        .file("wide.sh", utf16)
        .file("hiera/common.yaml", b"a: 1\n# caf\xe9\n");
    project
        .run("inventory show -t @hosts.txt")
        .fails_with("hosts.txt: it is saved as UTF-16");
    project
        .run("run script wide.sh -t n1")
        .fails_with("wide.sh: it is saved as UTF-16");
    project
        .run("lookup a --node n1")
        .fails_with("common.yaml: line 2: a byte is not UTF-8");
    let project = project.file("latin.sh", b"#!/bin/sh\r\n# caf\xe9\r\necho hi >out\r\n");
    project.run("run script latin.sh -t n1").exits(0);
    assert_eq!(project.read("out"), "hi\n");
}

/// A project whose `keytab` holds four bytes that are not text, as OpenSSL encrypts them.
fn with_binary_secret() -> Project {
    let project = Project::demo().file("blob", [5, 2, 255, b'\n']);
    project.run("secret createkeys").exits(0);
    let seal = "openssl smime -encrypt -aes256 -binary -outform DER -in blob keys/public_key.pkcs7.pem | base64 -w0";
    let sealed = beside(&project, "sh", &["-c", seal]).stdout;
    project.file(
        "hiera/common.yaml",
        format!("port: 80\nkeytab: ENC[PKCS7,{sealed}]"),
    )
}

#[test]
fn a_binary_secret_keeps_its_bytes() {
    let plan = r#"fn plan(params) {
        write_file(lookup("keytab"), "whole", "n1");
        write_file(lookup("keytab").unwrap, "unwrapped", "n1");
    }"#;
    let project = with_binary_secret().file("plans/init.rhai", plan);
    project.run("run plan demo").exits(0);
    project
        .run("run plan demo --noop --detailed-exitcodes")
        .exits(0);
    let round_trip = "keelbolt secret encrypt - <blob | keelbolt secret decrypt - >back";
    beside(&project, "sh", &["-c", round_trip]).exits(0);
    for copy in ["whole", "unwrapped", "back"] {
        let bytes = std::fs::read(project.path(copy)).unwrap();
        assert_eq!(bytes, [5, 2, 255, b'\n'], "{copy}");
    }
    project
        .run("lookup keytab --node n1")
        .says("Sensitive [value redacted]");
    project
        .run("lookup keytab --node n1 --reveal")
        .says("BQL/Cg==");
    project.run("check --strict").exits(0);

    let data = project.read("hiera/common.yaml");
    let project = project.file("hiera/common.yaml", data.replace("ENC[", "a ENC["));
    project
        .run("lookup keytab --node n1")
        .fails_with("binary data, which is not UTF-8, where text is needed");
}

#[test]
fn a_secret_that_cannot_be_opened_stops_only_what_uses_it() {
    let project = with_binary_secret();
    std::fs::remove_file(project.path("keys/private_key.pkcs7.pem")).unwrap();
    project
        .json("config show -t n1")
        .gives(json!({"n1": {"keytab": "Sensitive [value redacted]", "port": 80}}));
    project
        .run("config show -t n1 --explain")
        .exits(0)
        .says("# hiera/common.yaml:2");
    project.run("config show -t n1 --reveal").exits(1);
    project.run("check").exits(0).says("not checked");
}

#[test]
fn an_unsupported_group_or_level_stops_only_what_uses_it() {
    let groups = "config: {transport: local}\ngroups:\n- {name: plain, targets: [{name: n1}]}\n- {name: db, targets: [{_plugin: puppetdb}]}";
    let project = with_levels(
        "- {name: Own, path: own.yaml}\n- {name: Vault, data_hash: vault, uris: ['https://vault.invalid']}",
    );
    let project = project
        .file("inventory.yaml", groups)
        .file("data/own.yaml", "a: 1")
        .file("data/common.yaml", "b: 1");
    project.run("run command true -t plain,n1").exits(0);
    for targets in ["db", "all", "'n*'"] {
        project
            .run(&format!("run command true -t {targets}"))
            .fails_with("group 'db': the puppetdb plugin is not supported");
    }
    project.json("lookup a --node n1").gives(json!(1));
    project
        .run("lookup b --node n1")
        .fails_with("level 'Vault': the backend 'vault' is not supported");
    project
        .run("check")
        .exits(0)
        .says("puppetdb plugin is not supported")
        .says("backend 'vault'");
    project
        .file("bolt-project.yaml", "log: {console: {level: notice}}")
        .run("task show")
        .fails_with("bolt-project.yaml: log.console");
}

#[test]
fn a_bad_log_level_names_the_file_that_set_it() {
    Project::demo()
        .file("bolt-project.yaml", "log: {console: {append: true}}")
        .file(
            "../home/.puppetlabs/etc/bolt/bolt-defaults.yaml",
            "log: {console: {level: notice}}",
        )
        .run("task show")
        .fails_with("bolt-defaults.yaml: log.console: no log level is named 'notice'");
}

#[test]
fn check_leaves_the_keys_of_a_puppet_module_alone() {
    let project = Project::demo().file(
        "hiera/common.yaml",
        "nfs::server_enabled: true\nmonitoring::contact: ops",
    );
    project
        .run("check")
        .fails_with("nfs::server_enabled is not a setting");
    let project = project
        .file("modules/nfs/manifests/init.pp", "")
        .file("modules/monitoring/manifests/init.pp", "");
    project.run("check --strict").exits(0);
    project
        .run("config show -t n1 --set kubernetes::other=1")
        .exits(0)
        .never_says("service_cidr");
    project
        .run("config show -t n1 --set kubernetes::cni_provider=flannel")
        .exits(0)
        .says("service_cidr");
}

#[test]
fn only_a_modules_own_init_plan_loses_that_name() {
    let project = Project::demo()
        .file("plans/db/init.yaml", "steps: []\nreturn: db")
        .file("plans/init.yaml", "steps: []\nreturn: top");
    project.json("run plan demo::db::init").gives(json!("db"));
    project.json("run plan demo::init").gives(json!("top"));
    project.run("check --strict").exits(0).says("2 plans");
}

#[test]
fn a_word_with_an_exclamation_mark_leaves_targets_out() {
    let inventory = "groups: [{name: web, targets: [w1, w2]}, {name: db, targets: [d1]}]";
    let project = Project::demo().file("inventory.yaml", inventory);
    for (targets, left) in [
        ("all,!w1", "w2 d1"),
        ("!w1 -t all", "w2 d1"),
        ("all,!web", "d1"),
        ("all,!w*", "d1"),
        ("web,!d1", "w1 w2"),
        ("db,other,!other", "d1"),
    ] {
        let shown = project.json(&format!("inventory show -t {targets}"));
        let left: Vec<&str> = left.split(' ').collect();
        assert_eq!(
            shown.document()["targets"],
            serde_json::json!(left),
            "{targets}"
        );
    }
    for (targets, error) in [
        ("all,!w9", "'!w9' names no target to leave out"),
        ("all,!", "'!' names no target to leave out"),
        ("!w1", "no target is left"),
        ("db,!d1", "no target is left"),
    ] {
        project
            .run(&format!("inventory show -t {targets}"))
            .fails_with(error);
    }
}
