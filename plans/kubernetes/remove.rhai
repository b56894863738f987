//! summary: Take workers or controllers out of their cluster for good, and reset those that answer.
//! description: Take them out of the inventory afterwards, or the next install adds them again.
//! parameters:
//!   targets: { type: TargetSpec, description: Hosts of one cluster; for a dead one its node's name or address will do. }
//!   drain_timeout: { type: "Optional[Integer[1]]", description: Seconds that a node's pods get to leave. The default is kubernetes::wait_timeout. }
//!   force: { type: Boolean, default: false, description: Also delete pods that nothing would recreate. }
//!   abandon: { type: Boolean, default: false, description: Also remove hosts that still run but cannot be asked. They keep their kubelet and keys. }
//!   question: { type: "Optional[String[1]]", description: "What it asks in place of its own question, for a plan that goes on to delete more." }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask, for a plan that has asked already." }

fn plan(params) {
    // Names the pods and the emptyDir data that would be lost.
    let cluster = kubernetes::begin("remove", params.targets, params);
    let job = #{ cluster: cluster };
    let drain = job + #{ timeout: params.drain_timeout, force: params.force };
    if params.confirm {
        let names = join(cluster.leaving.map(|host| host.name), ", ");
        confirm(params.question ?? `Remove ${names} from the cluster '${cluster.name}', with their data?`);
    }

    let steps = [];
    // The dead come first, because their removal makes etcd's quorum safer.
    for host in cluster.leaving {
        kubernetes::before("remove", host, cluster);
        kubernetes::before("drain", host, cluster);
        steps.push(run_task("kubernetes::drain", host, drain));
        kubernetes::after("drain", host, cluster);
        steps.push(run_task("kubernetes::expel", host, "remove its etcd member", job + #{ stage: "member" }));
        kubernetes::before("reset", host, cluster);
        steps.push(run_task("kubernetes::reset_node", host, job));
        kubernetes::after("reset", host, cluster);
        // The Node goes last, when no kubelet is left to register it again.
        steps.push(run_task("kubernetes::expel", host, "delete its Node", job + #{ stage: "node" }));
        kubernetes::after("remove", host, cluster);
    }
    // Where a controller has gone, the proxies and the API servers stop naming it.
    steps += [
        run_task("kubernetes::config", cluster.others, job),
        run_task("kubernetes::reconfigure", cluster.others, job),
        run_task("kubernetes::kube_addons", cluster.others, job),
    ];
    kubernetes::require_health(cluster.others, cluster);
    kubernetes::summary(cluster.leaving, steps, cluster)
}
