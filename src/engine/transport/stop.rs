//! Stops one step's processes from a second shell, and looks whether they are gone.

use std::collections::HashSet;
use std::time::Duration;

use super::codes;
use super::shell::Shell;
use crate::base::error::Result;

const PAUSE: Duration = Duration::from_millis(200);
/// TERM is followed by KILL after this many pauses.
const GRACE_ROUNDS: usize = 10;
const ROUNDS: usize = 15;

/// What was seen of a step that was to be stopped.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Stopped,
    /// None of its processes was left to stop.
    TooLate,
    Unsure,
}

/// A line of /proc/PID/stat.
#[derive(Clone, Copy)]
struct Process {
    id: u32,
    parent: u32,
    group: u32,
    session: u32,
    started: u64,
}

/// Orders processes by age, and tells one from a later one with the same id.
type Birth = (u64, u32);

impl Process {
    /// Returns `None` for a process that has ended. The name, in brackets, may hold anything.
    fn read(line: &str) -> Option<Process> {
        let (head, rest) = line.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        let number = |at: usize| fields.get(at)?.parse::<u32>().ok();
        let process = Process {
            id: head.split_once(" (")?.0.parse().ok()?,
            parent: number(1)?,
            group: number(2)?,
            session: number(3)?,
            started: fields.get(19)?.parse().ok()?,
        };
        let has_ended = ["Z", "X"].contains(&fields[0]);
        if has_ended { None } else { Some(process) }
    }

    fn birth(&self) -> Birth {
        (self.started, self.id)
    }
}

/// The processes of one step: its shell's descendants, and the orphans in that shell's group that
/// are younger than it.
struct Family {
    shell: Process,
    /// The birth of the shell's youngest child, which began the step. `None` if it has no child.
    began: Option<Birth>,
    known: HashSet<Birth>,
}

impl Family {
    fn of(shell: Process, all: &[Process]) -> Family {
        let began = all
            .iter()
            .filter(|process| process.parent == shell.id)
            .map(Process::birth)
            .max();
        Family {
            shell,
            began,
            known: HashSet::from([shell.birth()]),
        }
    }

    /// The step's processes among `all`. They are remembered, so that they are still found once
    /// their parents have ended.
    fn living(&mut self, all: &[Process]) -> Vec<Process> {
        let in_group: HashSet<u32> = all
            .iter()
            .filter(|it| it.group == self.shell.group)
            .map(|it| it.id)
            .collect();
        let is_new_orphan = |process: &Process| {
            in_group.contains(&process.id)
                && !in_group.contains(&process.parent)
                && self.began.is_some_and(|began| process.birth() > began)
        };
        let (mut living, mut others): (Vec<Process>, Vec<Process>) = all
            .iter()
            .partition(|process| self.known.contains(&process.birth()) || is_new_orphan(process));
        // Add their descendants.
        let mut next = 0;
        while let Some(parent) = living.get(next).map(|process| process.id) {
            living.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        self.known.extend(living.iter().map(Process::birth));
        living
    }
}

/// Stops the step that runs in `busy`. `second` is another shell of the same user.
pub async fn stop(second: &mut Shell, busy: &Shell) -> Result<Stop> {
    let mut all = processes(second, busy).await?;
    let Some(shell) = all.iter().find(|process| process.id == busy.pid).copied() else {
        // If no process is listed, the host has no /proc. Signal the group, which the shell leads.
        if all.is_empty() && busy.pid > 1 {
            let code = format!(
                "kill -s HUP {0} && kill -s TERM -- -{0} && sleep 2 && kill -s KILL -- -{0}",
                busy.pid
            );
            second.step(&code, &mut |_, _| {}).await?;
        }
        return Ok(Stop::Unsure);
    };
    let mut family = Family::of(shell, &all);
    // HUP makes the shell end as soon as its step does.
    signal(second, "HUP", &[shell]).await?;
    for round in 0..ROUNDS {
        let mut living = family.living(&all);
        if living.is_empty() {
            // Where /proc hides other users' processes, it hides process 1 too.
            let sees_all = all.iter().any(|process| process.id == 1);
            if !sees_all {
                return Ok(Stop::Unsure);
            }
            if family.began.is_none() && busy.runs_users_code {
                return Ok(Stop::TooLate);
            }
            return Ok(Stop::Stopped);
        }
        // A daemon that has its own session is left alone, but it is not called stopped either.
        living.retain(|process| process.session == shell.session);
        match round {
            0 => signal(second, "TERM", &living).await?,
            1..GRACE_ROUNDS => {}
            _ => signal(second, "KILL", &living).await?,
        }
        tokio::time::sleep(PAUSE).await;
        all = processes(second, busy).await?;
    }
    Ok(Stop::Unsure)
}

/// Every process of the host, less those of the busy shell's relay, which end with that shell.
async fn processes(second: &mut Shell, busy: &Shell) -> Result<Vec<Process>> {
    let relay = busy.relay.as_ref().map_or("''", |relay| &relay.folder);
    let code = format!(
        "(for kb_in in /proc/[0-9]*; do [ $kb_in/cwd -ef {relay} ] || echo $kb_in/stat; done | \
         {{ cat $(cat); }}; :) 2>/dev/null"
    );
    let listing = second
        .checked(&code, codes::EXEC_ERROR, "list its processes")
        .await?;
    Ok(String::from_utf8_lossy(&listing)
        .lines()
        .filter_map(Process::read)
        .collect())
}

async fn signal(second: &mut Shell, name: &str, processes: &[Process]) -> Result<()> {
    let ids: String = processes
        .iter()
        .filter(|it| it.id > 1)
        .map(|it| format!(" {}", it.id))
        .collect();
    let code = format!("kill -s {name}{ids}");
    second.step(&code, &mut |_, _| {}).await?;
    Ok(())
}
