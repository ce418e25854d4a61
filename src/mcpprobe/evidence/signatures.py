"""The signatures of runs, which lie beside them.

A signature is of the run file's uncompressed bytes, so it outlasts compaction.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.archive import Archive
from mcpprobe.evidence.chain import content_of, uncompressed_name
from mcpprobe.evidence.openssh import AllowedSigners, SigningKey, claimed_key, signing_key
from mcpprobe.evidence.root import Root, names_in
from mcpprobe.evidence.writer import writing
from mcpprobe.files import write_atomically

_AT_ONCE = 100  # runs, of which ssh-keygen is given temporary copies


class Signatures:
    """Lists each day's folder once."""

    def __init__(self) -> None:
        self._days: dict[Path, dict[str, list[Path]]] = {}

    def of(self, run_file: Path) -> list[Path]:
        return self._in(run_file.parent).get(uncompressed_name(run_file), [])

    def keys_of(self, run_file: Path) -> list[str]:
        """Their fingerprints. Raises DamagedEvidence for a signature that does not match."""
        keys = []
        for path in self.of(run_file):
            if (key := signing_key(content_of(run_file), path.read_bytes())) is None:
                raise DamagedEvidence(
                    f"{path.name} does not match its run: one of them was changed. "
                    "Restore both from version control."
                )
            keys.append(key)
        return keys

    def check(self, run_file: Path, allowed: AllowedSigners) -> tuple[list[str], str | None]:
        """The allowed signers of the run, or else the kind of problem."""
        signatures = [path.read_bytes() for path in self.of(run_file)]
        if not signatures:
            return [], "unsigned"
        content = content_of(run_file)
        if names := {name for s in signatures if (name := allowed.signer_of(content, s))}:
            return sorted(names), None
        match = all(signing_key(content, signature) for signature in signatures)
        return [], "unknown-signer" if match else "bad-signature"

    def without_a_run(self, root: Root) -> Iterator[Path]:
        for folder in sorted(root.runs.glob("*")):
            for name, paths in self._in(folder).items():
                if not ((folder / name).exists() or (folder / f"{name}.xz").exists()):
                    yield from paths

    def _in(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._days:
            by_run = self._days[folder] = {}
            for name in sorted(name for name in names_in(folder) if name.endswith(".sig")):
                by_run.setdefault(name.partition(".jsonl")[0] + ".jsonl", []).append(folder / name)
        return self._days[folder]


@dataclass
class Signing:
    key: str
    signed: list[str] = field(default_factory=list)  # the ids of the runs
    already_signed: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # by path, why a run was not signed


def sign(root: Root, key: SigningKey, run_files: Sequence[Path]) -> Signing:
    """Only a run that verifies is signed, and no signature is ever replaced."""
    done, archive, signatures = Signing(key.fingerprint), Archive(root), Signatures()
    due: list[tuple[str, Path, Path]] = []
    for path in run_files:
        present = signatures.of(path)
        place = _place(path, key, present)
        if place in present or any(claimed_key(s.read_bytes()) == key.fingerprint for s in present):
            done.already_signed += 1
            continue
        try:
            run = archive.at(path)
            signatures.keys_of(path)
        except DamagedEvidence as damage:
            done.skipped[root.relative(path)] = str(damage)
        else:
            due.append((run.header.run, path, place))
    for start in range(0, len(due), _AT_ONCE):
        batch = due[start : start + _AT_ONCE]
        made = key.sign(content_of(path) for _, path, _ in batch)
        with writing(root, "Fix that, and sign again."), root.lock():
            for (run_id, _, place), signature in zip(batch, made, strict=True):
                if not place.exists():
                    write_atomically(place, [signature])
                    done.signed.append(run_id)
    return done


def _place(run_file: Path, key: SigningKey, present: list[Path]) -> Path:
    """The first has the name that ssh-keygen would give it. A later one is named after its key."""
    mark = f".{hashlib.sha256(key.fingerprint.encode()).hexdigest()[:8]}" if present else ""
    return run_file.with_name(f"{uncompressed_name(run_file)}{mark}.sig")
