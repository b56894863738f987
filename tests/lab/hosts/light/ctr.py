"""Stands in for ctr: the commands that import, list and label images. As there, an image needs all of its content."""

import json
import sys
import tarfile
from pathlib import Path
from typing import Any

import store
from store import CONTENT

RECORDS = Path("/var/lib/containerd/records.json")
records: dict[str, Any] = json.loads(RECORDS.read_text()) if RECORDS.exists() else {}


def blob(descriptor: dict[str, Any]) -> Path:
    path = CONTENT / descriptor["digest"]
    if not path.exists() or path.stat().st_size != descriptor["size"]:
        sys.exit(f"ctr: content digest {descriptor['digest']}: not found")
    return path


def import_archive() -> None:
    archive = sys.stdin.buffer
    while (header := archive.read(tarfile.BLOCKSIZE)).strip(b"\0"):
        member = tarfile.TarInfo.frombuf(header, "utf-8", "strict")
        if member.isfile() and member.name.startswith("blobs/"):
            store.keep(archive, member.size)
        elif member.name == "index.json":
            index = json.loads(archive.read(member.size))
        else:
            archive.read(member.size)
        archive.read(-member.size % tarfile.BLOCKSIZE)
    archive.read()
    for target in index["manifests"]:
        manifest = json.loads(blob(target).read_text())
        parts = [blob(part) for part in (manifest["config"], *manifest["layers"])]
        name = target["annotations"]["io.containerd.image.name"]
        store.unpack(name, parts[-1])
        records[name] = target | {"labels": {}}


if not Path(sys.argv[2]).is_socket():
    sys.exit(f'ctr: failed to dial "{sys.argv[2]}"')
CONTENT.mkdir(parents=True, exist_ok=True)
match sys.argv[3:]:
    case ["--namespace", "k8s.io", "content", "list", "--quiet"]:
        print(*(path.name for path in CONTENT.iterdir()), sep="\n")
    case ["--namespace", "k8s.io", "images", "list", condition]:
        key, wanted = condition.removeprefix("labels.").replace('"', "").split("==")
        print("REF TYPE DIGEST SIZE PLATFORMS LABELS")
        for name, record in records.items():
            if record["labels"].get(key) == wanted:
                labels = ",".join(map("=".join, record["labels"].items()))
                print(name, record["mediaType"], record["digest"], "1.0 MiB linux/amd64", labels)
    case ["--namespace", "k8s.io", "images", "import", "-"]:
        import_archive()
        RECORDS.write_text(json.dumps(records))
    case ["--namespace", "k8s.io", "images", "label", name, *pairs]:
        labels = records[name]["labels"] | dict(pair.split("=") for pair in pairs)
        records[name]["labels"] = {key: value for key, value in labels.items() if value}
        RECORDS.write_text(json.dumps(records))
    case _:
        sys.exit(f"ctr: the lab does not play {sys.argv[1:]}")
