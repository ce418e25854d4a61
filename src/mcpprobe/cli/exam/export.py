"""`mcpprobe exam export`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.banks import EncodingOption, FieldOption, KeysFromOption, open_banks, read_options
from mcpprobe.cli.common import DebugOption
from mcpprobe.errors import UsageError
from mcpprobe.exam.banks.files import check_destination, write_new
from mcpprobe.exam.export import SUFFIXES, exported
from mcpprobe.report.text import count, reader_may_leave, write


class ExportFormat(StrEnum):
    GIFT = "gift"
    MOODLE = "moodle"
    QTI = "qti"
    ANKI = "anki"
    CSV = "csv"


def export(
    path: Annotated[Path, typer.Argument(metavar="BANK")],
    format: Annotated[
        ExportFormat | None, typer.Option(help="By default as the name of --output suggests.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the export here, not to stdout.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    encoding: EncodingOption = None,
    field: FieldOption = None,
    keys_from: KeysFromOption = None,
    debug: DebugOption = False,
) -> None:
    """Write a bank for Moodle, Canvas, Anki or a spreadsheet, with its keys and rationales."""

    suffix = output.suffix.lower() if output else ""
    suited = [name for name, suffixes in SUFFIXES.items() if suffix in suffixes]
    if format is None and len(suited) != 1:
        raise UsageError(f"Give --format, as one of {', '.join(SUFFIXES)}.")
    chosen = format or suited[0]
    if suited and chosen not in suited and suffix != ".txt":
        raise UsageError(
            f"--format {chosen} does not write a {suffix} file. "
            f"End the name in {' or '.join(SUFFIXES[chosen])}."
        )
    if output:
        if output.exists() and path.exists() and output.samefile(path):
            raise UsageError(f"{output} is the bank itself. Name another file.")
        check_destination(output, force)
    elif chosen == ExportFormat.QTI:
        raise UsageError("A QTI package is a zip file. Give --output FILE.zip.")
    (bank,) = open_banks([path], read_options(encoding, field, keys_from), allow_empty=False)
    try:
        data = exported(bank, chosen, suffix)
    except UnicodeEncodeError:
        raise UsageError(f"{path} holds half of a surrogate pair, which is no character.") from None
    if output:
        write_new(output, data, force)
    else:
        with reader_may_leave(sys.stdout):
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
    left = f", and left out {count(len(bank.unread), 'item')}" if bank.unread else ""
    where = f" to {output}" if output else ""
    write([f"Exported {count(len(bank.questions), 'question')}{where}{left}."], sys.stderr)
