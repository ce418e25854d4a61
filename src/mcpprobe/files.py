"""Reading a file that a user wrote, and writing a file whole or not at all."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mcpprobe import system
from mcpprobe.errors import UsageError

# Encodings that a few accented letters cannot tell from Windows-1252 are left to --encoding.
_ENCODINGS = (
    *(
        "ascii",
        "utf-8",
        "utf-8-sig",
        "utf-16",
        "utf-16-le",
        "utf-16-be",
        "utf-32",
        "utf-32-le",
        "utf-32-be",
    ),
    *("cp1252", "cp1251", "cp932", "gb18030", "cp949"),
)


class TextFile(NamedTuple):
    text: str  # with its line ends as they are
    encoding: str
    data: bytes


def read_file(path: Path, encoding: str | None = None, most_mib: int = 256) -> TextFile:
    import chardet  # it takes a tenth of a second to load

    try:
        with path.open("rb") as file:
            data = file.read(most_mib * 2**20 + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > most_mib * 2**20:
        raise UsageError(
            f"{path} is over the limit of {most_mib} MiB. Split it into several files."
        )
    encoding = (
        encoding
        or chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    )
    if encoding is None:
        raise UsageError(f"{path} is not text. Save it as text, or name its --encoding.")
    try:
        return TextFile(data.decode(encoding), encoding, data)
    except LookupError:
        raise UsageError(
            f"--encoding takes a name such as utf-8 or cp1252, not {encoding!r}."
        ) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UsageError(
            f"{path}, line {line}: that is not {encoding}. Save it as UTF-8, or give --encoding."
        ) from None


def read_text(path: Path, encoding: str | None = None) -> str:
    return re.sub(r"\r\n?", "\n", read_file(path, encoding).text.removeprefix("\ufeff"))


def write_atomically(path: Path, chunks: Iterable[bytes], mode: int = 0o666) -> None:
    """An existing file keeps its mode and owner. The caller sees that it has no other writer."""
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            status = path.stat()
            system.copy_owner(status, draft)
            draft.chmod(stat.S_IMODE(status.st_mode) & (mode | 0o111))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Makes a rename in it outlast a power cut, where the system has a way to ask for that."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def draft_of(path: Path) -> Path:
    """Where the new content lies until it is whole. A crash may leave it behind."""
    return path.with_name(f".{path.name[:200]}.new")
