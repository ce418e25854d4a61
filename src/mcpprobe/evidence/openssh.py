"""Making and checking signatures with OpenSSH's `ssh-keygen -Y`."""

import base64
import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.files import read_text

NAMESPACE = "mcpprobe"  # so that no signature made for git or for a file passes for one of these

_KEY = r"(?:ssh|ecdsa|sk)-\S+\s+AAAA\S+"
_SIGNER = re.compile(rf"(?!{_KEY})\S+\s+(.*\s)?{_KEY}.*")
_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
_SIGNERS_FORM = "Each line is a name and a public key, as in: ci@example.com ssh-ed25519 AAAA…"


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
