"""bulk.py WORKLOAD times large amounts of data inside `fleet`, and prints its figures as JSON.

WORKLOAD  files        5,000 small files of text and of binary, up, up again and down, beside tar and rsync
          download     one file of 500 MB, beside scp
          output       3 MB of output from every host, as JSON
          parallelize  a command for each host in a block of its own, under a cap on the address space
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

from timing import Round, require, timed, write_files

FLEET = Path(os.environ.get("FLEET_DIR", ""))
HOST = "127.1.0.1"
SSH_OPTIONS = f"-F {FLEET}/ssh_config -o KexAlgorithms=curve25519-sha256"
SSH = f"ssh {SSH_OPTIONS}"


def files(work: Path) -> Round:
    figures: Round = {}
    seeded = random.Random(1)
    for kind in "text", "binary":
        for n in range(5000):
            content = seeded.randbytes(seeded.randrange(100, 2000))
            path = work / kind / f"folder{n % 50}/file{n}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if kind == "binary" else content.hex()[: len(content)].encode())
        commands = {
            "tar up": f"tar -c {kind} | {SSH} {HOST} 'mkdir -p tar && tar -xC tar'",
            "keelbolt up": f"keelbolt file upload {kind} {kind} -t {HOST}",
            "rsync again": f"rsync -a -e '{SSH}' {kind} {HOST}:tar/",
            "keelbolt again": f"keelbolt file upload {kind} {kind} -t {HOST} --detailed-exitcodes",
            "tar down": f"mkdir -p tar && {SSH} {HOST} tar -c {kind} | tar -xC tar",
            "keelbolt down": f"keelbolt file download {kind} back -t {HOST}",
        }
        for name, command in commands.items():
            figures[f"{name} {kind}"] = timed(command, work).seconds
        for copy in f"{FLEET}/deploy", f"{FLEET}/deploy/tar", "tar", f"back/{HOST}":
            timed(f"diff -r {kind} {copy}/{kind}", work)
    return figures


def download(work: Path) -> Round:
    source = FLEET / "deploy/large"
    timed(f"head -c 500000000 /dev/urandom >{source}", work)
    figures = {"scp": timed(f"scp {SSH_OPTIONS} {HOST}:large .", work).seconds}
    timed(f"cmp {source} large && rm large", work)
    figures["keelbolt"] = timed(f"keelbolt file download large back -t {HOST}", work).seconds
    timed(f"cmp {source} back/{HOST}/large", work)
    return figures


def output(work: Path) -> Round:
    run = timed("exec keelbolt run command 'yes 123456789 | head -c 3000000' -t all --format json", work)
    values = [item["value"] for item in json.loads(run.output)["items"]]
    require(all(value["merged_output"] == value["stdout"] for value in values), "the outputs differ")
    return run.named("keelbolt") | {"kept memory": sum(len(value["stdout"]) for value in values) / (1 << 20)}


def parallelize(work: Path) -> Round:
    plan = 'fn plan(params) { parallelize(get_targets("all"), |host| run_command("echo ok", host).ok).filter(|ok| ok).len() }\n'
    write_files(work, {"plans/init.rhai": plan})
    figures: Round = {}
    for name, cap in ("free", "unlimited"), ("capped", 4 << 30):
        run = timed(f"exec prlimit --as={cap} keelbolt run plan bench --format json", work)
        require(int(run.output) == len((FLEET / "hosts.txt").read_text().split()), "some hosts did not answer")
        figures |= run.named(name)
    return figures


if __name__ == "__main__":
    workloads = {it.__name__: it for it in (files, download, output, parallelize)}
    if len(sys.argv) != 2 or sys.argv[1] not in workloads or "FLEET_DIR" not in os.environ:
        sys.exit(__doc__)
    folder = Path(tempfile.mkdtemp(dir=FLEET))
    write_files(folder, {"bolt-project.yaml": "name: bench\n", "inventory.yaml": (FLEET / "inventory.yaml").read_text()})
    print(json.dumps(workloads[sys.argv[1]](folder)))
