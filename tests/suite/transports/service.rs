//! The bundled `service` task: with a stand-in for systemctl, and with the real `service` program.

use serde_json::json;

use super::machine::Machine;
use crate::support::{Project, Run};

fn service(project: &Project, words: &str) -> Run {
    project.json(&format!("run task service -t host --run-as root {words}"))
}

/// The action changes `web`, after a preview that says so and changes nothing.
#[track_caller]
fn changes(project: &Project, action: &str) -> Run {
    let change =
        json!({"changed": true, "changes": [{"resource": "service web", "action": action}]});
    let before = service(project, "name=web action=status").answer();
    service(project, &format!("name=web action={action} --noop"))
        .exits(0)
        .answers(change.clone());
    assert_eq!(service(project, "name=web action=status").answer(), before);
    let run = service(project, &format!("name=web action={action}"));
    run.exits(0).answers(change);
    run
}

#[track_caller]
fn leaves_alone(project: &Project, words: &str) {
    service(project, words)
        .exits(0)
        .answers(json!({"changed": false, "changes": []}));
}

#[test]
fn systemd_units_converge() {
    let Some(machine) = Machine::start() else {
        return;
    };
    std::fs::write(machine.path("systemctl"), include_str!("systemctl.sh")).unwrap();
    machine.sh("install systemctl /usr/local/sbin; mkdir -p /run/systemd/system /run/units; cd /run/units
        for unit in web fixed broken brief job; do mkdir $unit; echo inactive >$unit/active; echo disabled >$unit/enabled; done
        echo static >fixed/enabled");
    let project = machine.sshd(&[]).project(json!({}));
    let status = json!({"status": "MainPID=0,LoadState=loaded,ActiveState=inactive", "enabled": "disabled", "changed": false});
    service(&project, "name=web action=status")
        .exits(0)
        .answers(status);
    for words in [
        "name=web action=stop",
        "name=web action=disable",
        "name=fixed action=enable",
        "name=absent action=status",
    ] {
        leaves_alone(&project, words);
    }
    changes(&project, "start")
        .answers(json!({"status": "MainPID=77,LoadState=loaded,ActiveState=active"}));
    leaves_alone(&project, "name=web action=start");
    changes(&project, "enable").answers(json!({"enabled": "enabled"}));
    leaves_alone(&project, "name=web action=enable");
    for action in ["restart", "reload", "disable", "stop"] {
        changes(&project, action);
    }
    assert_eq!(
        machine.sh("cut -d' ' -f1 /run/units/log | xargs"),
        "start enable restart reload disable stop\n"
    );

    service(&project, "name=broken action=start")
        .fails_with(r#"See \"systemctl status broken.service\""#);
    service(&project, "name=brief action=start").fails_with("brief is not running after its start");
    service(&project, "name=job action=start").exits(0);
    service(&project, "name=nickname action=enable")
        .exits(0)
        .answers(json!({"enabled": "enabled", "changed": true}));
    leaves_alone(&project, "name=nickname action=enable");
    service(&project, "name=absent action=start").fails_with("no service is named absent");
    service(&project, "name=web action=reload --noop").fails_with("is not running");
    for name in ["--all", "'*'", "'a b'"] {
        service(&project, &format!("name={name} action=stop")).fails_with("parameter 'name'");
    }
}

#[test]
fn init_scripts_are_the_fall_back() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let script = "#!/bin/sh\ncase $1 in *start) touch /run/web ;; stop) rm /run/web ;;
        status) [ -e /run/web ] && echo 'web is \"running\"' || { echo web is stopped; exit 3; } ;; esac\n";
    std::fs::write(machine.path("web"), script).unwrap();
    machine.sh("mount -t tmpfs none /etc/init.d; install web /etc/init.d");
    let project = machine.sshd(&[]).project(json!({}));
    changes(&project, "start").answers(json!({"status": "web is \"running\""}));
    leaves_alone(&project, "name=web action=start");
    changes(&project, "stop").answers(json!({"status": "web is stopped"}));
    leaves_alone(&project, "name=web action=stop");
    service(&project, "name=absent action=stop").fails_with("unrecognized service");
    service(&project, "name=web action=enable").fails_with("needs systemd");
}
