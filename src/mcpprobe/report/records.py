"""Stored evidence as text: the titles of targets and servers, one record, and the matrix."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from mcpprobe.evidence.models import Checkout, ExchangeEntry, Part, Record, Row, TargetInfo
from mcpprobe.evidence.store.runs import Run
from mcpprobe.report.text import Line, count, field, styled, table, wrapped
from mcpprobe.spec.terms import CLIENT_REVISION_PROBE, REVISION_PROBE, Group, Scope, Status

_LONGEST_BODY = 2_000


def target_title(target: TargetInfo) -> str:
    """With all that tells it from another of the same name."""
    auth = "" if target.auth == "none" else f" · auth: {target.auth}"
    return f"{target.name} · {target.kind} · {target.transport.label}{auth}"


def checkout_title(checkout: Checkout | None) -> str:
    """Marks a commit of the working directory, which need not hold the server's code."""
    if checkout is None:
        return ""
    where = "" if checkout.found_by == "script" else " (of the working directory)"
    return checkout.commit + where + ", with uncommitted changes" * checkout.modified


def verdict(record: Record) -> str:
    return record.status + (f", a {record.violation} violation" if record.violation else "")


def minute(time: str) -> str:
    return f"{time[:10]} {time[11:16]}"


def time_span(times: Sequence[str]) -> str:
    """From the first to the last, to the minute."""
    if not times:
        return "never"
    first, last = minute(min(times)), minute(max(times))
    return f"{first} UTC" if first == last else f"{first} to {last.removeprefix(first[:11])} UTC"


def record_report(run: Run, record: Record, exchanges: dict[int, ExchangeEntry]) -> Iterator[Line]:
    title = f"{record.probe} · {record.revision} · {verdict(record)}"
    yield from (styled(line, "bold") for line in wrapped(title))
    yield from field("target", target_title(run.header.target))
    yield from field("date", record.observed_at)
    yield from field("label", run.header.label)
    yield from field("commit", checkout_title(run.header.git))
    yield from field("CI run", run.header.ci_run, wrap=False)
    yield from field("expected", record.expected)
    yield from field("observed", record.observed)
    yield from field("reason", record.reason)
    yield from field("in", ", ".join(record.subjects))
    yield from field("facts", ", ".join(f"{k}={json.dumps(v)}" for k, v in record.facts.items()))
    yield from field("spec", record.spec_url, wrap=False)
    yield from field("record", record.id, wrap=False)
    for index, exchange in exchanges.items():
        took = "" if exchange.elapsed_ms is None else f" · {exchange.elapsed_ms:g} ms"
        yield ""
        yield styled(f"Exchange {index}{took}", "bold")
        yield from exchange_lines(exchange)


def exchange_lines(exchange: ExchangeEntry) -> Iterator[str]:
    request, reply = exchange.request, exchange.reply
    if request.url:
        yield f"> {request.verb} {request.url}"
    yield from (f"> {name}: {value}" for name, value in request.headers)
    if request.body:
        yield f"> {_body(request.body)}"
    yield from (f"< HTTP {status} to {location}" for status, location in reply.redirects)
    if reply.status is not None:
        yield f"< HTTP {reply.status}"
    yield from (f"< {name}: {value}" for name, value in reply.headers)
    for part in reply.parts:
        label = " ".join(filter(None, (part.event, part.event_id and f"id={part.event_id}")))
        yield f"< {f'({label}) ' if label else ''}{_body(part)}"
    if reply.parts_omitted:
        yield f"  {count(reply.parts_omitted, 'more part')} not kept"
    if exchange.process:
        yield from (f"stderr: {line}" for line in exchange.process.stderr_end.splitlines())
    if exchange.failure:
        yield f"! {exchange.failure}"


def _body(part: Part) -> str:
    text = f"(Base64) {part.base64}" if part.text is None else part.text
    if len(text) > _LONGEST_BODY:
        return f"{text[:_LONGEST_BODY]} … (--format json has the rest)"
    return text + " … (only the beginning was kept)" * part.cut


def matrix_report(rows: list[Row]) -> Iterator[Line]:
    """Counts of statuses. Scopes have lines of their own, and are never added together."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(target_title(row.target), []).append(row)
    header = ["revision", "observed", "scope", "supported", "partly", "not", "no verdict"]
    for number, (title, group) in enumerate(groups.items()):
        yield from [""] * bool(number)
        yield from (styled(line, "bold") for line in wrapped(title, "", "  "))
        yield from table(header, (cells for row in group for cells in _matrix_lines(row)))


def _matrix_lines(row: Row) -> Iterator[list[str]]:
    start = [row.revision, row.observed_at[:10]]
    spoken = row.core.get(REVISION_PROBE) or row.core.get(CLIENT_REVISION_PROBE)
    if spoken and not spoken.present:
        yield [*start, "not spoken" if spoken is Status.NOT_SUPPORTED else spoken.value]
        start = ["", ""]
    groups: dict[Group, Counter[Status]] = {group: Counter() for group in Group}
    for scope in Scope:
        for probe, status in row.statuses(scope).items():
            groups[Group.of(probe, scope)][status] += 1
    for group, seen in groups.items():
        verdicts = sum(number for status, number in seen.items() if status.is_verdict)
        # A gated server has verdicts on its authorization, though no revision was seen.
        if spoken and not spoken.present and verdicts <= spoken.is_verdict:
            continue
        if seen.keys() - {Status.NOT_TESTED}:
            passed = sum(number for status, number in seen.items() if status.passed)
            numbers = (passed, seen[Status.PARTIALLY_SUPPORTED], seen[Status.NOT_SUPPORTED])
            yield [*start, group.value, *map(str, numbers), str(seen.total() - verdicts)]
            start = ["", ""]
