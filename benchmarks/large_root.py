"""What a root of 10,000 quick runs costs the commands that work in it.

    python benchmarks/large_root.py [--runs N] [--revision R ...] [--keep DIR]

Each run is a copy of a real quick run under a target name of its own, written by the run writer, 64
at a time. Every third is of a server that breaks the cited rule. Commands are timed as whole
processes, alternating between the large root and one with a single run. It needs Linux, and exits
with 1 when a figure misses its target.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

from measuring import MCPPROBE, Targets, measured, median

from mcpprobe.evidence.models import Observation
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run
from mcpprobe.evidence.store.writer import RunWriter

PROBE = "jsonrpc.unknown-method"
AT_ONCE = 64
REPEATS = 7


def command(root, *arguments):
    cost = measured([*MCPPROBE, *arguments, "--root", root.path], root.path.parent)
    if cost.code:
        sys.exit(f"mcpprobe {arguments[0]} failed: {cost.output}")
    return cost


def model_run(root, target, quick):
    """A real run, and its exchanges and records in the file's order."""
    printed = command(root, *quick, "--fail-on", "never", "--format", "json", target).output
    run = Run.find(root, json.loads(printed.splitlines()[-1])["run"])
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


def compare(targets, label, commands, repeats=REPEATS):
    """The command in the small root and in the large one, by turns."""
    rounds = [[command(*arguments) for arguments in commands] for _ in range(repeats)]
    for word, field in (("wall", "seconds"), ("CPU", "cpu_seconds")):
        small, large = (median(side, field) for side in zip(*rounds, strict=True))
        detail = f"{large:.2f} s against {small:.2f} s"
        targets.at_most(f"{label}, {word} time, large / small", large / small, 2, detail)


def shown(label, root, *arguments):
    cost = command(root, *arguments)
    print(f"{label}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.mib:.0f} MiB")
    return cost


def benchmark(folder, total, revisions):
    quick = ["run", "--quick", *(f"--revision={revision}" for revision in revisions)]
    source, small, large = (Root(folder / name) for name in ("source", "small", "large"))
    models = [model_run(source, name, quick) for name in ("fixture:dual", f"fixture:dual+{PROBE}")]
    fill(small, models, range(1))
    targets, sizes, costs = Targets(), [1, total // 10, total], []
    for start, size in zip([0, *sizes], sizes, strict=False):
        wall, cpu = (1000 * s / (size - start) for s in fill(large, models, range(start, size)))
        print(f"writing, up to {size:,} runs: {wall:.1f} ms a run, {cpu:.1f} ms of CPU")
        costs.append(shown(f"verify, {size:,} runs", large, "verify"))
    tenth, whole = ((costs[i].cpu_seconds - costs[0].cpu_seconds) / sizes[i] for i in (1, 2))
    targets.at_most("verify, CPU time a run, all / a tenth", whole / tenth, 1.5)
    targets.at_most("verify, MiB more for all than for a tenth", costs[2].mib - costs[1].mib, 5)
    for label in ("show", "cite"):
        compare(targets, label, [(root, label, a_record(root)) for root in (small, large)])
    compare(targets, "run", [(root, *quick, "fixture:dual") for root in (small, large)])
    page = folder / "report.html"
    shown("report as HTML", large, "report", "--output", page)
    print(f"the page has {page.stat().st_size / 2**20:.1f} MiB")
    targets.finish()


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
        place.mkdir(parents=True, exist_ok=True)
        benchmark(place, options.runs, options.revision)


if __name__ == "__main__":
    main()
