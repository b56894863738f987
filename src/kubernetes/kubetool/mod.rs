//! `keelbolt kubetool`: the data, certificates and token of a new cluster, as Hiera files.

mod certificates;
mod inputs;
pub mod store;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use certificates::Issuer;
pub use inputs::Inputs;
use store::{DataFile, Keys};

use super::host::is_url;
use super::settings::PREFIX;
use super::settings::kinds::{Endpoint, Members, Network, Runtime, Url, is_dns_name};
use super::steps::addons::{manifest_urls, provider_version};
use super::version::{self, Version};
use crate::error::{Error, Result};
use crate::files;
use crate::hiera::Scope;
use crate::inventory::{Target, list};
use crate::pki::pkcs7::{self, PrivateKey};
use crate::plan::Session;
use crate::value::{Map, Value, map};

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

pub struct Request<'a> {
    pub inputs: Inputs,
    /// The controllers, in place of `ETCD_INITIAL_CLUSTER`.
    pub targets: Option<Vec<Target>>,
    /// A folder to write flat files to, in place of the project's hierarchy.
    pub out: Option<&'a Path>,
    pub replace: bool,
    pub noop: bool,
}

type System = (&'static str, &'static str);

pub fn run(session: &Session, request: &Request) -> Result<Value> {
    let (inputs, keys) = (&request.inputs, keys(session)?);
    let issuer = Issuer::new(inputs, &keys, request.replace)?;
    let system = system(session, request)?;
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
        let elsewhere =
            || session.hiera().ok()?.node(scope.clone()).lookup(&format!("{PREFIX}{name}"), None).ok()?.value;
        shared.raw(name).cloned().or_else(|| elsewhere().filter(|_| request.out.is_none()))
    };
    let mut settings = settings(inputs, current)?;
    let founders = Members(members.iter().map(|(name, address, _)| (name.clone(), *address)).collect());
    let addresses: Vec<IpAddr> = members.iter().map(|(_, address, _)| *address).collect();
    settings.extend(map! {
        "etcd_initial_cluster" => founders.to_string(), "api_server_count" => members.len(),
        "etcd_peers" => addresses.iter().map(IpAddr::to_string).collect::<Value>(),
    });
    settings.into_iter().for_each(|(name, value)| shared.set(&name, value));

    let earlier = sibling(&shared)?;
    let authority = issuer.shared(&mut shared, earlier.as_ref())?;
    let mut all = vec![shared];
    for (name, address, node) in &members {
        let mut file = open(session, request, system, Some(node), &keys)?;
        if all.iter().any(|other| other.path == file.path) {
            return Err(Error::file(&file.path, format!("it would hold the keys of {name} and of others too")));
        }
        issuer.member(&mut file, &authority, name, *address, &addresses)?;
        all.push(file);
    }
    if !request.noop {
        store::commit(&all.iter().collect::<Vec<_>>())?;
    }
    match (&keys.public, all.iter().all(|file| file.encrypts)) {
        (None, _) => {
            log::warn!("the private keys are not encrypted; run `keelbolt secret createkeys`, and then kubetool again")
        }
        (_, false) => log::warn!(
            "the private keys are not encrypted: their level in hiera.yaml needs lookup_key: eyaml_lookup_key"
        ),
        _ => {}
    }
    Ok(report(session, &all, request.noop))
}

fn report(session: &Session, files: &[DataFile], noop: bool) -> Value {
    let line = |file: &DataFile| {
        let name = file.path.strip_prefix(&session.project.root).unwrap_or(&file.path).display();
        match file.changes() {
            none if none.is_empty() => format!("kept {name}\n"),
            changes => format!("{} {name}: {}\n", if noop { "would write" } else { "wrote" }, list(changes)),
        }
    };
    let changed = files.iter().any(|file| !file.changes().is_empty());
    if changed {
        session.executor.note_change();
    }
    let listed: Value =
        files.iter().map(|file| map! { "path" => file.path.as_path(), "changed" => file.changes() }).collect();
    map! { "changed" => changed, "files" => listed, "_output" => files.iter().map(line).collect::<String>() }.into()
}

pub fn keys(session: &Session) -> Result<Keys> {
    let [public, private] =
        session.hiera()?.key_files().map(|path| path.exists().then(|| files::read_text(&path)).transpose());
    let private = private?
        .map(|text| PrivateKey::from_pem(&text))
        .transpose()
        .map_err(|why| Error::file(pkcs7::PRIVATE_KEY, why))?;
    Ok(Keys { public: public?, private })
}

