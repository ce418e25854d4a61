"""The runs against the official SDKs that ship in the package, so that anyone can cite at once."""

import zlib
from functools import cache
from pathlib import Path

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.runs import Run

# Laid out as evidence/runs is, with each file compressed. scripts/bundle_runs.py fills it.
FOLDER = Path(__file__).with_name("runs")

GENERAL_SERVERS = ("python-sdk-2", "typescript-sdk-2")
TASK_SERVERS = ("typescript-sdk-2-tasks", "server-everything")
CLIENTS = ("python-sdk-2-client", "typescript-sdk-2-client")


def carried_runs() -> dict[str, Run]:
    """By run id."""
    return _runs_in(FOLDER)


@cache
def _runs_in(folder: Path) -> dict[str, Run]:
    runs = [_read(path) for path in sorted(folder.glob("*/*.jsonl.gz"))]
    return {run.header.run: run for run in runs}


def _read(path: Path) -> Run:
    try:
        return Run.read(path)
    except (DamagedEvidence, OSError, EOFError, zlib.error) as error:
        raise DamagedEvidence(
            f"{path.name}, a run that the package carries, is damaged. Reinstall mcpprobe."
        ) from error
