"""One probe explained: the rule, the reason, a right and a wrong exchange, and the clients."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from mcpprobe.evidence.models import ExchangeEntry, Record
from mcpprobe.findings.attribution import known_sdks
from mcpprobe.findings.impact import all_measurements, read_limits
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.report.catalogue import as_json, revision_span
from mcpprobe.report.findings_view import effects
from mcpprobe.report.text import Line, field, styled, wrapped
from mcpprobe.report.view import grouped
from mcpprobe.spec.terms import Scope
from mcpprobe.wire.quoting import excerpt

_MOST_PARTS = 3
_LONGEST_PART = 400
_ROUTINE_HEADERS = ("accept", "content-type", "content-length", "host", "user-agent", "connection")


class Example(NamedTuple):
    """What the probe made of the reference server, with or without its fault."""

    label: str
    record: Record
    exchanges: Sequence[ExchangeEntry]
    detail: str
    command: str


def explanation_document(probe: Probe, examples: Iterable[Example]) -> dict[str, Any]:
    return as_json(probe) | {
        "why": probe.fix and probe.fix.why,
        "fix": probe.fix and probe.fix.change,
        "sdks": probe.fix.sdks if probe.fix else {},
        "clients": [
            asdict(m.affected) | {"impact": m.impact, "revision": m.revision, "method": method}
            for method, m in all_measurements(probe.id)
        ]
        + [asdict(affected) for affected in read_limits(probe.id)],
        "examples": {
            example.label: {
                "observed": example.record.observed,
                "exchanges": [e.model_dump(mode="json") for e in example.exchanges[:1]],
            }
            for example in examples
        },
    }


def explanation_lines(probe: Probe, examples: Iterable[Example]) -> Iterator[Line]:
    level = "legal, and it can hurt" if probe.scope is Scope.INTEROP else probe.level
    yield styled(probe.id, "bold", f" · {level} · {revision_span(probe)}")
    yield from field("rule", probe.claim)
    if fix := probe.fix:
        yield from field("why", fix.why)
        yield from field("fix", fix.change)
        for language, setting in fix.sdks.items():
            yield from field("", f"With the {language} SDK: {setting}")
    bare = [str(sdk) for sdk, _ in known_sdks() if probe.id in sdk.violations]
    yield from field("SDKs", f"A bare server breaks it on {', '.join(bare)}." if bare else None)
    yield from field("spec", probe.spec_url(), wrap=False)
    yield from ("", styled("Clients, against the reference server's fault", "bold"))
    yield from _clients(probe)
    for example in examples:
        yield from ("", styled(example.label.capitalize(), "bold", f" · {example.record.revision}"))
        for exchange in example.exchanges[:1]:
            yield from _exchange(exchange)
        yield from field("observed", example.record.observed or example.record.reason)
        for line in example.detail.splitlines():
            yield from field("detail", line if line != example.record.observed else None)
        yield from field("run it", example.command, wrap=False)


def _clients(probe: Probe) -> Iterator[Line]:
    measured = list(all_measurements(probe.id))
    for group in grouped(measured, lambda pair: (pair[0], pair[1].revision)):
        method, revision = group[0][0], group[0][1].revision
        for effect in effects(m.affected for _, m in group):
            yield from wrapped(f"{f'in {method}, ' if method else ''}{effect}", f"  {revision}  ")
    if dates := sorted({str(m.affected.measured) for _, m in measured}):
        yield f"  Measured on {', '.join(dates)}. No other client met the fault."
    else:
        yield "  No measured client meets this fault."
    for effect in effects(read_limits(probe.id)):
        yield from wrapped(effect, "  ")


def _exchange(exchange: ExchangeEntry) -> Iterator[Line]:
    request, reply = exchange.request, exchange.reply
    headers = [f"{n}: {v}" for n, v in request.headers if n.lower() not in _ROUTINE_HEADERS]
    sent = [
        request.verb and " · ".join([request.verb, *headers]),
        request.body and request.body.text,
    ]
    texts = [part.text for part in reply.parts if part.text][-_MOST_PARTS:]
    came = [reply.status and f"HTTP {reply.status}", *texts, exchange.failure]
    for arrow, lines in (("  > ", sent), ("  < ", came)):
        yield from (arrow + excerpt(str(line), _LONGEST_PART) for line in lines if line)
