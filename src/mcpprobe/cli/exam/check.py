"""`mcpprobe exam check`."""

from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.banks import (
    EncodingOption,
    FieldOption,
    KeysFromOption,
    open_banks,
    read_options,
    unread_json,
)
from mcpprobe.cli.cite import ProseFormat, ProseFormatOption, print_text, tell_of_damage
from mcpprobe.cli.common import DebugOption, RootOption, print_json, print_lines
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.exam.check import check_banks
from mcpprobe.exam.check.spec_links import SpecCheckout
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.report.exam_check import check_json, check_markdown, check_text

TaughtOption = Annotated[
    str | None,
    typer.Option(
        "--revision",
        metavar="REVISION",
        help="The revision that the bank teaches. By default, the one in its metadata.",
    ),
]


def check(
    paths: Annotated[list[Path], typer.Argument(metavar="BANK...")],
    revision: TaughtOption = None,
    spec: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A checkout of the specification, to check quotations."),
    ] = None,
    max_age: Annotated[
        int, typer.Option(metavar="DAYS", help="A record older than this is STALE.")
    ] = 180,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on STALE too.")] = False,
    format: ProseFormatOption = ProseFormat.TEXT,
    encoding: EncodingOption = None,
    field: FieldOption = None,
    keys_from: KeysFromOption = None,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Give each question a verdict against a revision, and the evidence that it cites.

    Exits with 1 when a question or a study note is BROKEN or CONTRADICTED.
    """

    if max_age < 0:
        raise UsageError(f"--max-age takes a number of days from 0, not {max_age}.")
    banks = open_banks(paths, read_options(encoding, field, keys_from))
    for bank in banks:
        if not (bank.questions or "[mcpprobe:" in bank.text or "[RC" in bank.text):
            raise UsageError(
                f"{bank.path} holds no questions that mcpprobe can read, and no citation or [RC] "
                "line, so there is nothing to check."
            )
    sources = Sources(Root.find(root))
    checked = check_banks(
        banks, sources, max_age, None, revision, SpecCheckout(spec) if spec else None
    )
    if format is ProseFormat.JSON:
        print_json(check_json(checked, strict) | {"unread": unread_json(banks)})
    elif format is ProseFormat.MARKDOWN:
        print_text(check_markdown(checked))
    else:
        print_lines(check_text(checked))
    tell_of_damage(sources)
    raise typer.Exit(Exit.FAILED if checked.fails(strict) else Exit.OK)
