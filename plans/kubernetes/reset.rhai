//! summary: Return hosts to bare, without a drain. To take a host out of a cluster that goes on, use kubernetes::remove.
//! parameters:
//!   targets: { type: TargetSpec, description: Hosts of one cluster. }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    let cluster = kubernetes::begin("reset", params.targets, params);
    if params.confirm {
        let names = join(cluster.hosts.map(|host| host.name), ", ");
        let question = `Delete Kubernetes and its data from ${names}?`;
        if cluster.ends_cluster {
            question += ` That ends the cluster '${cluster.name}', with every object and key.`;
        }
        confirm(question);
    }
    kubernetes::before("reset", cluster.hosts, cluster);
    let reset = run_task("kubernetes::reset_node", cluster.hosts, #{ cluster: cluster });
    kubernetes::after("reset", cluster.hosts, cluster);
    kubernetes::summary(cluster.hosts, [reset], cluster)
}
