//! One `sh` on a target that lives for the whole run and takes steps on its input.
//!
//! A step is one write and one round trip. Its output ends with a random marker on each stream, and the
//! marker on stdout carries the exit status. Users' code runs only in child processes, with its own
//! stdin, so that it cannot disturb the shell. After users' code, the shell takes another step only if its
//! [`Relay`] shows that nothing was left on its streams.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWriteExt};

use super::link::Link;
use super::marker::Ends;
use super::options::Options;
use super::pipe::{Input, Pipe, Stream};
use super::quote::{self, quote};
use super::relay::Relay;
use super::start::Started;
use super::{Complaint, connect_error, file_error, tail, unguessable};
use crate::base::error::{Error, Result};
use crate::base::terminal;

pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

pub struct Shell {
    pub(super) pipe: Pipe,
    pub(super) pid: u32,
    terminal: bool,
    pub(super) pipes_documents: bool,
    /// Who it was escalated to.
    pub(super) user: Option<String>,
    pub(super) options: Arc<Options>,
    /// Whether commands should get the login shell's syntax, as they would from sshd.
    pub(super) login: bool,
    /// False from the start of a step until its markers arrive. Only a settled shell is reused.
    pub(super) settled: bool,
    /// Whether it takes no further step, as something may still print into it.
    pub(super) spent: bool,
    /// Whether no step will follow this one, so that none needs to be shielded from it.
    pub(super) is_last: bool,
    pub(super) runs_users_code: bool,
    /// Whether its output is printed as it comes, and so must wait for a slow reader.
    pub paced: bool,
    pub(super) relay: Option<Relay>,
    /// The search for the relay's end marks, from the end of a step until they have come.
    end_marks: Option<Ends>,
    /// Code that goes out with the next step.
    preamble: String,
    /// Commands that must succeed before the next step runs.
    pub(super) staging: Vec<String>,
    /// The private folder for scripts, once there is one.
    pub(super) folder: Option<String>,
    /// Where each bundle is, by its id.
    pub(super) staged: HashMap<u64, String>,
}

/// How long a step's streams may stay open after it, before its shell is given up.
const LINGERING: Duration = Duration::from_millis(500);

