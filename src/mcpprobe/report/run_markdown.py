"""A run as Markdown, for a pull request or a step summary."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mcpprobe.engine.outcome import Result
from mcpprobe.evidence.models import Record, RunOutput, Trouble
from mcpprobe.probes.catalogue import OPENING_PROBES
from mcpprobe.report.cases import Case, folded, run_cases
from mcpprobe.report.markup import markdown_table, markdown_text
from mcpprobe.report.text import harmless
from mcpprobe.spec.terms import Level, Scope, Status

_HEADER = ("Revision", "Spoken", "Scope", "Supported", "Violations", "Not tested")


def run_markdown(result: Result) -> Iterator[str]:
    output = result.output
    yield from heading(output)
    cases = folded(run_cases(result, (Level.MUST,)), "failure", "warning", "error")
    if output.trouble:
        yield from trouble_markdown(output.trouble)
    else:
        yield from markdown_table(_HEADER, _rows(output.records))
    yield from cases_markdown(case for case in cases if case.violates or not output.trouble)
    yield from receipt(output)


def heading(output: RunOutput) -> Iterator[str]:
    named = (output.server.name, output.server.version) if output.server else ()
    server = " ".join(filter(None, named))
    title = filter(None, (server, output.target.name, output.target.transport.label))
    yield from (f"### {markdown_text(' · '.join(title))}", "")


def trouble_markdown(trouble: Trouble) -> Iterator[str]:
    yield f"**No verdict:** {markdown_text(trouble.cause)}. {markdown_text(trouble.next_step)}"
    if trouble.stderr_end:
        yield ""
        yield from (f"    {harmless(line[:200])}" for line in trouble.stderr_end.splitlines()[-10:])


def cases_markdown(cases: Iterable[Case]) -> Iterator[str]:
    for case in cases:
        yield from ("", f"**{markdown_text(case.headline)}** `{case.probe}` · {case.revision}", "")
        for label, value in case.details:
            yield f"- {label}: {f'<{value}>' if label == 'spec' else markdown_text(value)}"


def receipt(output: RunOutput) -> Iterator[str]:
    where = f"Recorded in `{output.path}`." if output.path else "Not recorded."
    when = f"Observed on {output.records[0].observed_at[:10]}. " if output.records else ""
    yield from ("", "Interrupted. " * output.interrupted + when + where)


def _rows(records: list[Record]) -> Iterator[list[str]]:
    for revision in dict.fromkeys(record.revision for record in records):
        group = [record for record in records if record.revision == revision]
        opening = next((record for record in group if record.probe in OPENING_PROBES), None)
        spoken = _spoken(opening) if opening else ""
        judged = {r.scope for r in group if r is not opening and (r.status.present or r.violation)}
        if not judged:
            yield [revision, spoken]
        for scope in (scope for scope in Scope if scope in judged):
            yield [revision, spoken, scope, *_counts([r for r in group if r.scope is scope])]


def _spoken(opening: Record) -> str:
    if opening.status.present:
        return "yes" if opening.status.passed else "partly"
    if opening.status is Status.NOT_SUPPORTED:
        return markdown_text(f"no, {opening.observed}")
    return markdown_text(f"unknown, {opening.reason}")


def _counts(records: list[Record]) -> list[str]:
    levels = Counter[Level | None](record.violation for record in records)
    return [
        str(sum(record.status.passed for record in records)),
        ", ".join(f"{levels[level]} {level}" for level in Level if levels[level]) or "none",
        str(sum(record.status is Status.NOT_TESTED for record in records)),
    ]
