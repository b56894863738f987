//! `config show` and `lookup` keep the passwords in the modules' settings to themselves.

use serde_json::json;

use crate::support::Project;

const DATA: &str = r#"
kubernetes::http_proxy: http://me:sesame1@proxy.test:3128
kubernetes::package_mirror: https://sesame2@mirror.test/a@b
kubernetes::containerd_plugins_registry: {registry.test: {auth: {username: ops, password: sesame3}}}
kubernetes::apiserver_extra_arguments: ["oidc-client-secret: sesame4", "event-ttl: 7h"]
kubernetes::helm_releases:
  db: {chart: db, values: {adminPassword: sesame5, env: [{name: API_TOKEN, value: sesame6}]}}
own_password: mine
"#;

#[test]
fn a_password_in_a_modules_setting_is_printed_only_with_reveal() {
    let project = Project::demo()
        .file("hiera/common.yaml", DATA)
        .file("facts.yaml", "{}");
    let commands = [
        "config show -t n1",
        "lookup kubernetes::http_proxy --node n1",
        "lookup kubernetes::containerd_plugins_registry -t n1",
        "lookup 'kubernetes::containerd_plugins_registry.\"registry.test\".auth.password' \
         --node n1",
    ];
    for command in commands {
        for flags in ["", "--explain", "--format json"] {
            project
                .run(&format!("{command} --facts facts.yaml {flags}"))
                .exits(0)
                .says("redacted")
                .never_says("sesame");
        }
        project
            .run(&format!("{command} --facts facts.yaml --reveal"))
            .exits(0)
            .says("sesame");
    }
    let shown = project.run("config show -t n1 --facts facts.yaml");
    shown
        .says("http://me:[redacted]@proxy.test:3128")
        .says("mirror.test/a@b")
        .says("ops")
        .says("event-ttl: 7h");
    project
        .json("lookup own_password --node n1")
        .gives(json!("mine"));
}
