//! The examples at the end of each command's `--help`.

/// Each command's words, and its examples. A test parses every example.
pub const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "init",
        &[
            "init --masters 192.0.2.11,192.0.2.12,192.0.2.13 --workers w1=192.0.2.21 --user ops",
            "init site --hosts web1=192.0.2.21,web2=192.0.2.22",
        ],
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
            "run plan resources -t 'web,!web1' --serial 25%",
        ],
    ),
    ("apply", &["apply site.pp -t web --run-as root --noop"]),
    (
        "module install",
        &["module install", "module install --force"],
    ),
    ("module add", &["module add puppetlabs-apt"]),
    ("module show", &["module show", "module show stdlib"]),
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
    (
        "task new",
        &["task new site::restart", "task new site::report --python"],
    ),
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
    ("secret edit", &["secret edit hiera/common.yaml"]),
    ("secret rekey", &["secret rekey"]),
    (
        "import blueprint",
        &["import blueprint blueprint.yaml --inputs inputs.yaml --out site"],
    ),
    (
        "import inventory",
        &["import inventory kubespray/inventory/prod/inventory.ini"],
    ),
    ("completions", &["completions bash"]),
    ("schemas", &["schemas"]),
    ("man", &["man /usr/local/share/man/man1"]),
];

/// The commands whose first examples `keelbolt --help` shows.
const MAIN_COMMANDS: [&str; 3] = ["init", "run command", "run plan"];

/// The examples of the command that `words` names. A command with others below it shows the first
/// example of each.
pub fn text(words: &str) -> String {
    let mut lines = Vec::new();
    for (name, examples) in EXAMPLES {
        let is_below = if words.is_empty() {
            MAIN_COMMANDS.contains(name)
        } else {
            name.split(' ').next() == Some(words)
        };
        if *name == words {
            lines.extend_from_slice(examples);
        } else if is_below {
            lines.push(examples[0]);
        }
    }
    let mut text = "Examples:".to_owned();
    for line in lines {
        text += &format!("\n  keelbolt {line}");
    }
    text
}

/// Puts the examples after the help of a command, and of each command below it.
pub fn attach(command: clap::Command, words: &str) -> clap::Command {
    let mut help = text(words);
    if words.is_empty() {
        help += "\n\nBolt's word order works too: `plan run NAME` is `run plan NAME`.";
    }
    command.after_help(help).mut_subcommands(|inner| {
        let words = format!("{words} {}", inner.get_name());
        attach(inner, words.trim_start())
    })
}
