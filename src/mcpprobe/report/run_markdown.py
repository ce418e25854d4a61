"""A run as Markdown, for a pull request or a step summary."""

from collections.abc import Iterable, Iterator

from mcpprobe.engine.outcome import Result
from mcpprobe.evidence.models import Record, RunOutput, Trouble
from mcpprobe.report.cases import Case, folded, run_cases
from mcpprobe.report.markup import markdown_table, markdown_text
from mcpprobe.report.tallies import counts, grouped, last_words, sides, spoken, title
from mcpprobe.report.text import harmless
from mcpprobe.spec.terms import Group, Level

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
    yield from (f"### {markdown_text(title(output))}", "")


def trouble_markdown(trouble: Trouble) -> Iterator[str]:
    yield f"**No verdict:** {markdown_text(trouble.cause)}. {markdown_text(trouble.next_step)}"
    if trouble.stderr_end:
        yield ""
        yield from (f"    {harmless(line)}" for line in last_words(trouble.stderr_end))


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
    """A tap has both sides, and each has rows of its own."""
    for opening, side in sides(records):
        start = [side[0].revision, markdown_text(spoken(opening)) if opening else ""]
        rows = [
            [*start, Group.of(group[0].probe, group[0].scope), *counts(group)]
            for group in grouped(side, lambda r: Group.of(r.probe, r.scope))
            if any(r is not opening and (r.status.present or r.violation) for r in group)
        ]
        yield from rows or [start] * bool(opening)
