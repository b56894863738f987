"""Runs rounds of each kind of work, and turns them into the table and the chart of docs/speed.md."""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from statistics import median

from growth import CASES
from timing import Round
from work import HERE, WORK

DOCS = HERE.parent.parent / "docs"
# The rounds behind the page, so that one kind of work can be measured again by itself.
FIGURES = HERE / "figures.json"


@dataclass
class Comparison:
    work: str
    title: str
    peer_title: str
    peer: str
    goal: float | None
    ours: str = "keelbolt"


COMPARISONS = [
    Comparison("adhoc", "A command, 100 hosts", "OpenSSH", "openssh", 0.6),
    Comparison("thousand", "A command, 1,000 hosts", "OpenSSH", "openssh", 0.8),
    Comparison("thousand", "The same: its largest process", "one ssh", "openssh memory", None, "keelbolt memory"),
    Comparison("plan", "20 steps, 100 hosts", "OpenSSH", "openssh", 0.22),
    Comparison("ansible", "20 steps, 100 hosts", "Ansible with Mitogen", "mitogen", 1 / 25),
    Comparison("sudo", "20 steps as root, 100 hosts", "OpenSSH", "openssh", 0.22),
    Comparison("ansible-sudo", "20 steps as root, 100 hosts", "Ansible with Mitogen", "mitogen", 1 / 25),
    Comparison("distant", "20 steps, 20 hosts 50 ms away", "OpenSSH", "openssh", 0.5),
    Comparison("resources", "30 resources in place, 100 hosts", "pyinfra", "pyinfra", 1 / 5),
    Comparison("resources", "30 resources in place, 100 hosts", "Ansible with Mitogen", "mitogen", 1 / 40),
    Comparison("resources", "The same: the first run", "pyinfra", "pyinfra first", 1 / 3, "keelbolt first"),
    Comparison("resources", "The same: the first run", "Ansible with Mitogen", "mitogen first", 1 / 20, "keelbolt first"),
    Comparison("languages", "20 steps in the Puppet language, 100 hosts", "the same in Rhai", "rhai", 1.1, "pp"),
    *(
        Comparison(work, f"5,000 {kind} files {title}{where}", peer, f"{peer} {way} {kind}", 1.2, f"keelbolt {way} {kind}")
        for work, where in (("files", ""), ("distant-files", ", 50 ms away"))
        for way, title, peer in (("up", "up", "tar"), ("down", "down", "tar"), ("again", "up again, unchanged", "rsync"))
        for kind in ("text", "binary")
    ),
    Comparison("download", "500 MB down, 50 ms away", "scp", "scp", 1.05),
    Comparison("output", "Memory for 3 MB from each of 200 hosts, as JSON", "the output that is kept", "kept memory", 1.5, "keelbolt memory"),
    Comparison("parallelize", "`parallelize` over 1,000 hosts, in 4 GiB of address space", "with no cap", "free", None, "capped"),
    Comparison("cluster", "A new cluster of 3 + 2, with the peer's settings", "kubeadm over ssh", "kubeadm", 1, "plain"),
    Comparison("cluster", "The same with keelbolt's safeguards and proxies", "kubeadm over ssh", "kubeadm", None),
    Comparison("cluster", "A rerun that changes nothing", "the first run", "keelbolt", 0.05, "rerun"),
    Comparison("crowd", "A worker joins 1,000 simulated nodes", "it joins 2 nodes", "join 2", 1.2, "join 1000"),
    Comparison("crowd", "The same from another subnet", "it joins 2 nodes", "join 2", None, "join 1000 apart"),
    Comparison("crowd", "`status`, 1,000 simulated nodes", "100 nodes", "status 100", 12, "status 1000"),
    Comparison("crowd", "The same: its memory", "100 nodes", "status 100 memory", None, "status 1000 memory"),
    Comparison("crowd", "The checks, 1,000 simulated nodes", "100 nodes", "checks 100", 12, "checks 1000"),
    Comparison("crowd", "The same: their memory", "100 nodes", "checks 100 memory", None, "checks 1000 memory"),
    Comparison("bundle", "A new cluster of 3 + 2 from a bundle", "from the mirror", "mirror", 1),
    Comparison("bundle", "The same: its memory, also while it makes the bundle", "the bundle's size", "size", None, "keelbolt memory"),
]


@dataclass
class Row:
    about: Comparison
    ours: float
    peer: float
    ratios: list[float]

    def amount(self, figure: float) -> str:
        if self.about.ours.endswith("memory"):
            return f"{figure:.0f} MiB"
        return f"{figure * 1000:.3g} ms" if figure < 0.1 else f"{figure:.3g} s"


