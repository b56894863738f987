//! `top` on this machine, and what the other plans work out. The scenario `monitoring` runs the exporters.

use serde_json::json;

use crate::nfs::EMPTY_FIREWALLD;
use crate::support::Project;

#[test]
fn top_finds_a_process_by_its_whole_name() {
    let name = format!("p{}-with-a-long-name", std::process::id());
    let project = Project::demo().file(
        "hiera/nodes/n1.yaml",
        format!("monitoring::processes: {name}, p{}", std::process::id()),
    );
    std::os::unix::fs::symlink("/bin/sh", project.path(&name)).unwrap();
    let mut child = std::process::Command::new(project.path(&name))
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let run = project.json("run plan monitoring::top -t all interval=0.1");
    child.wait().unwrap();
    let processes =
        json!({ &name: {"count": 1}, format!("p{}", std::process::id()): {"count": 0} });
    run.exits(0)
        .includes(json!({"hosts": {"n1": {"processes": processes}}}));
    let hosts = &run.document()["hosts"];
    assert!(
        hosts["n1"]["processes"][&name]["memory_bytes"].as_u64() > Some(0),
        "{hosts}"
    );
    assert!(
        hosts["n2"]["memory_percent"]
            .as_f64()
            .is_some_and(|it| it > 0.0 && it < 100.0),
        "{hosts}"
    );
    assert_eq!(hosts["n2"]["processes"], json!({}));
}

#[test]
fn bad_parameters_and_settings_are_refused() {
    let project = Project::demo();
    project
        .run("run plan monitoring::top -t n1 interval=0")
        .fails_with("0.1 to 3600");
    project
        .run("run plan monitoring::top -t n1 processes=/usr/bin/kubelet")
        .fails_with("without its folder");
    let data = "monitoring::proceses: [a]\nmonitoring::processes: [kube-controller, kube-controller-manager]\n\
                monitoring::node_exporter_port: '80'\nmonitoring::node_exporter_version: latest\nmonitoring::install_method: Package\n\
                monitoring::process_exporter_source: https://m.test/p.tar.gz\nmonitoring::https_proxy: 'me:s3cretword@proxy'";
    let run = project
        .file("hiera/common.yaml", data)
        .run("run plan monitoring::install -t all --noop");
    for text in [
        "did you mean 'monitoring::processes'",
        "same to the kernel",
        "at least 1024",
        "not a version",
        "for an archive",
        "not a URL",
    ] {
        run.fails_with(text).never_says("s3cretword");
    }
}

#[test]
fn the_scrape_file_keeps_all_but_the_targets_and_hosts_that_have_left() {
    let entry = |host: &str, origin: &str| json!({"targets": [host], "labels": {"host": host, "__meta_keelbolt_origin": origin}});
    let kept = [
        json!({"targets": ["mine"]}),
        entry("n2", "inventory"),
        entry("typed", "command-line"),
    ];
    let old = json!([
        kept[0],
        entry("n1", "inventory"),
        kept[1],
        entry("gone", "inventory"),
        kept[2]
    ]);
    let plan = r#"fn plan(params) { from_json(monitoring::scrape_file("n1", "scrape.json", "present").text) }"#;
    let project = Project::demo()
        .file("hiera/common.yaml", "monitoring::address: '2001:db8::1'")
        .file("plans/scrape.rhai", plan)
        .file(
            "scrape.json",
            format!("\u{feff}{old:#}").replace('\n', "\r\n"),
        );
    let labels = json!({"host": "n1", "exporter": "node", "__meta_keelbolt_origin": "inventory"});
    let new = json!({"targets": ["[2001:db8::1]:9100"], "labels": labels});
    project
        .json("run plan demo::scrape")
        .gives(json!([kept[0], kept[1], kept[2], new]));
    project
        .run("run plan monitoring::install -t n1 --noop file=inventory.yaml")
        .fails_with("not a list of Prometheus's targets");
}

/// A host with firewalld and one interface.
fn firewalled(data: &str) -> Project {
    Project::demo()
        .file(
            "hiera/common.yaml",
            format!("monitoring::node_exporter_port: 19100\n{data}"),
        )
        .executable("bin/firewall-cmd", EMPTY_FIREWALLD)
        .executable(
            "bin/ip",
            "#!/bin/sh\n[ \"$1\" != -o ] || echo '2: eth0    inet 192.0.2.1/24 scope global eth0'",
        )
}

#[test]
fn the_exporters_listen_on_one_address_and_firewalld_admits_only_scrapers() {
    let preview = |data: &str| firewalled(data).run("run plan monitoring::install -t n1 --noop");
    let run = preview("");
    run.exits(0)
        .says("--web.listen-address=192.0.2.1:19100")
        .says("monitoring::scrapers")
        .never_says("firewalld port");
    let run = preview("monitoring::scrapers: [198.51.100.7]");
    run.exits(0)
        .says("port 19100/tcp from 198.51.100.7")
        .never_says("port 19100/tcp (permanent)");
    run.never_says("monitoring::scrapers");
    preview("monitoring::scrapers: [prometheus]").fails_with("is not an IP address or a range");
    preview("monitoring::address: 203.0.113.1").fails_with("cannot listen on 203.0.113.1");
    preview("monitoring::listen_address: 0.0.0.0")
        .exits(0)
        .says("--web.listen-address=0.0.0.0:19100");
}
