//! A throw-away machine: namespaces with their own users, in which real SSH servers listen on loopback.
//!
//! | User | sudo |
//! |---|---|
//! | `deploy` | without a password |
//! | `asker` (whose shell is bash) | with a password |
//! | `console` | only on a terminal |
//! | `guest`, `app` | never |

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{announce_skip, wait_for};
use crate::support::{Project, Run};

pub const PASSWORD: &str = "open-sesame";

pub struct Machine {
    namespaces: Child,
    folder: tempfile::TempDir,
}

pub struct Server {
    pub port: u16,
    folder: PathBuf,
    _reservation: TcpSocket,
}

/// A port that stays ours. It refuses connections until a server listens on it.
pub fn reserve_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// A folder that every user may write to.
pub fn shared_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o1777)).unwrap();
    folder
}

impl Machine {
    pub fn start() -> Option<Machine> {
        if !rustix::process::geteuid().is_root() {
            assert!(
                std::env::var_os("CI").is_none(),
                "this test needs root, and CI must not skip it"
            );
            announce_skip("it needs root");
            return None;
        }
        let folder = shared_folder();
        let mut unshare = Command::new("unshare");
        unshare.args([
            "--mount",
            "--pid",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-c",
            include_str!("machine.sh"),
        ]);
        unshare
            .arg("machine.sh")
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut machine = Machine {
            namespaces: unshare.spawn().unwrap(),
            folder,
        };
        let greeting = BufReader::new(machine.namespaces.stdout.take().unwrap())
            .lines()
            .next();
        assert_eq!(
            greeting.map(Result::unwrap).as_deref(),
            Some("ready"),
            "the machine did not start"
        );
        Some(machine)
    }

    /// A file in the folder that both the machine and the test see.
    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// How the test reaches a file that only the machine sees.
    pub fn inner_path(&self, path: &str) -> String {
        format!("/proc/{}/root{path}", self.namespaces.id())
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The words that run a program inside.
    pub fn entrance(&self) -> [String; 3] {
        let own = format!("/proc/{}/ns", self.namespaces.id());
        [
            "nsenter".into(),
            format!("--mount={own}/mnt"),
            format!("--pid={own}/pid_for_children"),
        ]
    }

    /// Runs shell code as the machine's root, in the shared folder.
    #[track_caller]
    pub fn sh(&self, code: &str) -> String {
        let [program, arguments @ ..] = self.entrance();
        let code = format!(
            "PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin; cd {}\n{code}",
            self.path("")
        );
        let run: Run = Command::new(program)
            .args(arguments)
            .args(["sh", "-ec", &code])
            .output()
            .unwrap()
            .into();
        run.exits(0).stdout.clone()
    }

    /// Runs keelbolt itself inside.
    pub fn json(&self, project: &Project, line: &str) -> Run {
        let [program, arguments @ ..] = self.entrance();
        let mut command = project.program(&program);
        command
            .args(arguments)
            .args(["env", "-C"])
            .arg(project.path(""))
            .args(["keelbolt", "--format", "json"]);
        command
            .args(shlex::split(line).unwrap())
            .output()
            .unwrap()
            .into()
    }

    /// OpenSSH. Each of `settings` is a line of its config, and beats the usual ones.
    pub fn sshd(&self, settings: &[&str]) -> Server {
        let usual = format!(
            "HostKey {}\nAuthorizedKeysFile {}\nStrictModes no\nUsePAM yes\nKbdInteractiveAuthentication no\n",
            self.path("host_key"),
            self.path("authorized_keys")
        );
        self.serve(|port| {
            let config = format!("{}\n{usual}ListenAddress 127.0.0.1:{port}\n", settings.join("\n"));
            std::fs::write(self.path(&format!("{port}.conf")), config).unwrap();
            // Since 9.8, failed logins would bar the address.
            format!(
                "set -- /usr/sbin/sshd -f $PWD/{port}.conf -o PidFile=$PWD/{port}.pid
                if \"$@\" -t -o PerSourcePenalties=no 2>/dev/null; then set -- \"$@\" -o PerSourcePenalties=no; fi
                \"$@\" -t; \"$@\" -E $PWD/{port}.log"
            )
        })
    }

    pub fn dropbear(&self) -> Server {
        self.sh("dropbearconvert openssh dropbear host_key dropbear_key");
        self.serve(|port| {
            format!("dropbear -F -E -r dropbear_key -p 127.0.0.1:{port} -P {port}.pid >{port}.log 2>&1 &")
        })
    }

    fn serve(&self, start: impl Fn(u16) -> String) -> Server {
        let (reservation, port) = reserve_port();
        self.sh(&start(port));
        wait_for("the server to listen", || {
            std::fs::exists(self.path(&format!("{port}.pid"))).unwrap()
        });
        self.sh(&format!(
            "echo \"[127.0.0.1]:{port} $(cat host_key.pub)\" >>known_hosts"
        ));
        Server {
            port,
            folder: self.folder.path().into(),
            _reservation: reservation,
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        drop(self.namespaces.stdin.take());
        let _ = self.namespaces.wait();
    }
}

impl Server {
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.join(format!("{}.log", self.port))).unwrap()
    }

    pub fn logins(&self) -> usize {
        self.log()
            .lines()
            .filter(|line| line.starts_with("Accepted ") || line.contains("auth succeeded"))
            .count()
    }

    /// The options that log in as `deploy` with the machine's key, with `changes` laid over them.
    pub fn options(&self, changes: Value) -> Value {
        let mut options = json!({
            "host": "127.0.0.1", "port": self.port, "user": "deploy", "private-key": self.folder.join("key"),
            "connect-timeout": 60,
        });
        options
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        options
    }

    /// A project whose `host` is this server. It knows the keys of the machine's servers so far.
    pub fn project(&self, changes: Value) -> Project {
        let known = std::fs::read(self.folder.join("known_hosts")).unwrap();
        Project::with_host("ssh", self.options(changes)).file("../home/.ssh/known_hosts", known)
    }

    /// The same through the system's ssh, which would otherwise read the real home folder.
    pub fn native_project(&self, mut changes: Value) -> Project {
        let known = format!(
            "UserKnownHostsFile={}",
            self.folder.join("known_hosts").display()
        );
        changes["native-ssh"] = true.into();
        changes["ssh-command"] = json!([
            "ssh",
            "-F",
            "/dev/null",
            "-o",
            "IdentitiesOnly=yes",
            "-o",
            known
        ]);
        self.project(changes)
    }

    /// A project with `count` targets, `h0` and so on, that are all this server.
    pub fn fleet(&self, count: usize, changes: Value) -> Project {
        // Targets with equal options would share a connection.
        let target = |at| json!({"name": format!("h{at}"), "config": {"ssh": {"disconnect-timeout": 5 + at}}});
        let targets: Vec<Value> = (0..count).map(target).collect();
        let inventory = json!({"targets": targets, "config": {"ssh": self.options(changes)}});
        self.project(json!({}))
            .file("inventory.yaml", inventory.to_string())
    }
}
