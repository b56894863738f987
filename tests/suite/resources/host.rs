//! A throw-away host whose system folders may be changed, and the table test that each type goes through.

use serde_json::{Value, json};

use crate::support::{Project, Run};
use crate::transports::announce_skip;
use crate::transports::machine::Machine;

pub struct Host {
    pub machine: Machine,
    pub project: Project,
}

/// One resource, and the host that it meets.
pub struct Row {
    resource: Value,
    /// Shell code that sets the host up.
    before: &'static str,
    /// The changes that the resource then makes, with commas between them.
    changes: &'static str,
    /// Shell code that prints the state, and what it prints once the resource is in place.
    look: &'static str,
    expected: &'static str,
    /// Shell code that spoils that state.
    drift: &'static str,
    is_puppets: bool,
}

pub fn row(before: &'static str, resource: Value, changes: &'static str) -> Row {
    Row {
        resource,
        before,
        changes,
        look: ":",
        expected: "",
        drift: "",
        is_puppets: true,
    }
}

impl Row {
    pub fn then(self, look: &'static str, expected: &'static str) -> Row {
        Row {
            look,
            expected,
            ..self
        }
    }

    pub fn drifts_by(self, drift: &'static str) -> Row {
        Row { drift, ..self }
    }

    /// Puppet does not take this resource as it is written, or sees it otherwise.
    pub fn only_ours(self) -> Row {
        Row {
            is_puppets: false,
            ..self
        }
    }
}

/// Where `tests/run` has put something that a test needs. Without it, that part is skipped aloud.
pub fn provided(variable: &str) -> Option<String> {
    let found = std::env::var(variable).ok();
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI must set {variable}");
        announce_skip(&format!("what needs {variable}, which tests/run sets"));
    }
    found
}

