//! Starts `sh` on a target, as another user if asked, and waits until it is ready for steps.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::link::Link;
use super::marker::Scanner;
use super::options::Options;
use super::pipe::{Pipe, Stream};
use super::{connect_error, tail};
use crate::base::error::{Error, Result};
use crate::base::random;

/// Start-up files and PAM can be slow, but not this slow.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_NOISE: usize = 1 << 20;
const NEEDS_TTY: &str = "NEEDS_TTY";
/// A step is stopped by its process group, and Dropbear leaves a session in the group of the server itself.
const OWN_GROUP: &str = "{ read -r _ _ _ _ kb_group _ </proc/$$/stat; } 2>/dev/null && [ $kb_group -ne $$ ] && \
    command -v setsid >/dev/null && exec setsid sh";

pub struct Started {
    pub pipe: Pipe,
    pub pid: u32,
    /// On a terminal both outputs arrive as one.
    pub terminal: bool,
    /// Whether its here-documents are pipes, as in dash and BusyBox. Other shells may write them to disk.
    pub pipes_documents: bool,
}

pub async fn shell(link: &Link, options: &Options, user: Option<&str>) -> Result<Started> {
    match attempt(link, options, user, options.tty && link.has_terminals()).await {
        Err(error) if error.has_code(NEEDS_TTY) && link.has_terminals() => {
            attempt(link, options, user, true).await
        }
        other => other,
    }
    .map_err(|error| {
        if error.has_code(NEEDS_TTY) {
            error.code("SUDO_DENIED")
        } else {
            error
        }
    })
}

async fn attempt(
    link: &Link,
    options: &Options,
    user: Option<&str>,
    terminal: bool,
) -> Result<Started> {
    let token = random::hex::<8>();
    let (ready, prompt) = (
        format!("keelbolt-ready-{token}"),
        format!("keelbolt-password-{token}"),
    );
    // sudo's refusals quote the command, so the marker must not stand in it whole.
    let announce = format!("echo keelbolt-\"ready\"-{token}");
    let about = "$$ ${BASH_VERSION+x}${KSH_VERSION+x}${ZSH_VERSION+x}${YASH_VERSION+x}";
    let boot = match terminal {
        // dash takes `+i` as "not interactive"; bash looks at whether its stderr is a terminal.
        true => format!("stty raw -echo -iexten; {announce} {about}; exec sh +i 2>/dev/null"),
        false => format!("{announce} {about}; {announce} >&2; {OWN_GROUP}"),
    };
    let password = options.sudo_password.as_ref().or(options.password.as_ref());
    let password = password
        .filter(|_| options.run_as_command.is_none())
        .map(|it| it.trim_end_matches(['\r', '\n']));
    // sudo would take the first line, and the shell would run the rest.
    if let Some(user) =
        user.filter(|_| password.is_some_and(|password| password.contains(['\r', '\n'])))
    {
        return Err(escalate_error(
            "BAD_PASSWORD",
            user,
            "the password for sudo has a line break in it",
        ));
    }
    let mut words = user
        .map(|user| escalation(options, user, password.map(|_| prompt.as_str())))
        .unwrap_or_default();
    // Where nothing else reads the input, the shell takes this code from there too, which spares the host one program.
    let is_direct = user.is_none() && !terminal;
    words.push("sh".into());
    words.extend(
        ["-c".into(), format!("{boot}; exec sh")]
            .into_iter()
            .filter(|_| !is_direct),
    );
    let mut pipe = link.spawn(&words, terminal).await?;
    if is_direct {
        // If it has ended already, what it said is the better error.
        let _ = pipe.input.write_all(format!("{boot}\n").as_bytes()).await;
    }

    let (mut out, mut err, mut noise, mut prompts) =
        (Scanner::new(&ready), Scanner::new(&ready), Vec::new(), 0);
    let deadline = tokio::time::Instant::now() + PATIENCE.max(options.connect_timeout());
    while out.verdict.is_none() || (err.verdict.is_none() && !terminal) {
        let chunk = tokio::time::timeout_at(deadline, pipe.output.recv()).await;
        let said = || tail(&String::from_utf8_lossy(&noise).replace(&prompt, ""));
        let (stream, bytes) = match chunk {
            Ok(Some(chunk)) if noise.len() < MOST_NOISE => chunk,
            Ok(_) => return Err(refusal(link, options, user, &said())),
            Err(_) => {
                let problem = connect_error(
                    "EXEC_ERROR",
                    format!("gave up waiting for a shell to start: {}", said()),
                );
                return Err(
                    problem.hint("look for a start-up file or a ForceCommand that waits for input")
                );
            }
        };
        if stream == Stream::Out {
            &mut out
        } else {
            &mut err
        }
        .feed(&bytes, &mut |bytes| noise.extend_from_slice(bytes));
        // A password that sudo did not ask for would reach the shell, and run as a command.
        let asked = memchr::memmem::find_iter(&noise, &prompt).count();
        match (password, user) {
            (_, Some(user)) if asked > 1 => {
                return Err(escalate_error(
                    "BAD_PASSWORD",
                    user,
                    "sudo refused the password",
                ));
            }
            (Some(password), _) if asked > prompts => {
                let _ = pipe
                    .input
                    .write_all(format!("{password}\n").as_bytes())
                    .await;
            }
            _ => {}
        }
        prompts = asked;
    }
    let about = out.verdict.unwrap_or_default();
    let (pid, other_shell) = about.split_once(' ').unwrap_or((&about, ""));
    Ok(Started {
        pipe,
        pid: pid.parse().unwrap_or(0),
        terminal,
        pipes_documents: other_shell.is_empty(),
    })
}

