//! summary: Build a cluster, or bring one in line with its data. Each target's role says what it becomes.
//! parameters:
//!   targets: { type: TargetSpec, description: Controllers and workers of one cluster. }
//!   role:
//!     type: Optional[Enum[controller, worker]]
//!     description: The role that every target must have. A target that has none takes it.

fn plan(params) {
    // Reads the settings and probes the hosts. Every problem is reported now, before any change.
    let cluster = kubernetes::check(params.targets, params.role);
    let job = #{ cluster: cluster };
    // If a changed add-on would delete a pod network, a namespace or data, the user is asked now.
    run_task("kubernetes::kube_addons", cluster.controllers, "check the add-ons", job + #{ stage: "ask" });

    // The workers of a new cluster are prepared while its control plane starts.
    let newcomers = background("new workers", || {
        prepare(cluster.newcomers, job) + [run_task("kubernetes::images", cluster.newcomers, job)]
    });
    let steps = prepare(cluster.others, job);
    kubernetes::before("join", cluster.others, cluster);
    steps.push(run_task("kubernetes::etcd", cluster.controllers, job));
    steps.push(run_task("kubernetes::kubeadm_init", cluster.controllers, job));
    // These two come before the joins, so that new nodes download today's settings, and so that the
    // pod network starts meanwhile.
    steps.push(run_task("kubernetes::reconfigure", cluster.others, job));
    steps.push(run_task("kubernetes::kube_addons", cluster.controllers, job));

    let prepared = wait(newcomers, #{ _catch_errors: true })[0];
    if is_error(prepared) {
        fail_plan(prepared);
    }
    steps += prepared;

    kubernetes::before("join", cluster.newcomers, cluster);
    let joins = run_task("kubernetes::kubeadm_join", cluster.hosts, job);
    steps.push(joins);
    // A node joins with the cluster's kubelet settings, and may have some of its own.
    let joined = joins.filter_set(|result| result.changed);
    steps.push(run_task("kubernetes::reconfigure", joined.targets, job));
    steps.push(run_task("kubernetes::nodes", cluster.hosts, job + #{ joined: joined.names }));
    kubernetes::after("join", cluster.hosts, cluster);

    kubernetes::require_health(cluster.hosts, cluster);
    kubernetes::verify_founding(cluster);
    kubernetes::summary(cluster.hosts, steps, cluster)
}

fn prepare(hosts, job) {
    kubernetes::before("prepare", hosts, job.cluster);
    let steps = [
        run_task("kubernetes::repos", hosts, job),
        run_task("kubernetes::packages", hosts, job),
        run_task("kubernetes::config", hosts, job),
    ];
    kubernetes::after("prepare", hosts, job.cluster);
    steps
}
