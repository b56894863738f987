//! One `sh` on a target that lives for the whole run and takes steps on its input.
//!
//! A step is one write and one round trip. Its output ends with a random marker on each stream, and the
//! marker on stdout carries the exit status. Users' code runs only in child processes, with its own
//! stdin, so that it cannot disturb the shell.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWriteExt};

use super::link::Link;
use super::marker::Scanner;
use super::options::Options;
use super::pipe::{Input, Pipe, Stream};
use super::quote::{self, quote};
use super::start::Started;
use super::{Complaint, connect_error, file_error, tail, unguessable};
use crate::error::{Error, Result};

pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

pub struct Shell {
    pub(super) pipe: Pipe,
    pub(super) pid: u32,
    terminal: bool,
    /// Who it was escalated to.
    pub(super) user: Option<String>,
    pub(super) options: Arc<Options>,
    /// Whether commands should get the login shell's syntax, as they would from sshd.
    pub(super) login: bool,
    /// False from the start of a step until its markers arrive. Only a settled shell is reused.
    pub(super) settled: bool,
    /// Code that goes out with the next step.
    preamble: String,
    /// Commands that must succeed before the next step runs.
    pub(super) staging: Vec<String>,
    /// The private folder for scripts, once there is one.
    pub(super) folder: Option<String>,
    /// Where each bundle is, by its id.
    pub(super) staged: HashMap<u64, String>,
}

/// Without the traps on signals, one would skip the trap that cleans up. The shell outlives TERM, which
/// scripts send to their whole group with `kill 0`. `kb_box` holds an upload until it is complete.
const TRAPS: &str = r#"kb_folder= kb_box=
trap '[ -z "$kb_folder$kb_box" ] || rm -rf -- ${kb_folder:+"$kb_folder"} ${kb_box:+"$kb_box"}' EXIT
trap exit HUP PIPE; trap : INT TERM
"#;

impl Shell {
    pub(super) fn new(started: Started, link: &Link, options: Arc<Options>, user: Option<&str>) -> Shell {
        let Started { pipe, pid, terminal } = started;
        let mut preamble = String::from(TRAPS);
        if terminal {
            preamble += "exec 2>&1\n";
        }
        if user.is_some() && !matches!(link, Link::Local) {
            preamble += "cd 2>/dev/null\n";
        }
        let login = user.is_none() && link.has_terminals();
        let (user, staging, staged) = (user.map(str::to_owned), Vec::new(), HashMap::new());
        Shell { pipe, pid, terminal, user, options, login, settled: true, preamble, staging, folder: None, staged }
    }

    /// The private folder. It is made with the next step, and removed when the shell ends.
    pub(super) fn folder(&mut self) -> String {
        if let Some(folder) = &self.folder {
            // A step, or the host's own cleaner, may have removed it.
            let it = quote(folder);
            self.staging.push(format!("{{ [ -O {it} ] && [ ! -h {it} ] || mkdir -m 700 -- {it}; }}"));
            return folder.clone();
        }
        let folder = self.options.new_folder();
        // mkdir fails if the name is taken, so nobody else can own the folder.
        self.staging.insert(0, format!("mkdir -m 700 -- {}", quote(&folder)));
        if self.options.cleanup {
            self.staging.insert(1, format!("kb_folder={}", quote(&folder)));
        }
        self.folder.insert(folder).clone()
    }

