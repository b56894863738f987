//! New certificates from the same authorities. It needs no API, because expired certificates will
//! have stopped that.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;

use super::begun::Begun;
use super::data_edits::DataEdits;
use super::step::{Results, Step, all_ok};
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair};
use crate::base::value::{Map, secret};
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::cluster::Work;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::certificates::{Certificate, KUBELET_CLIENT};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::pki::files_of;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::input::{Files, Local};
use crate::modules::kubernetes::render::slots::{ETCD_CLIENT, LEAF_LIFE, LEAVES};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::File;

pub const QUERY: Query = Query {
    private_keys: true,
    ..Query::DETAILS
};

const KUBELET_LIFE: time::Duration = time::Duration::days(365);

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RenewInput {
    #[serde(flatten)]
    local: Local,
    /// etcd's new certificates and keys.
    files: Files,
    /// Whether kubeadm's configuration is the file that keelbolt wrote.
    own_config: bool,
    kubelet_identity: Option<String>,
    /// Whether the kubelet signed its own serving certificate.
    self_signed: bool,
}

impl TaskInput for RenewInput {
    const TASK: &str = "kubernetes::renew_node";
}

/// One of the cluster's authorities, with its key. `pair` is its path below `/etc/kubernetes/pki`.
pub fn signing_authority(survey: &Survey, pair: &str) -> Result<Pair> {
    let mut copies = survey
        .controllers()
        .filter_map(|host| host.probe.pki.pair(pair));
    copies.find(|copy| !copy.key.is_empty()).ok_or_else(|| {
        contradiction(format!(
            "/etc/kubernetes/pki/{pair}.crt cannot sign: no controller has its key"
        ))
        .hint("whoever holds that key issues this cluster's certificates")
    })
}

/// A new client certificate for the host's kubelet, and its key, in one text.
pub fn kubelet_identity(authority: &Pair, host: &Host) -> Result<String> {
    issue_to_kubelet(authority, host, &[])
}

/// The same for the certificate that the kubelet serves, if the cluster signed its present one.
pub fn serving_identity(authority: &Pair, host: &Host) -> Result<Option<String>> {
    let place = "/var/lib/kubelet/pki/kubelet-server-current.pem";
    let Some(old) = host.probe.certificates.iter().find(|it| it.place == place) else {
        return Ok(None);
    };
    let names = Vec::from_iter(old.contents.names.iter().cloned());
    issue_to_kubelet(authority, host, &names).map(Some)
}

/// With `names`, the certificate is a server's.
fn issue_to_kubelet(authority: &Pair, host: &Host, names: &[String]) -> Result<String> {
    let request = x509::Request {
        common_name: &format!("system:node:{}", host.name),
        names,
        server: !names.is_empty(),
        life: KUBELET_LIFE,
    };
    let pair = authority
        .issue_to(Some("system:nodes"), &request, KeyKind::P256)
        .map_err(Error::invalid)?;
    secret::remember(&pair.key);
    Ok(pair.certificate + pair.key.as_str())
}

pub fn begin(survey: Survey) -> Result<Begun<()>> {
    let cluster = Desired::new(survey, Goal::Converge);
    let mut problems = checks::cluster::unfit_targets(&cluster, &[Work::Upgrade]);
    problems.extend(checks::cluster::targets_that_are_no_nodes(&cluster));
    match signing_authority(&cluster, "ca").map(|pair| pair.flaw(None, &[])) {
        Ok(None) => {}
        Ok(Some(why)) => problems.push(contradiction(format!(
            "the cluster's CA cannot sign: {why}"
        ))),
        Err(error) => problems.push(error),
    }
    Error::all(problems)?;
    Ok(Begun {
        state: (),
        cluster,
        answer: Map::new(),
    })
}

pub fn run(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let hosts = step.hosts(cluster);
    let authority = signing_authority(cluster, "ca")?;
    let mut edits = DataEdits::new(step.context());
    let etcd_files = renew_etcd_certificates(cluster, &hosts, &mut edits)?;
    // The data goes first. If the run ends here, an install delivers the same certificates.
    edits.commit()?;

    let input = |host: &Host| {
        let certificate_at =
            |place: &str| host.probe.certificates.iter().find(|it| it.place == place);
        let mut identity = None;
        if certificate_at(KUBELET_CLIENT).is_none_or(Certificate::needs_renewal) {
            identity = Some(kubelet_identity(&authority, host)?);
        }
        // The kubelet's throwaway authority has this in its name.
        let serving = certificate_at("/var/lib/kubelet/pki/kubelet.crt");
        Ok(RenewInput {
            local: Local::of(host),
            files: etcd_files
                .get(&host.target.name)
                .cloned()
                .unwrap_or_default()
                .into(),
            own_config: !host.is_foreign(),
            kubelet_identity: identity,
            self_signed: serving.is_some_and(|it| it.contents.issuer.contains("-ca@")),
        })
    };
    if cluster.api_host().is_some() {
        return Ok(step.in_turn(&hosts, input));
    }
    // Members whose certificates have expired regain their quorum only together.
    let (controllers, workers): (Vec<&Host>, Vec<&Host>) =
        hosts.into_iter().partition(|host| host.is_controller());
    let mut results = step.all_at_once(&controllers, input);
    if all_ok(&results) {
        results.extend(step.together(&workers, input));
    } else {
        results.extend(step.skip(&workers));
    }
    Ok(results)
}

/// Issues etcd's certificates anew, because kubeadm leaves them alone where it does not run etcd.
/// Returns the files by target.
fn renew_etcd_certificates(
    survey: &Survey,
    hosts: &[&Host],
    edits: &mut DataEdits,
) -> Result<HashMap<String, Vec<File>>> {
    let mut files: HashMap<String, Vec<File>> = HashMap::new();
    let mut controllers = hosts.to_vec();
    controllers.retain(|host| host.is_controller() && !host.probe.etcd.is_static_pod);
    if controllers.is_empty() {
        return Ok(files);
    }
    let authority = match signing_authority(survey, "etcd/ca") {
        Ok(authority) => authority,
        Err(error) => {
            log::warn!("etcd's certificates are left as they are: {}", error.msg);
            return Ok(files);
        }
    };

    // Hosts that get a pair from the same file of the data get the same new pair.
    let mut shared: HashMap<(PathBuf, &str), Pair> = HashMap::new();
    for host in controllers {
        for slot in &LEAVES {
            let [certificate_path, key_path] = files_of(slot.file);
            let Some(Ok(old)) = host.probe.pki.file(&certificate_path).map(x509::inspect) else {
                continue;
            };
            let request = x509::Request {
                common_name: &old.common_name,
                names: &Vec::from_iter(old.names),
                server: slot.file != ETCD_CLIENT,
                life: LEAF_LIFE,
            };
            let mut pair = authority
                .issue(&request, KeyKind::P256)
                .map_err(Error::invalid)?;
            let [certificate_setting, key_setting] = slot.settings;
            if let Some(source) = edits.source(host, certificate_setting)? {
                pair = shared
                    .entry((source.path, slot.file))
                    .or_insert(pair)
                    .clone();
            }
            secret::remember(&pair.key);
            edits.replace(host, certificate_setting, &pair.certificate)?;
            edits.replace(host, key_setting, &pair.key)?;
            files.entry(host.target.name.clone()).or_default().extend([
                File::new(format!("/etc/kubernetes/{key_path}"), pair.key).secret(),
                File::new(
                    format!("/etc/kubernetes/{certificate_path}"),
                    pair.certificate,
                )
                .without_diff(),
            ]);
        }
    }
    Ok(files)
}
