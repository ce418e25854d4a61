"""`mcpprobe exam suggest`."""

from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.banks import EncodingOption, FieldOption, KeysFromOption, open_banks, read_options
from mcpprobe.cli.cite import tell_of_damage
from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RootOption,
    print_json,
    print_lines,
)
from mcpprobe.cli.exam.check import TaughtOption
from mcpprobe.evidence.root import Root
from mcpprobe.exam.check.verdicts import taught_by
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.exam.suggest.advice import advise
from mcpprobe.report.exam_suggest import suggestions_json, suggestions_text


def suggest(
    bank: Annotated[Path, typer.Argument(metavar="BANK")],
    revision: TaughtOption = None,
    format: FormatOption = Format.TEXT,
    encoding: EncodingOption = None,
    field: FieldOption = None,
    keys_from: KeysFromOption = None,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Suggest up to three probes for each question, with their current evidence.

    A question that nothing on the wire bears on gets none. Nothing is written.
    """

    sources = Sources(Root.find(root))
    (opened,) = open_banks([bank], read_options(encoding, field, keys_from), allow_empty=False)
    advice = advise(opened, sources, taught_by(opened, revision))
    if format is Format.JSON:
        print_json(suggestions_json(bank, advice))
    else:
        print_lines(suggestions_text(bank, advice, root))
    tell_of_damage(sources)
