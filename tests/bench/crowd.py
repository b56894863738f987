"""Times a cluster of up to 1,000 nodes, on a lab of 1 + 4, and prints its figures as JSON.

cp1 and w1 are the real cluster. Each further worker is a Node and its pods in the real API server, and an address of a second
sshd on w1, where `replay` answers for it.
"""

import copy
import http.client
import json
import os
import ssl
import time
from pathlib import Path
from typing import Any

from timing import Round, Timed, require, timed, write_files

LAB = Path(os.environ.get("LAB_RUN", ""))
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
# No kubelet renews the simulated nodes' leases, and the default rates would take minutes to make their pods.
SETTINGS = """\
kubernetes::cni_pod_cidr: 10.128.0.0/11
kubernetes::controllermanager_extra_arguments: ["node-monitor-grace-period: 24h", "kube-api-qps: 500"]
kubernetes::scheduler_extra_arguments: ["kube-api-qps: 500"]
"""


def on(host: str, command: str, given: str = "/dev/null") -> bytes:
    return timed(f"ssh -F ssh_config {host} \"sudo sh -c '{command}'\" <{given}", LAB).output


def plan(words: str) -> Timed:
    return timed(f"exec keelbolt run plan {words}", LAB)


class Api:
    def __init__(self) -> None:
        (LAB / "client.pem").write_bytes(on("cp1", "sed -n s/.*client-.*-data:.//p /etc/kubernetes/admin.conf | base64 -d"))
        context = ssl.create_default_context(cadata=on("cp1", "cat /etc/kubernetes/pki/ca.crt").decode())
        context.load_cert_chain(LAB / "client.pem")
        self.connection = http.client.HTTPSConnection("10.77.0.11", 6443, context=context, timeout=120)

    def ask(self, method: str, path: str, body: object = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self.connection.request(method, path, json.dumps(body) if body else None, {"Content-Type": kind})
        response = self.connection.getresponse()
        answer = json.load(response)
        require(response.status < 300, f"{method} {path}: {answer}")
        return answer


def worker(n: int) -> tuple[str, str]:
    """Its name and its address."""
    return f"sim-{n // 250}-{n % 250 + 1}", f"10.79.{n // 250}.{n % 250 + 1}"


def add_nodes(api: Api, numbers: range) -> None:
    model = api.ask("GET", "/api/v1/nodes/w1")
    lease = api.ask("GET", f"{LEASES}/w1")["spec"]
    # A kubelet reports up to 50 images, which are most of a real Node's size.
    images = [{"names": [f"registry.test/team/app{n}@sha256:{n:064x}", f"registry.test/team/app{n}:1.2.3"], "sizeBytes": 10**8} for n in range(50)]
    for name, address in map(worker, numbers):
        node = copy.deepcopy(model)
        labels = model["metadata"]["labels"] | {"kubernetes.io/hostname": name}
        node["metadata"] = {"name": name, "labels": labels, "annotations": model["metadata"]["annotations"]}
        node["spec"] = {}
        node["status"] |= {"images": images, "addresses": [{"type": "InternalIP", "address": address}]}
        api.ask("POST", "/api/v1/nodes", node)
        api.ask("POST", LEASES, {"metadata": {"name": name}, "spec": lease | {"holderIdentity": name, "leaseDurationSeconds": 86400}})


def start_pods(api: Api, workers: int) -> None:
    """Waits for the DaemonSets' pods, and gives each the status of one that runs."""
    daemons = api.ask("GET", "/apis/apps/v1/daemonsets")["items"]
    deadline = time.monotonic() + 600
    while True:
        pods = [pod for pod in api.ask("GET", "/api/v1/pods")["items"] if "controller-revision-hash" in pod["metadata"]["labels"]]
        simulated = [pod for pod in pods if pod["spec"].get("nodeName", "").startswith("sim-")]
        if len(simulated) == workers * len(daemons):
            break
        require(time.monotonic() < deadline, f"only {len(simulated)} pods were scheduled")
        time.sleep(5)
    running = {pod["metadata"]["generateName"]: pod["status"] for pod in pods if pod["spec"].get("nodeName") == "w1"}
    for pod in simulated:
        about = pod["metadata"]
        if pod["status"]["phase"] != "Running":
            api.ask("PATCH", f"/api/v1/namespaces/{about['namespace']}/pods/{about['name']}/status", {"status": running[about["generateName"]]})


def start_sshd() -> None:
    on("w1", "cat >/usr/local/bin/replay && chmod +x /usr/local/bin/replay", str(Path(__file__).with_name("replay")))
    on("w1", "echo Defaults env_keep+=SSH_CONNECTION >/etc/sudoers.d/replay")
    on("w1", "ip route add local 10.79.0.0/16 dev lo && /usr/sbin/sshd -p 2222 -o MaxStartups=2000 -o PidFile=none")
    route = "ip route add 10.79.0.0/16 via 10.77.0.21"
    timed(route, LAB)
    on("cp1", route)
    with open(LAB / "home/.ssh/known_hosts", "a") as known:
        known.write(f"[10.79.*]:2222 {(LAB / 'w1.key.pub').read_text()}")


def write_inventory(real: str, workers: int) -> None:
    group = "    groups:\n      - name: simulated\n        config: {ssh: {port: 2222, interpreters: {.sh: /usr/local/bin/replay}}}\n        targets:\n"
    entries = [f"          - {{name: {name}, uri: {address}}}\n" for name, address in map(worker, range(workers))]
    (LAB / "inventory.yaml").write_text(real + group + "".join(entries))


def main() -> Round:
    data = (LAB / "hiera/common.yaml").read_text().replace("kubernetes::cni_pod_cidr: 10.244.0.0/16\n", SETTINGS)
    checks = 'fn plan(params) { kubernetes::check("all", ()).hosts.len() }\n'
    write_files(LAB, {"hiera/common.yaml": data, "plans/checks.rhai": checks})
    plan("kubernetes::cluster -t cp1,w1")
    figures = plan("kubernetes::worker -t w2").named("join 2")

    api, real, made = Api(), (LAB / "inventory.yaml").read_text(), 0
    start_sshd()
    # The smallest size only records the answers.
    for nodes in 4, 100, 1000:
        workers = nodes - 3
        add_nodes(api, range(made, workers))
        start_pods(api, made := workers)
        write_inventory("".join(line for line in real.splitlines(keepends=True) if "w3" not in line and "w4" not in line), workers)
        status = plan("kubernetes::status -t all --format json")
        require(len(json.loads(status.output)["nodes"]) == nodes, "status left out some nodes")
        checked = plan("checks --noop --format json")
        require(int(checked.output) == nodes, "the checks left out some nodes")
        if nodes >= 100:
            figures |= status.named(f"status {nodes}") | checked.named(f"checks {nodes}")
    write_inventory(real, made)
    # Only w3 is in one subnet with the simulated nodes.
    on("w3", "ip address add 10.77.0.23/14 dev eth0 && ip address delete 10.77.0.23/24 dev eth0")
    figures |= plan("kubernetes::worker -t w3").named("join 1000")
    return figures | plan("kubernetes::worker -t w4").named("join 1000 apart")


if __name__ == "__main__":
    print(json.dumps(main()))
