//! Mistakes in resources are found, with their lines, before any host is touched.

use serde_json::json;

use super::{local, with_plan};

#[test]
fn each_mistake_names_its_cause() {
    let rows = [
        (json!({"fiel": "/a", "content": "x"}), "did you mean 'file'"),
        (json!({"fiel": "/a", "group": "x"}), "did you mean 'file'"),
        (
            json!({"type": "class", "title": "a"}),
            "no type of resource is named 'class'",
        ),
        (
            json!({"file": "/a", "contnet": "x"}),
            "did you mean 'content'",
        ),
        (json!({"file": "a"}), "absolute path"),
        (json!({"file": "/a/../b"}), "without '..'"),
        (json!({"file": "/a", "mode": 644}), "in quotes"),
        (json!({"file": "/a", "mode": "0999"}), "should be such as"),
        (
            json!({"file": "/a", "content": "x", "source": "y"}),
            "cannot be given with content",
        ),
        (
            json!({"file": "/a", "content": "x", "ensure": "directory"}),
            "makes a file",
        ),
        (json!({"file": "/a", "ensure": "link"}), "needs target"),
        (
            json!({"file": "/a", "source": "demo/none"}),
            "not in the project",
        ),
        (json!({"file": "/a", "source": "plans"}), "recurse: true"),
        (
            json!({"file": "/a", "content": "", "validate_cmd": "true"}),
            "has no %",
        ),
        (json!({"file": "/", "recurse": true}), "root folder"),
        (json!({"file": ["/a", "/a/"]}), "are the same thing"),
        (
            json!({"file": "/a", "require": "Exec[frist]"}),
            "not in the list",
        ),
        (
            json!({"file": "/a", "require": "nginx"}),
            "as in Service[nginx]",
        ),
        (
            json!({"file": "/a", "before": "Exec[first]", "require": "Exec[first]"}),
            "Exec[first] needs File[/a] needs Exec[first]",
        ),
        (
            json!({"file_line": "a", "path": "/a", "line": "a\nb"}),
            "one line",
        ),
        (
            json!({"file_line": "a", "path": "/a", "line": "a", "match": "a(?!b)"}),
            "does not know",
        ),
        (
            json!({"ini_setting": "a", "path": "/a", "setting": "a", "value": 1.5}),
            "in quotes",
        ),
        (json!({"package": "-o"}), "should be a name"),
        (
            json!({"package": "a", "ensure": "lastest"}),
            "did you mean 'latest'",
        ),
        (
            json!({"service": "a", "ensure": "started"}),
            "one of running",
        ),
        (json!({"cron": "a", "command": "date +%F"}), "line break"),
        (
            json!({"cron": "a", "command": "a", "hour": 24}),
            "from 0 to 23",
        ),
        (
            json!({"user": "a", "password": "hunter2"}),
            "should be a hash",
        ),
        (json!({"host": "a", "ip": "10.0.0"}), "should be an address"),
        (
            json!({"ssh_authorized_key": "a", "user": "a", "type": "rsa", "key": "ssh-rsa AAAA me"}),
            "starts with AAAA",
        ),
    ];
    let project = local();
    for (resource, cause) in rows {
        let list = json!([{"exec": "first", "command": "touch {dir}/touched"}, resource]);
        project
            .apply("n1", &list, "--noop")
            .fails_with(cause)
            .says("keelbolt/invalid-resource")
            .never_says("hunter2");
    }
}

#[test]
fn a_mistake_in_a_plan_stops_it_before_its_first_step() {
    let lists = [
        (
            "[\n#{ exec: \"a\" },\n#{ file: params.targets,\n contnet: \"x\" }]",
            "plans/init.rhai:8",
        ),
        (
            "|host| [\n#{ exec: \"a\" },\n#{ servce: host.name }]",
            "plans/init.rhai:7",
        ),
        (
            "|host| { let x = t; [\n#{ exec: \"a\", require: \"Exec[b]\", cwd: x },\n#{ exec: \"b\", require: \"Exec[a]\" }] }",
            "plans/init.rhai:6",
        ),
    ];
    for (list, place) in lists {
        let project = with_plan(
            local(),
            &format!("run_command(\"touch touched\", t);\nresources(t, {list})"),
        );
        project.run("check").fails_with(place);
        project
            .run("run plan demo -t n1")
            .fails_with(place)
            .never_says("Starting");
    }
    let plan = "steps:\n  - {command: touch touched, targets: n1}\n  - targets: n1\n    resources:\n      - file: /a\n        parameters:\n          mdoe: '0644'\n";
    local()
        .file("plans/init.yaml", plan)
        .run("run plan demo")
        .fails_with("plans/init.yaml:7")
        .never_says("Starting");
}

#[test]
fn what_only_a_run_can_know_is_no_mistake() {
    let body = r#"let path = "/a"; let name = "x";
        resources(t, [
            #{ file: "motd", path: path, ensure: "absent" },
            #{ exec: "true", require: "File[/a]", creates: [path], environment: [`A=${name}`] },
            if name == "y" { #{ notify: "never" } },
            #{ group: name, ensure: "absent" },
        ], #{ _noop: true })"#;
    let project = with_plan(local(), body);
    project.run("check").exits(0);
    assert_eq!(
        project.json("run plan demo -t n1").exits(0).outcomes(),
        "unchanged changed unchanged"
    );
}

#[test]
fn one_hosts_mistake_stops_all_hosts_and_names_the_line_of_its_data() {
    let project = local();
    let common = format!(
        "resources:\n  - exec: touch {}\n",
        project.path("touched").display()
    );
    let project = project.file("hiera/common.yaml", common).file(
        "hiera/nodes/n2.yaml",
        "# Ours.\r\nresources:\r\n  - file: /a\r\n    owner: root\r\n    mod: '0644'\r\n",
    );
    project.run("check").fails_with("hiera/nodes/n2.yaml:5");
    project
        .run("run plan resources -t all")
        .fails_with("hiera/nodes/n2.yaml:5");
    assert!(!project.path("touched").exists());
}

#[test]
fn check_leaves_alone_a_key_of_that_name_that_holds_something_else() {
    local()
        .file("hiera/common.yaml", "resources: {cpu: 2, user: app}")
        .run("check")
        .exits(0);
}