def compare(rounds: dict[str, list[Round]], comparisons: list[Comparison]) -> list[Row]:
    rows = []
    for about in (it for it in comparisons if it.work in rounds):
        ours, peer = ([one[side] for one in rounds[about.work]] for side in (about.ours, about.peer))
        rows.append(Row(about, median(ours), median(peer), [a / b for a, b in zip(ours, peer, strict=True)]))
    return rows


def table(rows: list[Row]) -> str:
    lines = ["| Work | keelbolt | Beside | Its figure | Ratio (lowest to highest) | Goal |", "|---|---|---|---|---|---|"]
    for row in rows:
        about, ratio = row.about, median(row.ratios)
        goal = "" if about.goal is None else f"{about.goal:g}" + ", **missed**" * (ratio > about.goal)
        spread = f"{ratio:.3g} ({min(row.ratios):.3g} to {max(row.ratios):.3g})"
        if len(row.ratios) == 1:
            spread = f"{ratio:.3g} (one round)"
        lines.append(f"| {about.title} | {row.amount(row.ours)} | {about.peer_title} | {row.amount(row.peer)} | {spread} | {goal} |")
    return "\n".join(lines)


def growth_table(rounds: list[Round]) -> str:
    lines = ["| Work | Time | Beside a tenth of the size | Memory | Beside a tenth of the size |", "|---|---|---|---|---|"]
    for title in CASES:
        cells = [title]
        for suffix in "", " memory":
            [row] = compare({"growth": rounds}, [Comparison("growth", title, "", f"{title}: small{suffix}", 12, f"{title}: large{suffix}")])
            ratio = median(row.ratios)
            cells += [row.amount(row.ours), f"{ratio:.3g}" + ", **missed**" * (ratio > 12)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """One group of bars a kind of work, on a logarithmic scale that starts at 0.1 s."""
    groups: dict[str, dict[str, float]] = {}
    for row in rows:
        if row.about.peer in ("openssh", "pyinfra", "mitogen", "kubeadm"):
            groups.setdefault(row.about.title, {"keelbolt": row.ours})[row.about.peer_title] = row.peer
    shapes, y = ['<text x="10" y="20" font-weight="bold">Wall time, on a logarithmic scale from 0.1 s</text>'], 36
    for title, bars in groups.items():
        shapes.append(f'<text x="10" y="{y + 12}">{title}</text>')
        for name, seconds in bars.items():
            width, color = max(1, round(100 * math.log10(seconds / 0.1))), "#0b6bcb" if name == "keelbolt" else "#9aa5b1"
            shapes.append(f'<rect x="220" y="{y}" width="{width}" height="15" fill="{color}"/>')
            shapes.append(f'<text x="{226 + width}" y="{y + 12}">{seconds:.3g} s, {name}</text>')
            y += 18
        y += 12
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{y}" font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def conditions(rounds: int) -> str:
    ssh = subprocess.run(["ssh", "-V"], capture_output=True, text=True, check=True).stderr.split()[0].replace("_", " ")
    ours = subprocess.check_output(["keelbolt", "--version"], text=True).strip()
    peers = f"{ssh}, ansible-core {version('ansible-core')}, Mitogen {version('mitogen')}, pyinfra {version('pyinfra')}"
    return f"Medians of {rounds} rounds, on {len(os.sched_getaffinity(0))} cores ({os.uname().machine}): {ours}, {peers}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/run")
    parser.add_argument("--write", action="store_true", help="rewrite docs/speed.md and its chart")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("work", nargs="*", help=", ".join(WORK))
    options = parser.parse_args()
    if set(options.work) - set(WORK) or options.rounds < 1:
        parser.error(f"it takes at least one round of: {', '.join(WORK)}")
    if options.write and options.rounds not in (1, 3):
        parser.error("--write takes 3 rounds, as the page says, or 1, which it marks")

    rounds: dict[str, list[Round]] = {}
    for name in options.work or WORK:
        for _ in range(options.rounds):
            rounds.setdefault(name, []).append(figures := WORK[name]())
            print(f"{name}: " + ", ".join(f"{side} {figure:.4g}" for side, figure in figures.items()), file=sys.stderr)
    if options.write:
        fresh = {name: [{side: float(f"{figure:.4g}") for side, figure in one.items()} for one in its] for name, its in rounds.items()}
        rounds = json.loads(FIGURES.read_text()) | fresh
        FIGURES.write_text(json.dumps(rounds, indent=1) + "\n")
    rows = compare(rounds, COMPARISONS)
    tables = table(rows)
    if "growth" in rounds:
        tables += "\n\n" + growth_table(rounds["growth"])
    print(figures_text := f"{tables}\n\n{conditions(3 if options.write else options.rounds)}\n")
    if options.write:
        page = DOCS / "speed.md"
        page.write_text(re.sub(r"(?s)(?<=<!-- figures -->\n).*(?=<!-- end -->)", lambda _: figures_text, page.read_text()))
        (DOCS / "speed.svg").write_text(chart(rows))


if __name__ == "__main__":
    main()
