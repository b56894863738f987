//! What every transport must do. Each check runs once for each way of reaching a host.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use super::containers::container;
use super::machine::{Machine, Server, shared_folder};
use super::wait_for;
use crate::support::Project;

const FILE_ERROR: &str = "puppetlabs.tasks/task_file_error";

struct Site {
    project: Project,
    place: Place,
}

struct Place {
    way: &'static str,
    machine: Option<Machine>,
    server: Option<Server>,
    /// Both are the same folders on the host and here.
    work: tempfile::TempDir,
    tmpdir: tempfile::TempDir,
}

impl Site {
    fn open(way: &'static str) -> Option<Site> {
        let (work, tmpdir) = (shared_folder(), shared_folder());
        let mut options = json!({"tmpdir": tmpdir.path()});
        let machine = if way == "local" {
            None
        } else {
            Some(Machine::start()?)
        };
        let server = machine.as_ref().filter(|_| way != "docker");
        let server = server.map(|machine| {
            if way == "dropbear" {
                machine.dropbear()
            } else {
                machine.sshd(&[])
            }
        });
        match way {
            "tty" => options["tty"] = true.into(),
            "requiretty" => {
                (options["user"], options["run-as"]) = ("console".into(), "root".into())
            }
            _ => {}
        }
        let project = match (&machine, &server) {
            (_, Some(server)) if way == "native" => server.native_project(options),
            (_, Some(server)) => server.project(options),
            (Some(machine), None) => container(machine, "docker", options),
            (None, None) => Project::with_host("local", options),
        };
        Some(Site {
            project,
            place: Place {
                way,
                machine,
                server,
                work,
                tmpdir,
            },
        })
    }
}

impl Place {
    fn path(&self, name: &str) -> String {
        self.work.path().join(name).display().to_string()
    }

    fn leftovers(&self) -> usize {
        std::fs::read_dir(self.tmpdir.path()).unwrap().count()
    }

    fn is_running(&self, pid: &str) -> bool {
        let file = format!("/proc/{}/stat", pid.trim());
        let file = self
            .machine
            .as_ref()
            .map_or(file.clone(), |machine| machine.inner_path(&file));
        super::is_running(&file)
    }
}

/// Every byte value, with no short period.
fn noise(size: usize) -> Vec<u8> {
    (0..size as u32)
        .map(|at| (at.wrapping_mul(2_654_435_761) >> 13) as u8)
        .collect()
}

fn commands(
    Site {
        project,
        place: _place,
    }: Site,
) {
    project
        .json("run command 'printf out; printf err >&2; exit 3' -t host")
        .exits(1)
        .answers(json!({
            "stdout": "out", "stderr": "err", "exit_code": 3,
            "_error": {"kind": "puppetlabs.tasks/command-error", "issue_code": "COMMAND_ERROR"},
        }));
    let awkward = "it's \"$HOME\" `id` \\ é\n\ttwo\r\n";
    let variable = shlex::try_quote(&format!("TEXT={awkward}"))
        .unwrap()
        .into_owned();
    project
        .json(&format!(
            "run command 'printf %s \"$TEXT\"' --env-var {variable} -t host"
        ))
        .prints(awkward);
}

