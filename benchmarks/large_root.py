"""What a root of 10,000 quick runs costs the commands that work in it.

    python benchmarks/large_root.py [--runs N] [--revision R ...] [--keep DIR]

Each run is a copy of a real quick run under a target name of its own, written by the run writer, 64
at a time. Every third is of a server that breaks the cited rule. Commands are timed as whole
processes, alternating between the large root and one with a single run. It needs Linux, and exits
with 1 when a figure misses its target.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from mcpprobe.evidence.models import Observation
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.runs import Run
from mcpprobe.evidence.writer import RunWriter

PROBE = "jsonrpc.unknown-method"
AT_ONCE = 64
REPEATS = 7

# The command, reporting its own peak as it exits. What it inherits from this process is left out.
MEASURED = """
import atexit, os
from mcpprobe.cli.main import main
atexit.register(lambda: os.write(2, open("/proc/self/status", "rb").read()))
main()
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    mib: float


def measured(root, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [sys.executable, "-c", MEASURED, *map(str, arguments), "--root", root.path]
    began, before = time.monotonic(), os.times()
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    wall, after = time.monotonic() - began, os.times()
    if done.returncode:
        sys.exit(f"mcpprobe {arguments[0]} failed: {done.stderr.partition('Name:')[0]}")
    cpu = sum(after[2:4]) - sum(before[2:4])
    return Cost(wall, cpu, int(done.stderr.rpartition("VmHWM:")[2].split()[0]) / 1024), done.stdout


def model_run(root, target, quick):
    """A real run, and its exchanges and records in the file's order."""
    _, printed = measured(root, *quick, "--fail-on", "never", "--format", "json", target)
    run = Run.find(root, json.loads(printed)["run"])
    exchanges, records = run.exchanges(), iter(run.records)
    indexes = range(1, run.seal.entries - 1)
    return run, [exchanges.get(i) or Observation(**dict(next(records))) for i in indexes]


def fill(root, models, numbers):
    """Returns the wall and CPU seconds that it took."""
    began, waiting = (time.monotonic(), time.process_time()), deque()

    def finish(number, writer):
        run, entries = models[number % 3 == 2]
        target = run.header.target.model_copy(update={"name": f"server-{number}", "kind": "local"})
        writer.begin(run.header.model_copy(update={"run": writer.run_id, "target": target}))
        for entry in entries:
            (writer.add_record if isinstance(entry, Observation) else writer.add_exchange)(entry)
        writer.seal("complete")
        writer.close()

    for number in numbers:
        waiting.append((number, RunWriter(root, f"server-{number}")))
        if len(waiting) == AT_ONCE:
            finish(*waiting.popleft())
    while waiting:
        finish(*waiting.popleft())
    return time.monotonic() - began[0], time.process_time() - began[1]


def a_record(root):
    return [r.id for r in Run.read(root.run_files()[0]).records if r.probe == PROBE][-1]


def compare(label, commands):
    """Prints the medians in the small root and the large one, and says whether they are close."""
    rounds = [[measured(*command)[0] for command in commands] for _ in range(REPEATS)]
    small, large = (
        Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*rounds, strict=True)
    )
    print(
        f"{label:6} wall {small.wall:.2f} -> {large.wall:.2f} s ({large.wall / small.wall:.2f}x), "
        f"CPU {small.cpu:.2f} -> {large.cpu:.2f} s ({large.cpu / small.cpu:.2f}x), "
        f"peak {small.mib:.0f} -> {large.mib:.0f} MiB"
    )
    return large.cpu < 2 * small.cpu


def shown(label, root, *arguments):
    cost, _ = measured(root, *arguments)
    print(f"{label}: wall {cost.wall:.2f} s, CPU {cost.cpu:.2f} s, peak {cost.mib:.0f} MiB")
    return cost


def benchmark(folder, total, revisions):
    quick = ["run", "--quick", *(f"--revision={revision}" for revision in revisions)]
    source, small, large = (Root(folder / name) for name in ("source", "small", "large"))
    models = [model_run(source, name, quick) for name in ("fixture:dual", f"fixture:dual+{PROBE}")]
    fill(small, models, range(1))
    sizes, costs = [1, total // 10, total], []
    for start, size in zip([0, *sizes], sizes, strict=False):
        wall, cpu = (1000 * s / (size - start) for s in fill(large, models, range(start, size)))
        print(f"writing, up to {size:,} runs: wall {wall:.1f} ms, CPU {cpu:.1f} ms a run")
        costs.append(shown(f"verify, {size:,} runs", large, "verify"))
    tenth, whole = ((costs[i].cpu - costs[0].cpu) / sizes[i] for i in (1, 2))
    print(f"verify: CPU {tenth * 1000:.2f} -> {whole * 1000:.2f} ms a run")
    held = [whole < 1.5 * tenth, costs[2].mib < costs[1].mib + 5]
    for label in ("show", "cite"):
        held.append(compare(label, [(root, label, a_record(root)) for root in (small, large)]))
    held.append(compare("run", [(root, *quick, "fixture:dual") for root in (small, large)]))
    page = folder / "report.html"
    shown("report as HTML", large, "report", "--output", page)
    print(f"the page has {page.stat().st_size / 2**20:.1f} MiB")
    return all(held)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--revision", action="append", default=[], help="by default, all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder to work in and keep")
    options = parser.parse_args()
    if options.runs < 100 or (options.keep and options.keep.exists()):
        parser.error("--runs takes 100 or more, and --keep a folder that does not exist")
    with tempfile.TemporaryDirectory() as folder:
        place = (options.keep or Path(folder)).absolute()
        sys.exit(not benchmark(place, options.runs, options.revision))


if __name__ == "__main__":
    main()
