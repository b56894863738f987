//! summary: Install Helm on the controllers, metrics-server, and the Helm releases that the data lists.
//! parameters:
//!   targets: { type: TargetSpec, description: Controllers of one cluster. Workers among them are left alone. }
//!   helm_version: { type: "Optional[String[1]]", description: "Helm's release, in place of kubernetes::helm_version." }
//!   adopt: { type: Boolean, default: false, description: "Take over releases of the same name that keelbolt did not install, and replace their values." }

fn plan(params) {
    let cluster = kubernetes::check(params.targets);
    let job = #{ cluster: cluster };
    if cluster.controllers.is_empty() {
        fail_plan("none of the targets is a controller", "kubernetes/bad-setting");
    }
    let helm = job + #{ helm_version: params.helm_version, adopt: params.adopt };
    let steps = [
        run_task("kubernetes::helm", cluster.controllers, helm),
        run_task("kubernetes::metrics_server", cluster.controllers, job),
    ];
    kubernetes::require_health(cluster.controllers, cluster);
    kubernetes::summary(cluster.controllers, steps, cluster)
}