/// Without the traps on signals, one would skip the trap that cleans up. The shell outlives TERM, which
/// scripts send to their whole group with `kill 0`. `kb_box` holds an upload until it is complete.
const TRAPS: &str = r#"kb_folder= kb_box= kb_relay=
kb_clean() {
  set -- ${kb_folder:+"$kb_folder"} ${kb_box:+"$kb_box"} ${kb_relay:+"$kb_relay"}
  kb_folder= kb_box= kb_relay=; [ $# = 0 ] || rm -rf -- "$@"
}
trap kb_clean EXIT; trap exit HUP PIPE; trap : INT TERM
"#;

impl Shell {
    pub(super) fn new(
        started: Started,
        link: &Link,
        options: Arc<Options>,
        user: Option<&str>,
    ) -> Shell {
        let Started {
            pipe,
            pid,
            terminal,
            pipes_documents,
        } = started;
        let mut preamble = String::from(TRAPS);
        if terminal {
            preamble += "exec 2>&1\n";
        }
        if user.is_some() && !matches!(link, Link::Local) {
            preamble += "cd 2>/dev/null\n";
        }
        let login = user.is_none() && link.has_terminals();
        Shell {
            pipe,
            pid,
            terminal,
            pipes_documents,
            user: user.map(str::to_owned),
            options,
            login,
            settled: true,
            spent: false,
            is_last: false,
            runs_users_code: false,
            paced: false,
            relay: None,
            end_marks: None,
            preamble,
            staging: Vec::new(),
            folder: None,
            staged: HashMap::new(),
        }
    }

    /// The private folder. It is made with the next step, and removed when the shell ends.
    pub(super) fn folder(&mut self) -> String {
        if let Some(folder) = &self.folder {
            // A step, or the host's own cleaner, may have removed it.
            let it = quote(folder);
            self.staging.push(format!(
                "{{ [ -O {it} ] && [ ! -h {it} ] || mkdir -m 700 -- {it}; }}"
            ));
            return folder.clone();
        }
        let folder = self.options.new_folder();
        // mkdir fails if the name is taken, so nobody else can own the folder.
        self.staging
            .insert(0, format!("mkdir -m 700 -- {}", quote(&folder)));
        if self.options.cleanup {
            self.staging
                .insert(1, format!("kb_folder={}", quote(&folder)));
        }
        self.folder.insert(folder).clone()
    }

    /// What a step reads when it is given no input.
    pub(super) fn idle_input(&self) -> &'static str {
        if self.lends_terminal() {
            "<&1"
        } else {
            "</dev/null"
        }
    }

    fn lends_terminal(&self) -> bool {
        self.terminal && self.options.tty
    }

    /// A step that starts users' code.
    pub(super) async fn users_step(&mut self, code: &str, sink: Sink<'_>) -> Result<i32> {
        self.runs_users_code = true;
        let status = self.step(code, sink).await;
        self.runs_users_code = false;
        status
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
            (code, epilogue) = (
                format!("{{ :; {code}}} 2>{spool}"),
                format!("cat {spool} 2>/dev/null; rm -f {spool}; echo {marker}"),
            );
        }
        // One compound command: if the connection is cut while it is sent, none of it runs.
        let ready = if staging.is_empty() {
            ":".into()
        } else {
            staging.join(" &&\n")
        };
        quote::no_nul(&ready)?;
        let call = if self.runs_users_code && !self.is_last && !self.lends_terminal() {
            self.relay
                .get_or_insert_with(|| Relay::new(&self.options, self.terminal))
                .carry("kb_step")
        } else {
            "kb_step".into()
        };
        let script = format!(
            "kb_step() {{ {code}\necho {marker} $? $1; {epilogue}; }}\n\
             if {ready}; then {call}; else echo {marker} unstaged; {epilogue}; fi\n"
        );
        let mut complaint = Complaint::default();
        let mut listen = |stream: Stream, bytes: &[u8]| {
            complaint.hear(if staging.is_empty() { &[] } else { bytes });
            sink(stream, bytes);
        };
        let ends = self
            .exchange(script.as_bytes(), &marker, &mut listen)
            .await?;
        let (status, way) = ends
            .verdict()
            .split_once(' ')
            .unwrap_or((ends.verdict(), ""));
        let Ok(status) = status.parse() else {
            let problem = file_error("TMPDIR_ERROR", format!("cannot stage files: {complaint}"));
            return Err(problem.hint("choose another folder with --tmpdir"));
        };
        self.settled = true;
        self.spent |= self.runs_users_code;
        if let Some(relay) = self.relay.as_ref().filter(|_| way == "relayed") {
            self.end_marks = Some(ends.followed_by(&relay.end_mark));
        }
        Ok(status)
    }

    /// Looks whether the last step has left the shell fit for another. What is printed meanwhile is dropped.
    pub(super) async fn recover(&mut self) {
        let Some(mut ends) = self.end_marks.take() else {
            return;
        };
        let read = async {
            while !ends.have_come() {
                let (stream, bytes) = self.pipe.output.recv().await?;
                ends.feed(stream, bytes, &mut |_, _| {});
            }
            Some(())
        };
        let is_clear = matches!(tokio::time::timeout(LINGERING, read).await, Ok(Some(())));
        self.spent = !is_clear || self.relay.as_ref().is_none_or(Relay::is_used_up);
    }

    /// A step of our own, which must succeed. Returns its stdout.
    pub(super) async fn checked(
        &mut self,
        code: &str,
        issue_code: &str,
        doing: &str,
    ) -> Result<Vec<u8>> {
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let mut keep = |stream, bytes: &[u8]| {
            let kept: &mut Vec<u8> = if stream == Stream::Out {
                &mut out
            } else {
                &mut err
            };
            kept.extend(
                bytes
                    .iter()
                    .take(super::MOST_OUTPUT.saturating_sub(kept.len())),
            );
        };
        match self.step(code, &mut keep).await? {
            0 if out.len() < super::MOST_OUTPUT => Ok(out),
            _ => Err(file_error(
                issue_code,
                format!("cannot {doing}: {}", tail(&String::from_utf8_lossy(&err))),
            )),
        }
    }

    /// Writes `size` raw bytes to the file that the shell word `path` names.
    pub(super) async fn send_raw(
        &mut self,
        path: &str,
        size: u64,
        content: impl AsyncRead + Unpin,
    ) -> Result<()> {
        self.checked(&format!("( : >{path} )"), "WRITE_ERROR", "create the file")
            .await?;
        let (go, marker) = (unguessable(), unguessable());
        let to_stderr = if self.terminal { "" } else { ">&2" };
        // The shell reads ahead, so the bytes wait until it has taken the whole line. Whatever happens
        // to the file, they must all be consumed, or they would run as commands.
        let script = format!(
            "echo {go}; echo {go} {to_stderr}; {{ head -c {size} || kill -s KILL $$; }} | \
             {{ cat >{path} || {{ cat >/dev/null; false; }}; }}; echo {marker} $?; echo {marker} {to_stderr}\n"
        );
        self.exchange(script.as_bytes(), &go, &mut |_, _| {})
            .await?;
        let mut said = Complaint::default();
        let mut keep = |_, bytes: &[u8]| said.hear(bytes);
        let ends = self
            .exchange(Exactly(content, size), &marker, &mut keep)
            .await?;
        self.settled = true;
        match ends.verdict() {
            "0" => Ok(()),
            _ => Err(file_error(
                "WRITE_ERROR",
                format!("cannot write the file: {said}"),
            )),
        }
    }

    /// Writes while it reads: either side may fill its buffers first.
    async fn exchange(
        &mut self,
        message: impl Message,
        marker: &str,
        sink: Sink<'_>,
    ) -> Result<Ends> {
        self.settled = false;
        let Pipe { input, output, .. } = &mut self.pipe;
        let preamble = std::mem::take(&mut self.preamble);
        let write = message.write(preamble, input);
        let read = async {
            let mut ends = Ends::new(marker, self.terminal);
            while !ends.have_come() {
                while self.paced && terminal::is_behind() {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                let (stream, bytes) = output.recv().await.ok_or_else(lost)?;
                ends.feed(stream, bytes, sink);
            }
            Ok(ends)
        };
        tokio::try_join!(write, read).map(|((), ends)| ends)
    }

    /// Ends the shell. Waits only if there is something to clean up: a daemon may hold its output for ever.
    pub(super) async fn close(mut self) {
        let has_files = self.relay.is_some() || (self.folder.is_some() && self.options.cleanup);
        if has_files && self.settled {
            let patience =
                Duration::from_secs(self.options.disconnect_timeout.unwrap_or(5).min(3600));
            let discard = self
                .relay
                .as_ref()
                .filter(|_| self.spent)
                .map(Relay::discard)
                .unwrap_or_default();
            self.staging.clear();
            let _ = tokio::time::timeout(
                patience,
                self.step(&format!("{discard}kb_clean"), &mut |_, _| {}),
            )
            .await;
        }
    }
}

