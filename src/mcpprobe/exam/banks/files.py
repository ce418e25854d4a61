"""Loading a bank's text, and writing it back in the encoding that it had."""

import codecs
import difflib
import hashlib
import os
import re
import stat
import tempfile
from pathlib import Path

from filelock import FileLock

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks.model import Bank, Stored
from mcpprobe.files import read_file, write_atomically

BANK_MIB = 20

_BOM = "\ufeff"
_NOT_TEXT = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "a spreadsheet"),
    **dict.fromkeys((".docx", ".doc", ".odt", ".pdf"), "a document"),
    **dict.fromkeys((".zip", ".gz", ".apkg", ".mbz"), "an archive"),
}


def load(path: Path, encoding: str | None) -> tuple[str, Stored]:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name the bank's file.")
    if kind := _NOT_TEXT.get(path.suffix.lower()):
        raise UsageError(f"{path} is {kind}, not text. Save it as CSV, JSON, YAML or Markdown.")
    text, encoding, data = read_file(path, encoding, BANK_MIB)
    if "\0" in text:
        raise UsageError(f"{path} holds NUL characters. Save it as text, or name its --encoding.")
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32") and text.encode(name) != data:  # Python writes them one way
        name, text = f"{name}-be", _BOM + text
    bom = _BOM if text.startswith(_BOM) else ""
    return text.removeprefix(bom), Stored("utf-8" if name == "ascii" else name, bom, _digest(data))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def encoded(bank: Bank) -> bytes:
    try:
        data = (bank.stored.bom + bank.text).encode(bank.stored.encoding)
    except UnicodeEncodeError as error:
        raise UsageError(
            f"{bank.path} is in {bank.stored.encoding}, which has no "
            f"{error.object[error.start]!r}. Save it as UTF-8 and try again."
        ) from None
    if len(data) > BANK_MIB * 2**20:
        raise UsageError(
            f"{bank.path} would grow over {BANK_MIB} MiB. Split it into several files."
        )
    return data


def save(bank: Bank) -> None:
    """Writes all of the bank or none, unless the file changed since it was read."""
    data, path = encoded(bank), bank.path.resolve()
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{bank.path} is not a regular file, so it cannot be edited in place.")
        if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
            raise UsageError(f"{bank.path} is read-only. Make it writable, or edit a copy.")
        with _lock():
            present = path.read_bytes()
            if present == data:
                return
            if _digest(present) != bank.stored.digest:
                raise UsageError(
                    f"{bank.path} changed since it was read, so nothing was written. "
                    "Run the command again."
                )
            write_atomically(path, [data])
    except OSError as error:
        raise UsageError(f"Cannot write {bank.path}: {error.strerror}. It is unchanged.") from None


def _lock() -> FileLock:
    """One for all of a user's banks, since deleting a lock file could let in two writers.

    It lies in the temporary folder, so that nothing is left beside the bank.
    """
    user = _digest(os.fsencode(Path.home()))[:24]
    return FileLock(Path(tempfile.gettempdir()) / f"mcpprobe-banks-{user}.lock")


def diff(before: Bank, after: Bank) -> str:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", bank.text) for bank in (before, after))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(old, new, str(before.path), str(after.path))
    )


def check_destination(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give --output the name of a file.")
    if not path.parent.is_dir():
        raise UsageError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_file() and not overwrite:
        raise UsageError(f"{path} exists. Name another file, or replace it with --force.")


def write_new(path: Path, data: bytes, overwrite: bool) -> None:
    try:
        if overwrite and path.is_file():
            write_atomically(path.resolve(), [data])
        else:
            is_stream = path.exists() and not path.is_file()
            with path.open("wb" if is_stream else "xb") as file:
                file.write(data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
