//! The examples at the end of each command's `--help`.

/// By the command's words. A test parses each.
pub const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "init",
        &["init --masters 192.0.2.11,192.0.2.12,192.0.2.13 --workers w1=192.0.2.21 --user ops"],
    ),
    ("check", &["check", "check --strict --format json"]),
    (
        "run command",
        &[
            "run command uptime -t all",
            "run command @steps.sh -t web --run-as root --batch 25%",
        ],
    ),
    ("run script", &["run script ./rotate.sh 7 -t db1"]),
    (
        "run task",
        &[
            "run task service name=kubelet action=status -t workers",
            "task run facts -t localhost",
        ],
    ),
    (
        "run plan",
        &[
            "run plan kubernetes::cluster -t all --noop",
            "run plan kubernetes::status -t all --format json",
        ],
    ),
    (
        "file upload",
        &["file upload ./motd /etc/motd -t all --run-as root"],
    ),
    (
        "file download",
        &["file download /var/log/syslog logs -t web"],
    ),
    ("inventory show", &["inventory show -t workers --detail"]),
    ("group show", &["group show"]),
    (
        "task show",
        &[
            "task show",
            "task show package",
            "task show package --source",
            "task show package --source --file init.json",
        ],
    ),
    ("task new", &["task new site::restart"]),
    (
        "plan show",
        &[
            "plan show --filter kubernetes",
            "plan show kubernetes::upgrade",
            "plan show kubernetes::cluster --source",
        ],
    ),
    ("plan new", &["plan new site::deploy"]),
    (
        "plan test",
        &["plan test", "plan test tests/plans/hello.yaml"],
    ),
    ("history show", &["history show", "history show last"]),
    (
        "lookup",
        &["lookup kubernetes::kubernetes_version --node cp1 --explain"],
    ),
    ("config show", &["config show -t cp1 --explain"]),
    (
        "kubetool",
        &["kubetool -t masters", "kubetool --env-file env --out data"],
    ),
    ("secret createkeys", &["secret createkeys"]),
    ("secret encrypt", &["secret encrypt -"]),
    ("secret decrypt", &["secret decrypt -"]),
    (
        "import blueprint",
        &["import blueprint blueprint.yaml --inputs inputs.yaml --out site"],
    ),
    ("completions", &["completions bash"]),
    ("schemas", &["schemas"]),
    ("man", &["man /usr/local/share/man/man1"]),
];

/// A command with others below it shows the first example of each. `words` names `command`.
pub fn text(words: &str) -> String {
    let lines: Vec<&str> = match EXAMPLES.iter().find(|(name, _)| *name == words) {
        Some((_, own)) => own.to_vec(),
        None if words.is_empty() => vec![EXAMPLES[0].1[0], EXAMPLES[2].1[0], EXAMPLES[5].1[0]],
        None => EXAMPLES
            .iter()
            .filter(|(name, _)| name.split(' ').next() == Some(words))
            .map(|it| it.1[0])
            .collect(),
    };
    lines.iter().fold("Examples:".into(), |text, line| {
        format!("{text}\n  keelbolt {line}")
    })
}

pub fn attach(command: clap::Command, words: &str) -> clap::Command {
    let order = if words.is_empty() {
        "\n\nBolt's word order works too: `plan run NAME` is `run plan NAME`."
    } else {
        ""
    };
    command
        .after_help(text(words) + order)
        .mut_subcommands(|inner| {
            let words = format!("{words} {}", inner.get_name());
            attach(inner, words.trim_start())
        })
}
