//! Imports the processes that Diamond watched, as `monitoring::processes`. The exporters have
//! the figures of Diamond's other collectors without a setting.

use indexmap::IndexSet;

use crate::base::value::Value;
use crate::modules::blueprint::import::Import;
use crate::modules::blueprint::source::Node;
use crate::modules::support::settings::text::is_made_of;

const KEY: &str = "monitoring::processes";
/// The programs of a worker that the one program hyperkube was, until Kubernetes 1.19.
const HYPERKUBE: [&str; 2] = ["kubelet", "kube-proxy"];

pub fn import(import: &mut Import, servers: &[&Node]) {
    let mut programs = IndexSet::new();
    for server in servers {
        let inputs = Value::from(server.inputs("cloudify.interfaces.monitoring.start"));
        let collectors = import.resolve(inputs.get("collectors_config"));
        if collectors.is_null() {
            continue;
        }
        let note = "exporters take the place of Diamond's collectors; they watch every disk, and \
                    keep no history: your Prometheus sets the interval, and from outside the \
                    cluster it needs openstack::security_group_rules for the ports 9100 and 9256";
        import.note(note.to_owned());
        let processes = collectors.dig(&["ProcessResourcesCollector", "config", "process"]);
        for (label, process) in processes.entries() {
            programs.extend(programs_of(import, server, label, process));
        }
    }
    if !programs.is_empty() {
        import.data.insert(KEY.into(), programs.iter().collect());
    }
}

/// Diamond picks processes by patterns. Only a pattern that is a program's name is imported.
fn programs_of(import: &mut Import, server: &Node, label: &str, process: &Value) -> Vec<String> {
    let patterns = import.resolve(process.get("name")).texts().join(",");
    let mut programs = Vec::new();
    let mut is_whole = process.get("exe").is_null() && process.get("cmdline").is_null();
    for pattern in patterns.split(',') {
        let name = pattern.trim().trim_start_matches('^').trim_end_matches('$');
        if name == "hyperkube" {
            programs.extend(HYPERKUBE.map(str::to_owned));
            import.note(format!(
                "hyperkube no longer exists, so {KEY} has kubelet and kube-proxy"
            ));
        } else if !name.is_empty() && is_made_of(name, "-_.") {
            programs.push(name.to_owned());
        } else {
            is_whole = false;
        }
    }
    if !is_whole {
        let why = format!("{KEY} takes programs' names, not patterns");
        import.leave_out_of(server, format!("the process {label}"), &why);
    }
    programs
}
