//! The things that can be done on a target, and the result that each gives.

use std::collections::HashMap;
use std::path::Path;

use super::capture::Capture;
use crate::base::error::Result;
use crate::base::random;
use crate::base::text::list;
use crate::base::value::secret::scrub;
use crate::base::value::{Map, With, map};
use crate::engine::inventory::Target;
use crate::engine::inventory::uri::encoded;
use crate::engine::task::{Implementation, Task};
use crate::engine::transport::{Bundle, Content, Invocation, Payload, Shell};

/// Stands for the commands of a step in which each target has its own.
pub const EACH_COMMAND: &str = "of each target";

#[derive(Clone, Copy)]
pub struct Upload<'a> {
    /// The source, as messages name it.
    pub name: &'a str,
    pub payload: &'a Payload,
    pub destination: &'a str,
    /// Whether a preview must show none of its text.
    pub is_secret: bool,
}

/// One target's resources, as the task that applies them sees them.
pub trait Job {
    fn input(&self) -> Map;
    /// The files that the task has said it lacks.
    fn upload(&self, digests: &[String]) -> Payload;
    /// Turns the task's answer into the value of the result.
    fn conclude(&self, answer: Map) -> Map;
    /// What a plan's test sees as the parameters.
    fn describe(&self) -> Map;
}

pub enum Action<'a> {
    Command {
        text: &'a str,
        env: &'a [(String, String)],
    },
    /// Each target has its own command, by its name.
    Commands {
        texts: &'a HashMap<&'a str, String>,
        env: &'a [(String, String)],
    },
    Script {
        name: &'a str,
        bundle: &'a Bundle,
        invocation: Invocation<'a>,
    },
    Task {
        task: &'a Task,
        /// Gives a target's parameters, which are already checked.
        input: &'a dyn Fn(&Target) -> Map,
        /// Gives the host on which a remote target's task runs.
        proxy: &'a dyn Fn(&Target) -> Result<Target>,
        noop: bool,
    },
    Resources {
        /// `resources` or `apply`.
        kind: &'static str,
        /// Names some of the resources, or their manifest.
        summary: &'a str,
        /// By each target's name, its resources and the task that applies them.
        jobs: &'a HashMap<&'a str, (&'a Task, &'a dyn Job)>,
        noop: bool,
        /// Whether a no-op run has left an earlier change unmade.
        is_behind: bool,
    },
    Upload(Upload<'a>),
    /// Only looks at what the upload would change.
    Preview(Upload<'a>),
    /// Streams bytes into a command.
    Feed {
        /// What the command does, such as "import the images". An error says that it "cannot" do that.
        doing: &'a str,
        /// By each target's name, its command and the parts of that command's input.
        feeds: &'a HashMap<&'a str, (String, Vec<Content>)>,
    },
    Download {
        source: &'a str,
        folder: &'a Path,
    },
    /// Only proves that a step can run.
    Reach,
}

impl<'a> Action<'a> {
    /// A task of the program's own, which runs on the targets themselves and never as a no-op.
    pub fn task(task: &'a Task, input: &'a dyn Fn(&Target) -> Map) -> Action<'a> {
        Action::Task {
            task,
            input,
            proxy: &|target| Ok(target.clone()),
            noop: false,
        }
    }

    /// The `action` and `object` fields of this action's results.
    pub fn label(&self) -> (&'static str, &str) {
        match self {
            Action::Command { text, .. } => ("command", text),
            Action::Script { name, .. } => ("script", name),
            Action::Task { task, .. } => ("task", &task.name),
            Action::Commands { .. } => ("command", EACH_COMMAND),
            Action::Resources { kind, summary, .. } => (kind, summary),
            Action::Upload(upload) | Action::Preview(upload) => ("upload", upload.name),
            Action::Feed { doing, .. } => ("upload", doing),
            Action::Download { source, .. } => ("download", source),
            Action::Reach => ("wait_until_available", ""),
        }
    }

    /// The same fields, for one target's result.
    pub(super) fn label_on(&self, target: &Target) -> (&'static str, &str) {
        match self {
            Action::Commands { texts, .. } => ("command", &texts[target.name.as_str()]),
            _ => self.label(),
        }
    }

    pub(super) fn is_task(&self) -> bool {
        matches!(self, Action::Task { .. } | Action::Resources { .. })
    }

    /// Whether it runs on the targets, but only to say what it would change.
    pub fn is_noop(&self) -> bool {
        matches!(
            self,
            Action::Task { noop: true, .. } | Action::Resources { noop: true, .. }
        )
    }

    /// Whether this is a command or a script. Neither can report whether it changed anything.
    pub fn is_command_or_script(&self) -> bool {
        matches!(
            self,
            Action::Command { .. } | Action::Commands { .. } | Action::Script { .. }
        )
    }

    pub(super) fn may_print_secrets(&self) -> bool {
        match self {
            Action::Task { task, .. } => task.extension.driver.is_some(),
            Action::Resources { .. } => true,
            _ => false,
        }
    }

    /// The host to connect to for `target`. Fails if a task has no implementation for that host.
    pub(super) fn host(&self, target: &Target) -> Result<Target> {
        let Action::Task { task, proxy, .. } = self else {
            return Ok(target.clone());
        };
        let host = if is_remote(target) {
            proxy(target)?
        } else {
            target.clone()
        };
        implementation(task, target, &host)?;
        Ok(host)
    }

    pub(super) async fn perform(
        &self,
        shell: &mut Shell,
        target: &Target,
        host: &Target,
        capture: &mut Capture<'_>,
    ) -> Result<Map> {
        let sink = &mut |stream, bytes: &[u8]| capture.push(stream, bytes);
        match self {
            Action::Command { text, env } => {
                let status = shell.command(text, env, sink).await?;
                Ok(capture.finish(status).command_value())
            }
            Action::Commands { env, .. } => {
                let (_, text) = self.label_on(target);
                let status = shell.command(text, env, sink).await?;
                Ok(capture.finish(status).command_value())
            }
            Action::Script {
                bundle, invocation, ..
            } => {
                let status = shell.program(bundle, invocation, sink).await?;
                Ok(capture.finish(status).command_value())
            }
            Action::Task {
                task, input, noop, ..
            } => {
                let chosen = implementation(task, target, host)?;
                let mut parameters = input(target);
                if is_remote(target) {
                    parameters.insert("_target".into(), remote_description(target).into());
                }
                run_task(shell, task, chosen, parameters, *noop, capture).await
            }
            Action::Resources {
                jobs,
                noop,
                is_behind,
                ..
            } => {
                let (task, job) = jobs[target.name.as_str()];
                let chosen = implementation(task, target, host)?;
                let input = |folder: &str| {
                    job.input()
                        .with(map! { "box" => folder, "is_behind" => *is_behind })
                };
                let mut answer = run_task(shell, task, chosen, input(""), *noop, capture).await?;
                if let Some(digests) = answer.get("lacks") {
                    let staged = shell.stage(chosen.bundle(task)?).await?;
                    let folder = format!("{staged}/box-{}", random::hex::<4>());
                    shell.upload(&job.upload(&digests.texts()), &folder).await?;
                    answer = run_task(shell, task, chosen, input(&folder), *noop, capture).await?;
                }
                Ok(job.conclude(answer))
            }
            Action::Upload(it) => upload(shell, target, it).await,
            Action::Preview(it) => preview(shell, it).await,
            Action::Feed { doing, feeds } => {
                let (command, parts) = &feeds[target.name.as_str()];
                shell.feed(command, parts, doing).await?;
                Ok(Map::new())
            }
            Action::Download { source, folder } => download(shell, target, source, folder).await,
            Action::Reach => {
                shell.command(":", &[], sink).await?;
                Ok(Map::new())
            }
        }
    }
}

