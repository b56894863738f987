//! Which of the hierarchy's files holds an operating system's data, and which a node's.

use std::path::PathBuf;

use super::Request;
use super::store::{DataFile, Keys};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value, map};
use crate::engine::hiera::Scope;
use crate::engine::inventory::Target;
use crate::engine::plan::Session;

/// Each name as facts spell it, and its family.
const SYSTEMS: [(&str, &str); 9] = [
    ("Debian", "Debian"),
    ("Ubuntu", "Debian"),
    ("RedHat", "RedHat"),
    ("CentOS", "RedHat"),
    ("Rocky", "RedHat"),
    ("AlmaLinux", "RedHat"),
    ("OracleLinux", "RedHat"),
    ("Fedora", "RedHat"),
    ("Amazon", "RedHat"),
];

pub type System = (&'static str, &'static str);

pub fn system(session: &Session, request: &Request) -> Result<System> {
    let asked = |targets: &Vec<Target>| {
        let family = session
            .with_scopes(&targets[..targets.len().min(1)], |_, scope| {
                scope.variable("facts.os.family")
            })
            .pop()?;
        family
            .inspect_err(|error| {
                log::warn!(
                    "{} cannot be asked for its OS, so Debian is assumed; --os names another: {error}",
                    targets[0]
                )
            })
            .ok()
    };
    let name = request
        .inputs
        .text("OS")
        .map(Value::from)
        .or_else(|| asked(request.targets.as_ref()?))
        .map_or("Debian".into(), |name| name.to_string());
    let unknown = || {
        request.inputs.problem(
            "OS",
            format!(
                "'{name}' is not one of {}",
                SYSTEMS.map(|(name, _)| name).join(", ")
            ),
        )
    };
    SYSTEMS
        .into_iter()
        .find(|(known, _)| {
            known.eq_ignore_ascii_case(&name)
                || (*known == "RedHat" && name.eq_ignore_ascii_case("rhel"))
        })
        .ok_or_else(unknown)
}

pub fn scope((name, family): System, node: &str) -> Scope {
    let host = node.split('.').next().unwrap_or(node);
    let facts = map! {
        "os" => map! { "name" => name, "family" => family }, "operatingsystem" => name, "osfamily" => family,
        "networking" => map! { "hostname" => host, "fqdn" => node }, "hostname" => host, "fqdn" => node, "clientcert" => node,
    };
    Scope::node(node, &[], &Map::new(), &facts, Some(&Map::new()))
}

/// A node's own file, or with no node the shared one: the first that the hierarchy names after it.
pub fn open(
    session: &Session,
    request: &Request,
    system: System,
    node: Option<&str>,
    keys: &Keys,
) -> Result<DataFile> {
    if let Some(folder) = request.out {
        return DataFile::open(
            folder.join(format!("{}.yaml", node.unwrap_or(system.0))),
            true,
        );
    }
    let hiera = session.hiera()?;
    let paths = |system: System, node: &str| hiera.listed_files(&scope(system, node));
    let (own, for_other_node, for_other_system) = (
        paths(system, node.unwrap_or("a"))?,
        paths(system, "b.b")?,
        paths(("x", "x"), "b.b")?,
    );
    let fits = |file: &&(PathBuf, bool)| {
        if node.is_some() {
            !for_other_node.contains(file)
        } else {
            for_other_node.contains(file) && !for_other_system.contains(file)
        }
    };
    let mut fitting: Vec<&(PathBuf, bool)> = own.iter().filter(fits).collect();
    // A hierarchy with no level for the OS still has one that all hosts see.
    fitting.extend(
        own.iter()
            .rfind(|file| for_other_system.contains(file))
            .filter(|_| node.is_none() && fitting.is_empty()),
    );
    let holds_keys = |path: &PathBuf| {
        DataFile::open(path.clone(), false).is_ok_and(|file| file.raw("etcdclient_crt").is_some())
    };
    let best = fitting
        .iter()
        .find(|(path, _)| holds_keys(path))
        .or(fitting
            .iter()
            .find(|(_, decrypts)| *decrypts && keys.public.is_some()))
        .or(fitting.first());
    let what = node.map_or("all of the cluster's hosts".to_owned(), |node| {
        format!("the node {node} alone")
    });
    let missing = Error::usage(format!("the hierarchy has no YAML file for {what}"))
        .hint("add such a level to hiera.yaml, or write flat files with --out DIR");
    best.map_or(Err(missing), |(path, decrypts)| {
        DataFile::open(path.clone(), *decrypts)
    })
}

/// Another system's file beside this one that has a cluster's keys. The old tool's `Redhat.yaml` is one.
pub fn sibling(shared: &DataFile) -> Result<Option<DataFile>> {
    let folder = shared.path.parent().unwrap_or(&shared.path);
    let is_system = |name: &String| {
        SYSTEMS.iter().any(|(system, _)| {
            name.split('.')
                .next()
                .is_some_and(|stem| stem.eq_ignore_ascii_case(system))
        })
    };
    let others = files::children(folder)
        .into_iter()
        .filter(is_system)
        .map(|name| folder.join(name))
        .filter(|path| *path != shared.path);
    let others = others
        .filter(|path| path.extension() == shared.path.extension())
        .map(|path| DataFile::open(path, false))
        .collect::<Result<Vec<_>>>()?;
    Ok(others
        .into_iter()
        .find(|file| file.raw("kubernetes_ca_crt").is_some()))
}
