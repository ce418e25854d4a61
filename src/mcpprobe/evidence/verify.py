"""Checks the runs, the matrix and the signatures, and the runs against a commit."""

import hashlib
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from mcpprobe.evidence.git_commit import Commit
from mcpprobe.evidence.models import Row
from mcpprobe.evidence.redaction.addresses import holds_a_secret
from mcpprobe.evidence.root import MATRIX_PATH, Root
from mcpprobe.evidence.signatures import AllowedSigners, Signatures
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.store.compacted_rows import DamagedMonth, Month, month_files
from mcpprobe.evidence.store.runs import DamagedRun, Run

_LEAK = "secret-in-address"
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
    "unsigned": "the run has no signature",
    "unknown-signer": "the run is signed, but by no key that the list of signers allows",
    "bad-signature": "the signature does not match the run: one of them was changed",
    "signed-run-missing": "this is the signature of a run that is gone",
    _LEAK: "the run's address may hold a credential that is now redacted; if it does, "
    "rotate that credential first, then see the page on redaction",
}


@dataclass(frozen=True)
class IntegrityProblem:
    path: str
    index: int | None
    kind: str
    run: str | None = None


@dataclass(frozen=True)
class Verification:
    runs: int
    problems: list[IntegrityProblem]
    warnings: list[IntegrityProblem] = field(default_factory=list)  # the run is intact all the same
    signers: dict[str, int] = field(default_factory=dict)  # how many runs each has signed


@dataclass(frozen=True)
class _Listing:
    """What the matrix says of one run. Digests stand for the rows."""

    rows: set[bytes]
    seals: set[str]


class _Inventory:
    """The rows and the files still to be matched, kept on disk so that memory stays flat."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a temporary file, made only when the cache overflows
        self._db.executescript(
            "CREATE TABLE rows (run, digest, seal, UNIQUE (run, digest));"
            "CREATE TABLE files (path PRIMARY KEY) WITHOUT ROWID;"
            "CREATE TABLE taken (run PRIMARY KEY) WITHOUT ROWID;"
        )

    def add_files(self, paths: Iterator[str]) -> int:
        values = ([os.fsencode(path)] for path in paths)
        return self._db.executemany("INSERT INTO files VALUES (?)", values).rowcount

    def add_row(self, row: Row) -> bool:
        """False for a row that is there already."""
        values = row.run, _digest(row), row.seal
        return self._db.execute("INSERT OR IGNORE INTO rows VALUES (?, ?, ?)", values).rowcount > 0

    def files(self) -> Iterator[Path]:
        for (path,) in self._db.execute("SELECT path FROM files ORDER BY path"):
            yield Path(os.fsdecode(path))

    def take(self, run_id: str) -> _Listing | None:
        """None when another file has taken that id."""
        if not self._db.execute("INSERT OR IGNORE INTO taken VALUES (?)", [run_id]).rowcount:
            return None
        found = self._db.execute("SELECT digest, seal FROM rows WHERE run = ?", [run_id]).fetchall()
        return _Listing({digest for digest, _ in found}, {seal for _, seal in found})

    def not_taken(self) -> Iterator[str]:
        query = "SELECT DISTINCT run FROM rows WHERE run NOT IN taken"
        return (run_id for (run_id,) in self._db.execute(query))

    def close(self) -> None:
        self._db.close()


def verify(
    root: Root, against: str | None = None, allowed: AllowedSigners | None = None
) -> Verification:
    committed = [
        IntegrityProblem(name, None, kind, root.run_id(root.path / name))
        for name, kind in (
            () if against is None else Commit(root, against, "--against").differences()
        )
    ]
    signatures, signers = Signatures(), Counter[str]()
    with closing(_Inventory()) as inventory:
        with root.held_still():
            runs = inventory.add_files(root.run_paths())
            pending = [path.name for path in root.pending.glob("*.jsonl")]
            rows = matrix.scan(root.matrix) if runs or root.matrix.exists() else ()
        problems = [
            IntegrityProblem(name, None, "matrix-damaged") for name in _enter(root, rows, inventory)
        ]
        malformed = bool(problems)
        for path in inventory.files():
            run_id = root.run_id(path)
            taken = inventory.take(run_id) if run_id else None
            listing = taken or _Listing(set(), set())
            found = _check_run(root, path, run_id if taken else None, listing)
            # Rows that a damaged matrix has lost are no further problem.
            problems += [p for p in found if p.path != MATRIX_PATH or listing.rows or not malformed]
            if allowed and all(p.path == MATRIX_PATH or p.kind == _LEAK for p in found):
                names, kind = signatures.check(path, allowed)
                signers.update(names)
                problems += (
                    [IntegrityProblem(root.relative(path), None, kind, run_id)] if kind else []
                )
        for run_id in inventory.not_taken():
            unfinished = any(run_id.partition("-")[2] in name for name in pending)
            problems.append(
                IntegrityProblem(
                    MATRIX_PATH, None, "unfinished" if unfinished else "missing-run", run_id
                )
            )
    for path in signatures.without_a_run(root) if allowed else ():
        problems.append(IntegrityProblem(root.relative(path), None, "signed-run-missing"))
    warnings = [problem for problem in problems if problem.kind == _LEAK]
    problems = [problem for problem in problems if problem.kind != _LEAK] + committed
    return Verification(runs, problems, warnings, dict(signers))


def _enter(root: Root, rows: Iterable[Row | None], inventory: _Inventory) -> Iterator[str]:
    """Adds the main file's rows and the compacted ones. Yields the files that are damaged."""
    if sum(row is None or not inventory.add_row(row) for row in rows):
        yield MATRIX_PATH
    for path in month_files(root):
        try:
            for row in Month(path).rows():
                inventory.add_row(row)  # a killed compaction leaves it in the main file too
        except DamagedMonth:
            yield root.relative(path)


def _check_run(
    root: Root, path: Path, run_id: str | None, listing: _Listing
) -> list[IntegrityProblem]:
    name = root.relative(path)
    seal = min(listing.seals) if len(listing.seals) == 1 else None
    try:
        run = Run.read(path, seal)
    except DamagedRun as damage:
        return [IntegrityProblem(name, found.index, found.kind, run_id) for found in damage.breaks]
    except OSError:
        return [IntegrityProblem(name, None, "unreadable", run_id)]
    if run.header.run != run_id:
        return [IntegrityProblem(name, None, "misplaced", run.header.run)]
    # The file's name is made from the target's, and may hold the credential too.
    unnamed = f"{root.relative(path.parent)}/*-{path.name.rpartition('-')[2]}"
    problems = [IntegrityProblem(unnamed, 0, _LEAK, run_id)] * holds_a_secret(run.header.address)
    if seal not in (None, run.seal_hash):
        problems.append(IntegrityProblem(name, run.seal.entries - 1, "resealed", run_id))
    if listing.rows != set(map(_digest, run.rows)) or len(listing.seals) > 1:
        problems.append(IntegrityProblem(MATRIX_PATH, None, "matrix-mismatch", run_id))
    return problems


def _digest(row: Row) -> bytes:
    members = json.dumps(row.model_dump(exclude={"seal"}), sort_keys=True)
    return hashlib.sha256(members.encode()).digest()[:16]
