"""The kinds of work that the benchmark times. Each function is one round, in which every side runs once."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from growth import growth
from timing import Round

HERE = Path(__file__).resolve().parent
LAB = HERE.parent / "lab"


def in_fleet(hosts: int, delay: int, script: str, *arguments: str, timeout: int) -> Round:
    """The figures that a script prints, when it runs beside that many hosts, `delay` ms away."""
    line = [str(HERE / "fleet"), "--rtt", str(delay), str(hosts), "--", sys.executable, "-B", str(HERE / script), *arguments]
    figures: Round = json.loads(subprocess.check_output(line, timeout=timeout))
    return figures


def fleet(workload: str, hosts: int, clients: list[str], delay: int = 0) -> Round:
    figures: Round = {}
    for client in clients:
        answer = in_fleet(hosts, delay, "peers.py", workload, client, timeout=900)
        figures |= {client: answer["seconds"], f"{client} memory": answer["mib"]}
    return figures


def resources() -> Round:
    figures: Round = {}
    for client in "keelbolt", "pyinfra", "mitogen":
        answer = in_fleet(100, 0, "converge.py", client, timeout=3600)
        figures |= {client: answer["rerun"], f"{client} first": answer["first"]}
    return figures


def bulk(workload: str, hosts: int, delay: int = 0) -> Round:
    return in_fleet(hosts, delay, "bulk.py", workload, timeout=1800)


def in_lab(*words: str) -> float:
    started = time.monotonic()
    outcome = subprocess.run([LAB / "cluster", *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900, check=False)
    if outcome.returncode != 0:
        sys.exit(f"cluster {' '.join(words)} exited {outcome.returncode}:\n{outcome.stdout[-2000:]}")
    return time.monotonic() - started


def cluster() -> Round:
    plan = 'exec keelbolt run plan kubernetes::cluster -t all --project "$LAB_RUN"'
    # The peer has no safeguards, and its first controller is the endpoint.
    plain = "".join(f" --set kubernetes::{it}" for it in ("profile=plain", "controller_address=10.77.0.11:6443"))
    try:
        in_lab("up", "3", "2")
        figures = {"kubeadm": in_lab("exec", str(LAB / "by-hand"))}
        in_lab("up", "3", "2")
        figures["plain"] = in_lab("exec", "sh", "-c", plan + plain)
        in_lab("exec", str(LAB / "cluster-check"), "5")
        in_lab("up", "3", "2")
        figures["keelbolt"] = in_lab("exec", "sh", "-c", plan)
        in_lab("exec", str(LAB / "cluster-check"), "5")
        # It exits 2, and so fails, if it changes anything.
        figures["rerun"] = in_lab("exec", "sh", "-c", plan + " --detailed-exitcodes")
    finally:
        in_lab("down")
    return figures


def crowd() -> Round:
    try:
        in_lab("up", "1", "4")
        line = [str(LAB / "cluster"), "exec", sys.executable, "-B", str(HERE / "crowd.py")]
        figures: Round = json.loads(subprocess.check_output(line, timeout=3600))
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
    "plan": lambda: fleet("plan", 100, ["keelbolt", "openssh"]),
    "sudo": lambda: fleet("sudo", 100, ["keelbolt", "openssh"]),
    "ansible": lambda: fleet("plan", 100, ["keelbolt", "mitogen"]),
    "ansible-sudo": lambda: fleet("sudo", 100, ["keelbolt", "mitogen"]),
    "thousand": lambda: fleet("adhoc", 1000, ["keelbolt", "openssh"]),
    "distant": lambda: fleet("plan", 20, ["keelbolt", "openssh"], delay=50),
    "resources": resources,
    "languages": lambda: fleet("plan", 100, ["rhai", "pp"]),
    "files": lambda: bulk("files", 1),
    "distant-files": lambda: bulk("files", 1, delay=50),
    "download": lambda: bulk("download", 1, delay=50),
    "output": lambda: bulk("output", 200),
    "parallelize": lambda: bulk("parallelize", 1000),
    "growth": growth,
    "crowd": crowd,
    "cluster": cluster,
    "bundle": bundle,
}
