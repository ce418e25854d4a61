"""The options with which every exam command reads a bank.

A command takes `encoding`, `field` and `keys_from`, and gives them to `read_options`.
"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from mcpprobe.cli.common import EncodingOption, repeatable
from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import Bank, ReadOptions, read_bank
from mcpprobe.exam.banks.model import PARTS
from mcpprobe.report.text import count, write

__all__ = [
    "EncodingOption",
    "FieldOption",
    "KeysFromOption",
    "open_banks",
    "read_options",
    "tell_of_unread",
    "unread_json",
]

FieldOption = Annotated[
    list[str] | None,
    repeatable(
        "--field",
        "PART=NAME",
        f"The field or column that holds a question's {', '.join(PARTS[:-1])} or {PARTS[-1]}.",
    ),
]
KeysFromOption = Annotated[
    int | None,
    typer.Option(
        "--keys-from",
        metavar="0|1",
        min=0,
        max=1,
        help="The number of the first option, where keys are numbers.",
    ),
]


def read_options(
    encoding: str | None, field: list[str] | None, keys_from: int | None
) -> ReadOptions:
    fields: dict[str, tuple[str, ...]] = {}
    for given in field or ():
        part, _, name = (word.strip() for word in given.partition("="))
        if part not in PARTS or not name:
            raise UsageError(
                f"--field takes PART=NAME, such as stem=body.text, not {given!r}. "
                f"The parts are {', '.join(PARTS)}."
            )
        fields[part] = (*fields.get(part, ()), name)
    return ReadOptions(encoding, fields, keys_from)


def open_banks(paths: list[Path], options: ReadOptions, allow_empty: bool = True) -> list[Bank]:
    """Each file once, however it was named. Items that cannot be read are told of on stderr."""
    distinct = {path.resolve(): path for path in paths}.values()
    banks = [read_bank(path, allow_empty, options) for path in distinct]
    for bank in banks:
        tell_of_unread(bank)
    return banks


def tell_of_unread(bank: Bank) -> None:
    if bank.unread:
        summary = f"mcpprobe: {count(len(bank.unread), 'item')} of {bank.path} could not be read:"
        causes = (f"  line {item.line}: {item.cause}" for item in bank.unread)
        write([summary, *causes], sys.stderr)
    if bank.unread_fields:
        note = (
            f"mcpprobe: the text under {', '.join(map(repr, bank.unread_fields))} in {bank.path} was "
            "not read. If it belongs to the stem or the rationale, list that part's fields with --field."
        )
        write([note], sys.stderr)


def unread_json(banks: list[Bank]) -> list[dict[str, Any]]:
    return [
        {"bank": str(bank.path), "id": item.id or None, "line": item.line, "cause": item.cause}
        for bank in banks
        for item in bank.unread
    ]
