"""What the page shows when a cell is opened. Each target's share is unpacked only then."""

import base64
import gzip
import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from mcpprobe.evidence.history.series import Cell, Period, Series, Standing
from mcpprobe.evidence.models import ExchangeEntry, Record
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.exam.citations.sources import Citation, Sources
from mcpprobe.findings.derive import Assessment
from mcpprobe.findings.hosts import call_words, edit_words, shared_edits, tool_words
from mcpprobe.findings.model import RunFinding
from mcpprobe.report.findings_view import finding_details
from mcpprobe.report.records import exchange_lines, time_span
from mcpprobe.report.text import printable
from mcpprobe.spec.terms import Level, Scope, Status

_MOST_EXCHANGES = 3
_LONGEST_EXCHANGE = 5_000
_MOST_PERIODS = 20
_MAY_VIOLATE = (Status.NOT_SUPPORTED, Status.PARTIALLY_SUPPORTED)

_MODEL_WORDS = {"stand-in": "A scripted stand-in. No real model took part."}


class SharedSources(Sources):
    """Caches which targets a record is compared with, by probe, revision and status.

    In a large root, choosing them for every cell is too slow.
    """

    def __init__(self, root: Root) -> None:
        super().__init__(root)
        self._choices: dict[tuple[str, str, Status], list[Citation]] = {}

    def compared_with(self, cited: Citation) -> list[Citation]:
        key = cited.record.probe, cited.record.revision, cited.record.status
        if key not in self._choices:
            self._choices[key] = super().compared_with(cited)
        return self._choices[key]


class _CellHistory:
    """Earlier results with their violations, which the matrix leaves to the run files."""

    def __init__(self, archive: Archive, standing: Standing) -> None:
        self._archive = archive
        self._levels = {run.header.run: _levels(run.records) for run in standing.runs}

    def lines(self, cell: Cell, period: Period) -> Iterator[list[object]]:
        """The runs within a period are read only when its two ends differ."""
        ends: set[Level | None] = {None}
        if period.status in _MAY_VIOLATE:
            ends = {self._level(period.rows[end].run, cell) for end in (0, -1)}
        parts = [(ends.pop(), period.rows)]
        if ends:
            levels = groupby(period.rows, lambda row: self._level(row.run, cell))
            parts = [(level, list(rows)) for level, rows in levels]
        for level, rows in parts:
            times = [rows[0].observed_at, rows[-1].observed_at]
            yield [period.status, level, time_span(times), len(rows)]

    def _level(self, run_id: str, cell: Cell) -> Level | None:
        if run_id not in self._levels:
            self._levels[run_id] = _levels(self._archive.read(run_id).records)
        return self._levels[run_id].get(cell)


def _levels(records: list[Record]) -> dict[Cell, Level]:
    return {Cell(r.probe, r.revision): r.violation for r in records if r.violation}


def packed_details(
    series: Series, standing: Standing, assessment: Assessment, sources: Sources
) -> str:
    """JSON, compressed, as Base64."""
    texts: dict[str, str] = {}
    for run in standing.runs:
        shown = (record for of, record in standing.results.values() if of is run)
        wanted = {index for record in shown for index in record.exchanges[:_MOST_EXCHANGES]}
        for index, exchange in run.exchanges(sorted(wanted)).items():
            texts[f"{run.header.run} {index}"] = _exchange(exchange)
    cells, past = {}, _CellHistory(series.archive, standing)
    for cell, (run, record) in standing.results.items():
        periods = series.periods[cell]
        cells[" ".join(cell)] = {
            **_record(Citation(record, run, sources)),
            "finding": _finding(assessment.finding_of(record), record),
            "history": [line for p in periods[-_MOST_PERIODS:] for line in past.lines(cell, p)],
            "moreHistory": len(periods[:-_MOST_PERIODS]),
        }
    document = json.dumps({"cells": cells, "exchanges": texts}, separators=(",", ":"))
    return base64.b64encode(gzip.compress(document.encode(), 6, mtime=0)).decode()


def _record(citation: Citation) -> dict[str, Any]:
    run, record = citation.run, citation.record
    facts = ", ".join(f"{name}={json.dumps(value)}" for name, value in record.facts.items())
    texts = {
        "id": record.id,
        "date": record.observed_at,
        "expected": record.expected,
        "observed": record.observed,
        "reason": record.reason,
        "subjects": ", ".join(record.subjects),
        "facts": None if host_facts(record) else facts,
        "spec": record.spec_url,
        "citation": citation.sentence if record.status.is_verdict else None,
    }
    return {
        **{name: printable(text) for name, text in texts.items() if text},
        "exchanges": [f"{run.header.run} {i}" for i in record.exchanges[:_MOST_EXCHANGES]],
        "moreExchanges": len(record.exchanges[_MOST_EXCHANGES:]),
    }


def _finding(finding: RunFinding | None, record: Record) -> list[tuple[str, str]]:
    """A finding quotes only its first record, so the others get its effect and its fix."""
    if finding is None:
        return []
    skipped = ("observed", "in", "scenario", *["detail"] * (record is not finding.records[0]))
    details = [("impact", str(finding.impact)), *finding_details(finding)]
    return [(label, printable(text)) for label, text in details if label not in skipped]


def _exchange(exchange: ExchangeEntry) -> str:
    text = "\n".join(map(printable, exchange_lines(exchange)))
    return text if len(text) <= _LONGEST_EXCHANGE else f"{text[:_LONGEST_EXCHANGE]} …"


def host_facts(record: Record) -> dict[str, Any] | None:
    """Labelled facts, and the rows of two tables. A tap's record has none of them."""
    facts = record.facts
    if record.scope is not Scope.HOST or "host_version" not in facts:
        return None
    shared = shared_edits(facts)
    about = {
        "Host version": facts["host_version"] or "not known",
        "Model": _MODEL_WORDS.get(facts.get("model", ""), facts.get("model", "")),
        "Every tool": "; ".join(edit_words(shared)),
    }
    tools = [(tool["name"], "; ".join(tool_words(tool, shared))) for tool in facts.get("tools", ())]
    calls = [(call["tool"], call_words(call)) for call in facts.get("calls", ())]
    unchanged = ", ".join(name for name, words in tools if not words)
    rows = [*(row for row in tools if row[1]), *[(unchanged, "nothing")] * bool(unchanged)]
    return {
        "about": {label: printable(text) for label, text in about.items()},
        "tools": [list(map(printable, row)) for row in rows],
        "calls": [list(map(printable, row)) for row in calls],
    }
