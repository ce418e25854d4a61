"""What the page shows when a cell is opened. Each target's share is unpacked only then."""

import base64
import gzip
import json
from typing import Any

from mcpprobe.evidence.models import ExchangeEntry
from mcpprobe.evidence.series import Period, Result, Series, Standing
from mcpprobe.exam.sentence import compose
from mcpprobe.report.stored import exchange_lines, time_span
from mcpprobe.report.text import printable

_MOST_EXCHANGES = 3
_LONGEST_EXCHANGE = 5_000
_MOST_PERIODS = 20


def packed_details(series: Series, standing: Standing) -> str:
    """JSON, compressed, as Base64."""
    texts: dict[str, str] = {}
    for run in standing.runs:
        shown = (record for of, record in standing.results.values() if of is run)
        wanted = {index for record in shown for index in record.exchanges[:_MOST_EXCHANGES]}
        for index, exchange in run.exchanges(sorted(wanted)).items():
            texts[f"{run.header.run} {index}"] = _exchange(exchange)
    cells = {
        " ".join(cell): _cell(result, series.periods[cell])
        for cell, result in standing.results.items()
    }
    document = json.dumps({"cells": cells, "exchanges": texts}, separators=(",", ":"))
    return base64.b64encode(gzip.compress(document.encode(), 6, mtime=0)).decode()


def _cell(result: Result, periods: list[Period]) -> dict[str, Any]:
    run, record = result
    facts = ", ".join(f"{name}={json.dumps(value)}" for name, value in record.facts.items())
    texts = {
        "id": record.id,
        "date": record.observed_at,
        "expected": record.expected,
        "observed": record.observed,
        "reason": record.reason,
        "subjects": ", ".join(record.subjects),
        "facts": facts,
        "spec": record.spec_url,
        "citation": compose(run, record) if record.status.is_verdict else None,
    }
    return {
        **{name: printable(text) for name, text in texts.items() if text},
        "exchanges": [f"{run.header.run} {i}" for i in record.exchanges[:_MOST_EXCHANGES]],
        "moreExchanges": len(record.exchanges[_MOST_EXCHANGES:]),
        "history": [
            [period.status, time_span([row.observed_at for row in period.rows]), len(period.rows)]
            for period in periods[-_MOST_PERIODS:]
        ],
        "moreHistory": len(periods[:-_MOST_PERIODS]),
    }


def _exchange(exchange: ExchangeEntry) -> str:
    text = "\n".join(map(printable, exchange_lines(exchange)))
    return text if len(text) <= _LONGEST_EXCHANGE else f"{text[:_LONGEST_EXCHANGE]} …"
