//! summary: Roll through nodes for work on their systems, and defragment etcd.
//! description: With no command, task or reboot, no node is drained.
//! parameters:
//!   targets: { type: TargetSpec, description: Nodes of one cluster. }
//!   command: { type: "Optional[String[1]]", description: A command to run on each node while it is drained. }
//!   task: { type: "Optional[String[1]]", description: A task to run there. }
//!   parameters: { type: Hash, default: {}, description: That task's parameters. }
//!   reboot: { type: Boolean, default: false, description: Reboot each node after the work. }
//!   reboot_timeout: { type: "Integer[1]", default: 900, description: Seconds that a host gets to come back. }
//!   defragment: { type: Boolean, default: true, description: Defragment the etcd members among the targets. }
//!   batch: { type: 'Variant[Integer[1], Pattern[/\A([1-9][0-9]?|100)%\z/]]', default: 25%, description: "How many workers are out of service at once, after the first has gone alone." }
//!   pause: { type: "Integer[0]", default: 0, description: Seconds to wait between two batches. }
//!   ask: { type: Boolean, default: false, description: Ask before each batch but the first. }
//!   drain_timeout: { type: "Optional[Integer[1]]", description: Seconds that a node's pods get to leave. The default is kubernetes::wait_timeout. }
//!   force: { type: Boolean, default: false, description: Also delete pods that nothing would recreate. }
//!   confirm: { type: Boolean, default: true, description: "With false it does not ask before a drain deletes data, for a plan that has asked already." }

fn plan(params) {
    if params.task != () {
        // A wrong name or parameter fails now, and not with a node out of service.
        run_task(params.task, [], params.parameters);
    }
    // Names the data that the drains would delete, and asks.
    let cluster = kubernetes::begin("maintain", params.targets, params);
    let job = #{ cluster: cluster };
    // An earlier run may have stopped at this.
    kubernetes::after("uncordon", cluster.in_service, cluster);

    let steps = [];
    if params.command != () || params.task != () || params.reboot {
        steps += kubernetes::roll(cluster, params, |hosts| maintain_batch(hosts, cluster, params));
    }
    if params.defragment {
        steps.push(run_task("kubernetes::defragment", cluster.controllers, job));
    }
    kubernetes::require_health(cluster.hosts, cluster);
    kubernetes::summary(cluster.hosts, steps, cluster)
}

fn maintain_batch(hosts, cluster, params) {
    let job = #{ cluster: cluster };
    kubernetes::before("drain", hosts, cluster);
    let drained = run_task("kubernetes::drain", hosts, job + #{ timeout: params.drain_timeout, force: params.force });
    kubernetes::after("drain", hosts, cluster);
    // If the work fails, the plan ends and the node stays cordoned.
    if params.command != () {
        run_command(params.command, hosts);
    }
    if params.task != () {
        run_task(params.task, hosts, params.parameters);
    }
    if params.reboot {
        kubernetes::before("reboot", hosts, cluster);
        run_plan("reboot", hosts, #{ reconnect_timeout: params.reboot_timeout });
        kubernetes::after("reboot", hosts, cluster);
    }
    kubernetes::before("uncordon", hosts, cluster);
    let uncordoned = run_task("kubernetes::uncordon", hosts, job);
    kubernetes::after("uncordon", hosts, cluster);
    [drained, uncordoned]
}
