"""Copies the latest runs against the official SDKs from evidence/ into the package, compressed.

With --fixtures, it also runs the reference fixtures, for each probe that no SDK passes.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from mcpprobe.errors import ProbeError
from mcpprobe.evidence.archive import Archive
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.runs import Run
from mcpprobe.exam.bundled_runs import CLIENTS, FOLDER, GENERAL_SERVERS, TASK_SERVERS
from mcpprobe.exam.unobserved import fixture_for, fixture_transport
from mcpprobe.probes.catalogue import server_probes
from mcpprobe.spec.terms import Scope

PROJECT = Path(__file__).resolve().parents[1]
SERVERS = (*GENERAL_SERVERS, *TASK_SERVERS, *CLIENTS, "python-sdk-2-oauth")


def latest_runs(root: Root) -> list[Run]:
    """Of each server on each transport, the newest run that was whole and reached its end."""
    archive, latest = Archive(root), {}
    for run_id, rows in archive.rows.items():
        if rows[0].target.name not in SERVERS:
            continue
        run = archive.run(run_id)
        header = run.header
        narrowed = any(header.options.get(name) for name in ("only", "skip", "quick"))
        answered = any(record.status.passed for record in run.records)
        if run.seal.state == "complete" and answered and not narrowed:
            latest.setdefault((header.target.name, header.target.transport), []).append(run)
    if missing := [name for name in SERVERS if name not in {name for name, _ in latest}]:
        raise ProbeError(f"{root.runs} has no whole run of {', '.join(missing)}.")
    return [max(runs, key=lambda run: run.header.started_at) for runs in latest.values()]


def fixture_runs(carried: list[Run], root: Root) -> list[Run]:
    """New runs of the fixtures, of the probes that `carried` does not show at some revision."""
    shown = {(r.probe, r.revision) for run in carried for r in run.records if r.status.passed}
    wanted = defaultdict(set)
    for probe in (probe for probe in server_probes().values() if not probe.runs_once):
        for revision in probe.revisions if probe.scope in (Scope.CORE, Scope.EXTENSION) else ():
            if (probe.id, revision) not in shown:
                place = fixture_for(probe, revision), fixture_transport(probe).value
                wanted[place] |= {("--only", probe.id), ("--revision", revision)}
    for (fixture, transport), flags in sorted(wanted.items()):
        command = [sys.executable, "-m", "mcpprobe", "run", fixture, "--transport", transport]
        command += ["--root", str(root.path), *(word for flag in sorted(flags) for word in flag)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    archive = Archive(root)
    return [archive.run(run_id) for run_id in archive.rows]


def bundle(root: Root, folder: Path, fixtures: Root | None = None) -> list[Path]:
    """Without a root for new runs of the `fixtures`, those in the folder stay."""
    runs = latest_runs(root)
    wanted = [] if fixtures else sorted(folder.glob("*/*-fixture-*.jsonl.gz"))
    for run in [*runs, *(fixture_runs(runs, fixtures) if fixtures else ())]:
        path = folder / run.path.parent.name / f"{run.path.name}.gz"
        content = run.path.read_bytes().replace(b"\r\n", b"\n")
        if not path.exists() or gzip.decompress(path.read_bytes()) != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(content, mtime=0))
        wanted.append(path)
    for path in set(folder.glob("*/*.jsonl.gz")) - set(wanted):
        path.unlink()
        if not any(path.parent.iterdir()):
            path.parent.rmdir()
    return wanted


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=PROJECT, help="by default, the project's")
    parser.add_argument("--into", type=Path, default=FOLDER, help="by default, the package")
    parser.add_argument("--fixtures", action="store_true", help="run the fixtures again")
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            fixtures = Root(Path(scratch)) if arguments.fixtures else None
            paths = bundle(Root(arguments.root.absolute()), arguments.into, fixtures)
    except ProbeError as error:
        return str(error)
    print(f"{len(paths)} runs, {sum(path.stat().st_size for path in paths):,} bytes")
    return 0


if __name__ == "__main__":
    sys.exit(main())
