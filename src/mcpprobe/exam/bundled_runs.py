"""The runs against the official SDKs that ship in the package, so that anyone can cite at once."""

import zlib
from functools import cache
from pathlib import Path

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run

# Laid out as evidence/runs is, with each file compressed. scripts/bundle_runs.py fills it.
FOLDER = Path(__file__).with_name("runs")
# What earlier releases carried. A bank may still cite it, and nothing chooses it anew.
RELEASED = Path(__file__).with_name("released_runs")

GENERAL_SERVERS = ("python-sdk-2", "typescript-sdk-2")
TASK_SERVERS = ("typescript-sdk-2-tasks", "server-everything")
CLIENTS = ("python-sdk-2-client", "typescript-sdk-2-client")


def bundled_runs() -> dict[str, Run]:
    """By run id."""
    return _runs_in(FOLDER)


def bundled_run(run_id: str) -> Run | None:
    """A run of this release, or of an earlier one."""
    if run := bundled_runs().get(run_id):
        return run
    ending = f"-{run_id.rpartition('-')[2]}.jsonl.gz"
    runs = (_read(path) for path in RELEASED.glob("*/*") if path.name.endswith(ending))
    return next((run for run in runs if run.header.run == run_id), None)


def not_copied(root: Root, record_id: str) -> str | None:
    """What to say of a record that the root lacks, if the package carries its run."""
    run_id = record_id.rpartition("-")[0]
    if root.run_file(run_id) or not bundled_run(run_id):
        return None
    return (
        f"Run {run_id} is not in {root.runs}. If the evidence lies elsewhere, name its folder with "
        f"--root. Else `mcpprobe cite {record_id}` copies the run from the package."
    )


@cache
def _runs_in(folder: Path) -> dict[str, Run]:
    runs = [_read(path) for path in sorted(folder.glob("*/*.jsonl.gz"))]
    return {run.header.run: run for run in runs}


@cache
def _read(path: Path) -> Run:
    try:
        return Run.read(path)
    except (DamagedEvidence, OSError, EOFError, zlib.error) as error:
        raise DamagedEvidence(
            f"{path.name}, a run that the package carries, is damaged. Reinstall mcpprobe."
        ) from error