fn system(session: &Session, request: &Request) -> Result<System> {
    let asked = |targets: &Vec<Target>| {
        let family = session
            .with_scopes(&targets[..targets.len().min(1)], |_, scope| scope.variable("facts.os.family"))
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
    let unknown =
        || request.inputs.problem("OS", format!("'{name}' is not one of {}", SYSTEMS.map(|(name, _)| name).join(", ")));
    SYSTEMS
        .into_iter()
        .find(|(known, _)| {
            known.eq_ignore_ascii_case(&name) || (*known == "RedHat" && name.eq_ignore_ascii_case("rhel"))
        })
        .ok_or_else(unknown)
}

/// Each member's name and address, and the name under which Hiera knows its host.
fn members(session: &Session, request: &Request, shared: &DataFile) -> Result<Vec<(String, IpAddr, String)>> {
    let given = request.inputs.get::<Members>("ETCD_INITIAL_CLUSTER")?;
    let Some(targets) = &request.targets else {
        let missing = Error::usage("no members are given")
            .hint("set ETCD_INITIAL_CLUSTER to NAME:IP,NAME:IP,..., or name the controllers with --targets");
        let members = given.or_else(|| shared.raw("etcd_initial_cluster")?.decode().ok()).ok_or(missing)?;
        let known = if request.out.is_some() { Vec::new() } else { session.inventory.select(&"all".into())? };
        let node = |name: &String, address: IpAddr| {
            let by_name =
                known.iter().find(|target| target.name == *name || target.name.split('.').next() == Some(name));
            let target = by_name
                .or_else(|| known.iter().find(|target| target.option("host").to_string() == address.to_string()));
            target.map_or(name.clone(), ToString::to_string)
        };
        return Ok(members
            .0
            .into_iter()
            .map(|(name, address)| (name.clone(), address, node(&name, address)))
            .collect());
    };
    if given.is_some() || targets.is_empty() {
        return Err(request.inputs.problem("ETCD_INITIAL_CLUSTER", "give either this or some targets"));
    }
    let hiera = session.hiera()?;
    let answers = session.with_scopes(targets, |target, scope| {
        let mut known = hiera.node(session.scope_without_asking(target));
        let mut setting = |name: &str| {
            known
                .lookup(&format!("{PREFIX}{name}"), None)
                .map(|answer| answer.value.filter(|it| it.as_str() != Some("")))
        };
        let given = request
            .inputs
            .text("ETCD_IP")
            .filter(|text| text.contains("%{"))
            .map(|text| scope.variable(text.trim_matches(['%', '{', '}'])));
        let candidates = [
            given.transpose()?,
            setting("etcd_ip")?,
            setting("kube_api_advertise_address")?,
            Some(target.option("host")),
        ];
        let address = candidates
            .iter()
            .flatten()
            .find_map(|value| value.decode::<IpAddr>().ok())
            .map(|address| address.to_string().into());
        let address = address.map_or_else(|| scope.variable("facts.networking.ip"), Ok)?;
        let own =
            Some(&target.name).filter(|name| is_dns_name(name) && name.parse::<IpAddr>().is_err()).map(Value::from);
        let name = setting("etcd_hostname")?
            .or(setting("node_label")?)
            .or(own)
            .map_or_else(|| scope.variable("facts.networking.hostname"), Ok)?;
        Ok(format!("{name}:{address}"))
    });
    let entries = targets
        .iter()
        .zip(answers)
        .map(|(target, answer)| answer.map_err(|error| error.within(target)))
        .collect::<Result<Vec<_>>>()?;
    let members = Members::try_from(entries.join(",")).map_err(Error::usage)?;
    Ok(members
        .0
        .into_iter()
        .zip(targets)
        .map(|((name, address), target)| (name, address, target.to_string()))
        .collect())
}

fn scope((name, family): System, node: &str) -> Scope {
    let host = node.split('.').next().unwrap_or(node);
    let facts = map! {
        "os" => map! { "name" => name, "family" => family }, "operatingsystem" => name, "osfamily" => family,
        "networking" => map! { "hostname" => host, "fqdn" => node }, "hostname" => host, "fqdn" => node, "clientcert" => node,
    };
    Scope::node(node, &[], &Map::new(), &facts, Some(&Map::new()))
}

/// A node's own file, or with no node the shared one: the first that the hierarchy names after it.
fn open(session: &Session, request: &Request, system: System, node: Option<&str>, keys: &Keys) -> Result<DataFile> {
    if let Some(folder) = request.out {
        return DataFile::open(folder.join(format!("{}.yaml", node.unwrap_or(system.0))), true);
    }
    let hiera = session.hiera()?;
    let paths = |system: System, node: &str| hiera.listed_files(&scope(system, node));
    let (own, for_other_node, for_other_system) =
        (paths(system, node.unwrap_or("a"))?, paths(system, "b.b")?, paths(("x", "x"), "b.b")?);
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
        own.iter().rfind(|file| for_other_system.contains(file)).filter(|_| node.is_none() && fitting.is_empty()),
    );
    let holds_keys =
        |path: &PathBuf| DataFile::open(path.clone(), false).is_ok_and(|file| file.raw("etcdclient_crt").is_some());
    let best = fitting
        .iter()
        .find(|(path, _)| holds_keys(path))
        .or(fitting.iter().find(|(_, decrypts)| *decrypts && keys.public.is_some()))
        .or(fitting.first());
    let what = node.map_or("all of the cluster's hosts".to_owned(), |node| format!("the node {node} alone"));
    let missing = Error::usage(format!("the hierarchy has no YAML file for {what}"))
        .hint("add such a level to hiera.yaml, or write flat files with --out DIR");
    best.map_or(Err(missing), |(path, decrypts)| DataFile::open(path.clone(), *decrypts))
}

