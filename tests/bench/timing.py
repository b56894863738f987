"""Times one command."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# Seconds or MiB, by the name of what was measured.
Round = dict[str, float]


@dataclass
class Timed:
    seconds: float
    # Its largest process.
    mib: float
    output: bytes

    def named(self, name: str) -> Round:
        return {name: self.seconds, f"{name} memory": self.mib}


def timed(command: str, folder: Path) -> Timed:
    """Runs a shell command, which must succeed."""
    with tempfile.NamedTemporaryFile("r") as memory, tempfile.TemporaryFile() as output:
        line = ["/usr/bin/time", "-f", "%M", "-o", memory.name, "bash", "-o", "pipefail", "-c", command]
        started = time.monotonic()
        outcome = subprocess.run(line, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, timeout=900, check=False)
        seconds = time.monotonic() - started
        output.seek(0)
        printed = output.read()
        if outcome.returncode != 0:
            sys.exit(f"{command:.200} exited {outcome.returncode}:\n{(printed[-2000:] + outcome.stderr[-4000:]).decode(errors='replace')}")
        return Timed(seconds, int(memory.read()) / 1024, printed)


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def require(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"the run does not count: {what}")
