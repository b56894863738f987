//! What an upload or a download leaves at the other end.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::machine::Machine;
use crate::support::{Project, beside};

#[derive(Clone, Debug, PartialEq)]
enum Item {
    File(u32, Vec<u8>),
    Link(OsString),
    Folder(u32, BTreeMap<OsString, Item>),
}

impl Item {
    fn write(&self, path: &Path) {
        let mode = match self {
            Item::Link(target) => return symlink(target, path).unwrap(),
            Item::File(mode, content) => fs::write(path, content).map(|()| mode).unwrap(),
            Item::Folder(mode, items) => {
                fs::create_dir(path).unwrap();
                items
                    .iter()
                    .for_each(|(name, item)| item.write(&path.join(name)));
                mode
            }
        };
        fs::set_permissions(path, Permissions::from_mode(*mode)).unwrap();
    }

    fn read(path: &Path) -> Item {
        let metadata = path.symlink_metadata().unwrap();
        if metadata.is_symlink() {
            Item::Link(path.read_link().unwrap().into())
        } else if metadata.is_dir() {
            let items = path
                .read_dir()
                .unwrap()
                .map(Result::unwrap)
                .map(|it| (it.file_name(), Item::read(&it.path())));
            Item::Folder(metadata.mode() & 0o7777, items.collect())
        } else {
            Item::File(metadata.mode() & 0o7777, fs::read(path).unwrap())
        }
    }

    /// The same names and modes, with other contents and targets.
    fn edited(&self) -> Item {
        match self {
            Item::File(mode, content) => Item::File(*mode, [&content[..], b"\xffmore"].concat()),
            Item::Link(target) => Item::Link(Path::new("..").join(target).into()),
            Item::Folder(mode, items) => Item::Folder(
                *mode,
                items
                    .iter()
                    .map(|(name, item)| (name.clone(), item.edited()))
                    .collect(),
            ),
        }
    }
}

fn trees() -> impl Strategy<Value = Item> {
    let name = || {
        let byte = prop::sample::select(&b"ab.- \n\t'\"\\$`*?[~%!\xe9\xff\xc3\xa9"[..]);
        prop::collection::vec(byte, 1..6)
            .prop_filter("a name", |it| it != b"." && it != b"..")
            .prop_map(OsString::from_vec)
    };
    // The owner can always read, as the host's user is not root.
    let mode = |least: u32| (0..0o10000u32).prop_map(move |mode| mode | least);
    let bytes = prop::collection::vec(any::<u8>(), 1..300);
    let content = prop_oneof![
        ".{0,40}".prop_map(String::into_bytes),
        bytes.clone(),
        bytes.prop_map(|it| it.repeat(900))
    ];
    let leaf = prop_oneof![3 => (mode(0o400), content).prop_map(|(mode, it)| Item::File(mode, it)), 1 => name().prop_map(Item::Link)];
    let folder = move |inner| {
        (
            mode(0o500),
            prop::collection::btree_map(name(), inner, 0..6),
        )
            .prop_map(|(mode, items)| Item::Folder(mode, items))
    };
    folder(leaf.prop_recursive(3, 24, 5, folder).boxed())
}

#[test]
fn any_tree_goes_up_and_comes_down_twice_beside_a_noisy_child() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let config = Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(21),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&trees(), |tree| {
        machine.sh("rm -rf /run/home/deploy/copy");
        let project = server.project(json!({})).with_steps(
            r#"run_command("touch go; while [ -e go ]; do echo noise; echo noise >&2; sleep 0.002; done &", t);
            let changed = [1, 2].map(|round| upload_file("tree", "copy", t).changed);
            download_file("copy", "back", t);
            run_command("rm go", t);
            changed[1]"#,
        );
        for tree in [&tree, &tree.edited()] {
            let _ = fs::remove_dir_all(project.path("tree"));
            tree.write(&project.path("tree"));
            // An empty folder has no name by which its copy could be known.
            if matches!(tree, Item::Folder(_, items) if items.is_empty()) {
                return Ok(());
            }
            project.run_steps().gives(json!(false));
            project.run("file download copy again -t host").exits(0);
            let copies = [
                machine.inner_path("/run/home/deploy/copy").into(),
                project.path("downloads/back/host/copy"),
                project.path("again/host/copy"),
            ];
            for copy in copies {
                prop_assert!(Item::read(&copy) == *tree, "{} differs", copy.display());
            }
        }
        Ok(())
    });
    assert!(
        outcome.is_ok(),
        "{:.2000}",
        outcome.unwrap_err().to_string()
    );
}

fn tree(project: &Project, top: &str) -> String {
    beside(
        project,
        "sh",
        &["-c", &format!("cd {top} && grep -r . | sort")],
    )
    .stdout
}

