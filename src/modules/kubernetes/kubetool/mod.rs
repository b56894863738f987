//! `keelbolt kubetool`: the data, certificates and token of a new cluster, as Hiera files.

mod certificates;
mod inputs;
mod members;
mod places;
pub mod project_keys;
mod settings;
pub mod store;

use std::net::IpAddr;
use std::path::Path;

use certificates::Issuer;
pub use inputs::Inputs;
use members::members;
use places::{System, open, scope, sibling, system};
use project_keys::NewKeys;
pub use project_keys::keys;
use settings::settings;
use store::{DataFile, Keys};

use super::settings::PREFIX;
use super::settings::kinds::Members;
use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Session;

pub struct Request<'a> {
    pub inputs: Inputs,
    /// The controllers, in place of `ETCD_INITIAL_CLUSTER`.
    pub targets: Option<Vec<Target>>,
    /// A folder to write flat files to, in place of the project's hierarchy.
    pub out: Option<&'a Path>,
    pub replace: bool,
    /// Whether private keys are written unencrypted.
    pub plaintext: bool,
    pub noop: bool,
}

pub fn run(session: &Session, request: &Request) -> Result<Value> {
    let (inputs, system) = (&request.inputs, system(session, request)?);
    let (keys, new_keys) = choose_keys(session, request, system)?;
    let issuer = Issuer::new(inputs, &keys, request.replace)?;
    let mut shared = open(session, request, system, None, &keys)?;
    let members = members(session, request, &shared)?;
    if members.len().is_multiple_of(2) {
        let problem = Error::usage(format!(
            "there are {} members, an even number, which tolerates no more failures than {}",
            members.len(),
            members.len() - 1
        ));
        return Err(problem.hint("use 1, 3 or 5 controllers"));
    }

    // What is not given keeps the value that the project already has, wherever that is.
    let scope = scope(system, &members[0].2);
    let current = |name: &str| {
        let elsewhere = || {
            session
                .hiera()
                .ok()?
                .node(scope.clone())
                .lookup(&format!("{PREFIX}{name}"), None)
                .ok()?
                .value
        };
        shared
            .raw(name)
            .cloned()
            .or_else(|| elsewhere().filter(|_| request.out.is_none()))
    };
    let mut settings = settings(inputs, current)?;
    let founders = Members(
        members
            .iter()
            .map(|(name, address, _)| (name.clone(), *address))
            .collect(),
    );
    let addresses: Vec<IpAddr> = members.iter().map(|(_, address, _)| *address).collect();
    settings.extend(map! {
        "etcd_initial_cluster" => founders.to_string(), "api_server_count" => members.len(),
        "etcd_peers" => addresses.iter().map(IpAddr::to_string).collect::<Value>(),
    });
    settings
        .into_iter()
        .for_each(|(name, value)| shared.set(&name, value));

    let earlier = sibling(&shared)?;
    let authority = issuer.shared(&mut shared, earlier.as_ref())?;
    let mut all = vec![shared];
    for (name, address, node) in &members {
        let mut file = open(session, request, system, Some(node), &keys)?;
        if all.iter().any(|other| other.path == file.path) {
            return Err(Error::file(
                &file.path,
                format!("it would hold the keys of {name} and of others too"),
            ));
        }
        issuer.member(&mut file, &authority, name, *address, &addresses)?;
        all.push(file);
    }
    let encrypts = keys.public.is_some();
    if encrypts {
        Error::all(all.iter().filter(|file| !file.encrypts).map(undecrypted))?;
    }
    if let Some(new_keys) = new_keys {
        // The keys are saved only once nothing else can be refused, and before any value needs them.
        all.iter().try_for_each(|file| file.edited().map(drop))?;
        new_keys.save(session, request.noop)?;
    }
    if !request.noop {
        store::commit(&all.iter().collect::<Vec<_>>())?;
    }
    if !encrypts {
        log::warn!(
            "the private keys that kubetool writes are not encrypted; keep these files out of git"
        );
    }
    Ok(report(session, &all, request.noop))
}

/// Keys with no public half write plain text, and still open what is encrypted already.
fn choose_keys(
    session: &Session,
    request: &Request,
    system: System,
) -> Result<(Keys, Option<NewKeys>)> {
    let mut encrypts = !request.plaintext;
    if request.out.is_some() {
        // Flat files are plain, as the old tool's were. A folder that holds encrypted keys goes on doing so.
        let shared = open(session, request, system, None, &Keys::default())?;
        encrypts &= shared
            .raw("kubernetes_ca_key")
            .and_then(Value::as_str)
            .is_some_and(pkcs7::has_token);
    }
    if !encrypts {
        return Ok((
            Keys {
                public: None,
                ..keys(session)?
            },
            None,
        ));
    }
    if request.out.is_some() {
        return Ok((keys(session)?, None));
    }
    project_keys::for_encrypting(session, "--plaintext")
}

fn undecrypted(file: &DataFile) -> Error {
    Error::file(&file.path, "it would hold private keys, and its level in hiera.yaml does not decrypt values").hint(format!(
        "give that level `lookup_key: eyaml_lookup_key` and `options: {{pkcs7_private_key: {}, pkcs7_public_key: {}}}`, \
         or give --plaintext",
        pkcs7::PRIVATE_KEY,
        pkcs7::PUBLIC_KEY
    ))
}

fn report(session: &Session, files: &[DataFile], noop: bool) -> Value {
    let line = |file: &DataFile| {
        let name = file
            .path
            .strip_prefix(&session.project.root)
            .unwrap_or(&file.path)
            .display();
        match file.changes() {
            none if none.is_empty() => format!("kept {name}\n"),
            changes => format!(
                "{} {name}: {}\n",
                if noop { "would write" } else { "wrote" },
                list(changes)
            ),
        }
    };
    let changed = files.iter().any(|file| !file.changes().is_empty());
    if changed {
        session.executor.note_change();
    }
    let listed: Value = files
        .iter()
        .map(|file| map! { "path" => file.path.as_path(), "changed" => file.changes() })
        .collect();
    map! { "changed" => changed, "files" => listed, "_output" => files.iter().map(line).collect::<String>() }.into()
}
