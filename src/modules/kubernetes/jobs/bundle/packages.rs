//! Collects the nodes' packages, with all that those depend on.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::collector::{Collector, Request};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::plural;
use crate::base::value::Value;
use crate::modules::kubernetes::bundle::contents::{Package, system_name};
use crate::modules::kubernetes::bundle::writer::Writer;
use crate::modules::kubernetes::bundle::{index, problem};
use crate::modules::kubernetes::render::needs;
use crate::modules::kubernetes::render::packages::KUBELET_FOLLOWERS;
use crate::modules::kubernetes::render::repos::Sources;

/// Packages that one node has together, so that they can be resolved together.
struct Wish {
    sources: Sources,
    /// Each is `NAME` or `NAME=VERSION`.
    specs: BTreeSet<String>,
}

fn words<'a>(all: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(all.into_iter().map(String::as_str)).join(" ")
}

fn unreadable() -> Error {
    problem("the package manager's answer cannot be read")
}

/// The nodes' different wishes. Controllers come first, and mostly wish for all that workers do.
fn wishes(collector: &Collector) -> Result<Vec<Wish>> {
    let cluster = &collector.cluster;
    let mut by_sources: IndexMap<String, Vec<Wish>> = IndexMap::new();
    for host in &cluster.hosts {
        let sources = collector.sources(host);
        let packages = needs::software(cluster, host)?.packages;
        let specs: BTreeSet<String> = packages.iter().map(|package| package.spec()).collect();
        let alike = by_sources
            .entry(Value::encode(&sources).to_json())
            .or_default();
        if !alike.iter().any(|wish| wish.specs.is_superset(&specs)) {
            alike.push(Wish { sources, specs });
        }
    }
    Ok(by_sources.into_values().flatten().collect())
}

pub fn collect(collector: &Collector, writer: &mut Writer) -> Result<()> {
    let name = system_name(&collector.machine.facts);
    for Wish { sources, specs } in wishes(collector)? {
        collector.say(&format!("Resolving the packages for {name}"));
        let optional = KUBELET_FOLLOWERS.join(" ");
        let planned = collector.ask(Request::Resolve {
            sources,
            specs: words(&specs),
            optional,
        })?;

        let contents = [Some(&writer.contents), writer.old_contents()]
            .into_iter()
            .flatten();
        let known = contents
            .filter_map(|it| it.systems.get(&name))
            .flat_map(|it| it.packages.clone());
        let known: Vec<Package> = known.collect();
        let packages = if collector.machine.is_debian() {
            fetch_debs(collector, writer, &planned, &known)?
        } else {
            fetch_rpms(collector, writer, &planned, &specs, known)?
        };
        for package in &packages {
            if !writer.keep(&package.blob)? {
                let why = format!(
                    "the package {} did not arrive with the digest that its repository gives",
                    package.name
                );
                return Err(problem(why));
            }
        }
        let system = writer.contents.systems.entry(name.clone()).or_default();
        system.packages.extend(packages);
        let names = specs.iter().filter_map(|spec| spec.split('=').next());
        system.asked.extend(names.map(str::to_owned));
    }
    Ok(())
}

fn take_files(collector: &Collector, writer: &mut Writer) -> Result<()> {
    let folder = collector.download(writer)?;
    for name in files::children(&folder) {
        writer.take(&folder.join(name))?;
    }
    Ok(())
}

fn fetch_debs(
    collector: &Collector,
    writer: &mut Writer,
    planned: &str,
    known: &[Package],
) -> Result<Vec<Package>> {
    let mut packages = index::read_debs(planned).ok_or_else(unreadable)?;
    let mut new = Vec::new();
    for package in &mut packages {
        match known.iter().find(|it| it.blob == package.blob) {
            Some(same) => *package = same.clone(),
            None => new.push(package),
        }
    }
    if !new.is_empty() {
        collector.say(&format!("Fetching {}", plural(new.len(), "package")));
        let specs: Vec<String> = new
            .iter()
            .map(|it| format!("{}={}", it.name, it.version))
            .collect();
        let request = Request::Packages {
            specs: words(&specs),
            optional: String::new(),
            known: String::new(),
        };
        let answer = collector.ask(request)?;
        for kubeadm in new.into_iter().filter(|it| it.name == "kubeadm") {
            kubeadm.images = index::read_images(&answer);
        }
        take_files(collector, writer)?;
    }
    Ok(packages)
}

/// `planned` has a line `NAME VERSION` for each package.
fn fetch_rpms(
    collector: &Collector,
    writer: &mut Writer,
    planned: &str,
    specs: &BTreeSet<String>,
    known: Vec<Package>,
) -> Result<Vec<Package>> {
    let among = |packages: &[Package]| -> Option<Vec<Package>> {
        let find = |line: &str| {
            packages
                .iter()
                .find(|it| line == format!("{} {}", it.name, it.version))
                .cloned()
        };
        planned.lines().map(find).collect()
    };
    if let Some(packages) = among(&known) {
        return Ok(packages);
    }
    collector.say(&format!(
        "Fetching {}",
        plural(planned.lines().count(), "package")
    ));
    let answer = collector.ask(Request::Packages {
        specs: words(specs),
        optional: KUBELET_FOLLOWERS.join(" "),
        known: words(known.iter().map(|it| &it.blob.sha256)),
    })?;
    take_files(collector, writer)?;
    let new = index::read_rpms(&answer).ok_or_else(unreadable)?;
    among(&[new, known].concat()).ok_or_else(unreadable)
}