fn a_step_cannot_disturb_the_next(Site { project, place }: Site) {
    // With `tty`, the input is a terminal and never ends.
    let reader = if place.way == "tty" { "true" } else { "cat" };
    let steps = format!(
        r#"["{reader}", "if 'unclosed", "cd /usr; export LEAK=1; exec >/dev/null", "no-such-program", "kill -9 $$",
            "trap '' TERM; kill 0", "test $PWD != /usr && test -z \"$LEAK\""]
        .map(|code| run_command(code, t, #{{ _catch_errors: true }})[0].value.exit_code)"#
    );
    project
        .with_steps(&steps)
        .run_steps()
        .gives(json!([0, 2, 0, 127, 137, 0, 0]));
}

fn output_is_whole(
    Site {
        project,
        place: _place,
    }: Site,
) {
    project
        .json(r#"run command "printf 'a\\000b\\377\\r\\n\\n'" -t host"#)
        .prints("a\0b\u{fffd}\r\n\n");
    let lines: String = (1..=150_000).map(|number| format!("{number}\n")).collect();
    let value = project
        .json("run command 'seq 150000 >&2; seq 150000' -t host")
        .answer();
    assert!(
        value["stdout"] == lines && value["stderr"] == lines,
        "{}",
        value["_error"]
    );
}

fn scripts(Site { project, place }: Site) {
    let project = project
        .file(
            "args.sh",
            "#!/bin/sh -e\nprintf '<%s>' \"$@\" \"$X\"\nfalse\necho unreached\n",
        )
        .file("windows.sh", "\u{feff}#!/bin/sh\r\necho fine\r\n")
        .file(
            "long.sh",
            format!("{}echo end\n", "# filler\n".repeat(30_000)),
        );
    let run = project.json("run script args.sh 'a b' '' '$(id)' --env-var X=1 -t host");
    run.exits(1)
        .answers(json!({"stdout": "<a b><><$(id)><1>", "exit_code": 1}));
    project
        .json("run script windows.sh -t host")
        .prints("fine\n");
    project.json("run script long.sh -t host").prints("end\n");
    assert_eq!(place.leftovers(), 0);
    project
        .json("run script windows.sh --no-cleanup -t host")
        .prints("fine\n");
    let kept: Vec<_> = std::fs::read_dir(place.tmpdir.path())
        .unwrap()
        .map(|it| it.unwrap().metadata())
        .collect();
    assert!(matches!(&kept[..], [Ok(folder)] if folder.mode() & 0o777 == 0o700));
}

fn tasks(Site { mut project, place }: Site) {
    for method in ["stdin", "environment", "both"] {
        // With `tty` and nothing to send, the input is a terminal.
        let code = "#!/bin/sh\n[ -t 0 ] || input=$(cat)\necho \"{\\\"env\\\": \\\"$PT_word\\\", \\\"in\\\": ${input:-null}}\"";
        project = project.file(&format!("tasks/{method}.sh"), code);
        project = project.file(
            &format!("tasks/{method}.json"),
            json!({"input_method": method}).to_string(),
        );
    }
    let project = project
        .file("tasks/extra.json", r#"{"files": ["demo/files/lib.sh", "demo/files/data/"]}"#)
        .file("tasks/extra.sh", "cd \"$PT__installdir/demo/files\" && . ./lib.sh && greet && wc -c <data/deep/blob")
        .file("files/lib.sh", "greet() { echo hello; }")
        .file("files/data/deep/blob", noise(5000))
        .with_steps(
            r#"let big = ""; big.pad(300000, 'x');
            let all = ["stdin", "environment", "both"].map(|name| run_task("demo::" + name, t, #{ word: "it's" })[0].value);
            all + [run_task("demo::extra", t)[0].message, run_task("demo::stdin", t, #{ word: big })[0].value["in"].word == big]"#,
        );
    project.run_steps().exits(0).includes(json!([
        {"env": "", "in": {"word": "it's", "_task": "demo::stdin"}},
        {"env": "it's", "in": null},
        {"env": "it's", "in": {"word": "it's"}},
        "hello\n5000\n",
        true,
    ]));
    assert_eq!(place.leftovers(), 0);
}

fn a_step_may_empty_the_temporary_folder(Site { project, place }: Site) {
    let steps = format!(
        r#"let wipe = "rm -rf {}/*";
        run_script("a.sh", t); run_command(wipe, t); let again = run_script("a.sh", t); run_command(wipe, t);
        [again[0].value.stdout, run_script("b.sh", t)[0].value.stdout]"#,
        place.tmpdir.path().display()
    );
    let project = project
        .file("a.sh", "echo a")
        .file("b.sh", "stat -c %a \"${0%/*/*}\"")
        .with_steps(&steps);
    project.run_steps().gives(json!(["a\n", "700\n"]));
    assert_eq!(place.leftovers(), 0);
}

fn transfers(Site { project, place }: Site) {
    let files = [
        ("it's a -name", b"text\r\n".to_vec()),
        ("empty", vec![]),
        ("a/small", noise(300)),
        ("a/b/large", noise(3 << 20)),
    ];
    let project = files.iter().fold(project, |project, (name, bytes)| {
        project.file(&format!("tree/{name}"), bytes)
    });
    std::fs::create_dir(project.path("tree/hollow")).unwrap();
    std::fs::set_permissions(
        project.path("tree/empty"),
        std::fs::Permissions::from_mode(0o750),
    )
    .unwrap();
    project
        .json(&format!("file upload tree {} -t host", place.path("copy")))
        .exits(0);
    project
        .json(&format!(
            "file download {} back -t host",
            place.path("copy")
        ))
        .exits(0);
    for (name, bytes) in &files {
        assert!(
            std::fs::read(place.path(&format!("copy/{name}"))).unwrap() == *bytes,
            "{name} went up wrong"
        );
        assert!(
            std::fs::read(project.path(&format!("back/host/copy/{name}"))).unwrap() == *bytes,
            "{name} came down wrong"
        );
    }
    assert!(project.path("back/host/copy/hollow").is_dir());
    assert_eq!(
        std::fs::metadata(place.path("copy/empty")).unwrap().mode() & 0o777,
        0o750
    );

    project
        .json(&format!(
            "file upload tree/a/small {} -t host",
            place.path("")
        ))
        .exits(0);
    project
        .json(&format!(
            "file download {} one -t host",
            place.path("small")
        ))
        .exits(0);
    assert_eq!(
        std::fs::read(project.path("one/host/small")).unwrap(),
        noise(300)
    );
    for source in ["tree/empty", "tree/a/b/large"] {
        project
            .json(&format!(
                "file upload {source} {} -t host",
                place.path("no/x")
            ))
            .fails_with(FILE_ERROR)
            .says("there is no folder");
    }
    project
        .json(&format!("file download {} one -t host", place.path("no")))
        .is_refused(FILE_ERROR, "DOWNLOAD_ERROR");
    assert_eq!(
        (
            std::fs::read_dir(place.path("")).unwrap().count(),
            place.leftovers()
        ),
        (2, 0)
    );
}

fn run_as(Site { project, place }: Site) {
    let own = if place.machine.is_none() {
        Machine::start()
    } else {
        None
    };
    let Some(machine) = place.machine.as_ref().or(own.as_ref()) else {
        return;
    };
    let (file, secret) = (place.path("file"), place.path("secret"));
    let project = project.file("who.sh", "id -un").file("tasks/who.sh", "id -un").with_steps(&format!(
        r#"let app = #{{ _run_as: "app" }};
        write_file("x", "{file}", t, app);
        run_command("umask 77; echo hidden >{secret}", t, #{{ _run_as: "root" }});
        [run_command("id -un; echo $HOME", t, app)[0].value.stdout, run_script("who.sh", t, app)[0].value.stdout,
         run_task("demo::who", t, app)[0].message, run_command("stat -c %U {file}", t)[0].value.stdout,
         download_file("{secret}", "d", t, app + #{{ _catch_errors: true }}).ok,
         download_file("{secret}", "d", t, #{{ _run_as: "root" }}).ok]"#
    ));
    let run = if own.is_some() {
        machine.json(&project, "run plan demo::steps -t all")
    } else {
        project.run_steps()
    };
    run.gives(json!([
        "app\n/run/home/app\n",
        "app\n",
        "app\n",
        "app\n",
        false,
        true
    ]));
    assert_eq!(
        (
            project.read("downloads/d/host/secret").as_str(),
            place.leftovers()
        ),
        ("hidden\n", 0)
    );
}

fn a_timeout_kills_the_process_group(Site { project, place }: Site) {
    let project = project.file(
        "hang.sh",
        "(trap '' TERM HUP; exec sleep 600) &\necho $!\nsleep 600",
    );
    let run = project.json("run script hang.sh --timeout 2 -t host");
    let value = run
        .is_refused("keelbolt/timeout", "TIMEOUT")
        .says("and was stopped")
        .answer();
    let child = value["stdout"].as_str().unwrap();
    assert!(child.trim().parse::<u32>().is_ok(), "{value}");
    wait_for("the child to end", || !place.is_running(child));
    assert_eq!(place.leftovers(), 0);
}

fn what_a_step_leaves_running_reaches_no_later_one(Site { project, place }: Site) {
    std::fs::write(place.path("data"), noise(2 << 20)).unwrap();
    let stop = place.path("stop");
    let project = project.file("tasks/init.sh", r#"sleep 0.1; echo '{"whole": true}'"#).with_steps(&format!(
        r#"let chatter = "while [ ! -e {stop} ] && [ -d {} ]; do echo out; echo err >&2; sleep 0.01; done";
        let child = run_command(`(${{chatter}}) & echo $! >{}`, t);
        let later = run_command("sleep 0.1; echo own", t)[0].value;
        let answers = [later.stdout, later.stderr, run_task("demo", t)[0].value.whole, download_file("{}", "d", t).ok];
        answers + [run_command("kill -0 $(cat {1}) && touch {stop}", t).ok]"#,
        place.path(""),
        place.path("child"),
        place.path("data")
    ));
    project
        .run_steps()
        .gives(json!(["own\n", "", true, true, true]));
    assert!(std::fs::read(project.path("downloads/d/host/data")).unwrap() == noise(2 << 20));
    assert_eq!(place.leftovers(), 0);
}

fn a_timeout_kills_only_its_own_step(
    Site {
        project,
        place: _place,
    }: Site,
) {
    let project = project.with_steps(
        r#"let earlier = trimmed(run_command("nohup sleep 600 >/dev/null 2>&1 & echo $!", t)[0].value.stdout);
        let late = run_command("(sleep 600 & echo $!); timeout 600 sleep 600 & echo $!; wait", t, #{ _timeout: 2, _catch_errors: true })[0];
        let lives = |id| run_command(`grep -sqv ') Z ' /proc/${id}/stat && kill ${id} && echo lives; true`, t)[0].value.stdout != "";
        [late.error.details.outcome] + ([earlier] + trimmed(late.value.stdout).split("\n")).map(|id| lives.call(id))"#,
    );
    project
        .run_steps()
        .gives(json!(["stopped", true, false, false]));
}

fn a_shell_that_dies_is_reported_and_replaced(Site { project, place }: Site) {
    // The child keeps the shell's outputs open, and the system's ssh would wait for it.
    let child = if place.way == "native" {
        ""
    } else {
        "while echo; do sleep 0.2; done &"
    };
    let steps = format!(
        r#"let lost = run_command("{child} kill -9 $PPID", t, #{{ _catch_errors: true }});
        [lost[0].error.issue_code, run_command("echo back", t)[0].value.stdout]"#
    );
    project
        .with_steps(&steps)
        .json("run plan demo::steps -t all --timeout 20")
        .gives(json!(["CONNECTION_LOST", "back\n"]));
}

fn a_plan_uses_one_connection_and_one_shell(Site { project, place }: Site) {
    let project = project.file("a.sh", "true").file("tasks/a.sh", "true").with_steps(&format!(
        r#"let first = run_command("echo $PPID", t)[0].value.stdout;
        for round in 0..3 {{ run_script("a.sh", t); run_task("demo::a", t); upload_file("a.sh", "{}", t); }}
        first == run_command("echo $PPID", t)[0].value.stdout"#,
        place.path("a")
    ));
    // With `tty`, each step has a terminal of its own.
    project.run_steps().gives(json!(place.way != "tty"));
    assert!(
        place
            .server
            .as_ref()
            .is_none_or(|server| server.logins() == 1)
    );
}

macro_rules! contract {
    ($($way:ident)*: $checks:tt) => { $(contract!(@one $way $checks);)* };
    (@one $way:ident [$($check:ident)*]) => {
        mod $way {
            $(#[test]
            fn $check() {
                let Some(site) = super::Site::open(stringify!($way)) else { return };
                super::$check(site);
            })*
        }
    };
}

contract!(local openssh dropbear native tty requiretty docker: [
    commands a_step_cannot_disturb_the_next output_is_whole scripts tasks a_step_may_empty_the_temporary_folder
    transfers run_as a_timeout_kills_the_process_group a_shell_that_dies_is_reported_and_replaced
    a_plan_uses_one_connection_and_one_shell what_a_step_leaves_running_reaches_no_later_one
    a_timeout_kills_only_its_own_step
]);
