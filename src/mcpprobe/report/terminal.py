"""A run as its author reads it: a verdict for each revision, each finding, then a summary."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from mcpprobe.engine.consent import most_calls
from mcpprobe.engine.outcome import Result
from mcpprobe.engine.plan import Plan
from mcpprobe.evidence.models import Record, Trouble
from mcpprobe.probes.steps.calls import NEEDS_CALL
from mcpprobe.report.tallies import client_of, counts, grouped, last_words, sides, spoken, title
from mcpprobe.report.text import Line, count, field, styled, table, wrapped
from mcpprobe.spec.revisions import MODERN, REVISIONS
from mcpprobe.spec.terms import (
    CLIENT_REVISION_PROBE,
    OPENING_PROBES,
    REVISION_PROBE,
    Level,
    Scope,
    Status,
)

_MIGRATION = (
    "Update the SDK if you use one: the official ones speak it from their version 2.",
    "Answer server/discover with supportedVersions and capabilities.",
    "Serve requests with no initialize and no session. Each brings its version and the client's "
    "capabilities in params._meta.",
    'Put "resultType" in every result, and ttlMs and cacheScope in lists and reads.',
    "On HTTP, check the MCP-Protocol-Version, Mcp-Method and Mcp-Name headers against the body.",
)


def run_report(result: Result) -> Iterator[Line]:
    output = result.output
    yield styled(title(output), "bold")
    yield ""
    openings = (record for record in output.records if record.probe in OPENING_PROBES)
    if output.trouble and not any(record.status.is_verdict for record in openings):
        yield from trouble_report(output.trouble)
        yield from _findings(result)
        yield from _judged_at_the_gate(output.records)
    else:
        yield from _verdicts(output.records)
        yield from _hosts(output.records)
        yield from _findings(result)
        yield from _without_verdict(output.records)
        yield from _migration(result)
        yield from ["", *trouble_report(output.trouble)] if output.trouble else ()
    yield ""
    yield from _summary(result)


def consent_report(plan: Plan) -> Iterator[Line]:
    """Printed before anything is sent."""
    each = sum(map(most_calls, plan.options.revisions))
    for tool, entries in Counter(call.tool for call in plan.setting.calls).items():
        yield from wrapped(
            f"mcpprobe may call {tool} at most {each * entries} times. An ordinary tool takes "
            "three calls a revision; input requests, tasks and varied arguments take more."
        )


def trouble_report(trouble: Trouble) -> Iterator[Line]:
    yield from (styled(line, "bold red") for line in wrapped(f"No verdict: {trouble.cause}."))
    if trouble.stderr_end:
        yield "The end of its stderr:"
        yield from (f"  | {line}" for line in last_words(trouble.stderr_end))
    yield from wrapped(trouble.next_step)


def _verdicts(records: list[Record]) -> Iterator[Line]:
    """A tap has both sides. The server's rows then come first, as in a run."""
    sections: dict[str, list[list[str]]] = {"server": [], "extensions": [], "client": []}
    for opening, group in sides(records):
        if opening is None:
            continue
        revision, side = (
            opening.revision,
            "client" if opening.probe == CLIENT_REVISION_PROBE else "server",
        )
        core, extended = ([r for r in group if r.scope is s] for s in (Scope.CORE, Scope.EXTENSION))
        is_judged = opening.status.present and not REVISIONS[revision].note
        sections[side].append([revision, spoken(opening), *(counts(core) if is_judged else ())])
        if is_judged and any(r.status.present or r.violation for r in extended):
            sections["extensions"].append([revision, "", *counts(extended)])
    rows: list[list[str]] = []
    for name, section in sections.items():
        rows += [[""], [name], *section] if rows and section else section
    yield from table(
        ["revision   ", "spoken", "supported", "violations       ", "not tested"], rows
    )


def _hosts(records: list[Record]) -> Iterator[Line]:
    for record in records:
        if record.scope is Scope.HOST and record.status is not Status.NOT_TESTED:
            yield ""
            yield styled(record.status.value, "bold", f"  {record.probe} · {record.revision}")
            yield from field("observed", record.observed)
            yield from field("client", client_of([record]))
            yield from field("note", record.reason)
            yield from field("record", record.id, wrap=False)