/// Lays a scratch layer over the system's folders, and moves the machine's own users into it.
pub fn make_writable(machine: &Machine) {
    machine.sh(
        "for folder in etc usr var srv; do
           mkdir -p /run/layers/$folder/upper /run/layers/$folder/work
           mount -t overlay -o lowerdir=/$folder,upperdir=/run/layers/$folder/upper,workdir=/run/layers/$folder/work layer /$folder
         done
         grep -E '^(crontab|shadow|adm|mail|users):' /etc/group >>/run/etc/group
         rm -rf /etc/pam.d /etc/gshadow /var/lib/keelbolt /var/spool/cron/crontabs/* /srv/*
         cp -a /run/etc/. /etc/
         echo 'password required pam_unix.so' >>/etc/pam.d/other
         sed -i '1i auth sufficient pam_rootok.so' /etc/pam.d/other
         printf '127.0.0.1 localhost %s\n' $(hostname) >/etc/hosts; : >/etc/fstab",
    );
}

impl Host {
    pub fn start() -> Option<Host> {
        let machine = Machine::start()?;
        make_writable(&machine);
        let project = machine.sshd(&[]).project(json!({"run-as": "root"}));
        Some(Host { machine, project })
    }

    pub fn file(mut self, name: &str, content: impl AsRef<[u8]>) -> Host {
        self.project = self.project.file(name, content);
        self
    }

    pub fn apply(&self, list: &Value, flags: &str) -> Run {
        self.project.apply("host", list, flags)
    }

    #[track_caller]
    pub fn sh(&self, code: &str) -> String {
        self.machine.sh(code)
    }

    /// Every file that a run could have changed, with its mode, owner and time of change.
    fn state(&self) -> String {
        self.sh("find /run/layers/*/upper /run/home /var/lib/dpkg/status ! -path '*/var/upper/log*' ! -path '*/var/upper/cache*' \
                 -printf '%p %m %U:%G %C@\n' | sort; cat /proc/mounts")
    }

    /// Takes the rows through a preview, a run, a rerun, Puppet's judgement, and drift.
    #[track_caller]
    pub fn converges(&self, rows: &[Row]) {
        let list: Value = rows.iter().map(|row| row.resource.clone()).collect();
        let script =
            |part: fn(&Row) -> &'static str| Vec::from_iter(rows.iter().map(part)).join("\n");
        self.sh(&format!("cd /srv\n{}", script(|row| row.before)));
        let changes = rows.iter().flat_map(|row| row.changes.split(", "));
        let changes: Vec<&str> = changes.filter(|change| !change.is_empty()).collect();

        let untouched = self.state();
        assert_eq!(
            self.apply(&list, "--noop").exits(0).changes(),
            changes,
            "the preview"
        );
        assert_eq!(self.state(), untouched, "the preview changed the host");
        assert_eq!(
            self.apply(&list, "--detailed-exitcodes").exits(2).changes(),
            changes,
            "the run"
        );
        self.is_as_declared(rows);
        let converged = self.state();
        assert_eq!(
            self.apply(&list, "--detailed-exitcodes").changes(),
            [""; 0],
            "the rerun"
        );
        assert_eq!(self.state(), converged, "the rerun changed the host");
        let puppet = provided("KEELBOLT_TEST_PUPPET");
        if let Some(puppet) = &puppet {
            assert_eq!(self.puppets_findings(puppet, rows), "");
        }

        self.sh(&format!("cd /srv\n{}", script(|row| row.drift)));
        if let Some(puppet) = &puppet
            && rows
                .iter()
                .any(|row| row.is_puppets && !row.drift.is_empty())
        {
            assert_ne!(
                self.puppets_findings(puppet, rows),
                "",
                "Puppet saw no drift"
            );
        }
        let report = self.apply(&list, "").exits(0).report();
        for row in rows {
            let (kind, title) = row.resource.as_object().unwrap().iter().next().unwrap();
            let name = format!(
                "{}{}[{}]",
                kind[..1].to_uppercase(),
                &kind[1..],
                title.as_str().unwrap()
            );
            let has_changed = report["resources"][&name] == "changed";
            assert!(
                has_changed || row.drift.is_empty(),
                "{name} after its drift: {report:#}"
            );
        }
        self.is_as_declared(rows);
    }

    #[track_caller]
    fn is_as_declared(&self, rows: &[Row]) {
        for row in rows {
            assert_eq!(
                self.sh(&format!("cd /srv\n{}", row.look)),
                row.expected,
                "{}",
                row.resource
            );
        }
    }

    /// What `puppet apply --noop` would change, or complains of.
    fn puppets_findings(&self, puppet: &str, rows: &[Row]) -> String {
        let mut by_type = json!({});
        for row in rows.iter().filter(|row| row.is_puppets) {
            let mut attributes = row.resource.as_object().unwrap().clone();
            let kind = attributes.keys().next().unwrap().clone();
            let title = attributes.remove(&kind).unwrap();
            by_type[kind][title.as_str().unwrap()] = attributes.into();
        }
        if by_type == json!({}) {
            return String::new();
        }
        std::fs::write(self.machine.path("resources.json"), by_type.to_string()).unwrap();
        let manifest = "parsejson(file('/run/resources.json')).each |$type, $all| { create_resources($type, $all) }";
        std::fs::write(self.machine.path("site.pp"), manifest).unwrap();
        let modules = self.project.path("modules");
        let log = self.sh(&format!(
            "cp resources.json /run/
             HOME=/run/home/root LC_ALL=C.UTF-8 timeout 200 {puppet} apply --noop --color=false --modulepath '{}:$basemodulepath' \
               $(printf ' --%sdir /run/puppet' var public log conf ssl run) site.pp 2>&1 || echo Error: it failed",
            modules.display()
        ));
        assert!(log.contains("Applied catalog"), "{log}");
        let findings = log
            .lines()
            .filter(|line| line.contains("(noop)") || line.starts_with("Error"));
        Vec::from_iter(findings).join("\n")
    }
}
