//! Runs the operator's Puppet, once for all of a step's targets.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{APPLY_ERROR, Manifest, rich};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Value, With, map, secret};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, Session};

/// The issue code of the error that says that this machine has no Puppet.
pub const NEEDS_PUPPET: &str = "NEEDS_PUPPET";

/// How long one target's catalog may take.
const TIMEOUT: Duration = Duration::from_secs(300);

/// The module that gives Puppet the subcommand `keelbolt`.
const MODULE: [(&str, &str); 3] = [
    (
        "lib/puppet/application/keelbolt.rb",
        include_str!("ruby/application.rb"),
    ),
    (
        "lib/puppet/functions/keelbolt/data.rb",
        include_str!("ruby/data.rb"),
    ),
    ("lib/puppet_x/keelbolt.rb", include_str!("ruby/values.rb")),
];
const DATA_TYPES: [&str; 4] = ["Target", "Result", "ApplyResult", "ResultSet"];

/// The folder of each module that Puppet has found.
pub type Modules = HashMap<String, PathBuf>;

pub struct Compiled {
    pub catalog: Value,
    /// The references of its defined types. Like classes and stages, they only hold other resources.
    pub containers: HashSet<String>,
    /// Each is the first resource's reference, the second's, and whether the second is refreshed.
    pub relations: Vec<(String, String, bool)>,
}

fn find_puppet() -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/opt/puppetlabs/bin".into()]);
    folders
        .map(|folder| folder.join("puppet"))
        .find(|file| file.is_file())
        .ok_or_else(|| {
            let error = Error::new(
                APPLY_ERROR,
                "apply needs Puppet on this machine, to compile its manifest",
            );
            error
                .code(NEEDS_PUPPET)
                .hint("install puppet-agent or openvox-agent here; see docs/puppet.md")
        })
}

/// Fails if an `apply` could not be compiled. A plan's test compiles none.
pub fn require_puppet(session: &Session) -> Result<()> {
    if session.choices.rehearsal.is_none() {
        find_puppet()?;
    }
    Ok(())
}

/// Returns each target's catalog, or why it does not compile.
pub fn compile(
    context: &Context,
    manifest: &Manifest,
    targets: &[Target],
) -> Result<(Vec<Result<Compiled>>, Modules)> {
    let project = &context.session.project;
    let scratch =
        tempfile::tempdir().map_err(|error| files::unwritten(&std::env::temp_dir(), error))?;
    let folder = scratch.path();
    prepare_folder(&context.session, folder)?;
    let request = request(context, manifest, targets, folder)?;
    let mut child = start(folder, &project.root)?;
    let answers = exchange(context, &mut child, request.to_json(), targets.len());
    // It has said all that it will, or must be stopped.
    let _ = child.kill();
    let _ = child.wait();
    let answers = answers?;
    if answers.len() < targets.len() {
        let printed = files::read_text(&folder.join("stderr")).unwrap_or_default();
        let why = format!(
            "Puppet ended before it had compiled the manifest:\n{:.2000}",
            secret::scrub(printed.trim())
        );
        return Err(Error::new(APPLY_ERROR, why).hint("apply needs Puppet 7 or later, or OpenVox"));
    }

    let mut modules = Modules::new();
    let mut logged = indexmap::IndexSet::new();
    let mut catalogs = Vec::new();
    let project_link = format!(
        "{}/modules/{}/",
        folder.display(),
        project.name.as_deref().unwrap_or_default()
    );
    for answer in answers {
        secret::remember_all(answer.get("secrets"));
        modules.extend(
            answer
                .get("modules")
                .entries()
                .map(|(name, path)| (name.clone(), path.to_string().into())),
        );
        if let Some(why) = answer.get("error").as_str() {
            catalogs.push(Err(Error::new(
                APPLY_ERROR,
                secret::scrub(&why.replace(&project_link, "")),
            )));
            continue;
        }
        logged.extend(answer.get("logs").items().iter().map(Value::texts));
        catalogs.push(Ok(Compiled {
            catalog: answer.get("catalog").clone(),
            containers: HashSet::from_iter(answer.get("containers").texts()),
            relations: answer.get("relations").decode().map_err(Error::invalid)?,
        }));
    }
    for entry in logged {
        match &entry[..] {
            [level, message] if level == "notice" => log::info!("{message}"),
            [_, message] => log::warn!("{}", message.replace(&project_link, "")),
            _ => {}
        }
    }
    modules.remove("keelbolt");
    modules.extend(
        project
            .name
            .clone()
            .map(|name| (name, project.root.clone())),
    );
    Ok((catalogs, modules))
}

