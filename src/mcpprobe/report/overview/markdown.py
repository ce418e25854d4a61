"""The report as a receipt: what was seen and the findings, then the method and a summary."""

from collections.abc import Iterator, Sequence

from mcpprobe.report.markdown import markdown_table, markdown_text
from mcpprobe.report.overview.findings import Findings
from mcpprobe.report.overview.survey import (
    CHECKING,
    LIMITATIONS,
    METHOD,
    TITLE,
    ReportSource,
    Survey,
    TitledTable,
    violation_table,
)


def markdown(source: ReportSource) -> Iterator[str]:
    findings, survey = Findings(), source.survey
    for _, standing in source:
        if not survey.is_summary:
            findings.add(standing)
    lines = [f"# {TITLE}", "", markdown_text(survey.opening)]
    for seen in survey.introduced:
        lines += ["", f"## {markdown_text(seen.title)}", ""]
        lines += [f"- {label}: {markdown_text(text)}" for label, text in seen.facts]
    lines += _violations(survey) if survey.is_summary else _findings(findings)
    lines += _list("Scope", survey.scope) + _list("Method", METHOD)
    lines += _list("Limitations", LIMITATIONS) + _list("Checking this report", CHECKING)
    for table in (survey.revision_table, *survey.tables()):
        lines += _table(table)
    return (f"{line}\n" for line in lines)


def _findings(findings: Findings) -> Iterator[str]:
    yield from ("", "## Findings", "", markdown_text(findings.headline))
    for found in findings.unfolded:
        finding = found.finding
        title = " · ".join(filter(None, (finding.probe, finding.violation)))
        yield from ("", f"### {finding.impact.upper()} {markdown_text(title)}", "")
        place = [
            ("target", found.title),
            ("at", ", ".join(finding.revisions)),
            ("date", found.date),
        ]
        for label, text in (*place, *found.details, ("record", finding.record or "")):
            yield f"- {label}: {markdown_text(text)}"
    if folded := findings.folded:
        yield from ("", "### From the SDK", "")
        for title, group in folded.items():
            probes = ", ".join(found.finding.probe for found in group)
            yield f"- {markdown_text(f'{title}: {probes}')}"


def _violations(survey: Survey) -> list[str]:
    return _table(violation_table("Findings", survey.violations_headline, survey.violations))


def _list(title: str, items: Sequence[str]) -> list[str]:
    return ["", f"## {title}", "", *(f"- {markdown_text(item)}" for item in items)]


def _table(table: TitledTable) -> list[str]:
    lines = ["", f"## {table.title}"]
    if table.note:
        lines += ["", markdown_text(table.note)]
    if table.rows:
        cells = (list(map(markdown_text, row)) for row in table.rows)
        lines += ["", *markdown_table(table.header, cells)]
    return lines
