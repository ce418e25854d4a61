"""The report as a receipt: its heading and a summary."""

from collections import deque
from collections.abc import Iterator, Sequence

from mcpprobe.report.markdown import markdown_table, markdown_text
from mcpprobe.report.overview.source import Source
from mcpprobe.report.overview.survey import LIMITATIONS, METHOD, TITLE, Table


def markdown(source: Source) -> Iterator[str]:
    deque(source, maxlen=0)
    survey = source.survey
    lines = [f"# {TITLE}", "", f"Observed {survey.observed}."]
    lines += _list("Scope", survey.scope) + _list("Method", METHOD)
    lines += _list("Limitations", LIMITATIONS)
    for table in (survey.revision_table, *survey.tables()):
        lines += _table(table)
    return (f"{line}\n" for line in lines)


def _list(title: str, items: Sequence[str]) -> list[str]:
    return ["", f"## {title}", "", *(f"- {markdown_text(item)}" for item in items)]


def _table(table: Table) -> list[str]:
    lines = ["", f"## {table.title}"]
    if table.note:
        lines += ["", markdown_text(table.note)]
    if table.rows:
        cells = (list(map(markdown_text, row)) for row in table.rows)
        lines += ["", *markdown_table(table.header, cells)]
    return lines
