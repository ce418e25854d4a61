"""A run as its author reads it: a verdict for each revision, each finding, then a summary."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from mcpprobe.errors import Exit
from mcpprobe.evidence.models import Record, RunOutput
from mcpprobe.probes.catalogue import server_probes
from mcpprobe.probes.steps.calls import NEEDS_CALL
from mcpprobe.report.text import count
from mcpprobe.report.view import (
    Block,
    Case,
    Element,
    Gap,
    Heading,
    Outcome,
    Paragraph,
    Receipt,
    RevisionRow,
    Revisions,
    Steps,
    View,
    grouped,
)
from mcpprobe.runner.consent import most_calls
from mcpprobe.runner.plan import Plan
from mcpprobe.runner.result import Result, record_exit_code
from mcpprobe.spec.revisions import MODERN, REVISIONS
from mcpprobe.spec.terms import (
    OF_CLIENTS,
    OPENING_PROBES,
    REVISION_PROBE,
    Group,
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


def run_view(result: Result, fail_on: Collection[Level] = (Level.MUST,)) -> View:
    cases = list(run_cases(result, fail_on))
    return View(result.output.target.name, result, list(_elements(result)), cases)


def consent_notice(plan: Plan) -> Iterator[Element]:
    """Printed before anything is sent."""
    each = sum(map(most_calls, plan.options.revisions))
    for tool, entries in Counter(call.tool for call in plan.traits.calls).items():
        yield Paragraph(
            f"mcpprobe may call {tool} at most {each * entries} times. An ordinary tool takes "
            "three calls a revision; input requests, tasks and varied arguments take more."
        )


def receipt(result: Result, timed: bool = True) -> Receipt:
    records = result.output.records
    date = records[0].observed_at[:10] if records else None
    return Receipt(result.output.path, date, result.seconds if timed else None)


def cause_of_record(record: Record) -> Hashable:
    """Counts differ between revisions without making it another finding."""
    return tuple(record.facts.get("problems", ())) or record.observed or record.reason


def run_cases(result: Result, fail_on: Collection[Level]) -> Iterator[Case]:
    failing = False
    for record in result.output.records:
        code = record_exit_code(record, fail_on, result.named_revisions)
        outcome: Outcome = "passed" if record.status.passed else "skipped"
        if code is not Exit.OK:
            outcome = "failure" if code is Exit.FAILED else "error"
            failing = True
        elif record.violation:
            outcome = "warning"
        headline = f"{record.violation} violation" if record.violation else record.status.value
        details = () if record.status is Status.SUPPORTED else details_of(record, result)
        violates = record.violation is not None
        yield Case(
            record.revision,
            record.scope,
            record.probe,
            outcome,
            headline,
            details,
            violates,
            cause_of_record(record),
        )
    if (trouble := result.output.trouble) and not failing:
        yield Case("", Scope.CORE, "run", "error", trouble.cause, (("next", trouble.next_step),))


def details_of(record: Record, result: Result) -> tuple[tuple[str, str], ...]:
    tested = record.status is not Status.NOT_TESTED
    details = {
        "expected": tested and record.expected,
        "observed": record.observed,
        "reason": record.reason,
        "in": _some(record.subjects, 5),
        "scenario": record.facts.get("scenario"),
        "spec": record.violation and record.spec_url,
        "repeat": record.violation and result.repeat(record),
        "record": tested and record.id,
    }
    return tuple(
        (label, value) for label, value in details.items() if isinstance(value, str) and value
    )


def title(output: RunOutput) -> str:
    target, server = output.target, output.server
    named = " ".join(filter(None, (server.name, server.version))) if server else ""
    auth = "" if target.auth == "none" else f"auth: {target.auth}"
    who = named or _client_of(output.records)
    return " · ".join(filter(None, (who, target.name, target.transport.label, auth)))


def _client_of(records: Iterable[Record]) -> str:
    """The name and version that the client gave itself."""
    given = (record.facts["client_info"] for record in records if "client_info" in record.facts)
    return " ".join(next(given, {}).values())


def _spoken(opening: Record) -> str:
    """Whether a revision is spoken, by the record of one of the `OPENING_PROBES`."""
    if REVISIONS[opening.revision].note:
        word = {Status.NOT_SUPPORTED: "no", Status.SUPPORTED: "yes"}.get(opening.status, "unknown")
        return f"{word} (the registry's schema date, not a revision)"
    if opening.status.present:
        return "yes" if opening.status.passed else "partly"
    if opening.status is Status.NOT_SUPPORTED:
        return f"no, {opening.observed}"
    return f"unknown, {opening.reason}"


def _counts(records: Sequence[Record]) -> list[str]:
    """The supported, the violations and the untested among records of one scope."""
    levels = Counter[Level | None](record.violation for record in records)
    return [
        str(sum(record.status.passed for record in records)),
        ", ".join(f"{levels[level]} {level}" for level in Level if levels[level]) or "none",
        str(sum(record.status is Status.NOT_TESTED for record in records)),
    ]


def _sides(records: Iterable[Record]) -> Iterator[tuple[Record | None, list[Record]]]:
    """Each revision's records of the server and of the client, with the opening one among them."""
    for side in grouped(records, lambda r: (r.revision, r.probe.startswith(OF_CLIENTS))):
        yield next((record for record in side if record.probe in OPENING_PROBES), None), side


