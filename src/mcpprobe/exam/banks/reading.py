"""Choosing a bank's reader, by the file's suffix first and then by its content."""

import re
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks.files import load
from mcpprobe.exam.banks.json_yaml import tree_entries
from mcpprobe.exam.banks.keys import RawQuestion, questions_of
from mcpprobe.exam.banks.model import Bank, BankText, ReadOptions, Stored, Unreadable
from mcpprobe.exam.banks.moodle import gift_entries, xml_entries
from mcpprobe.exam.banks.prose.questions import is_aiken, prose_entries
from mcpprobe.exam.banks.syntax_tree import json_documents, script_literals, yaml_documents
from mcpprobe.exam.banks.tables import csv_entries, find_header
from mcpprobe.spec.revisions import TRACKED

_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".jsonc", ".json5"), "json"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".md", ".mdx", ".markdown", ".aiken"), "markdown"),
    **dict.fromkeys((".js", ".mjs", ".ts"), "javascript"),
    ".gift": "gift",
    ".xml": "moodle",
}
_TREES = {"json": json_documents, "yaml": yaml_documents, "javascript": script_literals}
_XML = re.compile(r"\s*+<(?:\?xml|quiz)\b")
_GIFT = re.compile(r"(?:^|\r)::[^\r\n]*::|\{\s*+[=~][^{}~]*+~[^{}]*+\}", re.M)
_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+(?:[{"]|\[(?!\w+\]\])|\]\s*\Z))')
_YAML_FIELD = re.compile(
    r"""(?:^|\r)[ \t-]*+["']?(?:questions|options|choices|answers)["']?:"""
    r"[ \t]*+(?:[\[{&*#\r\n]|\Z)"
    r"|(?:^|\r)[ \t]*+- +\{?(?:id|stem|question|prompt): ",
    re.I | re.M,
)
_YAML_START = re.compile(r"""(?:\s++|#[^\r\n]*+)*+(?:---|%YAML|-\s|[\[{]|["']?[\w -]+["']?:\s)""")

_DATE = r"\d{4}-\d\d-\d\d(?!\d)"
_OF_MCP = r"(?:mcp|protocol|spec(?:ification)?)"
# `"protocolVersion": "…"`, `mcp_revision: …`, `**Spec version:** …`, `// revision: …`
_FIELD = re.compile(
    rf"""(?:^|[{{,])[\s>#/*_"'<!-]*+(?:(?:target|exam)[ _-]?)?(?:({_OF_MCP}[ _-]?){{0,2}})"""
    rf"""(revision|version|baseline|)[*_"'`]*+[ \t]*+[:=][\s*_"'`\[]*+(?:MCP )?({_DATE})""",
    re.I | re.M,
)
_TITLE = re.compile(r"""^(?:# |[ \t{]*+["']?title["']?:)([^\r\n]*)""", re.M)


def read_bank(
    path: Path | str, allow_empty: bool = False, options: ReadOptions | None = None
) -> Bank:
    """With `allow_empty`, text that holds no questions is accepted, as study notes are."""
    path, options = Path(path), options or ReadOptions()
    bank = parse(path, *load(path, options.encoding), options)
    if not bank.questions and not (allow_empty and bank.format == "markdown" and bank.text.strip()):
        raise UsageError(
            f"{path} holds no questions that mcpprobe can read. It reads multiple-choice questions "
            "from JSON, YAML and CSV (`question`, `options`, `answer`, or as --field names them), "
            "Moodle's GIFT and XML, and Markdown or text with options lettered `A.`, `B.`, ..."
        )
    return bank


def parse(path: Path, text: str, stored: Stored, options: ReadOptions) -> Bank:
    """Tries each likely format. If none finds a question, the first error is raised."""
    unfenced, complaint = _unfenced(text), None
    formats = _formats(path, unfenced)
    for format in formats:
        source = BankText(path, unfenced, options)
        try:
            format, entries = _entries(source, format)
            questions = questions_of(source, entries)
        except UsageError as error:
            # Notes in Markdown may quote YAML or GIFT, and are not to be refused for that.
            if format == formats[0] or formats[0] != "markdown" or "```" not in text:
                complaint = complaint or error
            continue
        unread = tuple(sorted(source.unread, key=lambda item: item.line))
        if questions:
            revision, fields = stated_revision(source, entries), tuple(source.unread_fields)
            return Bank(path, format, text, questions, stored, revision, unread, fields, options)
        if unread and (format == formats[0] or formats[0] != "markdown"):
            complaint = complaint or Unreadable(path, unread[0].line, unread[0].cause)
    if complaint:
        raise complaint
    revision = stated_revision(BankText(path, unfenced), [])
    named = _BY_SUFFIX.get(path.suffix.lower(), "json" if formats[0] == "json" else "markdown")
    return Bank(path, named, text, (), stored, revision, options=options)


def _unfenced(text: str) -> str:
    """Blanks a code fence around the whole file, as pasted from a chat, so offsets still hold."""
    opening = re.match(r"\s*```[\w-]*", text)
    closing = len(text.rstrip()) - len("```")
    if not opening or text.find("```", opening.end()) != closing:
        return text
    blank = re.sub(r"\S", " ", opening[0])
    return f"{blank}{text[opening.end() : closing]}   {text[closing + 3 :]}"


def _formats(path: Path, text: str) -> list[str]:
    """The one that the suffix names, and then those that the content looks like."""
    looks = {
        "json": _JSON.match(text),
        "moodle": _XML.match(text),
        "yaml": not _JSON.match(text) and _YAML_START.match(text) and _YAML_FIELD.search(text),
        "gift": "```" not in text and _GIFT.search(text),
        "csv": True,
        "markdown": True,
    }
    named = _BY_SUFFIX.get(path.suffix.lower())
    return [
        format
        for format in dict.fromkeys([named, *looks])
        if format and (format == named or looks[format])
    ]


def _entries(source: BankText, format: str) -> tuple[str, list[RawQuestion]]:
    if format in _TREES:
        return format, tree_entries(source, _TREES[format](source))
    if format in ("gift", "moodle"):
        return format, (gift_entries if format == "gift" else xml_entries)(source)
    if format == "markdown":
        entries = prose_entries(source)
        return "aiken" if is_aiken(source, entries) else format, entries
    if header := find_header(source):
        return "tsv" if header.delimiter == "\t" else format, csv_entries(source, header)
    return format, []


def stated_revision(source: BankText, entries: list[RawQuestion]) -> str | None:
    """The revision that the bank says it teaches, in a field or its title. None if several."""
    edges = [0, *(at for entry in entries for at in (entry.start, entry.end)), len(source.text)]
    outside = "\n".join(source.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
    outside = outside.replace("\r", "\n")
    found = {
        date
        for of_mcp, name, date in _FIELD.findall(outside)
        if of_mcp or (name and date in TRACKED)  # a bare `version` may date the bank itself
    }
    if not found and (title := _TITLE.search(outside)):
        found = set(re.findall(_DATE, title[1])) & set(TRACKED)
    return found.pop() if len(found) == 1 else None
