"""Checks the runs, the matrix, and both against a commit."""

import hashlib
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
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
    "resealed": "the chain holds, but ends in another seal than the one the matrix lists",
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


@dataclass
class _Listing:
    """What the matrix says of one run. Digests stand for the rows, which can be many."""

    rows: set[bytes] = field(default_factory=set)
    seals: set[str] = field(default_factory=set)

    def add(self, row: Row) -> bool:
        """False for a row that is there already."""
        before = len(self.rows)
        self.rows.add(_digest(row))
        self.seals.add(row.seal)
        return len(self.rows) > before


def verify(root: Root, against: str | None = None) -> Verification:
    committed = list(_compare_with_commit(root, against)) if against is not None else []
    listed: dict[str, _Listing] = {}
    malformed = False
    with root.held_still():
        paths = root.run_files()
        pending = [path.name for path in root.pending.glob("*.jsonl")]
        for row in matrix.scan(root.matrix) if paths or root.matrix.exists() else ():
            if row is None or not listed.setdefault(row.run, _Listing()).add(row):
                malformed = True

    problems = [Problem(MATRIX_PATH, None, "matrix-damaged")] if malformed else []
    seen: set[str | None] = set()
    for path in paths:
        run_id = root.run_id(path)
        listing = listed.pop(run_id or "", _Listing())
        found = _check_run(root, path, None if run_id in seen else run_id, listing)
        # Rows that a damaged matrix has lost are no further problem.
        problems += [p for p in found if p.path != MATRIX_PATH or listing.rows or not malformed]
        seen.add(run_id)
    for run_id in listed:
        unfinished = any(run_id.partition("-")[2] in name for name in pending)
        problems.append(
            Problem(MATRIX_PATH, None, "unfinished" if unfinished else "missing-run", run_id)
        )
    return Verification(len(paths), problems + committed)


def _check_run(root: Root, path: Path, run_id: str | None, listing: _Listing) -> list[Problem]:
    name = root.relative(path)
    seal = min(listing.seals) if len(listing.seals) == 1 else None
    try:
        run = Run.read(path, seal)
    except DamagedRun as damage:
        return [Problem(name, found.index, found.kind, run_id) for found in damage.breaks]
    except OSError:
        return [Problem(name, None, "unreadable", run_id)]
    if run.header.run != run_id:
        return [Problem(name, None, "misplaced", run.header.run)]
    problems = []
    if seal not in (None, run.seal_hash):
        problems.append(Problem(name, run.seal.entries - 1, "resealed", run_id))
    if listing.rows != set(map(_digest, run.rows)) or len(listing.seals) > 1:
        problems.append(Problem(MATRIX_PATH, None, "matrix-mismatch", run_id))
    return problems


def _digest(row: Row) -> bytes:
    members = json.dumps(row.model_dump(exclude={"seal"}), sort_keys=True)
    return hashlib.sha256(members.encode()).digest()[:16]


def _compare_with_commit(root: Root, ref: str) -> Iterator[Problem]:
    _git(root, "rev-parse", "--git-dir")
    try:
        commit = _git(
            root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        ).strip()
    except UsageError:
        raise UsageError(
            f"--against: {ref!r} is no commit of the repository at {root.path}. "
            "In a shallow clone, fetch it first."
        ) from None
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
        raise UsageError(f"--against needs a git repository at {root.path}. git: {said}")
    return done.stdout
