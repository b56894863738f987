//! summary: Replace the key for Secrets at rest, the service-account key, etcd's CA and the front proxy's.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }
//!   keys:
//!     type: Optional[Array[Enum[secrets, service_accounts, etcd_ca, front_proxy_ca], 1]]
//!     description: The keys to replace. The default is each that keelbolt manages.
//!   stop_after: { type: "Optional[Enum[trust, switch]]", description: Pause after this stage. The next run carries on. }
//!   restart_workloads:
//!     type: Boolean
//!     default: true
//!     description: Restart every Deployment, StatefulSet and DaemonSet, so that their pods get new tokens.
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    let cluster = kubernetes::begin("rotate_keys", params.targets, params);
    let job = #{ cluster: cluster };
    if params.confirm {
        confirm(cluster.question);
    }

    let steps = [stage("trust", cluster.controllers, job)];
    if params.stop_after != "trust" {
        steps.push(stage("switch", cluster.controllers, job));
        steps.push(stage("secrets", cluster.controllers, job));
        if params.restart_workloads {
            steps.push(stage("workloads", cluster.controllers, job));
        }
    }
    if params.stop_after == () {
        steps.push(stage("finish", cluster.controllers, job));
    }
    kubernetes::require_health(cluster.hosts, cluster);
    kubernetes::summary(cluster.hosts, steps, cluster)
}

fn stage(name, hosts, job) {
    run_task("kubernetes::rotate_keys_node", hosts, `rotate the keys: ${name}`, job + #{ stage: name })
}