fn lost() -> Error {
    let problem = connect_error(
        "CONNECTION_LOST",
        "the connection was lost during the step, so its outcome is unknown",
    );
    problem
        .detail("outcome", "unknown")
        .hint("the step may have run, or may still be running; look before you repeat it")
}

trait Message {
    async fn write(self, preamble: String, input: &mut Input) -> Result<()>;
}

impl Message for &[u8] {
    async fn write(self, preamble: String, input: &mut Input) -> Result<()> {
        input
            .write_all(&[preamble.as_bytes(), self].concat())
            .await
            .map_err(|_| lost())
    }
}

/// A reader, and how many bytes the other side expects of it.
struct Exactly<R>(R, u64);

impl<R: AsyncRead + Unpin> Message for Exactly<R> {
    async fn write(self, _: String, input: &mut Input) -> Result<()> {
        let mut source = tokio::io::BufReader::with_capacity(
            256 << 10,
            tokio::io::AsyncReadExt::take(self.0, self.1),
        );
        match tokio::io::copy_buf(&mut source, input).await {
            Ok(sent) if sent == self.1 => Ok(()),
            Ok(_) => Err(file_error(
                "COPY_ERROR",
                "the file shrank while it was being sent",
            )),
            Err(error) => Err(file_error(
                "COPY_ERROR",
                format!("the transfer broke off: {error}"),
            )),
        }
    }
}
