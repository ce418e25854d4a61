"""Citations, and what `exam cite --from` and `exam refresh` did."""

import re
from typing import Any

from mcpprobe.exam.banks import Bank, Question
from mcpprobe.exam.citations.editing import Refreshed, RefreshOutcome
from mcpprobe.exam.citations.sentence import server_of, token
from mcpprobe.exam.citations.sources import Citation
from mcpprobe.exam.review import Applied, warnings
from mcpprobe.report.text import Line, breakdown, count, styled, wrapped

_STYLES = {
    RefreshOutcome.MOVED: "green",
    RefreshOutcome.CHANGED: "yellow",
    RefreshOutcome.BROKEN: "red",
}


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
    if citation.sources.short:
        return re.sub(r"see (https://\S+)\)\. ", r"see [the rule](\1)). ", citation.sentence)
    return citation.sentence.replace(f"; probe {probe} ", f"; probe [{probe}]({url}) ")


def warnings_json(question: Question, citation: Citation) -> list[dict[str, str]]:
    return [{"code": f.code, "message": f.message} for f in warnings(question, citation)]


def warning_lines(bank: Bank, cited: list[tuple[Question, Citation]]) -> list[str]:
    return [
        f"mcpprobe: warning: {bank.path}:{question.line}: question {question.id}: {finding.message}"
        for question, citation in cited
        for finding in warnings(question, citation)
    ]


def applied_json(applied: Applied) -> dict[str, Any]:
    return {
        "bank": str(applied.bank.path),
        "cited": [
            {
                "id": q.id,
                "line": q.line,
                "citation": citation_json(c),
                "warnings": warnings_json(q, c),
            }
            for q, c in applied.cited
        ],
        "already": [{"id": q.id, "line": q.line, "record": c.id} for q, c in applied.already],
        "nothing_to_cite": [{"id": q.id, "line": q.line} for q in applied.marked],
        "unobserved": [{"id": q.id, "line": q.line, "subject": s} for q, s in applied.unobserved],
    }


def applied_report(applied: Applied, dry_run: bool) -> list[Line]:
    steps = [
        *((q, f"cites {c.record.probe} at {c.record.revision}") for q, c in applied.cited),
        *((q, "has nothing to cite") for q in applied.marked),
        *((q, f"skipped: {subject} has not been observed") for q, subject in applied.unobserved),
    ]
    lines: list[Line] = [
        f"{applied.bank.path}:{question.line}  {question.id}  {what}"
        for question, what in sorted(steps, key=lambda step: step[0].line)
    ]
    counts = [
        (len(applied.cited), "citation", "added"),
        (len(applied.already), "citation", "already there"),
        (len(applied.marked), "question", "marked"),
        (len(applied.unobserved), "probe", "skipped"),
    ]
    summary = ", ".join(f"{count(n, noun)} {how}" for n, noun, how in counts if n)
    return [*lines, f"{summary or 'Nothing to change'}.{' Nothing was written.' * dry_run}"]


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
            if step.action is not RefreshOutcome.CURRENT:
                heading = f"{result.before.path}:{step.line}  {step.question or 'note'}"
                lines.append(styled(f"{heading}  {step.action}", _STYLES[step.action]))
                lines += wrapped(step.message, "  ")
    summary = breakdown(
        [step.action for r in results for step in r.steps], "citation", RefreshOutcome
    )
    return [*lines, summary + (" Nothing was written." if dry_run else "")]
