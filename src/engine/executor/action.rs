//! The things that can be done on a target, and the result that each gives.

use std::path::Path;

use super::capture::Capture;
use crate::base::error::Result;
use crate::base::text::list;
use crate::base::value::secret::scrub;
use crate::base::value::{Map, map};
use crate::engine::inventory::Target;
use crate::engine::inventory::uri::encoded;
use crate::engine::task::{Implementation, Task};
use crate::engine::transport::{Attributes, Bundle, Invocation, Payload, Preview, Shell};

pub enum Action<'a> {
    Command {
        text: &'a str,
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
    Upload {
        name: &'a str,
        payload: &'a Payload,
        destination: &'a str,
    },
    /// Only looks at what an upload of this text would change.
    Preview {
        content: &'a [u8],
        is_secret: bool,
        attributes: &'a Attributes,
        destination: &'a str,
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
            Action::Upload { name, .. } => ("upload", name),
            Action::Preview { destination, .. } => ("upload", destination),
            Action::Download { source, .. } => ("download", source),
            Action::Reach => ("wait_until_available", ""),
        }
    }

    pub(super) fn is_task(&self) -> bool {
        matches!(self, Action::Task { .. })
    }

    /// Whether this is a command or a script. Neither can report whether it changed anything.
    pub fn is_command_or_script(&self) -> bool {
        matches!(self, Action::Command { .. } | Action::Script { .. })
    }

    pub(super) fn may_print_secrets(&self) -> bool {
        matches!(self, Action::Task { task, .. } if task.extension.driver.is_some())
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
                let bundle = chosen.bundle(task)?;
                let mut parameters = input(target);
                if *noop {
                    parameters.insert("_noop".into(), true.into());
                }
                parameters.insert("_task".into(), task.name.as_str().into());
                if !chosen.files.is_empty() {
                    parameters.insert("_installdir".into(), shell.stage(bundle).await?.into());
                }
                if is_remote(target) {
                    parameters.insert("_target".into(), remote_description(target).into());
                }
                let input = chosen.input.encode(parameters);
                let invocation = Invocation {
                    arguments: &[],
                    env: &input.env,
                    stdin: input.stdin.as_deref(),
                    interpreters: true,
                };
                let status = shell.program(bundle, &invocation, sink).await?;
                Ok(capture.finish(status).task_value())
            }
            Action::Upload {
                name,
                payload,
                destination,
            } => upload(shell, target, name, payload, destination).await,
            Action::Preview {
                content,
                is_secret,
                attributes,
                destination,
            } => {
                let preview = shell.preview(content, attributes, destination).await?;
                Ok(preview_value(preview, destination, *is_secret))
            }
            Action::Download { source, folder } => download(shell, target, source, folder).await,
            Action::Reach => {
                shell.command(":", &[], sink).await?;
                Ok(Map::new())
            }
        }
    }
}

async fn upload(
    shell: &mut Shell,
    target: &Target,
    name: &str,
    payload: &Payload,
    destination: &str,
) -> Result<Map> {
    let uploaded = shell.upload(payload, destination).await?;
    let message = if uploaded.changed {
        format!("Uploaded '{name}' to '{target}:{}'", uploaded.path)
    } else {
        format!("'{target}:{}' is up to date", uploaded.path)
    };
    Ok(map! { "_output" => message, "changed" => uploaded.changed })
}

fn preview_value(preview: Preview, destination: &str, is_secret: bool) -> Map {
    let (action, diff) = match preview {
        Preview::Same => return map! { "changed" => false },
        Preview::Create => ("create", None),
        Preview::Update(_) if is_secret => ("update", None),
        Preview::Update(diff) => ("update", Some(scrub(&diff))),
    };
    let change = map! { "resource" => destination, "action" => action, "diff" => diff };
    map! { "changed" => true, "changes" => vec![change], "_skipped" => true }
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
