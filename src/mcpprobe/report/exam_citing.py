"""Citations, and what `exam refresh` did."""

from typing import Any

from mcpprobe.exam.citations import Citation
from mcpprobe.exam.citing import Action, Refreshed
from mcpprobe.exam.sentence import server_of, token
from mcpprobe.report.text import Line, breakdown, styled, wrapped

_STYLES = {Action.MOVED: "green", Action.CHANGED: "yellow", Action.BROKEN: "red"}


def citation_json(citation: Citation) -> dict[str, Any]:
    record, server = citation.record, server_of(citation.run, citation.record)
    return {
        "id": citation.id,
        "token": token(citation.id),
        "sentence": citation.sentence,
        "probe": record.probe,
        "revision": record.revision,
        "status": record.status,
        "date": citation.date,
        "target": citation.target.model_dump(),
        "server": server and server.model_dump(),
        "record": record.model_dump(),
        "disagreeing": [
            {"id": other.id, "target": other.subject.model_dump(), "status": other.record.status}
            for other in citation.dissenters
        ],
    }


def citation_markdown(citation: Citation) -> str:
    """The same sentence, with its probe linked to the specification."""
    probe, url = citation.record.probe, citation.record.spec_url
    if not url or not url.startswith("https://") or set(url) & set(' <>()"\\'):
        return citation.sentence
    return citation.sentence.replace(f"; probe {probe} ", f"; probe [{probe}]({url}) ")


def refresh_json(results: list[Refreshed]) -> list[dict[str, Any]]:
    return [
        {
            "bank": str(result.before.path),
            "id": step.question,
            "line": step.line,
            "action": step.action,
            "record": step.record,
            "newest": step.newest and step.newest.id,
            "message": step.message,
        }
        for result in results
        for step in result.steps
    ]


def refresh_report(results: list[Refreshed], dry_run: bool) -> list[Line]:
    lines: list[Line] = []
    for result in results:
        for step in result.steps:
            if step.action is not Action.CURRENT:
                heading = f"{result.before.path}:{step.line}  {step.question or 'note'}"
                lines.append(styled(f"{heading}  {step.action}", _STYLES[step.action]))
                lines += wrapped(step.message, "  ")
    summary = breakdown([step.action for r in results for step in r.steps], "citation", Action)
    return [*lines, summary + (" Nothing was written." if dry_run else "")]