async fn run_task(
    shell: &mut Shell,
    task: &Task,
    chosen: &Implementation,
    mut parameters: Map,
    noop: bool,
    capture: &mut Capture<'_>,
) -> Result<Map> {
    let bundle = chosen.bundle(task)?;
    if noop {
        parameters.insert("_noop".into(), true.into());
    }
    parameters.insert("_task".into(), task.name.as_str().into());
    if !chosen.files.is_empty() {
        parameters.insert("_installdir".into(), shell.stage(bundle).await?.into());
    }
    let input = chosen.input.encode(parameters);
    let invocation = Invocation {
        arguments: &[],
        env: &input.env,
        stdin: input.stdin.as_deref(),
        interpreters: true,
    };
    let sink = &mut |stream, bytes: &[u8]| capture.push(stream, bytes);
    let status = shell.program(bundle, &invocation, sink).await?;
    Ok(capture.finish(status).task_value())
}

async fn upload(shell: &mut Shell, target: &Target, upload: &Upload<'_>) -> Result<Map> {
    let Upload {
        name,
        payload,
        destination,
        ..
    } = upload;
    let uploaded = shell.upload(payload, destination).await?;
    let message = if uploaded.changed {
        format!("Uploaded '{name}' to '{target}:{}'", uploaded.path)
    } else {
        format!("'{target}:{}' is up to date", uploaded.path)
    };
    Ok(map! { "_output" => message, "changed" => uploaded.changed })
}

async fn preview(shell: &mut Shell, upload: &Upload<'_>) -> Result<Map> {
    let mut changes = Vec::new();
    for difference in shell
        .preview(upload.payload, upload.destination, upload.is_secret)
        .await?
    {
        changes.push(map! {
            "resource" => difference.path,
            "action" => if difference.is_new { "create" } else { "update" },
            "diff" => Some(scrub(&difference.diff)).filter(|diff| !diff.is_empty()),
        });
    }
    if changes.is_empty() {
        return Ok(map! { "changed" => false });
    }
    Ok(map! { "changed" => true, "changes" => changes, "_skipped" => true })
}

/// Downloads `source` into a subfolder of `folder` that is named after the target.
async fn download(shell: &mut Shell, target: &Target, source: &str, folder: &Path) -> Result<Map> {
    let mut subfolder = encoded(&target.safe_name);
    // A target named `..` must not lead out of the folder.
    if subfolder.trim_matches('.').is_empty() {
        subfolder = subfolder.replace('.', "%2E");
    }
    let copy = shell.download(source, &folder.join(subfolder)).await?;
    let mut message = format!(
        "Downloaded '{target}:{source}' to '{}'",
        copy.path.display()
    );
    if !copy.left_out.is_empty() {
        let names = list(copy.left_out.iter().map(|name| name.display()));
        message += &format!(", less its sockets, pipes and devices: {names}");
    }
    Ok(map! { "path" => copy.path.as_path(), "_output" => message })
}

fn is_remote(target: &Target) -> bool {
    target.profile().transport == "remote"
}

fn implementation<'a>(
    task: &'a Task,
    target: &Target,
    host: &Target,
) -> Result<&'a Implementation> {
    task.implementation(&host.profile().data.features, is_remote(target))
}

fn remote_description(target: &Target) -> Map {
    let mut description = target.options();
    description.extend(map! { "name" => &target.name, "protocol" => target.protocol() });
    if let Some(uri) = &target.uri {
        description.insert("uri".to_owned(), uri.into());
    }
    description
}
