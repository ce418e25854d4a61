"""Copies the latest runs against the official SDKs from evidence/ into the package, compressed."""

import argparse
import gzip
import sys
from pathlib import Path

from mcpprobe.errors import ProbeError
from mcpprobe.evidence.archive import Archive
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.runs import Run
from mcpprobe.exam.bundled_runs import CLIENTS, FOLDER, GENERAL_SERVERS, TASK_SERVERS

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


def bundle(root: Root, folder: Path) -> list[Path]:
    wanted = []
    for run in latest_runs(root):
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
    arguments = parser.parse_args()
    try:
        paths = bundle(Root(arguments.root.absolute()), arguments.into)
    except ProbeError as error:
        return str(error)
    print(f"{len(paths)} runs, {sum(path.stat().st_size for path in paths):,} bytes")
    return 0


if __name__ == "__main__":
    sys.exit(main())
