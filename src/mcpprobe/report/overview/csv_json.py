"""Every cell of the report, as CSV or JSON."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterable, Iterator

from mcpprobe.evidence.history.series import Standing
from mcpprobe.evidence.models import FORMAT, Record
from mcpprobe.evidence.store.runs import Run
from mcpprobe.report.overview.survey import ReportSource
from mcpprobe.report.text import printable

_OF_TARGET = ("target", "kind", "transport", "auth", "server", "server_version")
_OF_RECORD = (
    "revision",
    "scope",
    "probe",
    "probe_version",
    "level",
    "status",
    "violation",
    "observed_at",
    "expected",
    "observed",
    "reason",
    "spec_url",
)


def as_csv(source: ReportSource) -> Iterator[str]:
    yield _csv_lines([(*_OF_TARGET, *_OF_RECORD, "record")])
    for _, standing in source:
        target, server = standing.target, standing.server
        start = (target.name, target.kind, target.transport, target.auth)
        named = (server.name, server.version) if server else (None, None)
        yield _csv_lines(
            (*start, *named, *(getattr(record, name) for name in _OF_RECORD), record.id)
            for record in _in_order(standing)
        )


def as_json(source: ReportSource) -> Iterator[str]:
    """One document, with a line for each target. The heading needs them all, and so comes last."""
    yield f'{{"format": {FORMAT}, "targets": ['
    for number, (_, standing) in enumerate(source):
        entry = {
            "target": standing.target.model_dump(),
            "server": standing.server and standing.server.model_dump(),
            "runs": list(map(_run_json, standing.runs)),
            "records": [record.model_dump() for record in _in_order(standing)],
        }
        yield f"{',' * bool(number)}\n{json.dumps(entry)}"
    yield f"\n], {json.dumps(source.survey.as_json())[1:]}\n"


def _run_json(run: Run) -> dict[str, object]:
    origin = run.header.model_dump(include={"label", "git", "ci_run"})
    return {"run": run.header.run, "seal": run.seal_hash, **origin}


def _in_order(standing: Standing) -> list[Record]:
    return sorted(
        standing.records, key=lambda record: (record.revision, record.scope, record.probe)
    )


def _csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """Every field is quoted, so that a spreadsheet which splits at semicolons splits none."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(value: object) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    text = "" if value is None else printable(str(value))
    first = unicodedata.normalize("NFKC", text.lstrip(' "')[:1])
    return f"'{text}" if first.startswith(("=", "+", "-", "@")) else text
