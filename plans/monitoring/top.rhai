//! summary: >-
//!   Draw each host's CPU, memory, load, disk I/O, network and chosen processes. It needs no agent.
//! parameters:
//!   targets: { type: TargetSpec }
//!   interval:
//!     type: Numeric
//!     default: 1
//!     description: How many seconds the rates are measured over, from 0.1 to 3600.
//!   processes:
//!     type: "Optional[Variant[String, Array[String]]]"
//!     description: Names of processes, in place of monitoring::processes.

fn plan(params) {
    monitoring::measure(params.targets, params.interval, params.processes)
}
