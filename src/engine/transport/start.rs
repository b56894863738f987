//! Starts `sh` on a target, as another user if asked, and waits until it is ready for steps.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::link::Link;
use super::marker::Scanner;
use super::options::Options;
use super::pipe::{Pipe, Stream};
use super::{codes, connect_error, tail};
use crate::base::error::{Error, Result};
use crate::base::random;

/// How long a shell may take to start. Start-up files and PAM can be slow, but not this slow.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How many bytes may be printed before the shell is ready.
const MAX_NOISE: usize = 1 << 20;
/// Shell code that gives the shell its own process group. A step is stopped by its process group,
/// and Dropbear leaves a session in the group of the server itself.
const OWN_GROUP: &str = "{ read -r _ _ _ _ kb_group _ </proc/$$/stat; } 2>/dev/null && \
    [ $kb_group -ne $$ ] && command -v setsid >/dev/null && exec setsid sh";

pub struct Started {
    pub pipe: Pipe,
    pub pid: u32,
    /// Whether the shell runs on a terminal, where stdout and stderr arrive as one.
    pub terminal: bool,
    /// Whether the shell's here-documents are pipes, as in dash and BusyBox. Other shells may write
    /// them to disk.
    pub pipes_documents: bool,
}

/// Starts a shell. If sudo insists on a terminal, tries again with one.
pub async fn shell(link: &Link, options: &Options, user: Option<&str>) -> Result<Started> {
    let needs_tty = |error: &Error| error.has_code(codes::NEEDS_TTY);
    let mut started = attempt(link, options, user, options.tty && link.has_terminals()).await;
    if started.as_ref().is_err_and(needs_tty) && link.has_terminals() {
        started = attempt(link, options, user, true).await;
    }
    match started {
        Err(error) if needs_tty(&error) => Err(error.code(codes::SUDO_DENIED)),
        other => other,
    }
}

async fn attempt(
    link: &Link,
    options: &Options,
    user: Option<&str>,
    terminal: bool,
) -> Result<Started> {
    let token = random::hex::<8>();
    let attempt = Attempt {
        link,
        options,
        user,
        terminal,
        password: sudo_password(options),
        password_prompt: format!("keelbolt-password-{token}"),
        token,
    };
    let pipe = attempt.spawn().await?;
    attempt.wait_until_ready(pipe).await
}

/// The password to give to sudo. A `run-as-command` gets none.
fn sudo_password(options: &Options) -> Option<&str> {
    if options.run_as_command.is_some() {
        return None;
    }
    let password = options
        .sudo_password
        .as_ref()
        .or(options.password.as_ref())?;
    Some(password.trim_end_matches(['\r', '\n']))
}

/// One attempt to start a shell.
struct Attempt<'a> {
    link: &'a Link,
    options: &'a Options,
    /// The user to become.
    user: Option<&'a str>,
    terminal: bool,
    password: Option<&'a str>,
    /// What sudo is told to print when it wants the password.
    password_prompt: String,
    /// The random part of that prompt, and of the marker that the shell prints when it is ready.
    token: String,
}

