//! The types that keep some lines of a file.

use serde_json::json;

use super::host::{Host, row};

#[test]
fn file_lines_converge() {
    let Some(host) = Host::start() else { return };
    host.converges(&[
        row("printf 'a\\nb' >1; chown app 1; chmod 640 1", json!({"file_line": "1", "path": "/srv/1", "line": "c \\n & $x"}), "edit /srv/1")
            .then("cat 1; stat -c '%a %U' 1", "a\nb\nc \\n & $x\n640 app\n")
            .drifts_by("sed -i '$d' 1"),
        row("printf 'a\\nb' >2", json!({"file_line": "2", "path": "/srv/2", "line": "b"}), "").then("cat 2", "a\nb"),
        row("printf '#Port 22\\r\\nX y\\r\\n' >3", json!({"file_line": "3", "path": "/srv/3", "line": "Port 2222", "match": r"^#?Port\s+\d+"}), "edit /srv/3")
            .then("cat 3", "Port 2222\r\nX y\r\n")
            .drifts_by("sed -i s/2222/1/ 3"),
        row("printf '[a]\\n[b]\\n' >4; ln -s 4 4l", json!({"file_line": "4", "path": "/srv/4l", "line": "x", "after": r"^\[a\]"}), "edit /srv/4l")
            .then("cat 4; readlink 4l", "[a]\nx\n[b]\n4\n"),
        row("printf 'x\\ny\\nx\\n' >5", json!({"file_line": "5", "path": "/srv/5", "line": "x", "ensure": "absent"}), "edit /srv/5").then("cat 5", "y\n").drifts_by("echo x >>5"),
        row("printf 'k1\\ny\\nk2\\n' >6", json!({"file_line": "6", "path": "/srv/6", "match": "^k", "ensure": "absent", "match_for_absence": true, "multiple": true}), "edit /srv/6").then("cat 6", "y\n"),
        row("echo k=1 >7", json!({"file_line": "7", "path": "/srv/7", "line": "k=2", "match": "^k=", "replace": false}), "").then("cat 7", "k=1\n"),
        row("echo y >8", json!({"file_line": "8", "path": "/srv/8", "line": "k=2", "match": "^k=", "append_on_no_match": false}), "").then("cat 8", "y\n"),
        row("echo 1.0 >9", json!({"file_line": "9", "path": "/srv/9", "line": "1"}), "edit /srv/9").then("cat 9", "1.0\n1\n"),
        row("", json!({"file_line": "10", "path": "/srv/none", "line": "x", "ensure": "absent"}), "").only_ours(),
    ]);
    host.sh("cd /srv; printf 'k1\\nk2\\n' >twice; printf 'a\\0b\\n' >binary");
    for (path, cause) in [
        ("twice", "match finds 2 lines"),
        ("binary", "NUL"),
        ("none", "there is no file"),
    ] {
        let line =
            json!([{"file_line": "x", "path": format!("/srv/{path}"), "line": "k", "match": "^k"}]);
        host.apply(&line, "").fails_with(cause);
    }
}

#[test]
fn ini_settings_converge() {
    let Some(host) = Host::start() else { return };
    let setting = |path: &str, section: &str, name: &str, value: &str| json!({"ini_setting": format!("{path} {name}"), "path": format!("/srv/{path}"), "section": section, "setting": name, "value": value});
    host.converges(&[
        row("", setting("new", "main", "port", "80"), "edit /srv/new").then("cat new", "[main]\nport = 80\n").drifts_by("sed -i s/80/81/ new"),
        row("printf '[a]\\n  k=1.0\\n  key=x\\n\\n; about b\\n[b]\\nk=1.0\\n' >1", setting("1", "a", "k", "1"), "edit /srv/1"),
        row("", setting("1", "a", "added", "a=b"), "edit /srv/1"),
        row("", setting("1", "", "top", ""), "edit /srv/1"),
        row("", setting("1", "c", "last", "z"), "edit /srv/1")
            .then("cat 1", "top = \n[a]\n  k=1\n  key=x\n  added = a=b\n\n; about b\n[b]\nk=1.0\n\n[c]\nlast = z\n"),
        row("printf '[a]\\n;k = 0\\nz = 1\\n' >2", setting("2", "a", "k", "5"), "edit /srv/2").then("cat 2", "[a]\n;k = 0\nk = 5\nz = 1\n"),
        row("printf '\\357\\273\\277[a]\\r\\nk = 1\\r\\n' >3", setting("3", "a", "k", "2"), "edit /srv/3").then("cat 3", "\u{feff}[a]\r\nk = 2\r\n").only_ours(),
        row("printf '[a]\\nk = 1\\nj = 2\\n' >4", json!({"ini_setting": "4", "path": "/srv/4", "section": "a", "setting": "k", "ensure": "absent"}), "edit /srv/4")
            .then("cat 4", "[a]\nj = 2\n")
            .drifts_by("echo k=3 >>4"),
        row("printf 'Port 22\\nPortal x\\n' >5", json!({"ini_setting": "5", "path": "/srv/5", "setting": "Port", "value": "2", "key_val_separator": " "}), "edit /srv/5").then("cat 5", "Port 2\nPortal x\n"),
    ]);
}

