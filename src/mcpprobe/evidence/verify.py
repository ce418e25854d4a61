"""Checks the runs, the matrix, and both against a commit."""

import hashlib
import json
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.evidence import matrix
from mcpprobe.evidence.models import Row
from mcpprobe.evidence.root import MATRIX_PATH, RUNS_PATH, Root
from mcpprobe.evidence.runs import DamagedRun, Run

MEANINGS = {
    "edited": "the entry was edited",
    "removed": "one or more entries were removed here",
    "inserted": "this line was inserted",
    "reordered": "entries are out of order from here",
    "truncated": "the file is cut off here and has no seal",
    "invalid": "the entry does not have the published shape",
    "unreadable": "the file cannot be read",
    "misplaced": "the file's name does not match the run's id, or another file has that id",
    "missing-run": "the matrix lists this run, but its file is gone",
    "unfinished": "the run died while being filed; the next `mcpprobe run` completes it",
    "matrix-damaged": "the matrix is missing or malformed; run `mcpprobe matrix rebuild`",
    "matrix-mismatch": "the matrix disagrees with this run; see `mcpprobe matrix rebuild`",
    "changed": "the file differs from the one in that commit",
    "deleted": "that commit has this file, and it is gone",
}


@dataclass(frozen=True)
class Problem:
    path: str
    index: int | None
    kind: str
    run: str | None = None


@dataclass(frozen=True)
class Verification:
    runs: int
    problems: list[Problem]


def verify(root: Root, against: str | None = None) -> Verification:
    committed = list(_compare_with_commit(root, against)) if against is not None else []
    problems: list[Problem] = []
    listed: dict[str, set[bytes]] = {}
    with ExitStack() as stack:
        if root.pending.exists():  # runs may be landing; see the files and rows of one moment
            with suppress(OSError):
                stack.enter_context(root.lock())
        paths = root.run_files()
        pending = [path.name for path in root.pending.glob("*.jsonl")]
        for row in matrix.scan(root.matrix) if paths or root.matrix.exists() else ():
            if row and (digest := _digest(row)) not in listed.setdefault(row.run, set()):
                listed[row.run].add(digest)
            else:
                problems = [Problem(MATRIX_PATH, None, "matrix-damaged")]

    seen: set[str | None] = set()
    for path in paths:
        run_id = root.run_id(path)
        rows = listed.pop(run_id or "", set())
        problems += _check_run(root, path, None if run_id in seen else run_id, rows)
        seen.add(run_id)
    for run_id in listed:
        unfinished = any(run_id.partition("-")[2] in name for name in pending)
        problems.append(
            Problem(MATRIX_PATH, None, "unfinished" if unfinished else "missing-run", run_id)
        )
    return Verification(len(paths), problems + committed)


def _check_run(root: Root, path: Path, run_id: str | None, rows: set[bytes]) -> list[Problem]:
    name = root.relative(path)
    try:
        run = Run.read(path)
    except DamagedRun as damage:
        return [Problem(name, found.index, found.kind, run_id) for found in damage.breaks]
    except OSError:
        return [Problem(name, None, "unreadable", run_id)]
    if run.header.run != run_id:
        return [Problem(name, None, "misplaced", run.header.run)]
    if rows != set(map(_digest, run.rows)):
        return [Problem(MATRIX_PATH, None, "matrix-mismatch", run_id)]
    return []


def _digest(row: Row) -> bytes:
    return hashlib.sha256(json.dumps(row.model_dump(), sort_keys=True).encode()).digest()[:16]


def _compare_with_commit(root: Root, ref: str) -> Iterator[Problem]:
    commit = _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    listing = _git(root, "ls-tree", "-r", "-z", commit.decode(), "--", RUNS_PATH)
    for item in filter(None, listing.split(b"\0")):
        details, _, name = item.decode(errors="surrogateescape").partition("\t")
        blob, path = details.split()[2], root.path / name
        if not name.endswith(".jsonl"):
            continue
        if not path.is_file():
            yield Problem(name, None, "deleted", root.run_id(path))
            continue
        content = path.read_bytes().replace(b"\r\n", b"\n")
        if _blob_id(content, len(blob)) == blob:
            continue
        if content != _git(root, "cat-file", "blob", blob).replace(b"\r\n", b"\n"):
            yield Problem(name, None, "changed", root.run_id(path))


def _blob_id(content: bytes, digits: int) -> str:
    """Git's name for `content`, which spares asking git for every file."""
    algorithm = "sha1" if digits == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()


def _git(root: Root, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", "-C", root.path, *arguments], capture_output=True)
    except OSError as error:
        raise UsageError(f"--against needs git: {error.strerror}.") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise UsageError(f"--against needs a commit of the repository at {root.path}. git: {said}")
    return done.stdout
