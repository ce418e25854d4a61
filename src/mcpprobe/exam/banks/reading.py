"""Telling a bank's format from its content, and reading it."""

import re
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks.files import load
from mcpprobe.exam.banks.keys import Entry, questions_of
from mcpprobe.exam.banks.metadata import stated_revision
from mcpprobe.exam.banks.model import Bank, ReadOptions, Stored
from mcpprobe.exam.banks.prose import prose_entries
from mcpprobe.exam.banks.source import Source
from mcpprobe.exam.banks.structured import tree_entries
from mcpprobe.exam.banks.tables import find_header, table_entries
from mcpprobe.exam.banks.trees import json_tree, yaml_documents

_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+(?:[\[{"]|\]\s*\Z))')
_YAML_FIELD = re.compile(
    r"""(?:^|\r)[ \t-]*+["']?(?:questions|options|choices|answers)["']?:"""
    r"[ \t]*+(?:[\[{&*#\r\n]|\Z)"
    r"|(?:^|\r)[ \t]*+- +\{?(?:id|stem|question|prompt): ",
    re.I | re.M,
)
_YAML_START = re.compile(r"""(?:\s++|#[^\r\n]*+)*+(?:---|%YAML|-\s|[\[{]|["']?[\w -]+["']?:\s)""")


def read_bank(
    path: Path | str, allow_empty: bool = False, options: ReadOptions | None = None
) -> Bank:
    """With `allow_empty`, text that holds no questions is accepted, as study notes are."""
    path, options = Path(path), options or ReadOptions()
    bank = parse(path, *load(path, options.encoding), options)
    if not bank.questions and not (allow_empty and bank.format == "markdown" and bank.text.strip()):
        raise UsageError(
            f"{path} holds no questions that mcpprobe can read. It reads multiple-choice questions "
            "from JSON or YAML (`question`, `options`, `answer`), CSV with such column names, "
            "and Markdown or text with options lettered `A.`, `B.` and so on."
        )
    return bank


def parse(path: Path, text: str, stored: Stored, options: ReadOptions) -> Bank:
    source = Source(path, _unfenced(text), options)
    format, entries = _entries(source)
    questions = questions_of(source, entries)
    revision = stated_revision(source, entries)
    return Bank(path, format, text, questions, stored, revision, tuple(source.unread), options)


def _unfenced(text: str) -> str:
    """Blanks a code fence around the whole file, as pasted from a chat, so offsets still hold."""
    opening = re.match(r"\s*```[\w-]*", text)
    closing = len(text.rstrip()) - len("```")
    if not opening or text.find("```", opening.end()) != closing:
        return text
    blank = re.sub(r"\S", " ", opening[0])
    return f"{blank}{text[opening.end() : closing]}   {text[closing + 3 :]}"


def _entries(source: Source) -> tuple[str, list[Entry]]:
    text, suffix = source.text, source.path.suffix.lower()
    named_yaml = suffix in (".yaml", ".yml")
    if _JSON.match(text) and not named_yaml:
        return "json", tree_entries(source, [json_tree(source)])
    not_yaml = None
    if named_yaml or (_YAML_START.match(text) and _YAML_FIELD.search(text)):
        try:
            if entries := tree_entries(source, yaml_documents(source)):
                return "yaml", entries
        except UsageError as error:
            not_yaml = error
    if header := find_header(source):
        return "tsv" if header.delimiter == "\t" else "csv", table_entries(source, header)
    # Markdown can open like YAML, so the complaint waits until it has proved to be neither.
    try:
        entries = prose_entries(source)
    except UsageError as error:
        raise (error if suffix == ".md" else not_yaml or error) from None
    if entries:
        return "markdown", entries
    if not_yaml and (suffix != ".md" or "```" not in text):
        raise not_yaml
    if suffix == ".json" and text.strip():
        json_tree(source)
    return {".json": "json", ".csv": "csv", ".tsv": "tsv"}.get(
        suffix, "yaml" if named_yaml else "markdown"
    ), []
