//! Runs the real probe on the still host, which has Debian's containerd and runc, and containerd 2
//! in `/usr/local`.

use crate::testing::real::{self, Files};

/// What a controller with these files answers, for a `Site`. `setup` is shell that runs first.
pub fn probe(files: &Files, setup: &str, keys: bool) -> String {
    let mut files = files.clone();
    let scripts = [
        (
            "tasks/probe.sh",
            include_str!("../../../../tasks/kubernetes/probe.sh"),
        ),
        (
            "lib/etcd.sh",
            include_str!("../../../../tasks/kubernetes/lib/etcd.sh"),
        ),
        (
            "lib/health.sh",
            include_str!("../../../../tasks/kubernetes/lib/health.sh"),
        ),
        (
            "lib/runtime.sh",
            include_str!("../../../../tasks/kubernetes/lib/runtime.sh"),
        ),
    ];
    for (name, text) in scripts {
        files.insert(format!("/etc/module/{name}"), text.into());
    }
    let input = format!(
        "PT_controller=true PT_busy_timeout=0 PT_detailed=false PT_keys={keys} \
         PT_encryption_key={keys}"
    );
    let answer = real::run(
        &files,
        &format!("{setup}\necho '{input}' | sh /etc/module/tasks/probe.sh"),
    )
    .unwrap();
    // The site gives each host its addresses.
    answer.replace("\n@@ addresses\n", "\n@@ unused\n")
}
