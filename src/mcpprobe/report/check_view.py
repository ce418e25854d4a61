"""What `check` found."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from mcpprobe.errors import Exit
from mcpprobe.evidence.baseline.contract import WORKING, ContractChange
from mcpprobe.evidence.baseline.verdicts import Difference, DifferenceKind, Verdict
from mcpprobe.findings.derive import Assessment, of_result
from mcpprobe.findings.model import cause_of_record
from mcpprobe.report.contract_view import change_block, change_details, change_json
from mcpprobe.report.findings_view import finding_details
from mcpprobe.report.run_view import details_of, receipt, run_cases
from mcpprobe.report.text import count
from mcpprobe.report.view import Block, Case, Command, Element, Gap, Paragraph, View, folded, some
from mcpprobe.runner.check import CheckResult
from mcpprobe.spec.terms import Level, Scope

_MOST_EXPLAINED = 20


def check_view(checked: CheckResult) -> View:
    assessment = of_result(checked.result)
    elements, cases = list(_elements(checked, assessment)), list(_cases(checked, assessment))
    document, path = _document(checked), checked.path
    return View(checked.key, checked.result, elements, cases, document, None, path, assessment)


def _elements(checked: CheckResult, assessment: Assessment) -> Iterator[Element]:
    first, *notes = _conclusion(checked)
    passed = checked.code is Exit.OK
    yield Paragraph(first, stressed=not passed)
    if checked.result.output.trouble and not passed:
        yield checked.result.output.trouble
    else:
        yield from filter(None, (host.result.output.trouble for host in checked.hosts))
    groups, others = _explained(checked, assessment)
    changes = [c for c in checked.changes if c.name is not None]
    for change in changes[:_MOST_EXPLAINED]:
        yield change_block(change)._replace(details=_change_details(change, assessment))
    if rest := [change.subject for change in changes[_MOST_EXPLAINED:]]:
        others.append(f"Also changed: {', '.join(rest)}.")
    for group in groups:
        case, revisions = group[-1], [each.revision for each in group if each.revision]
        yield Block(case.headline, case.probe, revisions, case.details, Level.MUST)
    yield from [Gap()] * bool(groups or changes)
    for note in (*others, *_upgrade_notes(checked, assessment), *notes):
        yield Command(note) if note == checked.update_command else Paragraph(note, indent=2)
    yield receipt(checked.result, timed=False)
    yield from [Gap()] * (not passed)


def _change_details(change: ContractChange, assessment: Assessment) -> tuple[tuple[str, str], ...]:
    """With the server's words about a call, a step or an explored tool."""
    name, more = (change.name or "").partition(" (entry ")[0], list[tuple[str, str | None]]()
    if change.section == "calls":
        own = (c for c in assessment.calls if (c.tool, c.revision) == (name, change.revisions[-1]))
        more += [("said", call.detail) for call in own]
    elif change.section == "steps":
        return tuple(
            ("failed", call.detail or "")
            for call in assessment.steps
            if f"{call.step}, {call.tool}" == name
        )
    elif change.section == "explored":
        found = [f for f in assessment.findings if f.arguments is not None and name in f.subjects]
        for finding in found:
            more += [*finding_details(finding), ("repeat", finding.repeat)]
        errors = (error for e in assessment.explored if e.tool == name for error in e.errors)
        more += [("said", error) for error in errors if not found]
    return (*change_details(change), *((label, text) for label, text in more if text))


def _upgrade_notes(checked: CheckResult, assessment: Assessment) -> Iterator[str]:
    """Notes on what new probes found since the baseline. These never fail the check."""
    if checked.is_first:
        return
    new = [d.record for d in checked.differences if d.kind is DifferenceKind.NEW_PROBE and d.record]
    if faults := [record.probe for record in new if assessment.finding_of(record)]:
        yield (
            f"Probes that are new or corrected since the baseline find fault at {some(faults, 8)}. "
            "`mcpprobe run` shows the findings."
        )
    unheld = [change.section for change in checked.changes if change.name is None]
    if unheld and not checked.updated:
        yield f"The baseline does not hold these yet, so they are not guarded: {some(unheld, 8)}."


def _document(checked: CheckResult) -> dict[str, Any]:
    def verdict(found: Verdict | None) -> dict[str, Any] | None:
        return found._asdict() if found else None

    return {
        "ok": checked.code is Exit.OK,
        "complete": checked.complete,
        "baseline": checked.path,
        "updated": checked.updated,
        "hosts": [host.record.model_dump(mode="json") for host in checked.hosts],
        "differences": [
            {
                "kind": difference.kind,
                "fails": difference.kind.fails,
                "revision": difference.revision,
                "probe": difference.probe,
                "was": verdict(difference.was),
                "now": verdict(difference.now),
                "record": difference.record and difference.record.id,
            }
            for difference in checked.differences
        ]
        + [
            {"revision": change.revisions[-1], **dict.fromkeys(("probe", "was", "now", "record"))}
            | change_json(change)
            for change in checked.changes
        ],
    }


