//! summary: Build a cluster, or bring one in line with its data. Each target's role says what it becomes.
//! parameters:
//!   targets: { type: TargetSpec, description: Controllers and workers of one cluster. }
//!   role:
//!     type: Optional[Enum[controller, worker]]
//!     description: The role that every target must have. A target that has none takes it.

fn plan(params) {
    // Reads every host's settings and probes the hosts. All problems are reported now, before any change.
    let cluster = kubernetes::check(params.targets, params.role);
    let hosts = cluster.controllers + cluster.workers;
    // If a changed add-on would delete a pod network, a namespace or data, the user is asked while nothing has changed.
    run_task("kubernetes::kube_addons", cluster.controllers, "check the add-ons", #{ stage: "ask" });

    // The workers of a new cluster are prepared while its control plane starts.
    let newcomers = cluster.newcomers;
    let prepared = background("new workers", || prepare(newcomers) + [run_task("kubernetes::images", newcomers)]);
    let steps = prepare(cluster.others) + [
        run_task("kubernetes::etcd", cluster.controllers),
        run_task("kubernetes::kubeadm_init", cluster.controllers),
        // Before the joins, so that they download today's settings and the pod network starts meanwhile.
        run_task("kubernetes::reconfigure", cluster.others),
        run_task("kubernetes::kube_addons", cluster.controllers),
    ];
    let outcome = wait(prepared, #{ _catch_errors: true })[0];
    if is_error(outcome) { fail_plan(outcome) }
    steps += outcome;

    steps.push(run_task("kubernetes::kubeadm_join", hosts));
    // A node joins with the cluster's kubelet settings, and may have some of its own.
    steps.push(run_task("kubernetes::reconfigure", steps[-1].filter_set(|result| result.changed).targets));
    steps.push(run_task("kubernetes::nodes", hosts));
    kubernetes::summary(hosts, steps)
}

fn prepare(hosts) {
    [run_task("kubernetes::repos", hosts), run_task("kubernetes::packages", hosts), run_task("kubernetes::config", hosts)]
}
