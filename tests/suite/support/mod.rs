//! A throw-away project, and assertions on one run of the binary in it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PROGRAM: &str = env!("CARGO_BIN_EXE_keelbolt");

pub struct Project {
    scratch: tempfile::TempDir,
    env: Vec<(String, String)>,
}

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// An empty folder, with an empty home folder beside it.
    pub fn empty() -> Project {
        let scratch = tempfile::tempdir().unwrap();
        for folder in ["project", "home"] {
            std::fs::create_dir(scratch.path().join(folder)).unwrap();
        }
        Project {
            scratch,
            env: Vec::new(),
        }
    }

    /// A project named `demo`, whose targets `n1` and `n2` are this machine.
    pub fn demo() -> Project {
        let inventory = "config: {transport: local}\ntargets: [{name: n1}, {name: n2}]\n";
        Project::empty()
            .file("bolt-project.yaml", "name: demo\n")
            .file("inventory.yaml", inventory)
    }

    /// A copy of that project of `examples/`, so that its runs leave no record in the checkout.
    pub fn example(name: &str) -> Project {
        let (project, source) = (Project::empty(), format!("{ROOT}/examples/{name}/."));
        beside(&project, "cp", &["-r", &source, "."]).exits(0);
        project
    }

    /// The home folder is `../home`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join("project").join(name)
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Project {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn executable(self, name: &str, content: &str) -> Project {
        let project = self.file(name, content);
        std::fs::set_permissions(project.path(name), std::fs::Permissions::from_mode(0o755))
            .unwrap();
        project
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Project {
        self.env.push((name.into(), value.to_string()));
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    /// Any program, run in the project. Its path starts with the project's `bin`, and keelbolt's folder.
    pub fn program(&self, name: &str) -> Command {
        let (mut command, own) = (Command::new(name), Path::new(PROGRAM).parent().unwrap());
        let path = format!(
            "{}:{}:{}",
            self.path("bin").display(),
            own.display(),
            std::env::var("PATH").unwrap()
        );
        command
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.scratch.path().join("home"));
        command
            .envs(self.env.clone())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(PROGRAM);
        command.args(shlex::split(line).unwrap());
        command
    }

    /// A shell's line, on a terminal of its own.
    pub fn on_terminal(&self, line: &str) -> Command {
        let mut command = self.program("timeout");
        command.args(["120", "script", "-qec", line, "/dev/null"]);
        command
    }

    pub fn run(&self, line: &str) -> Run {
        self.run_with_input(line, "")
    }

    pub fn run_with_input(&self, line: &str, input: &str) -> Run {
        let mut child = self.command(line).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap().into()
    }

    /// Runs with `--format json`.
    pub fn json(&self, line: &str) -> Run {
        self.run(&format!("--format json {line}"))
    }
}

/// Runs another program in the project.
pub fn beside(project: &Project, program: &str, arguments: &[&str]) -> Run {
    let output = project.program(program).args(arguments).output();
    output
        .unwrap_or_else(|error| panic!("{program}, which tests/run installs: {error}"))
        .into()
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Run {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Run {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Run {
    fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Run {
        assert_eq!(self.status, status, "wrong exit status:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn document(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("stdout is not JSON ({error}):\n{}", self.all()))
    }

    /// The value of the only result.
    #[track_caller]
    pub fn answer(&self) -> Value {
        self.includes(json!({"items": [{}]})).document()["items"][0]["value"].take()
    }

    /// Succeeds, and prints exactly this document.
    #[track_caller]
    pub fn gives(&self, expected: Value) -> &Run {
        assert_eq!(self.exits(0).document(), expected, "{}", self.stderr);
        self
    }

    /// The document has at least these keys, at any depth. Arrays must match in length.
    #[track_caller]
    pub fn includes(&self, expected: Value) -> &Run {
        assert!(
            covers(&expected, &self.document()),
            "expected {expected:#}\nin {}",
            self.all()
        );
        self
    }

    /// The text is on stdout or stderr.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Run {
        assert!(
            self.all().contains(text),
            "expected {text:?} in:\n{}",
            self.all()
        );
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Run {
        assert!(
            !self.all().contains(text),
            "did not expect {text:?} in:\n{}",
            self.all()
        );
        self
    }

    #[track_caller]
    pub fn fails_with(&self, text: &str) -> &Run {
        self.exits(1).says(text)
    }
}

fn covers(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(wanted), Value::Object(got)) => wanted
            .iter()
            .all(|(key, it)| got.get(key).is_some_and(|got| covers(it, got))),
        (Value::Array(wanted), Value::Array(got)) => {
            wanted.len() == got.len() && wanted.iter().zip(got).all(|(a, b)| covers(a, b))
        }
        _ => expected == actual,
    }
}
