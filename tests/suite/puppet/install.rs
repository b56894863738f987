//! `module install`, `add` and `show`.

use serde_json::{Value, json};

use super::forge::{Forge, archive};
use crate::support::{Project, beside};
use crate::transports::machine::reserve_port;

fn declaring(project: Project, forge: &Forge, modules: &str) -> Project {
    project.file(
        "bolt-project.yaml",
        format!(
            "name: demo\nmodule-install: {{forge: {{baseurl: '{}'}}}}\nmodules:\n{modules}\n",
            forge.address
        ),
    )
}

/// Each installed module's name and version.
fn installed(project: &Project) -> String {
    let shown = project.json("module show").document();
    let modules = shown[project.path(".modules").to_str().unwrap()]
        .as_array()
        .unwrap();
    Vec::from_iter(
        modules
            .iter()
            .map(|it| format!("{} {}", it["name"], it["version"]).replace('"', "")),
    )
    .join(", ")
}

fn shell(project: &Project, code: &str) -> String {
    let git = "git() { command git -c user.name=t -c user.email=t@example.com \"$@\"; }; ";
    beside(project, "sh", &["-ec", &format!("{git}{code}")])
        .exits(0)
        .stdout
        .trim()
        .to_owned()
}

#[test]
fn versions_are_resolved_by_backtracking_and_then_stay_pinned() {
    let forge = Forge::start();
    for version in ["1.0.0", "1.9.0", "1.10.0", "2.0.0", "3.0.0-rc1"] {
        forge.publish("acme-base", version, &[]);
    }
    forge.publish("acme-web", "1.0.0", &[("acme/base", ">= 1.0.0 < 3.0.0")]);
    forge.publish("acme-web", "2.0.0", &[("acme/base", "2.x")]);
    forge.publish("acme-db", "1.0.0", &[("acme-base", "1.x")]);
    forge.publish("puppetlabs-stdlib", "9.7.0", &[]);
    let project = declaring(Project::demo(), &forge, "  - acme/web\n  - acme-db");
    project
        .run("module install")
        .exits(0)
        .says("Installed puppetlabs-stdlib 9.7.0 in .keelbolt/modules");
    assert_eq!(
        installed(&project),
        "acme-base 1.10.0, acme-db 1.0.0, acme-web 1.0.0"
    );
    assert!(project.read("Puppetfile").ends_with("moduledir '.modules'\n\nmod 'acme/web', '1.0.0'\nmod 'acme/db', '1.0.0'\nmod 'acme/base', '1.10.0'\n"));
    project
        .run("module show web")
        .says("dependencies: acme/base >= 1.0.0 < 3.0.0");

    forge.publish("acme-base", "1.11.0", &[]);
    forge.publish("acme-log", "0.1.0", &[("acme/base", ">= 1.0.0")]);
    project.run("module install").exits(0);
    project.run("module add acme-log").exits(0);
    assert_eq!(
        installed(&project),
        "acme-base 1.10.0, acme-db 1.0.0, acme-log 0.1.0, acme-web 1.0.0"
    );
    assert!(
        project
            .read("bolt-project.yaml")
            .ends_with("  - acme-db\n  - acme-log\n")
    );

    let project = declaring(
        project,
        &forge,
        "  - {name: acme/web, version_requirement: '>= 2.0.0'}",
    );
    project
        .run("module install")
        .fails_with("does not pin acme-web >= 2.0.0")
        .says("--force");
    project.run("module install --no-resolve").exits(0);
    project.run("module install --force").exits(0);
    assert_eq!(installed(&project), "acme-base 2.0.0, acme-web 2.0.0");
    project
        .run("module add acme-db")
        .fails_with("acme-web 2.0.0 needs acme-base 2.x, and acme-db 1.0.0 needs acme-base 1.x");
    assert!(!project.read("bolt-project.yaml").contains("acme-db"));
}

#[test]
fn a_bad_release_writes_nothing_outside_and_leaves_the_old_modules() {
    let forge = Forge::start();
    forge.publish("acme-web", "1.0.0", &[]);
    let project = declaring(Project::demo(), &forge, "  - acme/web");
    project.run("module install").exits(0);
    let pinned = project.read("Puppetfile");
    let outside = project.path("../outside").display().to_string();
    let is_refused = |why: &str| {
        project.run("module install --force").fails_with(why);
        assert_eq!(installed(&project), "acme-web 1.0.0");
        assert_eq!(project.read("Puppetfile"), pinned);
        assert_eq!(
            shell(&project, "find .. -name outside -o -name '.modules-*'"),
            ""
        );
    };
    forge.publish("acme-web", "2.0.0", &[]);
    forge.change("file_sha256", "0".repeat(64).into());
    is_refused("checksum");
    forge.change("file_sha256", Value::Null);
    forge.change("file_md5", "0".repeat(32).into());
    is_refused("checksum");
    for name in ["top/../../../../outside", &outside] {
        forge.replace_archive(archive(&[(name, "x")]));
        is_refused("leads out of its folder");
    }

    forge.replace_archive(archive(&[
        ("top/link", &format!("->{}", project.path("..").display())),
        ("top/link/outside", "x"),
    ]));
    forge.change("file_sha256", Value::Null);
    project.run("module install --force").exits(0);
    assert_eq!(
        shell(&project, "find .. -name outside"),
        "../project/.modules/web/link/outside"
    );
}

