"""A bank's bytes: decoding them, and writing them back."""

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
from mcpprobe.files import write_atomically

BANK_BYTES = 20 * 2**20
TOO_LARGE = "the limit of 20 MiB a question bank"

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # begins with UTF-16's
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet, a document or an archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet or a document",
    b"%PDF-": "a PDF",
    b"\x1f\x8b": "compressed",
}
_SAVE_AS_TEXT = "Save it as CSV, JSON, YAML or Markdown, in UTF-8."


def load(path: Path) -> tuple[str, Stored]:
    data = _read(path)
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise UsageError(f"{path} is {kind}, not text. {_SAVE_AS_TEXT}")
    bom, encoding = next((pair for pair in _BOMS if data.startswith(pair[0])), (b"", ""))
    body = data[len(bom) :]
    encoding = encoding or _guess_encoding(body)
    try:
        text = body.decode(encoding)
    except UnicodeDecodeError as error:
        line = body[: error.start].decode(encoding).count("\n") + 1
        raise UsageError(
            f"{path}, line {line}: the bytes there are not valid {encoding}. {_SAVE_AS_TEXT}"
        ) from None
    if "\0" in text:
        raise UsageError(f"{path} is not text: it holds NUL bytes. {_SAVE_AS_TEXT}")
    return text, Stored(encoding, bom, _digest(data))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(BANK_BYTES + 1)
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder. Name the bank's file.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > BANK_BYTES:
        raise UsageError(f"{path} is over {TOO_LARGE}. Split it into several files.")
    return data


def _guess_encoding(data: bytes) -> str:
    head = data[:400]
    for encoding, zeros in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if zeros.count(0) > len(zeros) / 2:
            return encoding
    lenient = data.decode("utf-8", "ignore")
    intact = len(lenient.encode()) == len(data)
    # UTF-8 with a stray byte would turn to mojibake as Windows-1252, so it stays an error.
    return "utf-8" if intact or not lenient.isascii() else "windows-1252"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def encoded(bank: Bank) -> bytes:
    try:
        data = bank.stored.bom + bank.text.encode(bank.stored.encoding)
    except UnicodeEncodeError as error:
        raise UsageError(
            f"{bank.path} is in {bank.stored.encoding}, which has no "
            f"{error.object[error.start]!r}. Save it as UTF-8 and try again."
        ) from None
    if len(data) > BANK_BYTES:
        raise UsageError(f"{bank.path} would grow over {TOO_LARGE}. Split it into several files.")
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
        with _lock(path):
            present = _read(path)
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


def _lock(path: Path) -> FileLock:
    """Lies in the temporary folder, so that nothing is left beside the bank."""
    name = _digest(os.fsencode(path) + os.fsencode(Path.home()))[:24]
    return FileLock(Path(tempfile.gettempdir()) / f"mcpprobe-bank-{name}.lock")


def diff(before: Bank, after: Bank) -> str:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", bank.text) for bank in (before, after))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(old, new, str(before.path), str(after.path))
    )
