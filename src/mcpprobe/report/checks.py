"""What `check` found, as text, Markdown, JSON and cases."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mcpprobe.engine.outcome import Result
from mcpprobe.errors import Exit
from mcpprobe.evidence.baseline import Difference, Kind, Verdict
from mcpprobe.jobs.check import Checked
from mcpprobe.report.cases import Case, details_of, folded, run_cases
from mcpprobe.report.markup import markdown_text
from mcpprobe.report.run_markdown import cases_markdown, heading, receipt, trouble_markdown
from mcpprobe.report.terminal import trouble_report
from mcpprobe.report.text import Line, count, field, styled, wrapped
from mcpprobe.spec.terms import Scope

_MOST_EXPLAINED = 20
_COPIED = ("spec", "repeat", "record")


def check_report(checked: Checked) -> Iterator[Line]:
    output = checked.result.output
    first, *notes = _conclusion(checked)
    passed = checked.code is Exit.OK
    yield from (styled(line, "" if passed else "bold") for line in wrapped(first, rest="  "))
    if output.trouble and not passed:
        yield from trouble_report(output.trouble)
    cases, others = _explained(checked)
    for case in cases:
        yield ""
        yield styled(case.headline, "bold red", f"  {case.probe} · {case.revision}")
        for label, value in case.details:
            yield from field(label, value, wrap=label not in _COPIED)
    if cases:
        yield ""
    for note in (*others, *notes):
        yield from [f"    {note}"] if note == checked.update_command else wrapped(note, "  ")
    if output.path:
        yield styled(f"  Recorded in {output.path}", "dim")
    if not passed:
        yield ""


def check_markdown(checked: Checked) -> Iterator[str]:
    output = checked.result.output
    yield from heading(output)
    first, *notes = _conclusion(checked)
    yield markdown_text(first)
    if output.trouble and checked.code is not Exit.OK:
        yield from ("", *trouble_markdown(output.trouble))
    cases, others = _explained(checked)
    yield from cases_markdown(cases)
    for note in (*others, *notes):
        yield from ("", markdown_text(note))
    yield from receipt(output)


def check_json(checked: Checked) -> dict[str, Any]:
    def verdict(found: Verdict | None) -> dict[str, Any] | None:
        return found._asdict() if found else None

    return {
        **checked.result.output.model_dump(mode="json"),
        "ok": checked.code is Exit.OK,
        "complete": checked.complete,
        "baseline": checked.path,
        "updated": checked.updated,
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
        ],
    }


def check_cases(checked: Checked) -> Iterator[Case]:
    failures = {(d.revision, d.probe): d for d in checked.failures}
    for case in run_cases(replace(checked.result, named_revisions=()), ()):
        if difference := failures.pop((case.revision, case.probe), None):
            yield difference_case(difference, checked.result)
        elif case.outcome == "warning":
            yield replace(case, outcome="skipped", headline=f"known {case.headline}")
        else:
            excused = case.outcome == "error" and checked.complete
            yield replace(case, outcome="skipped") if excused else case
    yield from (difference_case(difference, checked.result) for difference in failures.values())


def difference_case(difference: Difference, result: Result) -> Case:
    record = difference.record
    details = (
        ("was", str(difference.was or "no verdict")),
        ("now", str(difference.now or "not probed")),
        *(details_of(record, result) if record else ()),
    )
    scope = record.scope if record else Scope.CORE
    label, violates = difference.kind.label, bool(record and record.violation)
    return Case(difference.revision, scope, difference.probe, "failure", label, details, violates)


def _conclusion(checked: Checked) -> Iterator[str]:
    """One sentence, and then what to do."""
    key, path, records = checked.key, checked.path, checked.result.output.records
    known = len({record.probe for record in records if record.violation})
    verdicts = count(sum(record.status.is_verdict for record in records), "verdict")
    holds = f"{verdicts}, {count(known, 'known violation')}"
    if checked.result.output.interrupted:
        yield f"{key}: interrupted, so {path} was neither compared nor written."
    elif checked.updated:
        yield f"{key}: wrote {path} ({holds})."
        if checked.differences and not checked.is_first:
            yield f"Since the last baseline: {_tally([d.kind for d in checked.differences])}."
    elif checked.updating:
        yield f"{key}: the run is incomplete, so {path} was not written."
        if not checked.result.output.trouble:
            yield "Try again, raise the timeout, or list a probe that never ends under skip."
    elif checked.failures:
        yield f"{key}: differs from {path}: {_tally([d.kind for d in checked.failures])}."
        if checked.complete:
            yield "If that is meant, run:"
            yield checked.update_command
    else:
        yield f"{key}: as in {path}" + (f" ({holds})." if checked.complete else ", but incomplete.")
        if checked.differences:
            yield f"It also has {_tally([d.kind for d in checked.differences])}. To keep:"
            yield checked.update_command


def _tally(kinds: list[Kind]) -> str:
    return ", ".join(count(number, kind.label) for kind, number in Counter(kinds).items())


def _explained(checked: Checked) -> tuple[list[Case], list[str]]:
    """The cases worth a paragraph, and a line for the rest. Trouble explains every loss."""
    output = checked.result.output
    if output.interrupted:
        return [], []
    failures = (difference_case(d, checked.result) for d in checked.failures)
    cases = folded((case for case in failures if case.violates or not output.trouble), "failure")
    cases += [] if output.trouble else folded(check_cases(checked), "error")
    rest = ", ".join(case.probe for case in cases[_MOST_EXPLAINED:])
    return cases[:_MOST_EXPLAINED], [f"And at: {rest}."] if rest else []
