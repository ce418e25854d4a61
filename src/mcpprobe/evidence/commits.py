"""Compares the run files with those of a git commit."""

import hashlib
import subprocess
from collections.abc import Iterator

from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import RUNS_PATH, Root


def differences(root: Root, ref: str) -> Iterator[tuple[str, str]]:
    """Each run file of the commit that is now `changed` or `deleted`, by its path in the root."""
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
            yield name, "deleted"
            continue
        content = path.read_bytes().replace(b"\r\n", b"\n")
        if _blob_id(content, len(blob)) == blob:
            continue
        if content != _git(root, "cat-file", "blob", blob).replace(b"\r\n", b"\n"):
            yield name, "changed"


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