def _elements(result: Result) -> Iterator[Element]:
    records, diagnosis = result.output.records, result.output.trouble
    yield from (Heading(title(result.output)), Gap())
    if diagnosis and not any(r.status.is_verdict for r in records if r.probe in OPENING_PROBES):
        yield diagnosis
        yield from _violations(result)
        yield from _judged_at_the_gate(records)
    else:
        yield Revisions(list(_revision_rows(records)))
        yield from _hosts(records)
        yield from _violations(result)
        yield from _without_verdict(records)
        yield from _migration(result)
        yield from (Gap(), diagnosis) if diagnosis else ()
    yield Gap()
    yield from _notes(result.output)
    yield receipt(result)


def _revision_rows(records: list[Record]) -> Iterator[RevisionRow]:
    """A tap has both sides, and each has rows of its own."""
    for opening, side in _sides(records):
        if opening is None:
            continue
        revision, group = opening.revision, Group.of(opening.probe, opening.scope)
        core, extended = ([r for r in side if r.scope is s] for s in (Scope.CORE, Scope.EXTENSION))
        is_judged = opening.status.present and not REVISIONS[revision].note
        yield RevisionRow(revision, _spoken(opening), group, _counts(core) if is_judged else ())
        if is_judged and any(r.status.present or r.violation for r in extended):
            yield RevisionRow(revision, "", Group.EXTENSION, _counts(extended))


def _hosts(records: list[Record]) -> Iterator[Block]:
    for record in records:
        if record.scope is Scope.HOST and record.status is not Status.NOT_TESTED:
            details = _details(
                observed=record.observed,
                client=_client_of([record]),
                note=record.reason,
                record=record.id,
            )
            yield Block(record.status, record.probe, [record.revision], details)


def _judged_at_the_gate(records: list[Record]) -> Iterator[Element]:
    judged = [record for record in records if record.status.is_verdict]
    failed = {record.probe for record in judged if not record.status.passed}
    if judged and any(record.status is Status.AUTH_REQUIRED for record in records):
        passed = count(len({record.probe for record in judged} - failed), "auth probe")
        yield Gap()
        yield Paragraph(
            f"Judged without credentials: {passed} passed and {len(failed)} did not. "
            "--format json has each."
        )


def _violations(result: Result) -> Iterator[Block]:
    violations = [record for record in result.output.records if record.violation]
    violations.sort(key=lambda record: record.violation is not Level.MUST)
    for group in grouped(violations, lambda record: (record.probe, cause_of_record(record))):
        record, revisions = group[-1], [each.revision for each in group]
        details = details_of(record, result)
        yield Block(str(record.violation), record.probe, revisions, details, record.violation)


def _without_verdict(records: list[Record]) -> Iterator[Block]:
    """Probes that were lost, gated or slow, grouped by cause."""
    notable = (
        record
        for record in records
        if record.probe not in OPENING_PROBES or record.status is Status.DEGRADED
        if "lost" in record.facts or record.status in (Status.AUTH_REQUIRED, Status.DEGRADED)
    )
    for group in grouped(notable, lambda r: (r.status, r.facts.get("slow") or r.reason)):
        details = _details(reason=group[0].reason, probes=_some((r.probe for r in group), 4))
        yield Block(group[0].status, count(len(group), "record"), (), details)


def _migration(result: Result) -> Iterator[Steps]:
    for record in result.output.records:
        asked_for = record.revision in MODERN and record.revision in result.named_revisions
        if asked_for and record.probe == REVISION_PROBE and "handshake_version" in record.facts:
            link = f"https://modelcontextprotocol.io/specification/{record.revision}/changelog"
            yield Steps(f"First steps from initialize to {record.revision}:", _MIGRATION, link)


def _notes(output: RunOutput) -> Iterator[Paragraph]:
    if output.interrupted:
        yield Paragraph("Interrupted. These are the results so far.")
    gaps = (r for r in output.records if r.status is Status.NOT_SUPPORTED and not r.violation)
    if absent := [r.probe for r in gaps if "scenario" in r.facts and r.probe not in OPENING_PROBES]:
        yield Paragraph(f"Not done, and no violation: {_some(absent, 6)}")
    if locked := {record.probe for record in output.records if record.reason == NEEDS_CALL}:
        verb = "needs" if len(locked) == 1 else "need"
        yield Paragraph(
            f"{count(len(locked), 'probe')} {verb} a tool to call: add --call 'TOOL={{…}}'"
        )
    unknown = {r.probe: r for r in reversed(output.records) if r.status is Status.UNKNOWN}
    for record in unknown.values():
        if (probe := server_probes().get(record.probe)) and probe.advice:
            yield Paragraph(f"{probe.advice}: {record.reason}.")


def _details(**details: str | None) -> list[tuple[str, str]]:
    return [(label, value) for label, value in details.items() if value]


def _some(names: Iterable[str], most: int) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:most]) + (
        f" and {len(unique) - most} more" if len(unique) > most else ""
    )
