//! Which checksum a download gets, and what the tasks' library does with it.

use std::io::Write;
use std::process::{Command, Stdio};

use super::pieces::GithubRelease;
use super::*;
use crate::modules::support::version::Version;

const UPSTREAM: &str = "https://github.com/opencontainers/runc/releases/download/v1.4.3/runc.amd64";

fn runc(version: Version, source: Option<&str>, checksum: Option<&str>) -> Value {
    let release = GithubRelease {
        path: "/usr/local/sbin/runc",
        repository: "opencontainers/runc",
        version,
        default_file: "runc.amd64".into(),
        sums_file: Some("runc.sha256sum"),
        archive: None,
        source,
        checksum,
        service: "",
    };
    Value::encode(&release.download())
}

#[test]
fn a_known_release_and_a_copy_of_it_must_have_the_known_digest() {
    for source in [None, Some("https://m.test/runc")] {
        let input = runc(Version::new(1, 4, 3), source, None);
        assert_eq!(
            input.get("checksum").as_str(),
            Some(digests::of(UPSTREAM).unwrap())
        );
        assert!(input.get("sums").is_null());
    }
    let rebuilt = runc(
        Version::new(1, 4, 3),
        Some("https://m.test/runc"),
        Some("abc"),
    );
    assert_eq!(rebuilt.get("checksum").as_str(), Some("abc"));
}

#[test]
fn an_unknown_release_is_checked_against_upstreams_list() {
    let input = runc(Version::new(9, 0, 0), None, None);
    assert!(input.get("checksum").is_null());
    assert!(
        input
            .get("sums")
            .to_string()
            .ends_with("/v9.0.0/runc.sha256sum")
    );
}

#[test]
fn a_program_runs_only_once_it_has_been_checked() {
    let folder = tempfile::tempdir().unwrap();
    let program = "#!/bin/sh\ntouch ran\necho tool 1.2.3\n";
    std::fs::write(folder.path().join("served"), program).unwrap();
    let install = |checksum: &str| {
        let library = concat!(env!("CARGO_MANIFEST_DIR"), "/tasks/keelbolt/lib");
        let script = format!(
            ". {library}/converge.sh; . {library}/fetch.sh; ensure_download \"$PWD/bin/tool\" 1.2.3 \"file://$PWD/served\" '{checksum}' '' ''"
        );
        let mut shell = Command::new("sh");
        // The last argument becomes $0, from which converge.sh finds its parts.
        shell
            .args(["-c", &script, &format!("{library}/task")])
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        shell
            .stdin
            .take()
            .unwrap()
            .write_all(b"PT__task=test::install")
            .unwrap();
        String::from_utf8(shell.wait_with_output().unwrap().stdout).unwrap()
    };

    assert!(install("").contains("test/no-checksum"));
    assert!(install(&"a".repeat(64)).contains("test/bad-checksum"));
    assert!(!folder.path().join("ran").exists());

    let answer = install(&crate::base::pki::sha256(program.as_bytes()));
    assert!(folder.path().join("bin/tool").exists(), "{answer}");
}
