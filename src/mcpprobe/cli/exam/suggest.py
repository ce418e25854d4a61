"""`mcpprobe exam suggest`."""

from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.cite import tell_of_damage
from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RootOption,
    print_json,
    print_lines,
)
from mcpprobe.evidence.root import Root
from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.citations import Sources
from mcpprobe.exam.suggest.advice import advise
from mcpprobe.report.suggestions import suggestions_json, suggestions_text


def suggest(
    bank: Annotated[Path, typer.Argument(metavar="BANK")],
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Suggest up to three probes for each question, with their current evidence.

    A question that nothing on the wire bears on gets none. Nothing is written.
    """

    sources = Sources(Root.find(root))
    advice = advise(read_bank(bank), sources)
    if format is Format.JSON:
        print_json(suggestions_json(bank, advice))
    else:
        print_lines(suggestions_text(bank, advice, root))
    tell_of_damage(sources)