#[test]
fn hosts_converge() {
    let Some(host) = Host::start() else { return };
    host.converges(&[
        row("", json!({"host": "db", "ip": "10.0.0.5", "host_aliases": ["db.test", "sql"], "comment": "ours"}), "edit /etc/hosts")
            .then("grep -w sql /etc/hosts; getent hosts sql | xargs", "10.0.0.5\tdb\tdb.test sql\t# ours\n10.0.0.5 db db.test sql\n")
            .drifts_by("sed -i s/10.0.0.5/10.0.0.6/ /etc/hosts"),
        row("echo '10.0.0.7   right  r # note' >>/etc/hosts", json!({"host": "right", "ip": "10.0.0.7"}), ""),
        row("echo '10.0.0.8 moved m' >>/etc/hosts", json!({"host": "moved", "ip": "10.0.0.9"}), "edit /etc/hosts").then("grep moved /etc/hosts", "10.0.0.9\tmoved\tm\n"),
        row("echo '10.0.0.1 gone' >>/etc/hosts", json!({"host": "gone", "ensure": "absent"}), "edit /etc/hosts").then("grep -c gone /etc/hosts || :", "0\n"),
        row("echo '10.0.0.2 both' >>/etc/hosts", json!({"host": "both", "ip": "fd00::2"}), "edit /etc/hosts").then("grep -c both /etc/hosts", "2\n").only_ours(),
    ]);
}

#[test]
fn cron_jobs_converge() {
    let Some(host) = Host::start() else { return };
    host.converges(&[
        row("", json!({"cron": "prune", "command": "echo $(date +\\%F)  'a'", "user": "app", "minute": ["0", "30"], "hour": "*/2", "weekday": "Monday", "environment": "MAILTO=ops"}), "edit crontab of app")
            .then("crontab -u app -l", "# Puppet Name: prune\nMAILTO=ops\n0,30 */2 * * 1 echo $(date +\\%F)  'a'\n")
            .drifts_by("crontab -u app -l | sed 's/^0,30/5/; s/=ops/=x/' | crontab -u app -"),
        row("printf '# mine\\n1  2 * * *   own\\n# Puppet Name: old\\nA=b\\n@daily old\\n# Puppet Name: right\\n3\\t4 * * * right\\n5 6 * * * stranger\\n' | crontab -",
            json!({"cron": "old", "ensure": "absent", "user": "root"}), "edit crontab of root"),
        row("", json!({"cron": "right", "command": "right", "minute": 3, "hour": 4, "user": "root"}), ""),
        row("", json!({"cron": "adopted", "command": "own", "minute": 1, "hour": 2, "user": "root"}), "edit crontab of root"),
        row("", json!({"cron": "boot", "command": "up", "special": "reboot", "user": "root"}), "edit crontab of root")
            .then("crontab -l", "# mine\n# Puppet Name: adopted\n1  2 * * *   own\n# Puppet Name: right\n3\t4 * * * right\n5 6 * * * stranger\n# Puppet Name: boot\n@reboot up\n")
            .drifts_by("crontab -l | grep -v @reboot | crontab -"),
    ]);
    host.apply(
        &json!([{"cron": "x", "command": "x", "user": "stranger"}]),
        "",
    )
    .fails_with("there is no user stranger");
}

#[test]
fn mounts_converge() {
    let Some(host) = Host::start() else { return };
    let mount = |name: &str, ensure: &str, options: &str| json!({"mount": format!("/srv/{name}"), "ensure": ensure, "device": "none", "fstype": "tmpfs", "options": options});
    host.converges(&[
        row("mkdir new", mount("new", "mounted", "size=1m"), "edit /etc/fstab, mount /srv/new")
            .then("grep new /etc/fstab; findmnt -no SIZE new | xargs", "none\t/srv/new\ttmpfs\tsize=1m\t0\t0\n1M\n")
            .drifts_by("umount new"),
        row("mkdir grown; echo 'none /srv/grown/ tmpfs size=1m' >>/etc/fstab; mount /srv/grown; touch grown/data", mount("grown", "mounted", "size=2m"), "edit /etc/fstab, remount /srv/grown")
            .then("findmnt -no SIZE grown | xargs; ls grown", "2M\ndata\n"),
        row("mkdir 'a b'", mount("a b", "mounted", "ro"), "edit /etc/fstab, mount /srv/a b").then("findmnt -no FSTYPE 'a b'", "tmpfs\n").only_ours(),
        row("", mount("listed", "present", "noauto"), "edit /etc/fstab").then("grep -c listed /etc/fstab", "1\n").drifts_by("sed -i /listed/d /etc/fstab"),
        row("mkdir off; echo 'none /srv/off tmpfs noauto 0 0' >>/etc/fstab; mount /srv/off", mount("off", "unmounted", "noauto"), "unmount /srv/off").then("findmnt off || grep -c off /etc/fstab", "1\n"),
        row("mkdir gone; echo 'none /srv/gone tmpfs rw 0 0' >>/etc/fstab; mount /srv/gone", json!({"mount": "/srv/gone", "ensure": "absent"}), "unmount /srv/gone, edit /etc/fstab")
            .then("grep gone /etc/fstab /proc/mounts || :", ""),
    ]);
    // An entry that cannot be mounted would stop the next boot.
    let before = host.sh("mkdir /srv/bad; cat /etc/fstab");
    for name in ["bad", "grown"] {
        host.apply(&json!([mount(name, "mounted", "size=nonsense")]), "")
            .fails_with("/etc/fstab is as it was");
        assert_eq!(host.sh("cat /etc/fstab"), before);
    }
}
