"""A run as its author reads it: the answer, each finding, the calls, then each revision."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mcpprobe.errors import Exit
from mcpprobe.evidence.models import Record, RunOutput
from mcpprobe.findings.derive import Assessment, of_result
from mcpprobe.findings.model import RunFinding, cause_of_record
from mcpprobe.probes.steps.calls import NEEDS_CALL
from mcpprobe.report.findings_view import (
    calls_table,
    effects,
    finding_blocks,
    folded_note,
    headline,
)
from mcpprobe.report.migration import migration_steps
from mcpprobe.report.text import count, listed, server_title
from mcpprobe.report.tool_tests import tool_test_tables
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
    View,
    grouped,
    some,
)
from mcpprobe.runner.jobs import Job
from mcpprobe.runner.result import Result, exit_code, record_exit_code
from mcpprobe.runner.server.consent import most_calls
from mcpprobe.spec.revisions import REVISIONS
from mcpprobe.spec.terms import (
    FAIL_ON,
    OF_CLIENTS,
    OPENING_PROBES,
    REVISION_PROBE,
    Failing,
    Group,
    Level,
    Scope,
    Status,
)
from mcpprobe.targets.calls import parse_call


def run_view(result: Result, fail_on: Failing = (Level.MUST,), verbose: bool = False) -> View:
    assessment = of_result(result)
    elements = list(_elements(result, assessment, fail_on, verbose))
    cases = list(run_cases(result, assessment, fail_on))
    return View(result.output.target.name, result, elements, cases, assessment=assessment)


def consent_notice(jobs: Sequence[Job]) -> str:
    """Printed before anything is sent."""
    most = Counter[str]()
    for job in jobs:
        for call in map(parse_call, dict.fromkeys(job.options.calls)):
            most[call.tool] += sum(map(most_calls, job.options.revisions))
    limits = listed([f"{tool} at most {times:,} times" for tool, times in most.items()])
    calling = [job.entry.key or job.name for job in jobs if job.options.calls]
    where = f" on {some(calling, 3)}" * (len(jobs) > 1)
    return f"mcpprobe may call {limits}{where}. An ordinary tool takes three calls a revision."


def receipt(result: Result, timed: bool = True) -> Receipt:
    records = result.output.records
    date = records[0].observed_at[:10] if records else None
    return Receipt(result.output.path, date, result.seconds if timed else None)


def run_cases(result: Result, assessment: Assessment, fail_on: Failing) -> Iterator[Case]:
    failing = False
    for record in result.output.records:
        finding = assessment.finding_of(record)
        code = record_exit_code(record, fail_on, result.named_revisions)
        code = Exit.FAILED if finding and finding.impact in fail_on else code
        outcome: Outcome = "passed" if record.status.passed else "skipped"
        if code is not Exit.OK:
            outcome = "failure" if code is Exit.FAILED else "error"
            failing = True
        elif finding:
            outcome = "warning"
        headline = f"{record.violation} violation" if record.violation else record.status.value
        is_plain = record.status is Status.SUPPORTED and finding is None
        details = () if is_plain else details_of(record, result, finding)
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


def details_of(
    record: Record, result: Result, finding: RunFinding | None
) -> tuple[tuple[str, str], ...]:
    tested = record.status is not Status.NOT_TESTED
    details = {
        "expected": tested and record.expected,
        "observed": record.observed,
        "reason": record.reason,
        "in": some(record.subjects, 5),
        "scenario": record.facts.get("scenario"),
        "impact": finding and finding.impact.value,
        "detail": finding
        and finding.detail != finding.observed
        and finding.detail.replace("\n", "; "),
        "effect": finding and "; ".join(effects(finding.affects)),
        "from": finding and finding.inherited_from,
        "fix": finding and finding.fix,
        "spec": record.violation and record.spec_url,
        "repeat": finding and result.repeat(record),
        "record": tested and record.id,
    }
    return tuple(
        (label, value) for label, value in details.items() if isinstance(value, str) and value
    )


def title(output: RunOutput) -> str:
    target = output.target
    auth = "" if target.auth == "none" else f"auth: {target.auth}"
    who = server_title(output.server) or _client_of(output.records)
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


def _elements(
    result: Result, assessment: Assessment, fail_on: Failing, verbose: bool
) -> Iterator[Element]:
    records, diagnosis, findings = result.output.records, result.output.trouble, assessment.findings
    sdk = f" · behaves like {assessment.sdk}" if assessment.sdk else ""
    yield from (Heading(title(result.output), sdk), Gap())
    if diagnosis and not any(r.status.is_verdict for r in records if r.probe in OPENING_PROBES):
        yield diagnosis
        yield from finding_blocks(findings, verbose=verbose)
        yield from _judged_at_the_gate(records)
    else:
        yield Paragraph(_answer(result, assessment))
        yield from finding_blocks(findings, verbose)
        yield from calls_table(assessment.calls)
        yield from tool_test_tables(assessment)
        yield from (Gap(), Revisions(list(_revision_rows(records))))
        yield from _hosts([record for record in records if not assessment.finding_of(record)])
        yield from _without_verdict(records)
        yield from migration_steps(result, assessment)
        yield from (Gap(), diagnosis) if diagnosis else ()
    yield Gap()
    yield from () if verbose else folded_note(findings)
    yield from _notes(result.output)
    yield from _exit_code_note(result, findings, fail_on)
    yield receipt(result)


def _answer(result: Result, assessment: Assessment) -> str:
    """An absence of findings must not read as a pass where little was judged."""
    openings = [record for record in result.output.records if record.probe == REVISION_PROBE]
    unspoken = [r.revision for r in openings if r.status is Status.NOT_SUPPORTED]
    missed = [revision for revision in unspoken if revision in result.named_revisions]
    if openings and len(unspoken) == len(openings):
        return f"The server does not speak {listed(unspoken)}."
    failed = {call.tool for call in assessment.calls if call.outcome != "ok"}
    failed |= {
        tool.tool for tool in assessment.explored if tool.errors and "ok" not in tool.outcomes
    }
    sentences = (
        missed and f"The server does not speak {listed(missed)}.",
        headline(assessment.findings),
        failed and f"{count(len(failed), 'tool')} failed when called.",
        exit_code([result], ()) is Exit.NO_VERDICT and "Some probes got no verdict.",
    )
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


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
            f"Judged without credentials: {passed} passed"
            + (f", and {len(failed)} did not: {', '.join(sorted(failed))}." if failed else ".")
        )


def _without_verdict(records: list[Record]) -> Iterator[Block]:
    """Probes that were lost, gated or slow, grouped by cause."""
    notable = (
        record
        for record in records
        if record.probe not in OPENING_PROBES or record.status is Status.DEGRADED
        if "lost" in record.facts or record.status in (Status.AUTH_REQUIRED, Status.DEGRADED)
    )
    for group in grouped(notable, lambda r: (r.status, r.facts.get("slow") or r.reason)):
        details = _details(reason=group[0].reason, probes=some((r.probe for r in group), 4))
        yield Block(group[0].status, count(len(group), "record"), (), details)


def _notes(output: RunOutput) -> Iterator[Paragraph]:
    if output.interrupted:
        yield Paragraph("Interrupted. These are the results so far.")
    gaps = (r for r in output.records if r.status is Status.NOT_SUPPORTED and not r.violation)
    if absent := [r.probe for r in gaps if "scenario" in r.facts and r.probe not in OPENING_PROBES]:
        yield Paragraph(f"Not done, and no violation: {some(absent, 6)}")
    if locked := {record.probe for record in output.records if record.reason == NEEDS_CALL}:
        verb = "needs" if len(locked) == 1 else "need"
        yield Paragraph(
            f"{count(len(locked), 'probe')} {verb} a tool to call: add --call 'TOOL={{…}}'"
        )


def _exit_code_note(
    result: Result, findings: Sequence[RunFinding], fail_on: Failing
) -> Iterator[Paragraph]:
    """The findings go by impact and the default exit code by level, so the two can disagree."""
    if fail_on != FAIL_ON["must"]:
        return
    code = exit_code([result], fail_on)
    hurts = any(finding.impact in FAIL_ON["breaks"] for finding in findings)
    if hurts and code is Exit.OK:
        yield Paragraph("No MUST is violated, so this passes. --fail-on breaks would fail it.")
    elif not hurts and code is Exit.FAILED and exit_code([result], ()) is Exit.OK:
        yield Paragraph("A MUST is violated, so this fails. --fail-on breaks would pass it.")


def _details(**details: str | None) -> list[tuple[str, str]]:
    return [(label, value) for label, value in details.items() if value]