/// Another system's file beside this one that has a cluster's keys. The old tool's `Redhat.yaml` is one.
fn sibling(shared: &DataFile) -> Result<Option<DataFile>> {
    let folder = shared.path.parent().unwrap_or(&shared.path);
    let is_system = |name: &String| {
        SYSTEMS.iter().any(|(system, _)| name.split('.').next().is_some_and(|stem| stem.eq_ignore_ascii_case(system)))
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
    Ok(others.into_iter().find(|file| file.raw("kubernetes_ca_crt").is_some()))
}

/// The settings that are no keys. A null removes one.
fn settings(inputs: &Inputs, current: impl Fn(&str) -> Option<Value>) -> Result<Map> {
    let kept = current("kubernetes_version").and_then(|version| version.decode().ok());
    let version: Version = inputs.get("VERSION")?.or(kept).unwrap_or(version::KUBERNETES);
    if version < version::OLDEST_KUBERNETES {
        let oldest = version::OLDEST_KUBERNETES.minor();
        return Err(inputs.problem(
            "VERSION",
            format!("{version} is past its end of life and cannot be installed; use {oldest} or later"),
        ));
    }
    let runtime = inputs.get::<Runtime>("CONTAINER_RUNTIME")?.map(|runtime| runtime.to_string().into());
    let mut settings = map! {
        "kubernetes_version" => version.to_string(), "kubernetes_package_version" => version.to_string(),
        "container_runtime" => runtime.or(current("container_runtime")).unwrap_or_else(|| Runtime::Containerd.to_string().into()),
        "install_dashboard" => inputs.get::<bool>("INSTALL_DASHBOARD")?.map(Value::from).or(current("install_dashboard")).unwrap_or(false.into()),
    };
    for (variable, name) in [("ETCD_IP", "etcd_ip"), ("KUBE_API_ADVERTISE_ADDRESS", "kube_api_advertise_address")] {
        let Some(text) = inputs.text(variable) else { continue };
        if !text.contains("%{") && text.parse::<IpAddr>().is_err() {
            return Err(inputs.problem(variable, "it takes an address, or a fact such as %{facts.networking.ip}"));
        }
        settings.insert(name.into(), text.into());
    }
    settings.extend(
        inputs
            .get::<Endpoint>("CONTROLLER_ADDRESS")?
            .map(|address| ("controller_address".into(), address.to_string().into())),
    );
    settings.extend(network(inputs, &current)?);
    Ok(settings)
}

fn network(inputs: &Inputs, current: &impl Fn(&str) -> Option<Value>) -> Result<Map> {
    let Some(given) = inputs.text("CNI_PROVIDER") else { return Ok(Map::new()) };
    let mut settings: Map =
        ["cni_provider", "cni_provider_version", "cni_rbac_binding", "cni_network_preinstall", "cni_network_provider"]
            .into_iter()
            .map(|name| (name.into(), Value::Null))
            .collect();
    let provider = if is_url(given) { None } else { inputs.get::<Network>("CNI_PROVIDER")? };
    let range = current("cni_pod_cidr").filter(|_| {
        provider.is_none()
            || current("cni_provider").is_none_or(|name| Some(name.to_string()) == provider.map(|it| it.to_string()))
    });
    settings.insert("cni_pod_cidr".into(), range.unwrap_or_else(|| super::cluster::usual_pod_range(provider).into()));
    let Some(provider) = provider else {
        settings.insert("cni_network_provider".into(), inputs.get::<Url>("CNI_PROVIDER")?.as_ref().into());
        return Ok(settings);
    };
    let (usual, asked) = (provider_version(provider), inputs.text("CNI_PROVIDER_VERSION"));
    let version = match asked.map(|text| Version::find(&format!("{text}.0"))) {
        None => usual,
        Some(None) => return Err(inputs.problem("CNI_PROVIDER_VERSION", "it takes a version such as 1.2.3")),
        // The old examples name releases from 2019.
        Some(Some(old)) if old.0 < usual.0 || (old.0 == usual.0 && old.1 + 10 < usual.1) => {
            log::warn!("{provider} {old} is more than ten minors old, so {usual} is used");
            usual
        }
        Some(Some(version)) => version,
    };
    let urls = manifest_urls(provider, version);
    settings.extend(map! { "cni_provider" => provider.to_string(), "cni_provider_version" => (provider == Network::Cilium).then(|| version.to_string()) });
    settings.extend(
        ["cni_network_provider", "cni_network_preinstall", "cni_rbac_binding"]
            .into_iter()
            .zip(urls.iter().rev())
            .map(|(name, url)| (name.into(), url.into())),
    );
    Ok(settings)
}