#[test]
fn a_folder_that_is_uploaded_again_is_updated() {
    let mut project = Project::demo()
        .file("home/other", "x")
        .file("slash/a", "theirs");
    for version in ["1", "2", "3"] {
        project = project.file("conf/a", version);
        for destination in ["home", "named", "home/conf", "slash/"] {
            project
                .run(&format!("file upload conf {destination} -t n1"))
                .exits(0);
        }
        assert_eq!(
            tree(&project, "home"),
            format!("conf/a:{version}\nother:x\n")
        );
        assert_eq!(tree(&project, "named"), format!("a:{version}\n"));
        assert_eq!(
            tree(&project, "slash"),
            format!("a:theirs\nconf/a:{version}\n")
        );
    }
    project
        .run("file upload conf named -t n1 --detailed-exitcodes")
        .exits(0)
        .says("is up to date");
}

#[test]
fn a_destination_that_may_or_may_not_be_the_copy_is_refused() {
    let project = Project::demo()
        .file("conf/hosts", "ours")
        .file("etc/hosts", "theirs")
        .file("etc/passwd", "x");
    project
        .run("file upload conf etc -t n1")
        .fails_with("upload 'conf/.'")
        .says("upload to 'etc/'");
    assert_eq!(tree(&project, "etc"), "hosts:theirs\npasswd:x\n");
    project.run("file upload conf/. etc -t n1").exits(0);
    assert_eq!(tree(&project, "etc"), "hosts:ours\npasswd:x\n");
}

#[test]
fn what_is_in_the_way_stops_an_upload_before_any_change() {
    for (obstacle, why) in [
        ("mkdir z", "not a plain file"),
        ("ln -s a z", "is a link to"),
        ("ln -s gone z", "cannot be followed"),
    ] {
        let project = Project::demo()
            .file("conf/a", "new")
            .file("conf/z", "new")
            .file("to/conf/a", "old");
        beside(&project, "sh", &["-c", &format!("cd to/conf; {obstacle}")]).exits(0);
        project.run("file upload conf to -t n1").fails_with(why);
        assert_eq!(
            (
                project.read("to/conf/a").as_str(),
                project.path("to/conf").read_dir().unwrap().count()
            ),
            ("old", 2)
        );
    }
    let project = Project::demo().file("conf/a", "");
    beside(&project, "mkfifo", &["conf/pipe"]).exits(0);
    project
        .run("file upload conf copy -t n1")
        .fails_with("conf/pipe: is not a plain file");
    project
        .run("file download conf back -t n1")
        .exits(0)
        .says("less its sockets, pipes and devices: pipe");
}

