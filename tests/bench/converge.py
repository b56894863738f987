"""converge.py CLIENT times one client inside `fleet` as it brings 30 resources into place, and again once they are.

CLIENT is keelbolt, pyinfra or mitogen. It prints JSON, with the seconds of the first run and of the rerun.

One machine plays every host, so each host has a folder of its own, and the resources are those that fit in one: 4 folders,
16 files, 2 links, 6 lines and 2 guarded commands. It fails unless every host ends up as declared, and the rerun writes nothing.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from peers import mitogen_command, write_ansible_config

FOLDERS = ["", "/conf", "/data", "/bin"]
FILES = {f"/conf/{n}.conf": "".join(f"setting{line} = {n}\n" for line in range(20)) for n in range(16)}
LINKS = {"/current": "conf", "/latest": "data"}
LINES = [f"option{n} on" for n in range(6)]
MARKS = ["/bin/installed", "/data/seeded"]


def for_keelbolt(root: str) -> str:
    home = root + "/%{trusted.certname}"
    resources: list[dict[str, Any]] = [{"file": home + name, "ensure": "directory", "mode": "0755"} for name in FOLDERS]
    resources += [{"file": home + name, "content": text, "mode": "0644"} for name, text in FILES.items()]
    resources += [{"file": home + name, "ensure": "link", "target": target} for name, target in LINKS.items()]
    resources += [{"file_line": line, "path": home + ".lines", "line": line} for line in LINES]
    resources += [{"exec": f"touch {home}{name}", "creates": home + name} for name in MARKS]
    Path("hiera").mkdir()
    Path("hiera/common.yaml").write_text(json.dumps({"resources": resources}))
    Path("bolt-project.yaml").write_text("name: bench\n")
    return 'exec keelbolt run plan resources -t fleet -i "$FLEET_DIR/inventory.yaml" --concurrency 100'


def for_mitogen(root: str) -> str:
    home = root + "/{{ inventory_hostname }}"
    tasks: list[dict[str, Any]] = [{"file": {"path": home + name, "state": "directory", "mode": "0755"}} for name in FOLDERS]
    tasks += [{"copy": {"dest": home + name, "content": text, "mode": "0644"}} for name, text in FILES.items()]
    tasks += [{"file": {"path": home + name, "state": "link", "src": target}} for name, target in LINKS.items()]
    tasks += [{"lineinfile": {"path": home + ".lines", "line": line}} for line in LINES]
    tasks += [{"command": {"cmd": f"touch {home}{name}", "creates": home + name}} for name in MARKS]
    Path("play.yml").write_text(json.dumps([{"hosts": "fleet", "gather_facts": False, "tasks": tasks}]))
    write_ansible_config()
    return mitogen_command()


def for_pyinfra(root: str) -> str:
    lines = ["from io import StringIO", "from pyinfra import host", "from pyinfra.facts.files import File"]
    lines += ["from pyinfra.operations import files, server", f"home = {root!r} + '/' + host.name"]
    lines += [f"files.directory(path=home + {name!r}, mode='755')" for name in FOLDERS]
    lines += [f"files.put(src=StringIO({text!r}), dest=home + {name!r}, mode='644', create_remote_dir=False)" for name, text in FILES.items()]
    lines += [f"files.link(path=home + {name!r}, target={target!r}, create_remote_dir=False)" for name, target in LINKS.items()]
    lines += [f"files.line(path=home + '.lines', line={line!r})" for line in LINES]
    lines += [f"if not host.get_fact(File, path=home + {name!r}): server.shell(commands='touch ' + home + {name!r})" for name in MARKS]
    Path("deploy.py").write_text("\n".join(lines) + "\n")
    fleet = os.environ["FLEET_DIR"]
    Path("hosts.py").write_text(f"fleet = open('{fleet}/hosts.txt').read().split()\n")
    # With -y, pyinfra leaves out the pass in which it only looks.
    return f"exec pyinfra -y --parallel 100 --ssh-user deploy --ssh-key {fleet}/key hosts.py deploy.py"


def timed(command: str) -> float:
    with open("log", "w") as log:
        started = time.monotonic()
        environment = dict(os.environ, LC_ALL="C.UTF-8")
        status = subprocess.call(["sh", "-c", command], env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        seconds = time.monotonic() - started
    if status != 0:
        sys.exit(f"{command} exited {status}:\n{Path('log').read_text(errors='replace')[-2000:]}")
    return seconds


def is_as_declared(home: str) -> bool:
    has_folders = all(Path(home + name).stat().st_mode == 0o40755 for name in FOLDERS)
    has_files = all(Path(home + name).read_text() == text and Path(home + name).stat().st_mode == 0o100644 for name, text in FILES.items())
    has_links = all(os.readlink(home + name) == target for name, target in LINKS.items())
    has_lines = Path(home + ".lines").read_text().splitlines() == ["# Ours.", *LINES]
    return has_folders and has_files and has_links and has_lines and all(Path(home + name).exists() for name in MARKS)


def times_of_writing(root: Path) -> dict[Path, int]:
    return {path: path.lstat().st_mtime_ns for path in root.rglob("*") if not path.is_dir()}


def main(client: str) -> None:
    fleet = Path(os.environ["FLEET_DIR"])
    os.chdir(tempfile.mkdtemp(dir=fleet))
    root = fleet / "deploy" / "sites"
    root.mkdir()
    hosts = (fleet / "hosts.txt").read_text().split()
    for host in hosts:
        (root / f"{host}.lines").write_text("# Ours.\n")
    subprocess.run(["chown", "-R", "deploy:", root], check=True)
    command = {"keelbolt": for_keelbolt, "mitogen": for_mitogen, "pyinfra": for_pyinfra}[client](str(root))

    first = timed(command)
    if not all(is_as_declared(f"{root}/{host}") for host in hosts):
        sys.exit(f"{client} left some hosts otherwise than declared")
    written = times_of_writing(root)
    rerun = timed(command)
    if times_of_writing(root) != written:
        sys.exit(f"{client} wrote files in its rerun")
    print(json.dumps({"first": first, "rerun": rerun}))


if __name__ == "__main__":
    if len(sys.argv) != 2 or "FLEET_DIR" not in os.environ:
        sys.exit(__doc__)
    main(sys.argv[1])
