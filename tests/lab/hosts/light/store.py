"""Where a light host keeps images: their parts by digest, and the top layer of each unpacked."""

import hashlib
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO

IMAGES = Path("/var/lib/containerd/images")
CONTENT = Path("/var/lib/containerd/content")
PIECE = 128 << 10


def folder(image: str) -> Path:
    return IMAGES / re.sub("[/:@]", "_", image)


def keep(source: IO[bytes], size: int) -> None:
    """Stores that many bytes under their digest. Like containerd, it takes them piece by piece."""
    CONTENT.mkdir(parents=True, exist_ok=True)
    partial, digest = CONTENT.parent / os.urandom(8).hex(), hashlib.sha256()
    with partial.open("wb") as file:
        while size and (piece := source.read(min(size, PIECE))):
            file.write(piece)
            digest.update(piece)
            size -= len(piece)
    partial.rename(CONTENT / f"sha256:{digest.hexdigest()}")


def unpack(image: str, top_layer: Path) -> None:
    partial = IMAGES / os.urandom(8).hex()
    partial.mkdir(parents=True)
    subprocess.run(["tar", "-xC", partial, "-f", top_layer], check=True)
    with suppress(OSError):  # another pull was first
        partial.rename(folder(image))
