"""What `exam suggest` found."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcpprobe.evidence.redaction.redactor import without_ratings
from mcpprobe.exam.citations.sources import Citation
from mcpprobe.exam.suggest.advice import Advice, Lead
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.report.text import Line, count, styled, wrapped

_STEM_SHOWN = 150


def suggestions_json(bank: Path, advice: list[Advice]) -> dict[str, Any]:
    return {
        "bank": str(bank),
        "questions": [
            {
                "id": each.question.id,
                "line": each.question.line,
                "probes": [_lead_json(lead) for lead in each.leads],
            }
            for each in advice
        ],
    }


def _lead_json(lead: Lead) -> dict[str, Any]:
    found, evidence = lead.suggestion, lead.evidence
    return {
        "probe": found.probe,
        "revision": found.revision,
        "claim": catalogue()[found.probe].claim,
        "cited": lead.cited,
        "evidence": evidence
        and {
            "id": evidence.id,
            "status": evidence.record.status,
            "violation": evidence.record.violation,
            "date": evidence.date,
            "target": evidence.target.model_dump(),
        },
        "observe": lead.observe,
    }


def suggestions_text(bank: Path, advice: list[Advice], root: Path | None) -> Iterator[Line]:
    for each in advice:
        question = each.question
        yield styled(f"{bank}:{question.line}: question {question.id}", "bold")
        yield from (styled(line, "dim") for line in wrapped(_excerpt(question.stem), "  "))
        for number, lead in enumerate(each.leads, 1):
            yield from _lead_text(number, lead)
        if question.nothing_to_cite:
            yield "  It is marked as having nothing to cite."
        elif not each.leads:
            yield "  No probe seems to bear on it."
        yield ""
    matched = [each for each in advice if each.leads]
    yield f"{count(len(advice), 'question')}, {len(matched):,} with suggestions."
    if example := _example(bank, matched, root):
        yield "Read the claim before you cite a probe, for example with:"
        yield f"  {example}"


def _excerpt(stem: str) -> str:
    stem = without_ratings(" ".join(stem.split()), "...")
    return stem if len(stem) <= _STEM_SHOWN else stem[:_STEM_SHOWN].rsplit(" ", 1)[0] + " ..."


def _lead_text(number: int, lead: Lead) -> Iterator[Line]:
    found, indent = lead.suggestion, " " * 5
    yield f"  {number}. {found.probe} at {found.revision}{' (cited)' if lead.cited else ''}"
    yield from wrapped(catalogue()[found.probe].claim, indent)
    if lead.evidence:
        yield from wrapped(_evidence(lead.evidence), indent)
    else:
        yield f"{indent}Not observed yet: {lead.observe}"


def _evidence(citation: Citation) -> str:
    record, target = citation.record, citation.target
    violation = f", a violation of a {record.violation}," if record.violation else ""
    return f"{record.status}{violation} on {target.name}, {target.transport.label}, {citation.date}"


def _example(bank: Path, advice: list[Advice], root: Path | None) -> str | None:
    for each in advice:
        first = each.leads[0]
        if first.evidence and not any(lead.cited for lead in each.leads):
            found = first.suggestion
            words = [str(bank), each.question.id, found.probe, "--revision", found.revision]
            words += ["--root", str(root)] if root else []
            return f"mcpprobe exam cite {shlex.join(words)}"
    return None
