"""What a compacted year of nightly runs costs the commands that read it, beside one month.

    python benchmarks/year.py [--targets N] [--sparse] [--change-every DAYS] [--keep DIR]

Each run is a real full run of the reference server, with another date, id and target. Each target's
server has a new version every night, and breaks or mends one rule every 60 days. The year is
compacted but for its last 14 days. The month is the last 30 days, not compacted. It needs Linux,
and exits with 1 when a figure misses its target.

Ten targets take 5 GB of disk and half an hour of CPU. With --sparse, the matrix has all its rows,
and the runs that these commands have no need of are empty files. A command that opened one would
fail.
"""

import argparse
import hashlib
import json
import re
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from large_root import PROBE, command, compare, shown
from measuring import Targets

from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.store.chain import compacted_path
from mcpprobe.evidence.store.runs import Run

YEAR, MONTH, UNCOMPACTED = 365, 30, 14
TODAY = datetime.now(UTC).date()


class Model:
    """A real run, to be copied."""

    def __init__(self, root, fixture):
        flags = "--name", "model", "--fail-on", "never", "--format", "json"
        self.run = Run.find(root, json.loads(command(root, "run", *flags, fixture).output)["run"])
        self.rows = self.run.rows

    def copy(self, root, name, day, empty):
        nonce = hashlib.sha256(f"{name} {day}".encode()).hexdigest()[:10]
        run_id, seal, version = f"{day:%Y%m%d}-{nonce}", "0" * 64, f"1.{day:%Y%m%d}"

        def renamed(text):
            text = text.replace(self.run.header.run, run_id).replace(f"{TODAY}T", f"{day}T")
            text = text.replace('"version":"1.0.0"', f'"version":"{version}"')
            return text.replace('"model","kind":"reference"', f'"{name}","kind":"local"')

        path = root.runs / str(day) / f"020000000Z-{name}-{nonce}.jsonl"
        path.parent.mkdir(exist_ok=True)
        if empty:
            compacted_path(path).touch()
        else:
            seal = write_chained(path, renamed(self.run.path.read_text("utf-8")))
        texts = (renamed(row.model_dump_json()) for row in self.rows)
        return [matrix.row_of(text.replace(self.run.seal_hash, seal).encode()) for text in texts]


def write_chained(path, text):
    """With every hash worked out anew. Returns the last."""
    digest = None
    with path.open("wb") as file:
        for line in text.encode().splitlines():
            hashed = line.rpartition(b',"hash":')[0]
            prev = f'"prev":{json.dumps(digest)}'.encode()
            hashed = re.sub(rb'"prev":[^,]+', prev, hashed, count=1)
            digest = hashlib.sha256(hashed).hexdigest()
            file.write(hashed + f',"hash":"{digest}"}}\n'.encode())
    return digest


def fill(root, models, days, options):
    def model_of(number, age):
        return (age + number * 7 + MONTH * 3 // 2) // options.change_every % 2

    root.prepare()
    matrix.rebuild(root)
    for age in range(days, 0, -1):
        rows = []
        for number in range(options.targets):
            at_a_change = model_of(number, age - 1) != model_of(number, age + 1)
            empty = options.sparse and not (at_a_change or age in (days, 1))
            day = TODAY - timedelta(age)
            rows += models[model_of(number, age)].copy(root, f"server-{number}", day, empty)
        matrix.append(root, rows)
    for path in root.run_files() if options.sparse else ():
        if not path.stat().st_size and (days == MONTH or path.parent.name >= str(first_kept())):
            path.rename(path.with_suffix(""))


def first_kept():
    return TODAY - timedelta(UNCOMPACTED)


def benchmark(folder, options):
    source, month, year = (Root(folder / name) for name in ("source", "month", "year"))
    models = [Model(source, name) for name in ("fixture:dual", f"fixture:dual+{PROBE}")]
    fill(month, models, MONTH, options)
    fill(year, models, YEAR, options)
    before, targets = year.matrix.stat().st_size / 1e6, Targets()
    cost = shown("compact", year, "compact", "--before", str(first_kept()), "--format", "json")
    done = json.loads(cost.output)
    sizes = f"{done['runs']:,} runs, {done['bytes_before'] / 1e6:,.0f} MB before"
    targets.at_most(
        "old runs, after / before", done["bytes_after"] / done["bytes_before"], 0.1, sizes
    )
    moved = sum(path.stat().st_size for path in year.compacted_rows.iterdir()) / 1e6
    sizes = f"{before:.0f} MB before; the compacted rows take {moved:.2f} MB"
    targets.at_most("the main matrix, MB", year.matrix.stat().st_size / 1e6, 10, sizes)
    for label, *arguments in (
        ("history", "history", "server-0"),
        ("cite", "cite", PROBE, "--revision", "2026-07-28", "--target", "server-0"),
        ("report", "report"),
        ("report as HTML", "report", "--output", folder / "report.html"),
    ):
        compare(targets, label, [(root, *arguments) for root in (month, year)], options.repeats)
    if not options.sparse:
        shown("verify", year, "verify")
    targets.finish()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--targets", type=int, default=10)
    parser.add_argument("--sparse", action="store_true", help="write only the runs that are read")
    parser.add_argument("--change-every", type=int, default=60, metavar="DAYS")
    parser.add_argument("--repeats", type=int, default=5, help="of each timed command")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder to work in and keep")
    options = parser.parse_args()
    if min(options.targets, options.repeats, options.change_every - 2) < 1:
        parser.error("--targets and --repeats take 1 or more, and --change-every 3 or more")
    if options.keep and options.keep.exists():
        parser.error("--keep takes a folder that does not exist")
    with tempfile.TemporaryDirectory() as folder:
        place = (options.keep or Path(folder)).absolute()
        place.mkdir(parents=True, exist_ok=True)
        benchmark(place, options)


if __name__ == "__main__":
    main()