fn escalation(options: &Options, user: &str, prompt: Option<&str>) -> Vec<String> {
    if let Some(command) = &options.run_as_command {
        return command.iter().cloned().chain([user.to_owned()]).collect();
    }
    let sudo = options.sudo_executable.as_deref().unwrap_or("sudo");
    let asking = prompt.map_or(vec!["-n"], |prompt| vec!["-S", "-p", prompt]);
    [sudo]
        .into_iter()
        .chain(asking)
        .chain(["-H", "-u", user])
        .map(str::to_owned)
        .collect()
}

fn escalate_error(code: &str, user: &str, why: &str) -> Error {
    Error::new(
        "puppetlabs.tasks/escalate-error",
        format!("cannot become {user}: {why}"),
    )
    .code(code)
}

/// Why the program ended before any shell started.
fn refusal(link: &Link, options: &Options, user: Option<&str>, said: &str) -> Error {
    match (link.explain(said), user) {
        (Some(error), _) => error,
        (None, Some(user)) if said.contains("must have a tty") => escalate_error(NEEDS_TTY, user, said),
        (None, Some(user)) if options.run_as_command.is_some() => escalate_error("SUDO_DENIED", user, said).hint(
            "run-as-command gets no password and no terminal; it must run sh without asking, as doas does with nopass",
        ),
        (None, Some(user)) if said.contains("incorrect password") => {
            escalate_error("BAD_PASSWORD", user, "sudo refused the password")
        }
        (None, Some(user)) if said.contains("password is required") || said.contains("authentication is required") => {
            let problem = escalate_error("NO_PASSWORD", user, "sudo wants a password, and none was given");
            problem.hint("give one with --sudo-password-prompt, or allow this user NOPASSWD in sudoers")
        }
        // Only sudo's English is understood, so this may be either.
        (None, Some(user)) => escalate_error("SUDO_DENIED", user, said)
            .hint("the login user must be allowed to run sh as that user, and be given any password that sudo wants"),
        (None, None) => connect_error("EXEC_ERROR", format!("no shell could be started: {said}")),
    }
}