#[test]
fn the_forge_is_asked_through_the_proxy_with_the_token() {
    let forge = Forge::start();
    forge.publish("acme-web", "1.0.0", &[]);
    let (_held, closed_port) = reserve_port();
    let settings = json!({"proxy": forge.address, "forge": {"baseurl": format!("http://127.0.0.1:{closed_port}/"), "authorization_token": "Bearer open-sesame"}});
    let project = Project::demo().file(
        "bolt-project.yaml",
        json!({"modules": ["acme-web"], "module-install": settings}).to_string(),
    );
    project
        .run("module install")
        .exits(0)
        .never_says("open-sesame");
    assert_eq!(installed(&project), "acme-web 1.0.0");
    let requests = forge.requests();
    assert!(
        requests[0].starts_with(&format!("CONNECT 127.0.0.1:{closed_port}"))
            && requests[1].contains("Bearer open-sesame"),
        "{requests:?}"
    );
}

#[test]
fn a_module_in_git_is_pinned_to_a_commit_and_its_needs_come_from_the_forge() {
    let forge = Forge::start();
    forge.publish("acme-base", "1.0.0", &[]);
    let metadata = |version: &str| {
        json!({"name": "acme-tools", "version": version, "dependencies": [{"name": "acme/base"}]})
            .to_string()
    };
    let project = Project::demo()
        .file("../origin/metadata.json", metadata("0.1.0"))
        .file(
            "../origin/plans/init.pp",
            "plan tools() { return from_git }",
        );
    let first = shell(
        &project,
        "cd ../origin; git init -qb main; git add .; git commit -qm one; git tag v1; git rev-parse HEAD",
    );
    let url = format!("file://{}", project.path("../origin").display());
    let project = declaring(project, &forge, &format!("  - {{git: '{url}', ref: main}}"));
    project.run("module install").exits(0);
    assert!(project.read("Puppetfile").contains(&format!(
        "mod 'tools',\n  git: '{url}',\n  ref: '{first}'\n"
    )));
    project.json("run plan tools").gives(json!("from_git"));

    let project = project.file("../origin/metadata.json", metadata("0.2.0"));
    shell(&project, "cd ../origin; git commit -qam two");
    project.run("module install").exits(0);
    assert_eq!(installed(&project), "acme-base 1.0.0, acme-tools 0.1.0");
    project.run("module install --force").exits(0);
    assert_eq!(installed(&project), "acme-base 1.0.0, acme-tools 0.2.0");

    let puppetfile = |tag: &str| {
        format!(
            "mod 'tools',\r\n  :git => '{url}',\r\n  :tag => '{tag}'\r\nmod 'own', local: true\r\n"
        )
    };
    let project = declaring(project, &forge, "")
        .file("Puppetfile", puppetfile("v1"))
        .file(".modules/own/file", "");
    project.run("module install").exits(0);
    assert_eq!(installed(&project), "own null, acme-tools 0.1.0");
    let project = project.file("Puppetfile", puppetfile("--upload-pack=x"));
    project
        .run("module install")
        .fails_with("has no branch, tag or commit");
    assert_eq!(installed(&project), "own null, acme-tools 0.1.0");
}

#[test]
fn a_module_that_was_put_there_by_hand_is_never_lost() {
    let forge = Forge::start();
    forge.publish("acme-web", "1.0.0", &[]);
    forge.publish("acme-db", "1.0.0", &[]);
    let project =
        declaring(Project::demo(), &forge, "  - acme/web").file(".modules/db/file", "own");
    project.run("module install").exits(0).says("db stays");
    project
        .run("module add acme-db")
        .fails_with(".modules/db was not put there by `module install`");
    assert_eq!(project.read(".modules/db/file"), "own");

    // What an install has put there goes when the Puppetfile no longer names it.
    let project = declaring(project, &forge, "").file("Puppetfile", "");
    project.run("module install").exits(0);
    assert_eq!(installed(&project), "db null");
}

#[test]
fn git_goes_through_the_proxy_with_the_login_of_the_address() {
    let forge = Forge::start();
    let project = Project::demo().file("../origin/plans/init.pp", "plan tools() { return 1 }");
    shell(
        &project,
        "cd ../origin; git init -qb main; git add .; git commit -qm one; git update-server-info",
    );
    // The login is ops:open-sesame.
    forge.serve_git(project.path("../origin/.git"), "Basic b3BzOm9wZW4tc2VzYW1l");
    let (_held, closed_port) = reserve_port();
    let declare = |project: Project, password: &str| {
        let url = format!("http://ops:{password}@127.0.0.1:{closed_port}/git");
        let settings = json!({
            "modules": [{"git": url, "name": "tools", "ref": "main"}],
            "module-install": {"proxy": forge.address, "forge": {"baseurl": forge.address}},
        });
        project.file("bolt-project.yaml", settings.to_string())
    };
    let project = declare(project, "not-sesame");
    project
        .run("module install")
        .fails_with("cannot be cloned")
        .never_says("sesame");
    let project = declare(project, "open-sesame");
    project.run("module install").exits(0).never_says("sesame");
    project.json("run plan tools").gives(json!(1));
}

#[test]
fn the_task_of_a_module_that_bolt_bundles_runs_after_an_install() {
    let forge = Forge::start();
    forge.publish("puppetlabs-http_request", "0.3.2", &[]);
    forge.replace_archive(archive(&[
        (
            "top/metadata.json",
            r#"{"name": "puppetlabs-http_request"}"#,
        ),
        ("top/tasks/init.sh", "#!/bin/sh\necho asked $PT_base_url"),
    ]));
    let project = declaring(Project::demo(), &forge, "");
    project.run("module install").exits(0);
    project
        .run("run task http_request -t n1 base_url=here")
        .says("asked here");
}
