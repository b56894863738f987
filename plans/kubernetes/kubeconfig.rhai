//! summary: Write a kubeconfig that works from this machine, with mode 0600.
//! description: It holds the admin's credentials, or short-lived ones for a named user.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }
//!   file: { type: "Optional[String[1]]", description: "Where to write it. The default is <cluster>.kubeconfig in the project." }
//!   user: { type: "Optional[String[1]]", description: Issue a certificate for this user. It cannot be revoked before it expires. }
//!   groups: { type: "Variant[String, Array[String[1]]]", default: [], description: "That user's groups, as a list or with commas." }
//!   ttl: { type: 'Pattern[/\A[1-9][0-9]{0,5}[mhd]\z/]', default: 8h, description: "How long that user's certificate lasts, as 30m, 8h or 7d." }
//!   server: { type: 'Optional[Pattern[/\Ahttps:\/\/\S+\z/]]', description: "The API's URL, where this machine reaches it by another address." }

fn plan(params) {
    kubernetes::write_kubeconfig(params.targets, params)
}
