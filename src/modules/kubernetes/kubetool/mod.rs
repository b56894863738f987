//! `keelbolt kubetool`: the data, certificates and token of a new cluster, as Hiera files.

mod certificates;
mod inputs;
mod members;
mod places;
pub mod project_keys;
mod report;
mod rewrite;
mod settings;
pub mod store;

use std::net::IpAddr;
use std::path::Path;

use certificates::Issuer;
pub use inputs::Inputs;
use members::{Member, members};
use places::{System, open, scope, sibling, system};
use project_keys::NewKeys;
pub use project_keys::keys;
use report::report;
use settings::settings;
use store::{DataFile, Keys};

use super::settings::PREFIX;
use super::settings::kinds::Members;
use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::value::{Map, Value, map};
use crate::engine::hiera::Scope;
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

/// Writes the file that all hosts share and a file for each controller, and reports the changes.
pub fn run(session: &Session, request: &Request) -> Result<Value> {
    let system = system(session, request)?;
    let (keys, new_keys) = choose_keys(session, request, system)?;
    let issuer = Issuer::new(&request.inputs, &keys, request.replace)?;
    let mut shared = open(session, request, system, None, &keys)?;
    let members = members(session, request, &shared)?;
    check_count_is_odd(members.len())?;

    let scope = scope(system, &members[0].node);
    let current = |name: &str| current_value(session, request, &shared, &scope, name);
    let mut settings = settings(&request.inputs, current)?;
    settings.extend(member_settings(&members));
    for (name, value) in settings {
        shared.set(&name, value);
    }

    let earlier = sibling(&shared)?;
    let authority = issuer.shared(&mut shared, earlier.as_ref())?;
    let addresses: Vec<IpAddr> = members.iter().map(|member| member.address).collect();
    let mut files = vec![shared];
    for member in &members {
        let name = &member.name;
        let mut file = open(session, request, system, Some(&member.node), &keys)?;
        if files.iter().any(|other| other.path == file.path) {
            let problem = format!("it would hold the keys of {name} and of others too");
            return Err(Error::file(&file.path, problem));
        }
        issuer.member(&mut file, &authority, name, member.address, &addresses)?;
        files.push(file);
    }

    save(session, &files, &keys, new_keys, request.noop)?;
    Ok(report(session, &files, request.noop))
}

fn check_count_is_odd(members: usize) -> Result<()> {
    if members.is_multiple_of(2) {
        let problem = format!(
            "there are {members} members, an even number, which tolerates no more failures than {}",
            members - 1
        );
        return Err(Error::usage(problem).hint("use 1, 3 or 5 controllers"));
    }
    Ok(())
}

/// Returns the value that a setting has now, which it keeps unless the user gives another. The
/// value is the shared file's, or else the hierarchy's. Flat files take nothing from the hierarchy.
fn current_value(
    session: &Session,
    request: &Request,
    shared: &DataFile,
    scope: &Scope,
    name: &str,
) -> Option<Value> {
    if let Some(value) = shared.raw(name) {
        return Some(value.clone());
    }
    if request.out.is_some() {
        return None;
    }
    let mut data = session.hiera().ok()?.node(scope.clone());
    data.lookup(&format!("{PREFIX}{name}"), None).ok()?.value
}

/// The settings that list the controllers.
fn member_settings(members: &[Member]) -> Map {
    let mut founders = Vec::new();
    let mut peers = Vec::new();
    for member in members {
        founders.push((member.name.clone(), member.address));
        peers.push(member.address.to_string());
    }
    map! {
        "etcd_initial_cluster" => Members(founders).to_string(),
        "api_server_count" => members.len(),
        "etcd_peers" => peers,
    }
}

/// Returns the keys to write with, and the pair to save if one had to be made. To write plain text
/// it returns keys with no public half, which still open what is encrypted already.
fn choose_keys(
    session: &Session,
    request: &Request,
    system: System,
) -> Result<(Keys, Option<NewKeys>)> {
    let mut encrypts = !request.plaintext;
    if request.out.is_some() {
        // Flat files are plain, as the old tool's were, unless they hold encrypted keys already.
        let shared = open(session, request, system, None, &Keys::default())?;
        if !shared.is_encrypted("kubernetes_ca_key") {
            encrypts = false;
        }
    }
    if encrypts && request.out.is_none() {
        return project_keys::for_encrypting(session, "give --plaintext to encrypt nothing");
    }
    let mut keys = keys(session)?;
    if !encrypts {
        keys.public = None;
    }
    Ok((keys, None))
}

/// Writes the data files, and before them the project's new key pair, if there is one.
fn save(
    session: &Session,
    files: &[DataFile],
    keys: &Keys,
    new_keys: Option<NewKeys>,
    noop: bool,
) -> Result<()> {
    let encrypts = keys.public.is_some();
    if encrypts {
        let undecrypted = files.iter().filter(|file| !file.encrypts);
        Error::all(undecrypted.map(level_does_not_decrypt))?;
    }
    if let Some(new_keys) = new_keys {
        // Try every edit first, so that a run that is refused leaves no key pair behind.
        for file in files {
            file.edited()?;
        }
        new_keys.save(session, noop)?;
    }
    if !noop {
        store::commit(&files.iter().collect::<Vec<_>>())?;
    }
    if !encrypts {
        log::warn!(
            "the private keys that kubetool writes are not encrypted; keep these files out of git"
        );
    }
    Ok(())
}

fn level_does_not_decrypt(file: &DataFile) -> Error {
    let problem = "it would hold private keys, and its level in hiera.yaml does not decrypt values";
    let hint = format!(
        "give that level `lookup_key: eyaml_lookup_key` and \
         `options: {{pkcs7_private_key: {}, pkcs7_public_key: {}}}`, or give --plaintext",
        pkcs7::PRIVATE_KEY,
        pkcs7::PUBLIC_KEY
    );
    Error::file(&file.path, problem).hint(hint)
}
