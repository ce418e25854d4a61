"""The file given to `run --targets`, whose kind is told from its suffix and its content."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from mcpprobe.errors import UsageError
from mcpprobe.evidence.redaction.secrets import url_parts
from mcpprobe.files import read_text
from mcpprobe.targets import host_configs, registry
from mcpprobe.targets.config import parsed_toml, read_config
from mcpprobe.targets.entries import Skipped, TargetEntry, TargetList
from mcpprobe.targets.variables import REFERENCE

_LENIENT_CHARACTERS = 2 * 2**20  # the reader that allows comments is slow
_KINDS = "a list of URLs, mcpprobe.toml, a host's configuration, or a registry listing"
_TOML_TABLE = re.compile(r"^\s*\[+\s*(targets|defaults|mcp_servers)\b", re.MULTILINE)
_URL_COLUMNS = ("url", "urls", "endpoint", "endpoints", "address", "target", "targets")
_ADDRESS = re.compile(r"\s*([\w+.-]+://|fixture:|\$\{|(localhost|[\w-]+(\.[\w-]+)+)(:\d|/))")
_VISIBLE = re.compile(r"\S")


def read_listing(
    path: Path, allow_loopback: bool = False, encoding: str | None = None
) -> TargetList:
    text = re.sub(r"(?m)^```\w*$", "", read_text(path, encoding))  # as copied from a README
    suffix = path.suffix.lower()
    if suffix == ".toml" or (not suffix.startswith(".json") and _TOML_TABLE.search(text)):
        document = parsed_toml(path, text)
        if "mcp_servers" in document and "targets" not in document:
            return TargetList(host_configs.codex_entries(document, path))
        return TargetList(list(read_config(path, text).entries.values()))
    if not re.match(r"\s*([\[{]|/[/*])", text):
        return TargetList(_lines(text, path))
    documents = _documents(text, path)
    if len(documents) == 1 and isinstance(documents[0], list):
        documents = documents[0]
    if all(isinstance(document, str) for document in documents):
        return TargetList(_urls(documents, "item"))
    if len(documents) == 1 and (servers := host_configs.entries(documents[0], path)) is not None:
        if registry.is_from_registry(documents[0]):
            raise UsageError(
                f"{path} is ambiguous: it is a registry entry, and it also lists servers as a "
                "client's configuration does. A registry entry never runs a command. If you mean "
                "to run those servers, copy their member into a file of its own."
            )
        return TargetList(servers)
    if (listing := registry.listing(documents, allow_loopback)) is not None:
        return listing
    raise UsageError(f"{path} is JSON, but not a kind that names targets. It can be {_KINDS}.")


def variables_sent(entries: Iterable[TargetEntry]) -> Iterator[str]:
    """Notices of the variables that a list sends, since someone else may have written it."""
    told = set()
    for entry in (e for e in entries if isinstance(e.what, str) and e.file is None):
        if entry.settings.get("literal"):
            continue
        url = str(entry.what)
        host = url_parts(REFERENCE.sub(lambda m: os.environ.get(m[1], ""), url))["host"]
        for name in REFERENCE.findall(" ".join([url, *entry.settings.get("headers", ())])):
            if (name, host) not in told:
                told.add((name, host))
                yield f"{entry.label}: the value of the variable {name} is sent to {host}."


def _urls(lines: list[str], unit: str, first: int = 1) -> list[TargetEntry | Skipped]:
    numbered = enumerate(map(_bare, lines), first)
    return [_entry(text, {}, f"{unit} {number}") for number, text in numbered if text]


def _bare(line: str) -> str:
    """A spreadsheet's quotes and empty cells, a bullet and a comment are no part of a URL."""
    text = re.sub(r"(^|\s)#.*", "", line).strip().strip(",;").strip()
    return re.sub(r"^[-*]\s+", "", text).strip("\"'<>")


def _entry(text: str, settings: dict[str, Any], label: str) -> TargetEntry | Skipped:
    """Other text is never quoted: it may be a secret, from a file that was named by mistake."""
    if _ADDRESS.match(text):
        return TargetEntry(text, settings, label)
    return Skipped(label, "it does not begin with http://, https:// or fixture:", faulty=True)


def _table(lines: list[str]) -> list[TargetEntry | Skipped] | None:
    """The rows below a header that has a column of URLs, or None. A title may stand above it."""
    for above, line in enumerate(takewhile(lambda line: "://" not in line, lines[:20]), 1):
        for delimiter in ",;\t":
            rows = csv.reader([line, *lines[above:]], delimiter=delimiter, skipinitialspace=True)
            header = [cell.strip(" :").lower() for cell in next(rows)]
            if column := next((name for name in _URL_COLUMNS if name in header), None):
                if len(header) == 1:
                    return _urls(lines[above:], "line", above + 1)
                numbered = ((f"line {above + rows.line_num - 1}", row) for row in rows)
                return list(_rows(numbered, header, column))
    return None


def _rows(
    rows: Iterable[tuple[str, list[str]]], header: list[str], column: str
) -> Iterator[TargetEntry | Skipped]:
    for label, row in rows:
        cells = dict(zip(header, map(str.strip, row), strict=False))
        url, name = cells.get(column, ""), cells.get("name")
        # Under a column that is headed #, a cell such as #1 is a number.
        if url.startswith("#") or (header[0] != "#" and cells.get(header[0], "").startswith("#")):
            continue
        if url:
            yield _entry(url, {"name": name} if name else {}, label)
        elif any(cells.values()):
            yield Skipped(label, "it has no URL", faulty=True)


def _lines(text: str, path: Path) -> list[TargetEntry | Skipped]:
    lines = text.split("\n")
    try:
        if (rows := _table(lines)) is not None:
            return rows
    except csv.Error as error:
        raise UsageError(f"{path} is not valid CSV: {error}.") from None
    for number, line in enumerate(lines, 1) if path.suffix.lower() in (".csv", ".tsv") else ():
        if re.match(r"[^?]*[,;\t]", _bare(line)):
            raise UsageError(
                f"{path}, line {number}: there are several columns. Head one with url."
            )
    return _urls(lines, "line")


def _documents(text: str, path: Path) -> list[Any]:
    """One JSON value, or several in a row, as saving a listing's pages leaves them."""
    decoder, documents, position = json.JSONDecoder(object_hook=registry.slimmed), [], 0
    try:
        while start := _VISIBLE.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            documents.append(document)
    except json.JSONDecodeError as error:
        return [_leniently(text, path, error)]
    except (ValueError, RecursionError):
        raise UsageError(f"{path} has JSON that is too large or too deeply nested.") from None
    return documents


def _leniently(text: str, path: Path, strict: json.JSONDecodeError) -> Any:
    """With comments and trailing commas, as editors allow."""
    line, column = strict.lineno, strict.colno
    if len(text) <= _LENIENT_CHARACTERS:
        import json5

        try:
            return json5.loads(text)
        except (ValueError, RecursionError) as error:
            if place := re.match(r"<string>:(\d+) .* column (\d+)", str(error), re.DOTALL):
                line, column = int(place[1]), int(place[2])
    raise UsageError(f"{path}, line {line}: the JSON is not valid at column {column}.")
