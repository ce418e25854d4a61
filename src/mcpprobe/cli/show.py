"""`mcpprobe show`."""

from typing import Annotated

import typer

from mcpprobe.cli.cite import unwrapped
from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RootOption,
    complete_probe,
    complete_revision,
    print_json,
    print_lines,
)
from mcpprobe.cli.timeline import timeline_of
from mcpprobe.errors import UsageError
from mcpprobe.evidence.history.changes import newest_record
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import find_record
from mcpprobe.exam.bundled_runs import not_copied
from mcpprobe.report.records import record_report
from mcpprobe.spec.revisions import check_revision


def show(
    what: Annotated[str, typer.Argument(metavar="RECORD-ID | TARGET")],
    probe: Annotated[
        str | None, typer.Argument(metavar="[PROBE]", autocompletion=complete_probe)
    ] = None,
    revision: Annotated[
        str | None,
        typer.Option(
            metavar="R",
            help="With TARGET PROBE: only this revision.",
            autocompletion=complete_revision,
        ),
    ] = None,
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Give its id, or a target and a probe for their newest record."""

    if revision is not None:
        check_revision(revision)
    evidence, record_id = Root.find(root), unwrapped(what)
    if not probe and (advice := not_copied(evidence, record_id)):
        raise UsageError(advice)
    evidence.require_evidence()
    if probe:
        run, record = newest_record(timeline_of(evidence).find(what), probe, revision)
    else:
        run, record = find_record(evidence, record_id)
    exchanges = run.exchanges(record.exchanges)
    if format is Format.TEXT:
        print_lines(record_report(run, record, exchanges))
        return
    print_json(
        {
            "format": run.header.format,
            "run": run.header.run,
            "path": evidence.relative(run.path),
            "target": run.header.target.model_dump(),
            "record": record.model_dump(),
            "exchanges": [
                {"index": index, **exchange.model_dump(exclude_defaults=True)}
                for index, exchange in exchanges.items()
            ],
        }
    )
