//! New certificates from the same authorities. It needs no API, because expired certificates will
//! have stopped that.

use serde::Serialize;

use super::begun::Begun;
use super::data_edits::DataEdits;
use super::leaves::Leaves;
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
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::input::{Files, Local};
use crate::modules::support::input::TaskInput;

pub const QUERY: Query = Query {
    private_keys: true,
    ..Query::DETAILS
};

const KUBELET_SERVER: &str = "/var/lib/kubelet/pki/kubelet-server-current.pem";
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
    /// Only for a kubelet that has failed to rotate a serving certificate of the cluster's.
    serving_identity: Option<String>,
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
    let Some(old) = host
        .probe
        .certificates
        .iter()
        .find(|it| it.place == KUBELET_SERVER)
    else {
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
    let leaves = renew_etcd_certificates(cluster, &hosts, &edits)?;
    leaves.put_in_data(cluster, &mut edits)?;
    // The data goes first. If the run ends here, an install delivers the same certificates.
    edits.commit()?;

    let input = |host: &Host| {
        let certificate_at =
            |place: &str| host.probe.certificates.iter().find(|it| it.place == place);
        let mut identity = None;
        if certificate_at(KUBELET_CLIENT).is_none_or(Certificate::needs_renewal) {
            identity = Some(kubelet_identity(&authority, host)?);
        }
        let mut new_serving = None;
        if certificate_at(KUBELET_SERVER).is_some_and(Certificate::needs_renewal) {
            new_serving = serving_identity(&authority, host)?;
        }
        // The kubelet's throwaway authority has this in its name.
        let serving = certificate_at("/var/lib/kubelet/pki/kubelet.crt");
        Ok(RenewInput {
            local: Local::of(host),
            files: leaves.files_for(host).into(),
            own_config: !host.is_foreign(),
            kubelet_identity: identity,
            serving_identity: new_serving,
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

/// kubeadm leaves etcd's certificates alone where it does not run etcd.
fn renew_etcd_certificates(survey: &Survey, hosts: &[&Host], edits: &DataEdits) -> Result<Leaves> {
    let mut controllers = hosts.to_vec();
    controllers.retain(|host| host.is_controller() && !host.probe.etcd.is_static_pod);
    if controllers.is_empty() {
        return Ok(Leaves::default());
    }
    match signing_authority(survey, "etcd/ca") {
        Ok(authority) => Leaves::reissue(&authority, &controllers, edits),
        Err(error) => {
            log::warn!("etcd's certificates are left as they are: {}", error.msg);
            Ok(Leaves::default())
        }
    }
}
