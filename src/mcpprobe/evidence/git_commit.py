"""The evidence as a git commit has it."""

import hashlib
import lzma
import subprocess
from collections.abc import Iterator
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import RUNS_PATH, Root
from mcpprobe.evidence.store.chain import (
    BadCompression,
    compacted_path,
    content_of,
    is_compacted,
    uncompressed_name,
)


class Commit:
    """`flag` is the option that named it."""

    def __init__(self, root: Root, ref: str, flag: str) -> None:
        self._root, self._flag = root, flag
        self._git("rev-parse", "--git-dir")
        try:
            commit = self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except UsageError:
            raise UsageError(
                f"{flag}: {ref!r} is no commit of the repository at {root.path}. "
                "In a shallow clone, fetch it first."
            ) from None
        listing = self._git("ls-tree", "-r", "-z", commit.strip().decode(), "--", RUNS_PATH)
        self._blobs: dict[str, str] = {}
        for item in filter(None, listing.split(b"\0")):
            details, _, name = item.decode(errors="surrogateescape").partition("\t")
            if name.endswith((".jsonl", ".jsonl.xz", ".sig")):
                self._blobs[name] = details.split()[2]

    @property
    def run_ids(self) -> set[str | None]:
        return {self._root.run_id(self._root.path / name) for name in self._blobs}

    def differences(self) -> Iterator[tuple[str, str]]:
        """Each run or signature that is now `changed` or `deleted`. Compacting a run is neither."""
        for name, blob in self._blobs.items():
            path = self._root.path / name
            forms = (path.with_name(uncompressed_name(path)), compacted_path(path))
            present = next((form for form in forms if form.is_file()), None)
            if present is None:
                yield name, "deleted"
            elif not self._is_same(present, blob, is_compacted(path)):
                yield name, "changed"

    def _is_same(self, path: Path, blob: str, was_compacted: bool) -> bool:
        try:
            if _is_named(path.read_bytes() if was_compacted else content_of(path), blob):
                return True
            before = self._git("cat-file", "blob", blob)
            before = lzma.decompress(before) if was_compacted else before
            return content_of(path) == before.replace(b"\r\n", b"\n")
        except (BadCompression, lzma.LZMAError):
            return False

    def _git(self, *arguments: str) -> bytes:
        folder = self._root.path
        try:
            done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True)
        except OSError as error:
            raise UsageError(f"{self._flag} needs git: {error.strerror}.") from error
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise UsageError(f"{self._flag} needs a git repository at {folder}. git: {said}")
        return done.stdout


def _is_named(content: bytes, blob: str) -> bool:
    """Working out git's name for the content spares asking git for every file."""
    algorithm = "sha1" if len(blob) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest() == blob