    /// What a step reads when it is given no input.
    pub(super) fn idle_input(&self) -> &'static str {
        if self.terminal && self.options.tty { "<&1" } else { "</dev/null" }
    }

    /// Runs shell code in the shell itself, after any staging, and returns its exit status.
    pub(super) async fn step(&mut self, code: &str, sink: Sink<'_>) -> Result<i32> {
        quote::no_nul(code)?;
        if self.terminal {
            self.folder();
        }
        let staging = std::mem::take(&mut self.staging);
        let marker = unguessable();
        let (mut code, mut epilogue) = (format!("{code}\n"), format!("echo {marker} >&2"));
        if let (true, Some(folder)) = (self.terminal, &self.folder) {
            let spool = quote(&format!("{folder}/stderr"));
            // Without the `:`, dash drops the redirections of a subshell that stands alone in braces.
            (code, epilogue) = (format!("{{ :; {code}}} 2>{spool}"), format!("cat {spool} 2>/dev/null; echo {marker}"));
        }
        // One compound command: if the connection is cut while it is sent, none of it runs.
        let ready = if staging.is_empty() { ":".into() } else { staging.join(" &&\n") };
        let script =
            format!("if {ready}; then {code}\necho {marker} $?; else echo {marker} unstaged; fi; {epilogue}\n");
        quote::no_nul(&script)?;
        let mut complaint = Complaint::default();
        let mut listen = |stream: Stream, bytes: &[u8]| {
            complaint.hear(if staging.is_empty() { &[] } else { bytes });
            sink(stream, bytes);
        };
        let verdict = self.exchange(script.as_bytes(), &marker, &mut listen).await?;
        self.settled = verdict.parse::<i32>().is_ok();
        verdict.parse().map_err(|_| {
            let problem = file_error("TMPDIR_ERROR", format!("cannot stage files: {complaint}"));
            problem.hint("choose another folder with --tmpdir")
        })
    }

    /// A step of our own, which must succeed. Returns its stdout.
    pub(super) async fn checked(&mut self, code: &str, issue_code: &str, doing: &str) -> Result<Vec<u8>> {
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let mut keep = |stream, bytes: &[u8]| {
            let kept: &mut Vec<u8> = if stream == Stream::Out { &mut out } else { &mut err };
            kept.extend(bytes.iter().take(super::MOST_OUTPUT.saturating_sub(kept.len())));
        };
        match self.step(code, &mut keep).await? {
            0 if out.len() < super::MOST_OUTPUT => Ok(out),
            _ => Err(file_error(issue_code, format!("cannot {doing}: {}", tail(&String::from_utf8_lossy(&err))))),
        }
    }

    /// Writes `size` raw bytes to the file that the shell word `path` names.
    pub(super) async fn send_raw(&mut self, path: &str, size: u64, content: impl AsyncRead + Unpin) -> Result<()> {
        self.checked(&format!("( : >{path} )"), "WRITE_ERROR", "create the file").await?;
        let (go, marker) = (unguessable(), unguessable());
        let to_stderr = if self.terminal { "" } else { ">&2" };
        // The shell reads ahead, so the bytes wait until it has taken the whole line. Whatever happens
        // to the file, they must all be consumed, or they would run as commands.
        let script = format!(
            "echo {go}; echo {go} {to_stderr}; {{ head -c {size} || kill -s KILL $$; }} | \
             {{ cat >{path} || {{ cat >/dev/null; false; }}; }}; echo {marker} $?; echo {marker} {to_stderr}\n"
        );
        self.exchange(script.as_bytes(), &go, &mut |_, _| {}).await?;
        let mut said = Complaint::default();
        let mut keep = |_, bytes: &[u8]| said.hear(bytes);
        let verdict = self.exchange(Exactly(content, size), &marker, &mut keep).await?;
        self.settled = true;
        match verdict.as_str() {
            "0" => Ok(()),
            _ => Err(file_error("WRITE_ERROR", format!("cannot write the file: {said}"))),
        }
    }

    /// Writes while it reads: either side may fill its buffers first.
    async fn exchange(&mut self, message: impl Message, marker: &str, sink: Sink<'_>) -> Result<String> {
        self.settled = false;
        let Pipe { input, output, .. } = &mut self.pipe;
        let preamble = std::mem::take(&mut self.preamble);
        let write = message.write(preamble, input);
        let read = async {
            let (mut out, mut err) = (Scanner::new(marker), Scanner::new(marker));
            while out.verdict.is_none() || err.verdict.is_none() {
                let (stream, mut bytes) = output.recv().await.ok_or_else(lost)?;
                if stream == Stream::Out {
                    bytes = out.feed(&bytes, &mut |bytes| sink(Stream::Out, bytes));
                }
                // On a terminal, stderr is replayed after the first marker.
                if (stream == Stream::Err) != self.terminal {
                    err.feed(&bytes, &mut |bytes| sink(Stream::Err, bytes));
                }
            }
            Ok(out.verdict.unwrap_or_default())
        };
        tokio::try_join!(write, read).map(|((), verdict)| verdict)
    }

    /// Ends the shell. Waits only if there is something to clean up: a daemon may hold its output for ever.
    pub(super) async fn close(mut self) {
        if let Some(folder) = self.folder.clone().filter(|_| self.options.cleanup && self.settled) {
            let patience = Duration::from_secs(self.options.disconnect_timeout.unwrap_or(5).min(3600));
            let code = format!("rm -rf -- {}; kb_folder=", quote(&folder));
            self.staging.clear();
            let _ = tokio::time::timeout(patience, self.step(&code, &mut |_, _| {})).await;
        }
    }
}

fn lost() -> Error {
    let problem =
        connect_error("CONNECTION_LOST", "the connection was lost during the step, so its outcome is unknown");
    problem
        .detail("outcome", "unknown")
        .hint("the step may have run, or may still be running; look before you repeat it")
}

trait Message {
    async fn write(self, preamble: String, input: &mut Input) -> Result<()>;
}

impl Message for &[u8] {
    async fn write(self, preamble: String, input: &mut Input) -> Result<()> {
        input.write_all(&[preamble.as_bytes(), self].concat()).await.map_err(|_| lost())
    }
}

/// A reader, and how many bytes the other side expects of it.
struct Exactly<R>(R, u64);

impl<R: AsyncRead + Unpin> Message for Exactly<R> {
    async fn write(self, _: String, input: &mut Input) -> Result<()> {
        let mut source = tokio::io::BufReader::with_capacity(256 << 10, tokio::io::AsyncReadExt::take(self.0, self.1));
        match tokio::io::copy_buf(&mut source, input).await {
            Ok(sent) if sent == self.1 => Ok(()),
            Ok(_) => Err(file_error("COPY_ERROR", "the file shrank while it was being sent")),
            Err(error) => Err(file_error("COPY_ERROR", format!("the transfer broke off: {error}"))),
        }
    }
}
