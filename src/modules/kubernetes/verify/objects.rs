//! What a trial puts in the cluster. Its pods meet the `restricted` Pod Security Standard.

use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::cluster::Cluster;

pub const PORT: u16 = 8080;
pub const SERVICE: &str = "verify";
/// Logs and serves its first argument.
pub const SERVE: &str =
    "echo \"$1.\" | busybox tee /tmp/index.html; exec busybox httpd -f -p 8080 -h /tmp";

/// After the time `until`, any later trial may delete it.
pub fn namespace(name: &str, until: i64) -> Value {
    let metadata =
        map! { "name" => name, "labels" => map! { "keelbolt/verify-until" => until.to_string() } };
    map! { "apiVersion" => "v1", "kind" => "Namespace", "metadata" => metadata }.into()
}

/// With its node named, it passes by the scheduler, and so by cordons. It ends by itself after `life` seconds.
pub fn pod(cluster: &Cluster, name: &str, node: &str, life: u64) -> Map {
    let image = &cluster.settings().verify_image;
    let room = map! { "cpu" => "100m", "memory" => "32Mi" };
    let security = map! {
        "runAsNonRoot" => true, "runAsUser" => 65534, "allowPrivilegeEscalation" => false,
        "capabilities" => map! { "drop" => vec!["ALL"] }, "seccompProfile" => map! { "type" => "RuntimeDefault" },
    };
    let container = map! {
        "name" => "verify", "image" => image, "command" => vec!["busybox", "sh", "-c", SERVE, "sh", name], "securityContext" => security,
        // A full node must still take it.
        "resources" => map! { "limits" => room, "requests" => map! { "cpu" => "0", "memory" => "0" } },
    };
    let spec = map! {
        "nodeName" => node, "containers" => vec![container], "tolerations" => vec![map! { "operator" => "Exists" }],
        "automountServiceAccountToken" => false, "terminationGracePeriodSeconds" => 1, "activeDeadlineSeconds" => life,
    };
    map! { "apiVersion" => "v1", "kind" => "Pod", "metadata" => map! { "name" => name, "labels" => selector() }, "spec" => spec }
}

pub fn service() -> Map {
    let spec = map! { "selector" => selector(), "ports" => vec![map! { "port" => PORT }] };
    map! { "apiVersion" => "v1", "kind" => "Service", "metadata" => map! { "name" => SERVICE }, "spec" => spec }
}

fn selector() -> Map {
    map! { "app" => "keelbolt-verify" }
}
