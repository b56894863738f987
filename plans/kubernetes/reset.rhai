//! summary: Return hosts to bare, without a drain. To take a host out of a cluster that goes on, use kubernetes::remove.
//! parameters:
//!   targets: { type: TargetSpec, description: Hosts of one cluster. }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    let cluster = kubernetes::begin("reset", params.targets, params);
    let hosts = cluster.hosts;
    if params.confirm {
        let end = if cluster.ends_cluster { ` That ends the cluster '${cluster.name}', with every object and key.` } else { "" };
        confirm(`Delete Kubernetes and its data from ${join(hosts.map(|host| host.name), ", ")}?${end}`);
    }
    kubernetes::summary(hosts, [run_task("kubernetes::reset_node", hosts)])
}
