//! Users, groups and their keys, with the real useradd and sshd.

use serde_json::json;

use super::host::{Host, row};

const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB";

#[test]
fn users_and_groups_converge() {
    let Some(host) = Host::start() else { return };
    let ada = json!({"user": "ada", "ensure": "present", "uid": 5001, "gid": "staff2", "groups": ["app"], "comment": "Ada O'Neil", "home": "/srv/ada",
        "managehome": true, "shell": "/bin/bash", "password": "$6$salt$hash"});
    host.converges(&[
        row("", json!({"group": "staff2", "ensure": "present", "gid": 5000}), "create group staff2").then("getent group staff2", "staff2:x:5000:\n"),
        row("", ada, "create user ada")
            .then("getent passwd ada; id -Gn ada; stat -c %U ada; grep ^ada /etc/shadow | cut -d : -f 2", "ada:x:5001:5000:Ada O'Neil:/srv/ada:/bin/bash\nstaff2 app\nada\n$6$salt$hash\n")
            .drifts_by("usermod -s /bin/sh -c '' -G '' -g app -p '!' ada"),
        row("groupadd -g 5100 moved", json!({"group": "moved", "gid": 5101}), "update group moved").then("getent group moved", "moved:x:5101:\n").drifts_by("groupdel moved"),
        row("useradd -G guest least", json!({"user": "least", "groups": "app"}), "update user least").then("id -Gn least", "least guest app\n"),
        row("useradd -G guest,app exact", json!({"user": "exact", "groups": ["app"], "membership": "inclusive"}), "update user exact").then("id -Gn exact", "exact app\n"),
        row("groupadd twin", json!({"user": "twin", "ensure": "present", "system": true}), "create user twin").then("id -gn twin; test $(id -u twin) -lt 1000", "twin\n"),
        row("", json!({"user": "app", "ensure": "present", "shell": "/bin/sh"}), ""),
        row("useradd -m -d /srv/kept kept", json!({"user": "kept", "ensure": "absent"}), "delete user kept").then("id kept 2>/dev/null || ls -d kept", "kept\n").drifts_by("useradd kept"),
        row("useradd -m -d /srv/all all", json!({"user": "all", "ensure": "absent", "managehome": true}), "delete user all with its home folder").then("ls -d all 2>/dev/null || :", ""),
        row("groupadd old", json!({"group": "old", "ensure": "absent"}), "delete group old").then("getent group old || :", ""),
    ]);
}

#[test]
fn keys_converge() {
    let Some(host) = Host::start() else { return };
    let key = |name: &str, user: &str| json!({"ssh_authorized_key": name, "ensure": "present", "user": user, "type": "ssh-ed25519", "key": KEY});
    let mut limited = key("ci at work", "app");
    limited["options"] = json!(["no-pty", "command=\"echo a b\""]);
    let mut central = key("central", "guest");
    central["target"] = "/srv/keys".into();
    host.converges(&[
        row("rm -r /run/home/app/.ssh", limited, "edit /run/home/app/.ssh/authorized_keys")
            .then("cd /run/home/app; stat -c '%a %U' .ssh .ssh/*; cut -c 1-44 .ssh/*; ssh-keygen -lf .ssh/* | cut -d ' ' -f 3-",
                  "700 app\n600 app\nno-pty,command=\"echo a b\" ssh-ed25519 AAAAC3\nci at work (ED25519)\n")
            .drifts_by("sed -i s/no-pty,// /run/home/app/.ssh/authorized_keys"),
        row("chown -R guest /run/home/guest; echo 'ssh-rsa AAAAB3Nza left' >>/run/home/guest/.ssh/authorized_keys",
            json!({"ssh_authorized_key": "left", "ensure": "absent", "user": "guest"}), "edit /run/home/guest/.ssh/authorized_keys")
            .then("cut -c 1-11 /run/home/guest/.ssh/authorized_keys", "ssh-ed25519\n"),
        row("", central, "edit /srv/keys").then("stat -c '%a %U' keys", "644 root\n").only_ours(),
    ]);
}

#[test]
fn root_follows_no_link_that_a_user_has_put_in_the_place_of_the_keys() {
    let Some(host) = Host::start() else { return };
    let shadow = host.sh("cd /run/home/app; chown app .ssh; ln -sf /etc/shadow .ssh/authorized_keys; cat /etc/shadow");
    let key = json!([{"ssh_authorized_key": "k", "user": "app", "type": "ed25519", "key": KEY}]);
    host.apply(&key, "")
        .fails_with("app cannot read")
        .never_says("$6$");
    assert_eq!(host.sh("cat /etc/shadow"), shadow);
}

#[test]
fn a_first_preview_does_not_fail_on_what_is_still_to_be_made() {
    let Some(host) = Host::start() else { return };
    // They are written in the wrong order, which the implied relations correct.
    let list = json!([
        {"exec": "touch ran", "cwd": "/srv/bo/app", "user": "bo", "unless": "test -e ran"},
        {"ssh_authorized_key": "k", "user": "bo", "type": "ssh-ed25519", "key": KEY},
        {"cron": "job", "user": "bo", "command": "true"},
        {"file_line": "a", "path": "/srv/bo/app/conf", "line": "a"},
        {"file": "/srv/bo/app/conf", "ensure": "present"},
        {"file": "/srv/bo/app", "ensure": "directory", "owner": "bo", "group": "crew"},
        {"user": "bo", "groups": "crew", "home": "/srv/bo", "managehome": true},
        {"group": "crew"},
    ]);
    for (flags, outcome) in [("--noop", "changed"), ("", "changed"), ("", "unchanged")] {
        assert_eq!(
            host.apply(&list, flags).exits(0).outcomes(),
            [outcome; 8].join(" ")
        );
    }
    assert_eq!(host.sh("stat -c %U /srv/bo/app/ran"), "bo\n");
}
