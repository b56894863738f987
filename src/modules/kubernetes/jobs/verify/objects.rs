//! What a trial puts in the cluster. Its pods meet the `restricted` Pod Security Standard.

use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::settings::Settings;

pub const PORT: u16 = 8080;
pub const SERVICE: &str = "verify";
/// The pods' command, which logs and serves its first argument.
pub const SERVE: &str =
    "echo \"$1.\" | busybox tee /tmp/index.html; exec busybox httpd -f -p 8080 -h /tmp";

/// After the time `until`, any later trial may delete the namespace.
pub fn namespace(name: &str, until: i64) -> Value {
    let labels = map! { "keelbolt/verify-until" => until.to_string() };
    Value::Map(map! {
        "apiVersion" => "v1",
        "kind" => "Namespace",
        "metadata" => map! { "name" => name, "labels" => labels },
    })
}

/// A pod that names its node, and so passes by the scheduler and by cordons. It ends by itself
/// after `life` seconds.
pub fn pod(settings: &Settings, name: &str, node: &str, life: u64) -> Map {
    let container = map! {
        "name" => "verify",
        "image" => &settings.verify_image,
        "command" => vec!["busybox", "sh", "-c", SERVE, "sh", name],
        "securityContext" => map! {
            "runAsNonRoot" => true,
            "runAsUser" => 65534,
            "allowPrivilegeEscalation" => false,
            "capabilities" => map! { "drop" => vec!["ALL"] },
            "seccompProfile" => map! { "type" => "RuntimeDefault" },
        },
        "resources" => map! {
            "limits" => map! { "cpu" => "100m", "memory" => "32Mi" },
            // A full node must still take the pod.
            "requests" => map! { "cpu" => "0", "memory" => "0" },
        },
    };
    map! {
        "apiVersion" => "v1",
        "kind" => "Pod",
        "metadata" => map! { "name" => name, "labels" => selector() },
        "spec" => map! {
            "nodeName" => node,
            "containers" => vec![container],
            "tolerations" => vec![map! { "operator" => "Exists" }],
            "automountServiceAccountToken" => false,
            "terminationGracePeriodSeconds" => 1,
            "activeDeadlineSeconds" => life,
        },
    }
}

pub fn service() -> Map {
    map! {
        "apiVersion" => "v1",
        "kind" => "Service",
        "metadata" => map! { "name" => SERVICE },
        "spec" => map! { "selector" => selector(), "ports" => vec![map! { "port" => PORT }] },
    }
}

fn selector() -> Map {
    map! { "app" => "keelbolt-verify" }
}
