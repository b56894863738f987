"""peers.py WORKLOAD CLIENT times one client inside `fleet`, and prints JSON: seconds, and its largest process in MiB.

WORKLOAD  adhoc  one shell command on every host
          plan   20 steps; each ships a script with a parameter, and ends on every host before the next begins
          sudo   plan, as root
CLIENT    keelbolt (with a YAML plan), rhai or pp (the same in those languages), openssh or mitogen

Clients start cold and work on 100 hosts at a time. It fails unless every host ran every step once, as the right user.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = range(1, 21)


def write_ansible_config() -> None:
    Path("ansible.cfg").write_text(
        f"[defaults]\nforks=100\ntimeout=120\ninventory={os.environ['FLEET_DIR']}/ansible.ini\n[ssh_connection]\npipelining=true\n"
        f"control_path_dir={Path.cwd()}\nssh_args=-o ControlMaster=auto -o ControlPersist=600\n"
    )


def mitogen_command() -> str:
    plugins = subprocess.check_output([sys.executable, "-c", "import ansible_mitogen as m; print(m.__path__[0])"], text=True)
    return f"ANSIBLE_STRATEGY=mitogen_linear ANSIBLE_STRATEGY_PLUGINS={plugins.strip()}/plugins/strategy ansible-playbook play.yml"


def write_project(fleet: Path, script: str, sudo: bool) -> None:
    files = {
        "tally": "",
        "tasks/step.sh": script,
        "bolt-project.yaml": "name: bench\n",
        "inventory.yaml": (fleet / "inventory.yaml").read_text(),
        "plans/init.yaml": "parameters: {targets: {type: TargetSpec}}\nsteps:\n"
        + "".join(f"  - {{task: bench::step, targets: $targets, parameters: {{n: {n}}}}}\n" for n in STEPS),
        "plans/rhai.rhai": "//! parameters: {targets: {type: TargetSpec}}\n"
        + f'fn plan(params) {{ for n in 1..={len(STEPS)} {{ run_task("bench::step", params.targets, #{{ n: n }}); }} }}\n',
        "plans/pp.pp": "plan bench::pp(TargetSpec $targets) {\n"
        + f"  range(1, {len(STEPS)}).each |$n| {{ run_task('bench::step', $targets, n => $n) }}\n}}\n",
        # With Mitogen, `command` is faster than `script`.
        "play.yml": f"- hosts: fleet\n  gather_facts: false\n  become: {sudo}\n  tasks:\n"
        + "".join(f"  - command: {{cmd: sh -s {n}, stdin: \"{{{{ lookup('file', 'tasks/step.sh') }}}}\"}}\n" for n in STEPS),
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    os.chmod("tally", 0o666)
    write_ansible_config()


def command_line(workload: str, client: str, fleet: Path, script: str) -> str:
    sudo, command = workload == "sudo", shlex.quote(f"echo 0 $USER >>{Path.cwd()}/tally; echo ok")
    if client == "keelbolt":
        work = f"command {command}" if workload == "adhoc" else "plan bench"
        return f"exec keelbolt run {work} -t fleet --concurrency 100" + " --run-as root" * sudo
    if client in ("rhai", "pp"):
        return f"exec keelbolt run plan bench::{client} -t fleet --concurrency 100"
    if client == "mitogen":
        return mitogen_command()
    # The cheapest key exchange, no system-wide configuration, and for a plan one connection a host.
    ssh = f"xargs -a {fleet}/hosts.txt -P100 -I@ ssh -n -F {fleet}/ssh_config -o KexAlgorithms=curve25519-sha256"
    if workload == "adhoc":
        return f"{ssh} @ {command}"
    shared = f"{ssh} -o ControlMaster=auto -o ControlPersist=600 -S {Path.cwd()}/%h @"
    return " && ".join(f"{shared} {shlex.quote('sudo -n ' * sudo + f'sh -c {shlex.quote(script)} step {n}')}" for n in STEPS)


def main(workload: str, client: str) -> None:
    fleet = Path(os.environ["FLEET_DIR"])
    os.chdir(work := tempfile.mkdtemp(dir=fleet))
    os.chmod(work, 0o755)
    script = f"""#!/bin/sh\nn=${{PT_n:-$1}}\necho "$n $USER" >>{work}/tally\nprintf '{{"step":%s}}\\n' "$n"\n"""
    write_project(fleet, script, workload == "sudo")
    line = ["/usr/bin/time", "-f", "%M", "-o", "memory", "sh", "-c", command_line(workload, client, fleet, script)]

    with open("log", "w") as log:
        started = time.monotonic()
        status = subprocess.call(line, env=dict(os.environ, LC_ALL="C.UTF-8"), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        seconds = time.monotonic() - started

    user, hosts = "root" if workload == "sudo" else "deploy", (fleet / "hosts.txt").read_text().split()
    wanted = [f"{n} {user}" for n in ([0] if workload == "adhoc" else STEPS) for _ in hosts]
    done = Path("tally").read_text().splitlines()
    if status != 0 or done != wanted:
        sys.exit(f"{client} exited {status}, after {len(done)} of {len(wanted)} steps:\n{Path('log').read_text(errors='replace')[-2000:]}")
    print(json.dumps({"seconds": seconds, "mib": int(Path("memory").read_text()) / 1024}))


if __name__ == "__main__":
    if len(sys.argv) != 3 or "FLEET_DIR" not in os.environ:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
