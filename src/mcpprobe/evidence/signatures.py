"""Signing runs and checking their signatures, with OpenSSH's `ssh-keygen -Y`.

A signature lies beside its run file. It covers the uncompressed bytes, so it outlasts compaction.
"""

import base64
import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence.root import Root, names_in
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.evidence.store.chain import content_of, uncompressed_name
from mcpprobe.evidence.store.writer import writing
from mcpprobe.files import read_text, write_atomically

NAMESPACE = "mcpprobe"  # so that no signature made for git or for a file passes for one of these

_KEY = r"(?:ssh|ecdsa|sk)-\S+\s+AAAA\S+"
_SIGNER = re.compile(rf"(?!{_KEY})\S+\s+(.*\s)?{_KEY}.*")
_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
_SIGNERS_FORM = "Each line is a name and a public key, as in: ci@example.com ssh-ed25519 AAAA…"

_AT_ONCE = 100  # runs, of which ssh-keygen is given temporary copies


class NoOpenSsh(UsageError):
    def __init__(self) -> None:
        super().__init__("Signatures need ssh-keygen from OpenSSH 8.2 or later. Install it.")


class SigningKey:
    """A private key's file, or the public one of a key that ssh-agent holds."""

    def __init__(self, path: Path) -> None:
        self._path = path = path.expanduser().absolute()
        if not path.is_file():
            # What was typed is not shown: it may be the key itself.
            raise UsageError(
                "--key takes the file of an OpenSSH key, and there is no such file. "
                "`ssh-keygen -t ed25519 -f FILE` makes one."
            )
        done = _ssh_keygen("-l", "-E", "sha256", "-f", path)
        if not (found := _FINGERPRINT.search(done.stdout.decode(errors="replace"))):
            raise self._unusable(done)
        self.fingerprint = found[0]

    def sign(self, contents: Iterable[bytes]) -> list[bytes]:
        """In one process, so that a passphrase is asked for once."""
        with tempfile.TemporaryDirectory() as folder:
            paths: list[Path] = []
            for content in contents:
                paths.append(Path(folder, str(len(paths))))
                paths[-1].write_bytes(content)
            if not paths:
                return []
            # Without a terminal, the question for a passphrase fails and is not waited on.
            typed = None if sys.stdin and sys.stdin.isatty() else b""
            done = _ssh_keygen("-Y", "sign", "-n", NAMESPACE, "-f", self._path, *paths, given=typed)
            if done.returncode:
                raise self._unusable(done)
            return [_with_lf(path.with_suffix(".sig").read_bytes()) for path in paths]

    def _unusable(self, done: "subprocess.CompletedProcess[bytes]") -> UsageError:
        lines = done.stderr.decode(errors="replace").splitlines()
        said = " ".join(line.strip() for line in lines if not line.startswith("@"))
        advice = " Without a terminal, add the key to ssh-agent." * ("passphrase" in said)
        return UsageError(f"Cannot sign with {self._path}. ssh-keygen: {said}{advice}")


class AllowedSigners:
    def __init__(self, path: Path) -> None:
        lines = [line.strip() for line in read_text(path.expanduser()).split("\n")]
        entries = {n: line for n, line in enumerate(lines, 1) if line and line[0] != "#"}
        if not entries:
            raise UsageError(f"{path} names no signer. {_SIGNERS_FORM}")
        for number, line in entries.items():
            if not _SIGNER.fullmatch(line):
                raise UsageError(f"{path}, line {number}: that is no signer. {_SIGNERS_FORM}")
        self._text = "".join(f"{line}\n" for line in entries.values()).encode()

    def signer_of(self, content: bytes, signature: bytes) -> str | None:
        """The name under which a key that is allowed now made that signature of the content."""
        with _file_of(self._text) as signers, _file_of(_with_lf(signature)) as signed:
            files = ("-f", signers, "-s", signed)
            names = _ssh_keygen("-Y", "find-principals", *files).stdout.decode(errors="replace")
            for name in names.splitlines():
                check = ("-Y", "verify", "-n", NAMESPACE, "-I", name, *files)
                if _ssh_keygen(*check, given=content).returncode == 0:
                    return name
        return None


def signing_key(content: bytes, signature: bytes) -> str | None:
    """The fingerprint of whichever key made it. None when it is no signature of the content."""
    with _file_of(_with_lf(signature)) as signed:
        done = _ssh_keygen("-Y", "check-novalidate", "-n", NAMESPACE, "-s", signed, given=content)
    found = _FINGERPRINT.search(done.stdout.decode(errors="replace"))
    return found[0] if found and done.returncode == 0 else None


def claimed_key(signature: bytes) -> str | None:
    """The fingerprint of the key that it names, unchecked. It needs neither process nor content."""
    try:
        blob = base64.b64decode(b"".join(signature.splitlines()[1:-1]))
    except ValueError:
        return None
    key = blob[14 : 14 + int.from_bytes(blob[10:14])]  # after "SSHSIG", a version and a length
    return "SHA256:" + base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")


def _with_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n")


@contextmanager
def _file_of(content: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        path.write_bytes(content)
        yield path


def _ssh_keygen(
    *arguments: str | Path, given: bytes | None = b""
) -> "subprocess.CompletedProcess[bytes]":
    try:
        done = subprocess.run(["ssh-keygen", *arguments], input=given, capture_output=True)
    except OSError as error:
        raise NoOpenSsh from error
    if re.search(rb"(unknown|illegal) option -- Y|Unsupported operation for -Y", done.stderr):
        raise NoOpenSsh
    return done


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
