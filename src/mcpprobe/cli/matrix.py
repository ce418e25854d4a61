"""`mcpprobe matrix`."""

from enum import StrEnum
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RootOption,
    print_json,
    print_lines,
)
from mcpprobe.evidence.history.changes import newest_rows
from mcpprobe.evidence.root import MATRIX_PATH, Root
from mcpprobe.evidence.store.matrix import document, rebuild
from mcpprobe.evidence.store.writer import recover_pending
from mcpprobe.report.records import matrix_report
from mcpprobe.report.text import count


class MatrixAction(StrEnum):
    SHOW = "show"
    REBUILD = "rebuild"


def matrix(
    action: Annotated[MatrixAction, typer.Argument(metavar="[show | rebuild]")] = MatrixAction.SHOW,
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """`show` has the newest row for each target and revision. `rebuild` also settles a git
    conflict."""

    evidence = Root.find(root).require_evidence()
    if action is MatrixAction.REBUILD:
        evidence.prepare()
        with evidence.lock():
            recover_pending(evidence)
            total = rebuild(evidence)
        if format is Format.JSON:
            print_json({"path": MATRIX_PATH, "rows": total})
        else:
            print_lines([f"Rebuilt {MATRIX_PATH} with {count(total, 'row')}"])
    elif format is Format.JSON:
        print_json(document(newest_rows(evidence)).model_dump())
    else:
        print_lines(list(matrix_report(newest_rows(evidence))) or ["The matrix has no rows."])