def _judged_at_the_gate(records: list[Record]) -> Iterator[Line]:
    judged = [r for r in records if r.probe.startswith("auth.") and r.status.is_verdict]
    failed = {record.probe for record in judged if not record.status.passed}
    if judged:
        passed = count(len({record.probe for record in judged} - failed), "auth probe")
        yield ""
        yield from wrapped(
            f"Judged without credentials: {passed} passed and {len(failed)} did not. "
            "--format json has each."
        )


def _findings(result: Result) -> Iterator[Line]:
    violations = [record for record in result.output.records if record.violation]
    violations.sort(key=lambda record: record.violation is not Level.MUST)
    # Counts and dates differ between revisions without making it another finding.
    shapes = re.compile(r"^[\d,]+ of [\d,]+ [^:]*")
    for group in grouped(violations, lambda r: (r.probe, shapes.sub("", r.observed or ""))):
        record = group[-1]
        colour = "bold red" if record.violation is Level.MUST else "bold yellow"
        yield ""
        yield styled(str(record.violation), colour, f"  {record.probe} · {_span(group)}")
        yield from field("expected", record.expected)
        yield from field("observed", record.observed)
        yield from field("in", _some(record.subjects, 5))
        yield from field("scenario", record.facts.get("scenario"))
        yield from field("spec", record.spec_url, wrap=False)
        yield from field("repeat", result.repeat(record), wrap=False)
        yield from field("record", record.id, wrap=False)


def _span(group: list[Record]) -> str:
    revisions = [record.revision for record in group]
    tracked = [r for r in REVISIONS if revisions[0] <= r <= revisions[-1] and REVISIONS[r].era]
    if len(revisions) > 2 and revisions == tracked:
        return f"{revisions[0]} to {revisions[-1]}"
    return ", ".join(revisions)


def _some(names: Iterable[str], most: int) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:most]) + (
        f" and {len(unique) - most} more" if len(unique) > most else ""
    )


def _without_verdict(records: list[Record]) -> Iterator[Line]:
    """Probes that were lost, gated or slow, grouped by cause."""
    notable = (
        record
        for record in records
        if record.probe not in OPENING_PROBES or record.status is Status.DEGRADED
        if "lost" in record.facts or record.status in (Status.AUTH_REQUIRED, Status.DEGRADED)
    )
    timing = re.compile(r"[\d.]+ s, more")
    for group in grouped(notable, lambda r: (r.status, timing.sub("", r.reason or ""))):
        yield ""
        yield styled(group[0].status.value, "bold", f"  {count(len(group), 'record')}")
        yield from field("reason", group[0].reason)
        yield from field("probes", _some((record.probe for record in group), 4))


def _migration(result: Result) -> Iterator[Line]:
    for record in result.output.records:
        asked_for = record.revision in MODERN and record.revision in result.named_revisions
        if asked_for and record.probe == REVISION_PROBE and "handshake_version" in record.facts:
            yield ""
            yield styled(f"First steps from initialize to {record.revision}:", "bold")
            for number, step in enumerate(_MIGRATION, 1):
                yield from wrapped(step, f"  {number}. ")
            yield f"  https://modelcontextprotocol.io/specification/{record.revision}/changelog"


def _summary(result: Result) -> Iterator[Line]:
    output = result.output
    if output.interrupted:
        yield "Interrupted. These are the results so far."
    gaps = (r for r in output.records if r.status is Status.NOT_SUPPORTED and not r.violation)
    if absent := [r.probe for r in gaps if "scenario" in r.facts and r.probe not in OPENING_PROBES]:
        yield from wrapped(f"Not done, and no violation: {_some(absent, 6)}")
    if locked := {record.probe for record in output.records if record.reason == NEEDS_CALL}:
        verb = "needs" if len(locked) == 1 else "need"
        yield f"{count(len(locked), 'probe')} {verb} a tool to call: add --call 'TOOL={{…}}'"
    for record in output.records:
        if record.probe == "tools.call-result" and record.status is Status.UNKNOWN:
            yield from wrapped(f"Check the --call: {record.reason}.")
            break
    where = f"Recorded in {output.path}" if output.path else "Not recorded"
    yield styled(f"{where} · {result.seconds:.1f} s", "dim")
