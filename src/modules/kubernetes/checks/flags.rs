//! Flags that a control-plane component accepts, but that do not work as the data means them.

use indexmap::IndexMap;

use crate::base::error::Error;
use crate::base::value::Value;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::kubeadm;

/// The words that Go reads as false.
const FALSE: [&str; 6] = ["false", "False", "FALSE", "f", "F", "0"];

struct Component {
    /// Its key in the ClusterConfiguration.
    key: &'static str,
    setting: &'static str,
    /// The port at which kubeadm has the kubelet probe it, whatever its flags say.
    probed_port: u16,
}

fn components(host: &Host) -> [Component; 3] {
    [
        Component {
            key: "apiServer",
            setting: "apiserver_extra_arguments",
            probed_port: host.settings.kube_api_bind_port,
        },
        Component {
            key: "controllerManager",
            setting: "controllermanager_extra_arguments",
            probed_port: 10257,
        },
        Component {
            key: "scheduler",
            setting: "scheduler_extra_arguments",
            probed_port: 10259,
        },
    ]
}

pub fn problems(cluster: &Desired, host: &Host) -> Vec<Error> {
    let configuration = Value::from(kubeadm::cluster_configuration(cluster, host));
    let mut problems = Vec::new();
    for component in components(host) {
        let mut flags: IndexMap<String, Vec<String>> = IndexMap::new();
        for argument in configuration.get(component.key).get("extraArgs").items() {
            let values = flags.entry(argument.get("name").to_string()).or_default();
            values.push(argument.get("value").to_string());
        }
        for (name, values) in &flags {
            problems.extend(broken_probe(host, &component, name, values));
            // A restore is not held up by an order that the cluster has run with.
            if !cluster.is_restore() {
                problems.extend(lost_order(cluster, host, &component, name, values));
            }
        }
    }
    problems
}

/// A component whose liveness probe fails starts well, and is then restarted again and again.
fn broken_probe(
    host: &Host,
    component: &Component,
    name: &str,
    values: &[String],
) -> Option<Error> {
    let value = values.last()?.as_str();
    let port = component.probed_port;
    let is_api_server = component.key == "apiServer";
    if name == "secure-port" && value != port.to_string() {
        let why = format!("--secure-port is {value}, but the kubelet would probe port {port}");
        let hint = if is_api_server {
            "set kubernetes::kube_api_bind_port instead"
        } else {
            "remove the flag"
        };
        return Some(host.raw.problem(component.setting, why).hint(hint));
    }
    if name == "anonymous-auth" && is_api_server && FALSE.contains(&value) {
        let why = "with --anonymous-auth=false the kubelet's probes get 401, so it would restart \
                   the API server again and again";
        let hint = "remove the flag; from Kubernetes 1.32, a file for --authentication-config can \
                    limit anonymous requests to /livez, /readyz and /healthz";
        return Some(host.raw.problem(component.setting, why).hint(hint));
    }
    None
}

/// Older releases of kubeadm sort a repeated flag's values.
fn lost_order(
    cluster: &Desired,
    host: &Host,
    component: &Component,
    name: &str,
    values: &[String],
) -> Option<Error> {
    let kubeadm = cluster.version_for(host);
    let fixed = kubeadm.first_to_keep_flag_order()?;
    if kubeadm >= fixed || values.is_sorted() {
        return None;
    }
    let why = format!(
        "--{name} is given more than once, and kubeadm {kubeadm} would put its values in \
         alphabetical order"
    );
    let hint = format!("if that order will do, write them so; kubeadm {fixed} keeps any order");
    Some(host.raw.problem(component.setting, why).hint(hint))
}