/// Writes our module and the `hiera.yaml`, and makes the project a module too.
fn prepare_folder(session: &Session, folder: &Path) -> Result<()> {
    let write = |path: &str, text: &str| {
        let file = folder.join("modules/keelbolt").join(path);
        let written = std::fs::create_dir_all(file.with_file_name(""))
            .and_then(|()| std::fs::write(&file, text));
        written.map_err(|error| files::unwritten(&file, error))
    };
    for (path, text) in MODULE {
        write(path, text)?;
    }
    for name in DATA_TYPES {
        let text = format!(
            "Puppet::DataTypes.create_type('{name}') {{ PuppetX::Keelbolt.declare(self, '{name}') }}\n"
        );
        write(
            &format!("lib/puppet/datatypes/{}.rb", name.to_lowercase()),
            &text,
        )?;
    }
    if let Some(name) = &session.project.name {
        let link = folder.join("modules").join(name);
        std::os::unix::fs::symlink(&session.project.root, &link)
            .map_err(|error| files::unwritten(&link, error))?;
    }
    let config = session.hiera()?.config_for_puppet("keelbolt::data")?;
    files::write(
        &folder.join("hiera.yaml"),
        config.to_json().as_bytes(),
        0o600,
    )
}

fn request(
    context: &Context,
    manifest: &Manifest,
    targets: &[Target],
    folder: &Path,
) -> Result<Value> {
    let session = &context.session;
    let host = |target: &Target| {
        let profile = target.profile();
        let (hostname, domain) = target.safe_name.split_once('.').unzip();
        let trusted = map! {
            "authenticated" => "local",
            "certname" => &target.safe_name,
            "hostname" => hostname.unwrap_or(&target.safe_name),
            "domain" => domain,
            "extensions" => map! {},
            "external" => map! {},
            "groups" => profile.groups.clone(),
        };
        map! {
            "name" => &target.safe_name,
            "trusted" => trusted,
            "facts" => profile.data.facts.clone().with(map! { "bolt" => true }),
            "vars" => profile.data.vars.clone(),
        }
    };
    let own_modules = folder.join("modules");
    let modulepath = std::iter::once(&own_modules).chain(&session.project.modulepath);
    let request = map! {
        "code" => &manifest.text,
        "file" => &*manifest.file,
        "variables" => context.variables.as_ref().clone(),
        "hosts" => Value::from_iter(targets.iter().map(host)),
        "modulepath" => Value::from_iter(modulepath.map(PathBuf::as_path)),
        "hiera_config" => folder.join("hiera.yaml").as_path(),
        "overrides" => session.choices.overrides.clone(),
    };
    Ok(rich::encode(&request.into()))
}

/// Starts Puppet so that it reads no `puppet.conf`, and writes only into the folder.
fn start(folder: &Path, project: &Path) -> Result<Child> {
    let program = find_puppet()?;
    let mut command = Command::new(&program);
    command
        .arg("keelbolt")
        .arg("--modulepath")
        .arg(folder.join("modules"));
    for setting in [
        "--confdir",
        "--vardir",
        "--ssldir",
        "--publicdir",
        "--logdir",
        "--rundir",
    ] {
        command.arg(setting).arg(folder.join("puppet"));
    }
    let log = folder.join("stderr");
    let stderr = std::fs::File::create(&log).map_err(|error| files::unwritten(&log, error))?;
    command.current_dir(project).env("LC_ALL", "C.UTF-8");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr);
    command
        .spawn()
        .map_err(|error| Error::file(&program, error))
}

/// Sends the request, and reads that many answers, or as many as come. Both hold secrets, so neither is
/// written to a file.
fn exchange(
    context: &Context,
    child: &mut Child,
    request: String,
    count: usize,
) -> Result<Vec<Value>> {
    let (sender, receiver) = mpsc::channel();
    if let Some((mut stdin, stdout)) = child.stdin.take().zip(child.stdout.take()) {
        std::thread::spawn(move || {
            // If Puppet has ended early, the answers that are missing say so.
            let _ = stdin.write_all(request.as_bytes());
            drop(stdin);
            let lines = BufReader::new(stdout)
                .lines()
                .map_while(std::result::Result::ok);
            lines
                .filter_map(|line| Value::from_json(&line).ok())
                .try_for_each(|answer| sender.send(answer))
        });
    }
    let mut answers = Vec::new();
    let mut deadline = Instant::now() + TIMEOUT;
    while answers.len() < count {
        context.proceed()?;
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Ok(answer) => {
                answers.push(answer);
                deadline = Instant::now() + TIMEOUT;
            }
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
            Err(RecvTimeoutError::Timeout) => {
                return Err(Error::new(
                    APPLY_ERROR,
                    format!("Puppet compiled no catalog within {} s", TIMEOUT.as_secs()),
                ));
            }
        }
    }
    Ok(answers)
}