def _cases(checked: CheckResult, assessment: Assessment) -> Iterator[Case]:
    failures = {(d.revision, d.probe): d for d in checked.failures}
    ran = {host.record.probe for host in checked.hosts}
    cases = run_cases(replace(checked.result, named_revisions=()), assessment, ())
    for case in (*(case for case in cases if case.probe not in ran), *_host_cases(checked)):
        if difference := failures.pop((case.revision, case.probe), None):
            yield _difference_case(difference, checked, assessment)
        elif case.outcome == "warning":
            yield replace(case, outcome="skipped", headline=f"known {case.headline}")
        else:
            excused = case.outcome == "error" and checked.complete
            yield replace(case, outcome="skipped") if excused else case
    yield from (
        _difference_case(difference, checked, assessment) for difference in failures.values()
    )
    for change in checked.breaks:
        details = _change_details(change, assessment)
        yield Case(
            change.revisions[-1], Scope.CORE, change.subject, "failure", change.kind.label, details
        )


def _host_cases(checked: CheckResult) -> Iterator[Case]:
    """A host's failure is a known one, unless it is among the differences."""
    for host in checked.hosts:
        from mcpprobe.report.hosts_view import host_case

        case = host_case(host)
        yield replace(case, outcome="warning") if case.outcome == "failure" else case


def _difference_case(difference: Difference, checked: CheckResult, assessment: Assessment) -> Case:
    record = difference.record
    said = next((c.details for c in _host_cases(checked) if c.probe == difference.probe), ())
    if record and not said:
        said = details_of(record, checked.result, assessment.finding_of(record))
    details = (
        ("was", str(difference.was or "no verdict")),
        ("now", str(difference.now or "not probed")),
        *said,
    )
    scope = record.scope if record else Scope.CORE
    label, violates = difference.kind.label, bool(record and record.violation)
    return Case(
        difference.revision,
        scope,
        difference.probe,
        "failure",
        label,
        details,
        violates,
        record and cause_of_record(record),
    )


def _conclusion(checked: CheckResult) -> Iterator[str]:
    """One sentence, and then what to do."""
    key, path, records = checked.key, checked.path, checked.result.output.records
    known = len({record.probe for record in records if record.violation})
    verdicts = count(sum(record.status.is_verdict for record in records), "verdict")
    holds = f"{verdicts}, {count(known, 'known violation')}"
    tools = {name for listed in checked.contract.get("tools", {}).values() for name in listed}
    holds += f", {count(len(tools), 'tool')}" * bool(tools)
    explored = (
        entry for each in checked.contract.get("explored", {}).values() for entry in each.values()
    )
    faulty = sum(entry["outcome"] not in WORKING for entry in explored)
    holds += f", {faulty} with a known bug" * bool(faulty)
    holds += f", {count(len(checked.hosts), 'host')}" * bool(checked.hosts)
    changes = [change for change in checked.changes if change.name is not None]
    differences: list[Difference | ContractChange] = [*changes, *checked.differences]
    if checked.interrupted:
        yield f"{key}: interrupted, so {path} was neither compared nor written."
    elif checked.updated:
        yield f"{key}: wrote {path} ({holds})."
        if checked.breaks:
            yield "A step that fails is never kept as known. Mend the tool, or the step."
        elif differences and not checked.is_first:
            yield f"Since the last baseline: {_tally(differences)}."
    elif checked.updating:
        yield f"{key}: the run is incomplete, so {path} was not written."
        if not any(result.output.trouble for result in checked.results):
            yield "Try again, raise the timeout, or list a probe that never ends under skip."
    elif checked.failures or checked.breaks:
        yield f"{key}: differs from {path}: {_tally([*checked.breaks, *checked.failures])}."
        is_steps = not checked.failures and all(c.section == "steps" for c in checked.breaks)
        if checked.complete and not is_steps:
            yield "If that is meant, run:"
            yield checked.update_command
    else:
        yield f"{key}: as in {path}" + (f" ({holds})." if checked.complete else ", but incomplete.")
        if differences:
            yield f"It also has {_tally(differences)}. To keep:"
        if differences or checked.changes:
            yield checked.update_command


def _tally(differences: Iterable[Difference | ContractChange]) -> str:
    """A new probe counts once, at however many revisions it ran."""
    kinds = Counter[DifferenceKind]()
    new = set()
    for each in differences:
        if isinstance(each, Difference) and each.kind is DifferenceKind.NEW_PROBE:
            new.add(each.probe)
        else:
            kinds[each.kind] += 1
    kinds += Counter({DifferenceKind.NEW_PROBE: len(new)})
    return ", ".join(count(number, kind.label) for kind, number in kinds.items())


def _explained(checked: CheckResult, assessment: Assessment) -> tuple[list[list[Case]], list[str]]:
    """The cases worth a paragraph, and a line for the rest. A diagnosis covers lost verdicts."""
    output = checked.result.output
    if checked.interrupted:
        return [], []
    failures = (_difference_case(d, checked, assessment) for d in checked.failures)
    cases = folded((case for case in failures if case.violates or not output.trouble), "failure")
    cases += [] if output.trouble else folded(_cases(checked, assessment), "error")
    rest = ", ".join(group[0].probe for group in cases[_MOST_EXPLAINED:])
    return cases[:_MOST_EXPLAINED], [f"And at: {rest}."] if rest else []
