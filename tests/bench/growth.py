"""Work that needs no host, at two sizes. Each case makes a project of size n."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from timing import Round, require, timed, write_files


@dataclass
class Project:
    files: dict[str, str]
    arguments: str
    # A text that the output must have, and how often.
    proof: str
    count: int


def lines(template: str, count: int) -> str:
    return "".join(template.replace("#", str(n)) + "\n" for n in range(count))


def hosts(count: int) -> dict[str, str]:
    return {"inventory.yaml": "targets:\n" + lines("- host#", count)}


def tasks(count: int) -> dict[str, str]:
    return {f"tasks/job{n}.{kind}": text for n in range(count) for kind, text in (("sh", "echo"), ("json", "{}"))}


def node_files(count: int) -> dict[str, str]:
    return {f"hiera/nodes/host{n}.yaml": f"site::rack: r{n % 40}\nsite::ports: [80, {n}]\n" for n in range(count)}


def yaml_plan(steps: str, result: str) -> dict[str, str]:
    return {"plans/init.yaml": f"steps:\n{steps}return: {result}\n"}


def config_show(n: int) -> Project:
    shared = {"hiera/common.yaml": lines("site::key#: value #", 50), "facts.yaml": "os: {name: Debian, family: Debian}\n"}
    return Project(hosts(n) | node_files(n) | shared, "config show -t all --facts facts.yaml", "site::rack", n)


def task_show(n: int) -> Project:
    return Project(tasks(n), "task show", "bench::job", n)


def check(n: int) -> Project:
    plans = {f"plans/use{m}.rhai": f'fn plan(params) {{ run_task("bench::job{m}", "host{m}") }}\n' for m in range(n)}
    return Project(hosts(n) | node_files(n) | tasks(n) | plans, "check 2>&1", f"{n} tasks, {n} plans", 1)


def groups(n: int) -> Project:
    inventory = "groups:\n" + lines("- {name: g#, targets: [host#]}", n)
    return Project({"inventory.yaml": inventory}, "inventory show --format json", f'"host{n - 1}"', 1)


def groups_of_ten(n: int) -> Project:
    members = ", ".join(f"host#x{m}" for m in range(10))
    inventory = "groups:\n" + lines(f"- {{name: g#, targets: [{members}]}}", n // 10)
    return Project({"inventory.yaml": inventory}, "inventory show --format json", 'x9"', n // 10)


def unknown_names(n: int) -> Project:
    return Project(hosts(n) | {"names": lines("hosx#", n // 10)}, "inventory show -t @names --format json", '"hosx', n // 10)


def globs(n: int) -> Project:
    patterns = lines("host#?", n // 10).removeprefix("host0?\n")
    return Project(hosts(n) | {"names": patterns}, "inventory show -t @names --format json", '"host', n - 10)


def merge(strategy: str) -> Callable[[int], Project]:
    def case(n: int) -> Project:
        files = {"hiera/common.yaml": "k:\n" + lines("- item#", n), "hiera/nodes/a.yaml": "k:\n" + lines("- item#b", n)}
        return Project(files, f"lookup k --node a --merge {strategy}", "item", 2 * n)

    return case


def members(n: int) -> Project:
    data = "big:\n" + lines("  a#: found", n) + "k:\n" + lines("- \"%{lookup('big.a#')}\"", n // 10)
    return Project({"hiera/common.yaml": data}, "lookup k --node a", "found", n // 10)


def reduce(n: int) -> Project:
    code = f"range(1, {n}).reduce({{}}) |$all, $n| {{ $all + {{ \"host${{n}}\" => {{ 'a' => 1 }} }} }}"
    return Project(yaml_plan(f"- name: all\n  eval: |\n    {code}\n", "$all.length"), "run plan bench", str(n), 1)


def subtract(n: int) -> Project:
    steps = "- name: all\n  eval: |\n    get_targets('all')\n- name: left\n  eval: |\n    $all - $all[1, -1]\n"
    return Project(hosts(n) | yaml_plan(steps, "$left"), "run plan bench", "host", 1)


def passwords(n: int) -> Project:
    inventory = "targets:\n" + lines("- {uri: host#, config: {ssh: {password: secret-of-#}}}", n)
    plan = 'fn plan(params) { let all = get_targets("all"); for host in all { out::message(host.name) } all.len() }\n'
    return Project({"inventory.yaml": inventory, "plans/init.rhai": plan}, "run plan bench", str(n), 1)


def named_steps(n: int) -> Project:
    return Project(yaml_plan(lines("- {name: step#, eval: #}", n), f"$step{n - 1}"), "run plan bench", str(n - 1), 1)


def names_in_a_loop(n: int) -> Project:
    # A no-op run skips the command, and counts each result as a success.
    plan = """fn plan(params) {
        let results = run_command("true", "all");
        let count = 0;
        for result in results { if result.target.name in results.ok_set.names { count += 1; } }
        `found ${count}`
    }"""
    return Project(hosts(n) | {"plans/init.rhai": plan}, "run plan bench --noop", f"found {n}", 1)


# Each title counts the larger size.
CASES: dict[str, tuple[int, Callable[[int], Project]]] = {
    "`config show`, 10,000 targets": (1000, config_show),
    "`task show`, 5,000 tasks": (500, task_show),
    "`check`, 5,000 each of tasks, plans, targets and data files": (500, check),
    "20,000 targets, each in a group of its own": (2000, groups),
    "20,000 targets in groups of ten": (2000, groups_of_ten),
    "2,000 misspelt names among 20,000 targets": (2000, unknown_names),
    "2,000 globs over 20,000 targets": (2000, globs),
    "A `unique` merge of two lists of 20,000": (2000, merge("unique")),
    "A `deep` merge of the same": (2000, merge("deep")),
    "2,000 lookups into a hash of 20,000": (2000, members),
    "A `reduce` that builds a hash of 20,000": (2000, reduce),
    "20,000 targets less 19,999": (2000, subtract),
    "20,000 targets, each with a password and a message": (2000, passwords),
    "A YAML plan of 20,000 named steps": (2000, named_steps),
    "A loop over 2,000 results that builds `ok_set.names` each time": (200, names_in_a_loop),
}


def growth() -> Round:
    figures: Round = {}
    for title, (size, case) in CASES.items():
        for label, project in ("small", case(size)), ("large", case(10 * size)):
            with tempfile.TemporaryDirectory() as folder:
                write_files(Path(folder), project.files | {"bolt-project.yaml": "name: bench\n"})
                # These runs are short, so one disturbance would be most of a figure.
                runs = [timed(f"HOME=$PWD exec keelbolt {project.arguments}", Path(folder)) for _ in range(3)]
            run = min(runs, key=lambda it: it.seconds)
            require(run.output.count(project.proof.encode()) >= project.count, f"{title} printed {run.output[-300:]!r}")
            figures |= run.named(f"{title}: {label}")
    return figures
