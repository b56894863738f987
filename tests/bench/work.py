"""The kinds of work that the benchmark times. Each function is one round, in which every side runs once."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAB = HERE.parent / "lab"

# Seconds or MiB, by the name of what was measured.
Round = dict[str, float]


def fleet(workload: str, hosts: int, clients: list[str], delay: int = 0) -> Round:
    figures: Round = {}
    for client in clients:
        line = [str(HERE / "fleet"), "--rtt", str(delay), str(hosts), "--", sys.executable, "-B", str(HERE / "peers.py"), workload, client]
        answer = json.loads(subprocess.check_output(line, timeout=900))
        figures |= {client: answer["seconds"], f"{client} memory": answer["mib"]}
    return figures


def resources() -> Round:
    figures: Round = {}
    for client in "keelbolt", "pyinfra", "mitogen":
        line = [str(HERE / "fleet"), "100", "--", sys.executable, "-B", str(HERE / "converge.py"), client]
        answer = json.loads(subprocess.check_output(line, timeout=3600))
        figures |= {client: answer["rerun"], f"{client} first": answer["first"]}
    return figures


def start() -> Round:
    with tempfile.TemporaryDirectory() as folder:
        commands = ["keelbolt run command true -t localhost", "sh -c true"]
        line = ["env", f"HOME={folder}", "hyperfine", "-N", "--warmup", "20", "--runs", "300", "--export-json", "times.json", *commands]
        subprocess.run(line, cwd=folder, check=True, capture_output=True, timeout=300)
        ours, shell = json.loads(Path(folder, "times.json").read_text())["results"]
    return {"keelbolt": ours["median"], "sh": shell["median"]}


def write_data(project: Path, targets: int) -> None:
    (project / "hiera/nodes").mkdir(parents=True)
    (project / "hiera/common.yaml").write_text("".join(f"site::key{n}: value {n}\n" for n in range(50)))
    for n in range(targets):
        (project / f"hiera/nodes/host{n}.yaml").write_text(f"site::rack: r{n % 40}\nsite::ports: [80, {n}]\n")
    (project / "inventory.yaml").write_text("targets:\n" + "".join(f"  - host{n}\n" for n in range(targets)))
    (project / "facts.yaml").write_text("os: {name: Debian, family: Debian}\n")


def data() -> Round:
    figures: Round = {}
    for targets in 1000, 10000:
        with tempfile.TemporaryDirectory() as folder:
            write_data(Path(folder), targets)
            line = ["/usr/bin/time", "-f", "%M", "-o", "memory", "keelbolt", "config", "show", "-t", "all", "--facts", "facts.yaml"]
            started = time.monotonic()
            shown = subprocess.check_output(line, cwd=folder, timeout=300)
            figures[f"{targets}"] = time.monotonic() - started
            figures[f"{targets} memory"] = int(Path(folder, "memory").read_text()) / 1024
        if shown.count(b"site::rack") != targets:
            sys.exit(f"config show left out some of {targets} targets")
    return figures


def in_lab(*words: str) -> float:
    started = time.monotonic()
    outcome = subprocess.run([LAB / "cluster", *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900, check=False)
    if outcome.returncode != 0:
        sys.exit(f"cluster {' '.join(words)} exited {outcome.returncode}:\n{outcome.stdout[-2000:]}")
    return time.monotonic() - started


def cluster() -> Round:
    plan = 'exec keelbolt run plan kubernetes::cluster -t all --project "$LAB_RUN"'
    try:
        in_lab("up", "3", "2")
        figures = {"kubeadm": in_lab("exec", str(LAB / "by-hand"))}
        in_lab("up", "3", "2")
        figures["keelbolt"] = in_lab("exec", "sh", "-c", plan)
        in_lab("exec", str(LAB / "cluster-check"), "5")
        # It exits 2, and so fails, if it changes anything.
        figures["rerun"] = in_lab("exec", "sh", "-c", plan + " --detailed-exitcodes")
    finally:
        in_lab("down")
    return figures


def bundle() -> Round:
    try:
        in_lab("up", "3", "2")
        figures = {"mirror": in_lab("exec", "sh", "-c", 'exec keelbolt run plan kubernetes::cluster -t all --project "$LAB_RUN"')}
        in_lab("up", "3", "3")
        printed = subprocess.check_output([LAB / "cluster", "exec", Path(__file__).with_name("bundled")], text=True, timeout=900)
        figures |= zip(("keelbolt", "keelbolt memory", "size"), map(float, printed.split()), strict=True)
        in_lab("exec", str(LAB / "cluster-check"), "5")
    finally:
        in_lab("down")
    return figures


WORK: dict[str, Callable[[], Round]] = {
    "adhoc": lambda: fleet("adhoc", 100, ["keelbolt", "openssh"]),
    "plan": lambda: fleet("plan", 100, ["keelbolt", "openssh", "mitogen"]),
    "sudo": lambda: fleet("sudo", 100, ["keelbolt", "openssh", "mitogen"]),
    "thousand": lambda: fleet("adhoc", 1000, ["keelbolt", "openssh"]),
    "distant": lambda: fleet("plan", 20, ["keelbolt", "openssh"], delay=50),
    "resources": resources,
    "start": start,
    "data": data,
    "cluster": cluster,
    "bundle": bundle,
}