impl Attempt<'_> {
    async fn spawn(&self) -> Result<Pipe> {
        let boot = self.boot_code();
        // Where nothing else reads the input, the shell takes the boot code from there too, which
        // spares the host one program.
        if self.user.is_none() && !self.terminal {
            let mut pipe = self.link.spawn(&["sh".into()], false).await?;
            // If the shell has ended already, its output makes a better error than this write's.
            let _ = pipe.input.write_all(format!("{boot}\n").as_bytes()).await;
            return Ok(pipe);
        }
        let mut words = match self.user {
            Some(user) => self.escalation(user)?,
            None => Vec::new(),
        };
        words.extend(["sh".into(), "-c".into(), format!("{boot}; exec sh")]);
        self.link.spawn(&words, self.terminal).await
    }

    /// Shell code that prints the ready marker, the process id, and an `x` if the shell is bash,
    /// ksh, zsh or yash.
    fn boot_code(&self) -> String {
        let token = &self.token;
        // sudo's refusals quote the command, so the marker must not stand in it whole.
        let announce = format!("echo keelbolt-\"ready\"-{token}");
        let about = "$$ ${BASH_VERSION+x}${KSH_VERSION+x}${ZSH_VERSION+x}${YASH_VERSION+x}";
        if self.terminal {
            // dash takes `+i` as "not interactive"; bash looks at whether its stderr is a terminal.
            format!("stty raw -echo -iexten; {announce} {about}; exec sh +i 2>/dev/null")
        } else {
            format!("{announce} {about}; {announce} >&2; {OWN_GROUP}")
        }
    }

    /// The words in front of `sh` that make it run as `user`.
    fn escalation(&self, user: &str) -> Result<Vec<String>> {
        if let Some(command) = &self.options.run_as_command {
            let mut words = command.clone();
            words.push(user.to_owned());
            return Ok(words);
        }
        let mut words = vec![self.options.sudo_executable.as_deref().unwrap_or("sudo")];
        match self.password {
            // sudo would take the first line, and the shell would run the rest.
            Some(password) if password.contains(['\r', '\n']) => {
                let why = "the password for sudo has a line break in it";
                return Err(escalate_error(codes::BAD_PASSWORD, user, why));
            }
            Some(_) => words.extend(["-S", "-p", &self.password_prompt]),
            None => words.push("-n"),
        }
        words.extend(["-H", "-u", user]);
        Ok(words.into_iter().map(str::to_owned).collect())
    }

    /// Reads the output up to the ready marker, and answers sudo's prompt on the way.
    async fn wait_until_ready(&self, mut pipe: Pipe) -> Result<Started> {
        let Attempt {
            link,
            options,
            user,
            terminal,
            ..
        } = *self;
        let prompt = &self.password_prompt;
        let ready = format!("keelbolt-ready-{}", self.token);
        let mut out = Scanner::new(&ready);
        let mut err = Scanner::new(&ready);
        let mut noise = Vec::new();
        let mut prompts_seen = 0;
        let deadline = tokio::time::Instant::now() + START_TIMEOUT.max(options.connect_timeout());
        while out.trailer.is_none() || (err.trailer.is_none() && !terminal) {
            let chunk = tokio::time::timeout_at(deadline, pipe.output.recv()).await;
            let output = || tail(&String::from_utf8_lossy(&noise).replace(prompt, ""));
            let (stream, bytes) = match chunk {
                Ok(Some(chunk)) if noise.len() < MAX_NOISE => chunk,
                Ok(None) if pipe.never_ran() => {
                    let problem = "the server closed the session before it started a shell";
                    return Err(connect_error(codes::SESSION_DROPPED, problem));
                }
                Ok(_) => return Err(refusal(link, options, user, &output())),
                Err(_) => {
                    let problem = connect_error(
                        codes::EXEC_ERROR,
                        format!("gave up waiting for a shell to start: {}", output()),
                    );
                    return Err(problem
                        .hint("look for a start-up file or a ForceCommand that waits for input"));
                }
            };
            let scanner = match stream {
                Stream::Out => &mut out,
                Stream::Err => &mut err,
            };
            scanner.feed(&bytes, &mut |bytes| noise.extend_from_slice(bytes));

            let prompts = memchr::memmem::find_iter(&noise, prompt).count();
            if prompts > 1
                && let Some(user) = user
            {
                return Err(wrong_password(user));
            }
            // Send the password only when sudo asks. Otherwise it would reach the shell, and run as
            // a command.
            if prompts > prompts_seen
                && let Some(password) = self.password
            {
                let line = format!("{password}\n");
                let _ = pipe.input.write_all(line.as_bytes()).await;
            }
            prompts_seen = prompts;
        }
        let about = out.trailer.unwrap_or_default();
        let (pid, other_shell) = about.split_once(' ').unwrap_or((&about, ""));
        Ok(Started {
            pipe,
            pid: pid.parse().unwrap_or(0),
            terminal,
            pipes_documents: other_shell.is_empty(),
        })
    }
}

fn escalate_error(code: &str, user: &str, why: &str) -> Error {
    Error::new(
        "puppetlabs.tasks/escalate-error",
        format!("cannot become {user}: {why}"),
    )
    .code(code)
}

fn wrong_password(user: &str) -> Error {
    escalate_error(codes::BAD_PASSWORD, user, "sudo refused the password")
}

/// The error for a program that ended before any shell started. This is the only place that reads
/// sudo's English.
fn refusal(link: &Link, options: &Options, user: Option<&str>, output: &str) -> Error {
    if let Some(error) = link.explain(output) {
        return error;
    }
    let Some(user) = user else {
        return connect_error(
            codes::EXEC_ERROR,
            format!("no shell could be started: {output}"),
        );
    };
    if output.contains("must have a tty") {
        return escalate_error(codes::NEEDS_TTY, user, output);
    }
    if options.run_as_command.is_some() {
        let hint = "run-as-command gets no password and no terminal; \
                    it must run sh without asking, as doas does with nopass";
        return escalate_error(codes::SUDO_DENIED, user, output).hint(hint);
    }
    if output.contains("incorrect password") {
        return wrong_password(user);
    }
    if output.contains("password is required") || output.contains("authentication is required") {
        let why = "sudo wants a password, and none was given";
        let hint = "give one with --sudo-password-prompt, or allow this user NOPASSWD in sudoers";
        return escalate_error(codes::NO_PASSWORD, user, why).hint(hint);
    }
    // In another language, sudo may have refused the user or the password. The hint names both.
    let hint = "the login user must be allowed to run sh as that user, \
                and be given any password that sudo wants";
    escalate_error(codes::SUDO_DENIED, user, output).hint(hint)
}
