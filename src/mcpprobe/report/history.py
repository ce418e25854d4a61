"""A target's history, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from mcpprobe.evidence.history.changes import History, StatusChange
from mcpprobe.evidence.history.series import Cell
from mcpprobe.evidence.host_facts import is_from_hosts
from mcpprobe.evidence.models import FORMAT, Row, ServerInfo
from mcpprobe.report.records import minute, target_title, time_span, verdict
from mcpprobe.report.text import Line, count, server_title, styled, wrapped
from mcpprobe.spec.terms import Group

PROBE_CHANGED = "the probe's own version changed too"


def history_report(histories: list[History], by_probe: bool) -> Iterator[Line]:
    for number, history in enumerate(histories):
        runs = history.series.runs
        yield from [""] * bool(number)
        title = target_title(history.series.target)
        yield from (styled(line, "bold") for line in wrapped(title, "", "  "))
        times = [row.observed_at for rows in runs for row in rows]
        yield styled(f"{count(len(runs), 'run')} · {time_span(times)}", "dim")
        yield from _by_probe(history) if by_probe else _by_run(history)


def _by_probe(history: History) -> Iterator[Line]:
    """Every period of each cell."""
    changes = sorted(history.changes, key=_cell)
    for cell, group in groupby(changes, _cell):
        yield ""
        yield styled(f"{cell.probe} · {cell.revision}", "bold")
        for change in group:
            record, rows = change.after, change.period.rows
            yield f"  {minute(record.observed_at)}  {verdict(record)}"
            yield from wrapped(_why(change), " " * 20)
            if len(rows) > 1:
                yield f"{'':20}in {len(rows):,} runs, the last on {minute(rows[-1].observed_at)}"
            yield styled(f"{'':20}{record.id}", "dim")


def _by_run(history: History) -> Iterator[Line]:
    """Each run in which something changed, and how many in between changed nothing."""
    by_run = {run: list(group) for run, group in groupby(history.changes, lambda c: c.run)}
    for changed, group in groupby(history.series.runs, lambda rows: rows[0].run in by_run):
        runs = list(group)
        if not changed:
            yield ""
            last = minute(runs[-1][0].observed_at)
            yield f"No change in {count(len(runs), 'run')}, the last on {last}"
            continue
        for rows in runs:
            heading = (
                minute(rows[0].observed_at),
                f"run {rows[0].run}",
                server_title(_server(rows)),
            )
            yield ""
            yield styled(" · ".join(filter(None, heading)), "bold")
            yield from _in_one_run(by_run[rows[0].run])


def _in_one_run(changes: list[StatusChange]) -> Iterator[Line]:
    if first := Counter(Group.of(c.after.probe, c.after.scope) for c in changes if not c.before):
        tally = ", ".join(f"{first[group]:,} {group}" for group in Group if first[group])
        yield f"  first results: {tally}"
    for record in (c.after for c in changes if not c.before and is_from_hosts(c.after)):
        yield from wrapped(f"{record.probe} · {record.revision}", "  ", "      ")
        yield from wrapped(f"{record.status}: {record.observed or record.reason}", "    ")
    # A revision that is lost takes every verdict with it, and one that is gained brings them all.
    turned = {
        _cell(c)
        for c in changes
        if c.before and _cell(c) == _cell(c).opening
        if c.before.status.present != c.after.status.present
    }
    alike: dict[tuple[str, str], list[StatusChange]] = {}
    followed: Counter[str] = Counter()
    for change in changes:
        cell, before, after = _cell(change), change.before, change.after
        if before is None:
            continue
        if cell.opening in turned and cell not in turned and not after.violation:
            followed[cell.revision] += 1
        else:
            step = f"{before.status} → {verdict(after)}"
            alike.setdefault((cell.probe, step), []).append(change)
    for (probe, step), group in alike.items():
        revisions = ", ".join(change.after.revision for change in group)
        yield from wrapped(f"{probe} · {revisions}", "  ", "      ")
        yield f"    {step}"
        yield from wrapped(_why(group[-1]), "    ")
    for revision, number in followed.items():
        yield f"  {count(number, 'other result')} at {revision} changed with it"


def _why(change: StatusChange) -> str:
    record = change.after
    said = (record.reason or record.observed, change.probe_changed and PROBE_CHANGED)
    return "; ".join(part for part in said if isinstance(part, str))


def _cell(change: StatusChange) -> Cell:
    return Cell(change.after.probe, change.after.revision)


def _server(rows: list[Row]) -> ServerInfo | None:
    return next((row.server for row in reversed(rows) if row.server), None)


def history_json(histories: list[History]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "targets": [
            {
                "target": history.series.target.model_dump(),
                "runs": list(map(_run_json, history.series.runs)),
                "changes": list(map(_change_json, history.changes)),
            }
            for history in histories
        ],
    }


def _run_json(rows: list[Row]) -> dict[str, Any]:
    server = _server(rows)
    return {
        "run": rows[0].run,
        "observed_at": rows[0].observed_at,
        "server": server and server.model_dump(),
    }


def _change_json(change: StatusChange) -> dict[str, Any]:
    record = change.after
    return {
        **record.model_dump(include={"probe", "revision", "scope", "observed_at"}),
        "before": change.before and change.before.status,
        "status": record.status,
        "violation": record.violation,
        "probe_changed": change.probe_changed,
        "record": record.id,
        "run": change.run,
        "last_run": change.period.rows[-1].run,
        "runs": len(change.period.rows),
    }
