"""What steps and exploration found: a finding for each bug of each tool, and a line for each."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mcpprobe.evidence.models import Record
from mcpprobe.findings.detail import few_lines
from mcpprobe.findings.model import CallOutcome, ExploredTool, RunEvidence, RunFinding
from mcpprobe.probes.kit.tool_tests import Bug
from mcpprobe.wire.quoting import excerpt

_LONGEST_ARGUMENTS = 100


def by_tool(run: RunEvidence, finding: RunFinding) -> Iterator[RunFinding]:
    """Any finding of another probe is given back as it is."""
    record = finding.records[0]
    if "steps" in record.facts:
        failed = (call for call in step_calls(run, record) if call.passed is False)
        lines = (f"step {call.step}, {call.tool}: {call.detail}" for call in failed)
        yield replace(finding, detail=few_lines(lines))
    elif "failures" not in record.facts:
        yield finding
    for failure in record.facts.get("failures", ()):
        tool, violates = failure["tool"], Bug(failure["bug"]).violates
        said = [f"{tool}: {line}" for line in _quoted(run, record, failure)[:1]]
        yield replace(
            finding,
            violation=finding.violation if violates else None,
            subjects=(tool,),
            observed=failure["observed"],
            detail=few_lines([*said, *_quoted(run, record, failure)[1:]]) or failure["observed"],
            arguments=_parsed(failure["arguments"]),
            repeat=run.repeat(record.model_copy(update={"facts": {"failure": failure}})),
        )


def step_calls(run: RunEvidence, record: Record) -> Iterator[CallOutcome]:
    """Each has a quote, in the same order. A step that was not run has no outcome."""
    quotes = iter(run.quotes(record))
    for number, step in enumerate(record.facts.get("steps", ()), 1):
        detail = ": ".join(filter(None, (step["problem"], excerpt(next(quotes, ""))))) or None
        outcome, passed = step["outcome"], step["outcome"] and not step["problem"]
        yield CallOutcome(
            step["tool"], record.revision, outcome, detail, step["seconds"], number, passed
        )


def explored_tools(run: RunEvidence) -> Iterator[ExploredTool]:
    """Each of the exploring probes has the whole summary."""
    for record in [record for record in run.records if "explored" in record.facts][:1]:
        for each in record.facts["explored"]:
            said = _quoted(run, record, each)
            errors = zip(said[::2], said[1::2], strict=False)
            yield ExploredTool(
                each["tool"],
                record.revision,
                each["calls"],
                each["outcomes"],
                each["seconds"],
                each["note"],
                tuple(f"{excerpt(given, _LONGEST_ARGUMENTS)}: {words}" for given, words in errors),
            )


def _quoted(run: RunEvidence, record: Record, fact: dict[str, Any]) -> list[str]:
    quotes = run.quotes(record)
    return [
        excerpt(quotes[place]) for place in fact["quotes"] if place < len(quotes) and quotes[place]
    ]


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return dict(json.loads(text))
    except ValueError:  # a secret that was no string is redacted
        return None
