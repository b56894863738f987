//! Runs commands, scripts and tasks in a [`Shell`].

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use super::codes;
use super::options::words;
use super::quote::{self, quote};
use super::shell::{Shell, Sink};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::Value;

/// Text up to this size travels inside the step that needs it.
pub(super) const MAX_INLINE: usize = 128 << 10;
const ELF: &[u8] = b"\x7fELF";

/// An executable and the files that go with it. Each shell receives it once.
pub struct Bundle {
    id: u64,
    /// Relative paths and contents, the executable first.
    files: Vec<(String, Cow<'static, [u8]>)>,
}

impl Bundle {
    pub fn new(mut files: Vec<(String, Cow<'static, [u8]>)>) -> Result<Bundle> {
        for (at, (path, content)) in files.iter_mut().enumerate() {
            let script = content
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(content);
            let is_script = script.starts_with(b"#!")
                || path.ends_with(".sh")
                || (at == 0 && !script.starts_with(ELF));
            if is_script && files::is_utf16(script) && !path.ends_with(".ps1") {
                return Err(Error::file(&path, files::UTF16));
            }
            if is_script && let Some(converted) = to_unix_text(content) {
                *content = Cow::Owned(converted);
            }
        }
        let mut hasher = DefaultHasher::new();
        files.hash(&mut hasher);
        Ok(Bundle {
            id: hasher.finish(),
            files,
        })
    }
}

/// Removes the byte order mark and the CRLF line ends of a script that was saved on Windows, as it
/// cannot run with them. Returns `None` if the script is to stay as it is.
fn to_unix_text(content: &[u8]) -> Option<Vec<u8>> {
    let script = content
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(content);
    let has_bom = script.len() < content.len();
    let lines = || script.split_inclusive(|byte| *byte == b'\n');
    let has_crlf = lines().next().is_some_and(|line| line.ends_with(b"\r\n"));
    if !has_bom && !has_crlf {
        return None;
    }
    // A script with an archive at its end must keep its bytes.
    if script.contains(&0) {
        return None;
    }
    let mut converted = Vec::with_capacity(script.len());
    for line in lines() {
        match line.strip_suffix(b"\r\n") {
            Some(text) if has_crlf => {
                converted.extend_from_slice(text);
                converted.push(b'\n');
            }
            _ => converted.extend_from_slice(line),
        }
    }
    Some(converted)
}

#[derive(Default)]
pub struct Invocation<'a> {
    pub arguments: &'a [String],
    pub env: &'a [(String, String)],
    pub stdin: Option<&'a str>,
    /// Whether the target's `interpreters` apply.
    pub interpreters: bool,
}

impl Shell {
    pub async fn command(
        &mut self,
        text: &str,
        env: &[(String, String)],
        sink: Sink<'_>,
    ) -> Result<i32> {
        let launch = match &self.options.shell_command {
            Some(wrapper) => format!(
                "exec {} {}",
                quote::join(words(&wrapper.into())),
                quote(text)
            ),
            // sshd would hand it to the login shell, so users' commands may be in bash's dialect.
            None if self.login => {
                format!(
                    "set -- {}; case $SHELL in */bash) exec \"$SHELL\" --norc -c \"$1\"; esac; \
                     exec sh -c \"$1\"",
                    quote(text)
                )
            }
            None => format!("exec sh -c {}", quote(text)),
        };
        self.child(&in_subshell(&launch, env), None, sink).await
    }

    /// Makes sure that the bundle is on the target by the next step, and returns its folder.
    pub async fn stage(&mut self, bundle: &Bundle) -> Result<String> {
        if let Some(folder) = self.staged.get(&bundle.id) {
            return Ok(folder.clone());
        }
        let folder = format!("{}/{}", self.folder(), self.staged.len());
        self.send(bundle, &folder).await?;
        self.staged.insert(bundle.id, folder.clone());
        Ok(folder)
    }

    async fn send(&mut self, bundle: &Bundle, folder: &str) -> Result<()> {
        let paths: Vec<String> = bundle
            .files
            .iter()
            .map(|(path, _)| format!("{folder}/{path}"))
            .collect();
        let parents: BTreeSet<&str> = paths
            .iter()
            .filter_map(|path| Some(path.rsplit_once('/')?.0))
            .collect();
        self.staging
            .push(format!("mkdir -p -- {}", quote::join(parents)));
        for (path, (_, content)) in paths.iter().zip(&bundle.files) {
            match inline(&quote(path), content) {
                Some(write) => self.staging.push(write),
                None => {
                    self.send_raw(&quote(path), content.len() as u64, content.as_ref())
                        .await?
                }
            }
        }
        self.staging
            .push(format!("chmod u+x -- {}", quote::join(&paths)));
        Ok(())
    }

