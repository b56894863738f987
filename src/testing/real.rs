//! Has the real programs read what we write, on a sealed Debian host that runs no service.

use std::io::Write;
use std::process::Command;

use crate::base::value::Value;

/// Paths under `/etc`, with their texts.
pub type Files = std::collections::BTreeMap<String, String>;

/// Where `tests/run` has put something that a test needs. Without it, the test says that it is skipped.
pub fn provided(variable: &str, test: &str) -> Option<std::ffi::OsString> {
    let found = std::env::var_os(variable);
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI must set {variable}");
        // Past the harness's capture, so that it is seen.
        writeln!(
            std::io::stderr(),
            "SKIPPED: {test}; tests/run provides what it needs"
        )
        .unwrap();
    }
    found
}

pub fn is_provided(test: &str) -> bool {
    provided("KEELBOLT_TEST_HOST", test).is_some()
}

/// The files in a task's input.
pub fn files(input: &impl serde::Serialize) -> Files {
    Value::encode(input)
        .get("files")
        .items()
        .iter()
        .map(|it| (it.get("path").to_string(), it.get("content").to_string()))
        .collect()
}

/// What a script prints there. It fails if the script does, or if that warns of anything.
pub fn run(files: &Files, script: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path.strip_prefix("/etc/").unwrap());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/still-host"))
        .args([
            std::env::var_os("KEELBOLT_TEST_HOST").unwrap(),
            folder.path().into(),
            script.into(),
        ])
        .output()
        .unwrap();
    let [said, warned] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() && warned.is_empty() {
        Ok(said)
    } else {
        Err(format!("{script}\n{said}{warned}"))
    }
}

/// Fails unless `systemd-analyze verify` has nothing to say of the units and drop-ins among the files. Returns their names.
pub fn verify_units(files: &Files) -> Result<Vec<String>, String> {
    let unit = |path: &String| {
        Some(
            path.strip_prefix("/etc/systemd/system/")?
                .split(".d/")
                .next()?
                .to_owned(),
        )
    };
    let units: Vec<String> = files.keys().filter_map(unit).collect();
    run(
        files,
        &format!("systemd-analyze verify --man=no {} >&2", units.join(" ")),
    )
    .map(|_| units)
}
