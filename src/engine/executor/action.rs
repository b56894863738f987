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
    /// `input` gives each target's parameters, already checked. `proxy` gives where a remote target's task runs.
    Task {
        task: &'a Task,
        input: &'a dyn Fn(&Target) -> Map,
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
        text: &'a str,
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

    /// The `action` and `object` of its results.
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

    pub(super) fn may_print_secrets(&self) -> bool {
        matches!(self, Action::Task { task, .. } if task.extension.driver.is_some())
    }

    /// The target to connect to. Fails if there is no point in connecting.
    pub(super) fn host(&self, target: &Target) -> Result<Target> {
        let Action::Task { task, proxy, .. } = self else {
            return Ok(target.clone());
        };
        let host = if is_remote(target) {
            proxy(target)?
        } else {
            target.clone()
        };
        implementation(task, target, &host).map(|_| host)
    }

    pub(super) async fn perform(
        &self,
        shell: &mut Shell,
        target: &Target,
        host: &Target,
        capture: &mut Capture<'_>,
    ) -> Result<Map> {
        let sink = &mut |stream, bytes: &[u8]| capture.take(stream, bytes);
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
                parameters.extend(noop.then(|| ("_noop".into(), true.into())));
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
            } => {
                let uploaded = shell.upload(payload, destination).await?;
                let words = match uploaded.changed {
                    true => format!("Uploaded '{name}' to '{target}:{}'", uploaded.path),
                    false => format!("'{target}:{}' is up to date", uploaded.path),
                };
                Ok(map! { "_output" => words, "changed" => uploaded.changed })
            }
            Action::Preview {
                text,
                is_secret,
                attributes,
                destination,
            } => {
                let (action, diff) = match shell.preview(text, attributes, destination).await? {
                    Preview::Same => return Ok(map! { "changed" => false }),
                    Preview::Create => ("create", None),
                    Preview::Update(diff) => ("update", Some(scrub(&diff)).filter(|_| !is_secret)),
                };
                let change =
                    map! { "resource" => *destination, "action" => action, "diff" => diff };
                Ok(map! { "changed" => true, "changes" => vec![change], "_skipped" => true })
            }
            Action::Download { source, folder } => {
                let name = encoded(&target.safe_name);
                let name = if name.trim_matches('.').is_empty() {
                    name.replace('.', "%2E")
                } else {
                    name
                };
                let copy = shell.download(source, &folder.join(name)).await?;
                let mut words = format!(
                    "Downloaded '{target}:{source}' to '{}'",
                    copy.path.display()
                );
                if !copy.left_out.is_empty() {
                    let names = list(copy.left_out.iter().map(|name| name.display()));
                    words += &format!(", less its sockets, pipes and devices: {names}");
                }
                Ok(map! { "path" => copy.path.as_path(), "_output" => words })
            }
            Action::Reach => shell.command(":", &[], sink).await.map(|_| Map::new()),
        }
    }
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
    description.extend(
        target
            .uri
            .as_ref()
            .map(|uri| ("uri".to_owned(), uri.into())),
    );
    description
}