#[test]
fn a_replaced_file_keeps_its_owner_its_mode_and_its_links() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("mkdir -m 777 open; cd open; for name in real own told; do echo old >$name; done; ln -s real link
        chown app:guest real own told; chmod 4754 real; chmod 666 own");
    let at = |name: &str| machine.path(&format!("open/{name}"));
    let project = machine.sshd(&[]).project(json!({})).file("new", "new\n").with_steps(&format!(
        r#"let root = #{{ _run_as: "root" }};
        [1, 2].map(|round| [upload_file("new", "{}", t, root), write_file("new\n", "{}", t),
            write_file("new\n", "{}", t, root + #{{ _owner: "guest:app", _mode: "0640" }})].map(|it| it.changed))"#,
        at("link"),
        at("own"),
        at("told")
    ));
    project
        .run_steps()
        .gives(json!([[true, true, true], [false, false, false]]));
    let found = machine.sh("cd open; ls -A | xargs stat -c '%N %U:%G %a'; cat real own told");
    assert_eq!(
        found,
        "'link' -> 'real' root:root 777\n'own' app:guest 666\n'real' app:guest 4754\n'told' guest:app 640\nnew\nnew\nnew\n"
    );
}

#[test]
fn a_preview_of_a_write_shows_new_lines_and_no_old_one() {
    let project = Project::demo().file("app.conf", "same\nold-secret\n");
    let project = project.with_steps(r#"write_file("same\nnew\n", "app.conf", t);"#);
    let line = "run plan demo::steps -t n1 --detailed-exitcodes";
    project
        .run(&format!("{line} --noop"))
        .exits(2)
        .says("update app.conf")
        .says("+new")
        .never_says("old-secret");
    assert_eq!(project.read("app.conf"), "same\nold-secret\n");
    project.run(line).exits(2);
    project.run(line).exits(0);
    project.run(&format!("{line} --noop")).exits(0);
    let project = project.with_steps(r#"write_file(sensitive("x\n"), "app.conf", t);"#);
    project
        .run(&format!("{line} --noop"))
        .exits(2)
        .never_says("+x");
}

#[test]
fn bytes_that_change_on_the_way_fail_the_transfer() {
    let damaging =
        |program: &str| format!("#!/bin/sh\n/usr/bin/{program} \"$@\" | tr '\\001' '\\002'\n");
    let project = Project::demo()
        .file("data", [0, 1, 0])
        .file("many/copy", [0, 1, 0])
        .file("large", [0, 1].repeat(3 << 20))
        .file("back/n1/data", "old")
        .file("copy", "old");
    let project = project
        .executable("bin/head", &damaging("head"))
        .executable("bin/tee", &damaging("tee"));
    project
        .run("file upload data copy -t n1")
        .fails_with("what arrived is not what was sent");
    project
        .run("file upload large copy -t n1")
        .fails_with("what arrived is not what was sent");
    for line in [
        "upload many/. .",
        "download data back",
        "download many back",
    ] {
        project
            .run(&format!("file {line} -t n1"))
            .fails_with("what arrived is not what was sent");
    }
    assert_eq!(
        [project.read("copy"), project.read("back/n1/data")],
        ["old", "old"]
    );
}

#[test]
fn a_file_that_differs_each_time_it_is_read_can_be_downloaded() {
    let project = Project::demo();
    project
        .run("file download /proc/sys/kernel/random/uuid back -t n1")
        .exits(0);
    assert_eq!(
        (
            project.read("back/n1/uuid").len(),
            project.mode("back/n1/uuid")
        ),
        (37, 0o600)
    );
}

#[test]
fn many_files_go_together_with_whatever_tools_the_host_has() {
    let long_name = "long ".repeat(40);
    let file = |n: usize| Item::File(0o640, vec![n as u8; n % 7 * 200]);
    let files = |count: usize| (0..count).map(|n| (format!("{n}").into(), file(n)));
    let hosts = [
        ("true", 450),
        ("busybox --install -s /usr/local/sbin", 450),
        ("mount --bind /dev/null /usr/bin/tar", 9),
    ];
    for (setup, count) in hosts {
        let Some(machine) = Machine::start() else {
            return;
        };
        machine.sh(setup);
        let copy = machine.path("copy");
        let project = machine.sshd(&[]).project(json!({})).with_steps(&format!(
            r#"let root = #{{ _run_as: "root" }};
            let changed = [1, 2].map(|round| upload_file("tree/.", "{copy}", t, root + #{{ _owner: "app" }}).changed);
            download_file("{copy}", "back", t, root);
            changed"#
        ));
        let mut items: BTreeMap<OsString, Item> = files(count).collect();
        let round = |items: &BTreeMap<OsString, Item>| {
            let _ = fs::remove_dir_all(project.path("tree"));
            let tree = Item::Folder(0o755, items.clone());
            tree.write(&project.path("tree"));
            project.run_steps().gives(json!([true, false]));
            assert!(
                Item::read(&project.path("downloads/back/host/copy")) == tree,
                "{setup}"
            );
            assert_eq!(machine.sh("find copy ! -user app"), "", "{setup}");
        };
        round(&items);
        let untouched = machine.sh("stat -c %i copy/2");
        let inner = BTreeMap::from([(
            long_name.clone().into(),
            Item::Folder(0o2550, files(3).collect()),
        )]);
        items.insert("new".into(), Item::Folder(0o750, inner));
        items.insert("1".into(), file(5));
        items.insert("setuid".into(), Item::File(0o4750, vec![1]));
        round(&items);
        assert_eq!(machine.sh("stat -c %i copy/2"), untouched);
    }
}

#[test]
fn a_host_that_cannot_list_its_files_keeps_their_modes() {
    let project = Project::demo()
        .file("conf/a", "new")
        .executable("to/conf/a", "old")
        .executable("bin/find", "#!/bin/sh\nexit 127\n");
    project.run("file upload conf to -t n1").exits(0);
    assert_eq!(project.read("to/conf/a"), "new");
    assert_eq!(project.mode("to/conf/a"), 0o755);
}

#[test]
fn a_file_that_grows_during_a_folders_download_spoils_no_other() {
    let growing = "#!/bin/sh\n[ ! -e b ] || echo more >>b\nexec /usr/bin/cat \"$@\"\n";
    let mut project = Project::demo().executable("bin/cat", growing);
    for name in ["a", "b", "c", "d"] {
        project = project.file(&format!("logs/{name}"), format!("of {name}\n"));
    }
    project.run("file download logs back -t n1").exits(0);
    let copied = tree(&project, "back/n1/logs");
    assert_eq!(
        copied.replace("b:more\n", ""),
        "a:of a\nb:of b\nc:of c\nd:of d\n"
    );
    assert_eq!(project.read("logs/b"), "of b\nmore\n");
}