    pub async fn program(
        &mut self,
        bundle: &Bundle,
        invocation: &Invocation<'_>,
        sink: Sink<'_>,
    ) -> Result<i32> {
        let was_sent = self.staged.contains_key(&bundle.id) && self.staging.is_empty();
        let folder = self.stage(bundle).await?;
        let (path, content) = bundle
            .files
            .first()
            .map(|(path, content)| (path.as_str(), &content[..]))
            .unwrap_or_default();
        let mut launch = match self.configured_interpreter(path) {
            Some(configured) if invocation.interpreters => words(configured),
            _ => interpreter(content),
        };
        launch.push(format!("{folder}/{path}"));
        launch.extend(invocation.arguments.iter().cloned());
        let launch = start(&launch, invocation.env);
        if was_sent {
            // The file may have been removed since. Then this step does not run, and the bundle is
            // sent again.
            self.folder();
            self.staging
                .push(format!("[ -f {} ]", quote(&format!("{folder}/{path}"))));
            match self.child(&launch, invocation.stdin, sink).await {
                Err(error) if error.has_code(codes::TMPDIR_ERROR) => {
                    self.send(bundle, &folder).await?
                }
                outcome => return outcome,
            }
        }
        self.child(&launch, invocation.stdin, sink).await
    }

    /// The entry of the target's `interpreters` for the extension of `path`.
    fn configured_interpreter(&self, path: &str) -> Option<&Value> {
        let extension = Path::new(path).extension()?.to_string_lossy();
        self.options.interpreters.get(&format!(".{extension}"))
    }

    /// Runs `launch` with `stdin` and a final line break as its input. The shell itself passes the
    /// input on, so that no process has it among its arguments.
    async fn child(&mut self, launch: &str, stdin: Option<&str>, sink: Sink<'_>) -> Result<i32> {
        let code = match stdin.map(quote) {
            // A here-document spares the host a process for each task.
            Some(input) if self.pipes_documents => {
                format!("kb_input={input}; {launch} <<END\n$kb_input\nEND")
            }
            Some(input) => format!("printf '%s\\n' {input} 2>/dev/null | {launch}"),
            None => format!("{launch} {}", self.idle_input()),
        };
        self.users_step(&code, sink).await
    }
}

/// Shell code that starts a program. It is a simple command where that is safe, as that costs the
/// host less than a subshell. It is not safe if it could run a builtin, or set one of the shell's
/// own variables.
fn start(words: &[String], env: &[(String, String)]) -> String {
    let is_program = words[0] == "sh" || words[0].contains('/');
    if is_program && env.iter().all(|(name, _)| name.starts_with("PT_")) {
        let mut command: Vec<String> = assignments(env).collect();
        command.push(quote::join(words));
        return command.join(" ");
    }
    in_subshell(&format!("exec {}", quote::join(words)), env)
}

fn in_subshell(code: &str, env: &[(String, String)]) -> String {
    let exports: String = assignments(env)
        .map(|assignment| format!("export {assignment}; "))
        .collect();
    format!("({exports}{code})")
}

fn assignments(env: &[(String, String)]) -> impl Iterator<Item = String> {
    let named = env.iter().filter(|(name, _)| quote::is_variable_name(name));
    named.map(|(name, value)| format!("{name}={}", quote(value)))
}

/// Shell code that writes `content` to `path`, if it is small and is text.
pub(super) fn inline(path: &str, content: &[u8]) -> Option<String> {
    let text = str::from_utf8(content).ok()?;
    if text.len() > MAX_INLINE || text.contains('\0') {
        return None;
    }
    Some(format!("printf %s {} >{path}", quote(text)))
}

/// Reads the `#!` line as the kernel would. Naming the interpreter works where /tmp is mounted
/// noexec.
fn interpreter(content: &[u8]) -> Vec<String> {
    let first_line = content.split(|byte| *byte == b'\n').next();
    let first_line = String::from_utf8_lossy(first_line.unwrap_or_default());
    match first_line.strip_prefix("#!") {
        Some(line) => line
            .trim()
            .splitn(2, [' ', '\t'])
            .map(|word| word.trim().to_owned())
            .collect(),
        None if content.starts_with(ELF) => Vec::new(),
        None => vec!["sh".into()],
    }
}
