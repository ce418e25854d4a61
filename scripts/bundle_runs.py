"""Copies the latest runs against the official SDKs from evidence/ into the package, compressed.

With --fixtures, it also runs the reference fixtures and the tests' conforming client, for each
probe that no SDK passes. It ends by naming what no run shows. A probe that needs another fixture
says so with `fixture=`.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from mcpprobe.errors import ProbeError
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.evidence.store.chain import content_of, uncompressed_name
from mcpprobe.evidence.store.runs import Run
from mcpprobe.exam.bundled_runs import CLIENTS, FOLDER, GENERAL_SERVERS, TASK_SERVERS
from mcpprobe.exam.citations.refusals import fixture_for, fixture_transport
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import Scope, Transport

PROJECT = Path(__file__).resolve().parents[1]
SERVERS = (*GENERAL_SERVERS, *TASK_SERVERS, *CLIENTS, "python-sdk-2-oauth")
CLIENT, CLIENT_PROGRAM = "fixture-client", "tests/support/sample_client.py"


def latest_runs(root: Root) -> list[Run]:
    """Of each server on each transport, the newest run that was whole and reached its end."""
    archive, latest = Archive(root), {}
    for run_id, rows in archive.rows.items():
        if rows[0].target.name not in SERVERS:
            continue
        run = archive.run(run_id)
        header = run.header
        answered = any(record.status.passed for record in run.records)
        if run.seal.state == "complete" and answered and not run.is_narrowed:
            latest.setdefault((header.target.name, header.target.transport), []).append(run)
    if missing := [name for name in SERVERS if name not in {name for name, _ in latest}]:
        raise ProbeError(f"{root.runs} has no whole run of {', '.join(missing)}.")
    return [max(runs, key=lambda run: run.header.started_at) for runs in latest.values()]


def unshown(runs: Iterable[Run], probes: Iterable[Probe]) -> list[tuple[Probe, str]]:
    """Each probe and revision that no run passes, with today's version of the probe."""
    records = (record for run in runs for record in run.records if record.status.passed)
    shown = {(record.probe, record.probe_version, record.revision) for record in records}
    return [(p, r) for p in probes for r in p.revisions if (p.id, p.version, r) not in shown]


def showable() -> list[Probe]:
    return [p for p in catalogue().values() if p.scope is not Scope.HOST and not p.runs_once]


def words_for(fixture: str, transport: str, options: list[str]) -> list[str]:
    if fixture != CLIENT:
        return ["run", fixture, "--transport", transport, *options]
    server = "{url}" if transport == Transport.HTTP else "{command}"
    return ["client", "--name", CLIENT, *options, "--", "python3", CLIENT_PROGRAM, server]


def fixture_runs(carried: list[Run], root: Root, probes: list[Probe]) -> list[Run]:
    """New runs, narrowed to what `carried` does not show. One that adds nothing is left out."""
    kept: list[Run] = []

    def place(probe: Probe, revision: str) -> tuple[str, str]:
        fixture = CLIENT if probe.of_client else fixture_for(probe, revision)
        return fixture, fixture_transport(probe).value

    for chosen in sorted({place(*subject) for subject in unshown(carried, probes)}):
        wanted = [s for s in unshown([*carried, *kept], probes) if place(*s) == chosen]
        if not wanted:
            continue
        options = [f"--only={id_}" for id_ in sorted({probe.id for probe, _ in wanted})]
        options += [f"--revision={revision}" for revision in sorted({r for _, r in wanted})]
        folder = Root(root.path / "-".join(chosen).removeprefix("fixture:"))
        words = words_for(*chosen, [*options, f"--root={folder.path}"])
        command = [sys.executable, "-m", "mcpprobe", *words]
        done = subprocess.run(command, capture_output=True, text=True, cwd=PROJECT)
        archive = Archive(folder)
        if not archive.rows:
            raise ProbeError(f"{' over '.join(chosen)} recorded nothing: {done.stderr}")
        runs = [archive.run(run_id) for run_id in archive.rows]
        if len(unshown([*carried, *kept, *runs], probes)) < len(unshown([*carried, *kept], probes)):
            kept += runs
    return kept


def bundle(root: Root, folder: Path, fixtures: Root | None = None) -> list[Path]:
    """Without a root for new runs of the `fixtures`, those in the folder stay."""
    runs = latest_runs(root)
    wanted = [] if fixtures else sorted(folder.glob("*/*-fixture-*.jsonl.gz"))
    for run in [*runs, *(fixture_runs(runs, fixtures, showable()) if fixtures else ())]:
        path = folder / run.path.parent.name / f"{uncompressed_name(run.path)}.gz"
        content = content_of(run.path)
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
    for probe, revision in unshown(map(Run.read, paths), showable()):
        print(f"No run shows {probe.id} at {revision}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
