//! Which of the hierarchy's files holds an operating system's data, and which a node's.

use std::path::{Path, PathBuf};

use super::Request;
use super::store::{DataFile, Keys};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, map};
use crate::engine::hiera::Scope;
use crate::engine::plan::Session;

/// An operating system, as facts spell it.
#[derive(Clone, Copy)]
pub struct System {
    name: &'static str,
    family: &'static str,
}

impl System {
    const fn new(name: &'static str, family: &'static str) -> System {
        System { name, family }
    }
}

const SYSTEMS: [System; 9] = [
    System::new("Debian", "Debian"),
    System::new("Ubuntu", "Debian"),
    System::new("RedHat", "RedHat"),
    System::new("CentOS", "RedHat"),
    System::new("Rocky", "RedHat"),
    System::new("AlmaLinux", "RedHat"),
    System::new("OracleLinux", "RedHat"),
    System::new("Fedora", "RedHat"),
    System::new("Amazon", "RedHat"),
];

/// Returns the system that `OS` names; else the family of the first target; else Debian.
pub fn system(session: &Session, request: &Request) -> Result<System> {
    let name = match request.inputs.text("OS") {
        Some(name) => name.to_owned(),
        None => family_of_first_target(session, request).unwrap_or_else(|| "Debian".into()),
    };
    for system in SYSTEMS {
        let is_alias = system.name == "RedHat" && name.eq_ignore_ascii_case("rhel");
        if system.name.eq_ignore_ascii_case(&name) || is_alias {
            return Ok(system);
        }
    }
    let known = SYSTEMS.map(|system| system.name).join(", ");
    let problem = format!("'{name}' is not one of {known}");
    Err(request.inputs.problem("OS", problem))
}

fn family_of_first_target(session: &Session, request: &Request) -> Option<String> {
    let target = request.targets.as_ref()?.first()?;
    let mut answers = session.with_scopes(std::slice::from_ref(target), |_, scope| {
        scope.variable("facts.os.family")
    });
    match answers.pop()? {
        Ok(family) => Some(family.to_string()),
        Err(error) => {
            log::warn!(
                "{target} cannot be asked for its OS, so Debian is assumed; \
                 --os names another: {error}"
            );
            None
        }
    }
}

/// Makes up the facts that hierarchies name their files by, for a node with this system.
pub fn scope(system: System, node: &str) -> Scope {
    let host = node.split('.').next().unwrap_or(node);
    let facts = map! {
        "os" => map! { "name" => system.name, "family" => system.family },
        "operatingsystem" => system.name,
        "osfamily" => system.family,
        "networking" => map! { "hostname" => host, "fqdn" => node },
        "hostname" => host,
        "fqdn" => node,
        "clientcert" => node,
    };
    Scope::node(node, &[], &Map::new(), &facts, Some(&Map::new()))
}

/// Opens a node's own data file, or with no node the file that all hosts share.
pub fn open(
    session: &Session,
    request: &Request,
    system: System,
    node: Option<&str>,
    keys: &Keys,
) -> Result<DataFile> {
    if let Some(folder) = request.out {
        let name = node.unwrap_or(system.name);
        return DataFile::open(folder.join(format!("{name}.yaml")), true);
    }
    let candidates = candidates(session, system, node)?;
    if let Some((path, decrypts)) = choose(&candidates, keys) {
        return DataFile::open(path.clone(), *decrypts);
    }
    let owner = match node {
        Some(node) => format!("the node {node} alone"),
        None => "all of the cluster's hosts".to_owned(),
    };
    let problem = Error::usage(format!("the hierarchy has no YAML file for {owner}"));
    Err(problem.hint("add such a level to hiera.yaml, or write flat files with --out DIR"))
}

/// A file of the hierarchy, and whether its level decrypts values.
type Listed = (PathBuf, bool);

/// Lists the files that this node alone reads, or with no node those that every host with this
/// system reads. It tells them apart by what a made-up node, and a made-up system, would read.
fn candidates(session: &Session, system: System, node: Option<&str>) -> Result<Vec<Listed>> {
    let hiera = session.hiera()?;
    let own = hiera.listed_files(&scope(system, node.unwrap_or("a")))?;
    let of_other_node = hiera.listed_files(&scope(system, "b.b"))?;
    let of_other_system = hiera.listed_files(&scope(System::new("x", "x"), "b.b"))?;

    let mut candidates = own.clone();
    if node.is_some() {
        candidates.retain(|file| !of_other_node.contains(file));
        return Ok(candidates);
    }
    candidates.retain(|file| of_other_node.contains(file) && !of_other_system.contains(file));
    // A hierarchy with no level for the system still has one that all hosts read.
    if candidates.is_empty()
        && let Some(common) = own.iter().rfind(|file| of_other_system.contains(file))
    {
        candidates.push(common.clone());
    }
    Ok(candidates)
}

/// Picks the first file that holds certificates already; else, if there is a key to encrypt with,
/// the first whose level decrypts; else the first of all.
fn choose<'a>(candidates: &'a [Listed], keys: &Keys) -> Option<&'a Listed> {
    if let Some(file) = candidates.iter().find(|(path, _)| holds_certificates(path)) {
        return Some(file);
    }
    if keys.public.is_some()
        && let Some(file) = candidates.iter().find(|(_, decrypts)| *decrypts)
    {
        return Some(file);
    }
    candidates.first()
}

fn holds_certificates(path: &Path) -> bool {
    DataFile::open(path.to_owned(), false).is_ok_and(|file| file.raw("etcdclient_crt").is_some())
}

/// Finds another system's file, beside the shared one, that has a cluster's keys. The old tool's
/// `Redhat.yaml` is such a file.
pub fn sibling(shared: &DataFile) -> Result<Option<DataFile>> {
    let folder = shared.path.parent().unwrap_or(&shared.path);
    let mut others = Vec::new();
    for name in files::children(folder) {
        let stem = name.split('.').next().unwrap_or_default();
        let is_of_system = SYSTEMS.iter().any(|it| stem.eq_ignore_ascii_case(it.name));
        let path = folder.join(&name);
        if is_of_system && path != shared.path && path.extension() == shared.path.extension() {
            others.push(DataFile::open(path, false)?);
        }
    }
    let has_keys = |file: &DataFile| file.raw("kubernetes_ca_crt").is_some();
    Ok(others.into_iter().find(has_keys))
}
