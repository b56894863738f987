//! One `sh` on a target that lives for the whole run and takes steps on its input.
//!
//! A step is one write and one round trip. Its output ends with a random marker on each stream, and
//! the marker on stdout carries the exit status. Users' code runs only in child processes, with its
//! own stdin, so that it cannot disturb the shell. After users' code, the shell takes another step
//! only if its [`Relay`] shows that nothing was left on its streams.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncRead;

use super::link::Link;
use super::marker::EndMarkers;
use super::message::{Exactly, Message, connection_lost};
use super::options::Options;
use super::payload::Content;
use super::pipe::{Pipe, Stream};
use super::quote::{self, quote};
use super::relay::Relay;
use super::start::Started;
use super::{MAX_OUTPUT, OutputHead, codes, extend_up_to, file_error, tail, unguessable};
use crate::base::error::Result;
use crate::base::terminal;

pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

pub struct Shell {
    pub(super) pipe: Pipe,
    pub(super) pid: u32,
    terminal: bool,
    pub(super) pipes_documents: bool,
    /// The `run-as` user, if the shell was started as one.
    pub(super) user: Option<String>,
    pub(super) options: Arc<Options>,
    /// Whether commands should get the login shell's syntax, as they would from sshd.
    pub(super) login: bool,
    /// False from the start of a step until its markers arrive. A shell is reused only if this is
    /// true.
    pub(super) is_between_steps: bool,
    /// Whether the shell takes no further step, as something may still print into it.
    pub(super) spent: bool,
    /// Whether no step will follow this one. The step then needs no relay.
    pub(super) is_last: bool,
    pub(super) runs_users_code: bool,
    /// Whether output is printed as it comes, and so must wait for a slow reader.
    pub paced: bool,
    pub(super) relay: Option<Relay>,
    /// The search for the relay's end marks, from the end of a step until they have come.
    end_marks: Option<EndMarkers>,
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
const LINGER_TIMEOUT: Duration = Duration::from_millis(500);

/// Shell code that removes the shell's folders when it ends. Without the traps on signals, a signal
/// would skip the trap that cleans up. The shell outlives TERM, which scripts send to their whole
/// group with `kill 0`. `kb_box` holds an upload until it is complete.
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
            is_between_steps: true,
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
            let ensure = format!("{{ [ -O {it} ] && [ ! -h {it} ] || mkdir -m 700 -- {it}; }}");
            self.staging.push(ensure);
            return folder.clone();
        }
        let folder = self.options.new_folder();
        // mkdir fails if the name is taken, so nobody else can own the folder.
        let word = quote(&folder);
        self.staging.insert(0, format!("mkdir -m 700 -- {word}"));
        if self.options.cleanup {
            self.staging.insert(1, format!("kb_folder={word}"));
        }
        self.folder = Some(folder.clone());
        folder
    }

    /// The redirection of stdin for a step that is given no input.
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

    /// Runs a step that starts users' code.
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
        let script = self.step_script(code, &staging, &marker)?;
        let mut staging_output = OutputHead::default();
        let mut listen = |stream: Stream, bytes: &[u8]| {
            if !staging.is_empty() {
                staging_output.push(bytes);
            }
            sink(stream, bytes);
        };
        let ends = self
            .exchange(script.as_bytes(), &marker, &mut listen)
            .await?;
        // The marker is followed by the exit status and perhaps by "relayed", or by "unstaged".
        let trailer = ends.trailer();
        let (status, route) = trailer.split_once(' ').unwrap_or((trailer, ""));
        let Ok(status) = status.parse() else {
            let problem = file_error(
                codes::TMPDIR_ERROR,
                format!("cannot stage files: {staging_output}"),
            );
            return Err(problem.hint("choose another folder with --tmpdir"));
        };
        self.is_between_steps = true;
        // After users' code the shell counts as spent, until `recover` finds its streams clear.
        self.spent |= self.runs_users_code;
        if route == "relayed"
            && let Some(relay) = &self.relay
        {
            self.end_marks = Some(ends.followed_by(&relay.end_mark));
        }
        Ok(status)
    }

    /// The script of one step. It runs `staging`, then `code`, and prints `marker` on both streams.
    fn step_script(&mut self, code: &str, staging: &[String], marker: &str) -> Result<String> {
        let mut code = format!("{code}\n");
        let mut epilogue = format!("echo {marker} >&2");
        // A terminal has one stream, so stderr is kept in a file and replayed after stdout.
        if self.terminal
            && let Some(folder) = &self.folder
        {
            let spool = quote(&format!("{folder}/stderr"));
            // Without the `:`, dash drops the redirections of a subshell that stands alone in
            // braces.
            code = format!("{{ :; {code}}} 2>{spool}");
            epilogue = format!("cat {spool} 2>/dev/null; rm -f {spool}; echo {marker}");
        }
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
        // One compound command: if the connection is cut while it is sent, none of it runs.
        Ok(format!(
            "kb_step() {{ {code}\necho {marker} $? $1; {epilogue}; }}\n\
             if {ready}; then {call}; else echo {marker} unstaged; {epilogue}; fi\n"
        ))
    }

    /// Waits for the relay's end marks, which show that the shell is fit for another step. What is
    /// printed meanwhile is dropped.
    pub(super) async fn recover(&mut self) {
        let Some(mut ends) = self.end_marks.take() else {
            return;
        };
        let read = async {
            while !ends.all_found() {
                let Some((stream, bytes)) = self.pipe.output.recv().await else {
                    return false;
                };
                ends.feed(stream, bytes, &mut |_, _| {});
            }
            true
        };
        let is_clear = tokio::time::timeout(LINGER_TIMEOUT, read)
            .await
            .unwrap_or(false);
        self.spent = !is_clear || self.relay.as_ref().is_none_or(Relay::is_used_up);
    }

    /// Runs a step of our own, which must succeed, and returns its stdout.
    pub(super) async fn checked(
        &mut self,
        code: &str,
        issue_code: &str,
        doing: &str,
    ) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        let mut err = Vec::new();
        let mut keep = |stream, bytes: &[u8]| match stream {
            Stream::Out => extend_up_to(&mut out, bytes, MAX_OUTPUT),
            Stream::Err => extend_up_to(&mut err, bytes, MAX_OUTPUT),
        };
        let status = self.step(code, &mut keep).await?;
        if status != 0 || out.len() >= MAX_OUTPUT {
            let why = tail(&String::from_utf8_lossy(&err));
            return Err(file_error(issue_code, format!("cannot {doing}: {why}")));
        }
        Ok(out)
    }

    /// Writes `size` raw bytes to the file that the shell word `path` names.
    pub(super) async fn send_raw(
        &mut self,
        path: &str,
        size: u64,
        reader: impl AsyncRead + Unpin,
    ) -> Result<()> {
        self.checked(
            &format!("( : >{path} )"),
            codes::WRITE_ERROR,
            "create the file",
        )
        .await?;
        let command = format!("cat >{path}");
        self.pipe_into(&command, size, Exactly { reader, size }, "write the file")
            .await
    }

    /// Runs a command with these parts, one after the other, as its input. None is kept on the host.
    pub async fn feed(&mut self, command: &str, parts: &[Content], doing: &str) -> Result<()> {
        let size = parts.iter().map(Content::size).sum();
        self.pipe_into(command, size, parts, doing).await
    }

    async fn pipe_into(
        &mut self,
        command: &str,
        size: u64,
        content: impl Message,
        doing: &str,
    ) -> Result<()> {
        let go = unguessable();
        let marker = unguessable();
        let to_stderr = if self.terminal { "" } else { ">&2" };
        // The shell reads ahead, so the bytes wait until it has taken the whole line. Whatever
        // happens to the command, they must all be consumed, or they would run as commands.
        let script = format!(
            "echo {go}; echo {go} {to_stderr}; {{ head -c {size} || kill -s KILL $$; }} | \
             ( {command}; kb_status=$?; cat >/dev/null; exit $kb_status ); \
             echo {marker} $?; echo {marker} {to_stderr}\n"
        );
        self.exchange(script.as_bytes(), &go, &mut |_, _| {})
            .await?;
        let mut output = OutputHead::default();
        let mut keep = |_, bytes: &[u8]| output.push(bytes);
        let ends = self.exchange(content, &marker, &mut keep).await?;
        self.is_between_steps = true;
        match ends.trailer() {
            "0" => Ok(()),
            _ => Err(file_error(
                codes::WRITE_ERROR,
                format!("cannot {doing}: {output}"),
            )),
        }
    }

    /// Sends `message`, and reads the output up to `marker`. Both go on at once, because either
    /// side may fill its buffers first.
    async fn exchange(
        &mut self,
        message: impl Message,
        marker: &str,
        sink: Sink<'_>,
    ) -> Result<EndMarkers> {
        self.is_between_steps = false;
        let Pipe { input, output, .. } = &mut self.pipe;
        let preamble = std::mem::take(&mut self.preamble);
        let write = message.write(preamble, input);
        let read = async {
            let mut ends = EndMarkers::new(marker, self.terminal);
            while !ends.all_found() {
                while self.paced && terminal::is_behind() {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                let (stream, bytes) = output.recv().await.ok_or_else(connection_lost)?;
                ends.feed(stream, bytes, sink);
            }
            Ok(ends)
        };
        tokio::try_join!(write, read).map(|((), ends)| ends)
    }

    /// Ends the shell. Waits only if there is something to clean up: a daemon may hold its output
    /// for ever.
    pub(super) async fn close(mut self) {
        let has_files = self.relay.is_some() || (self.folder.is_some() && self.options.cleanup);
        if !has_files || !self.is_between_steps {
            return;
        }
        let seconds = self.options.disconnect_timeout.unwrap_or(5).min(3600);
        let discard = match &self.relay {
            Some(relay) if self.spent => relay.discard(),
            _ => String::new(),
        };
        self.staging.clear();
        let code = format!("{discard}kb_clean");
        let ignore = &mut |_, _: &[u8]| {};
        let _ = tokio::time::timeout(Duration::from_secs(seconds), self.step(&code, ignore)).await;
    }
}
