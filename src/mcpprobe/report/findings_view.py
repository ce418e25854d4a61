"""Findings and calls as their reader sees them: what is wrong, what it does, and what to do."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from mcpprobe.evidence.models import FORMAT, RunOutput
from mcpprobe.findings.derive import Assessment
from mcpprobe.findings.model import Affected, CallOutcome, RunFinding, cause_of_record
from mcpprobe.probes.catalogue import lookup
from mcpprobe.report.text import count, listed
from mcpprobe.report.view import Block, Calls, Element, Paragraph, grouped, some
from mcpprobe.spec.terms import Impact, Level
from mcpprobe.wire.quoting import quoted

_CLIENTS = {
    "python-sdk": "Python SDK",
    "typescript-sdk": "TypeScript SDK",
    "claude-code": "Claude Code",
    "claude-connectors": "Claude connectors",
    "codex": "Codex",
    "copilot-cli": "Copilot CLI",
    "gemini-cli": "Gemini CLI",
    "vs-code": "VS Code",
}
_WITHOUT_EFFECT = {
    Impact.BREAKS: "the server fails at its own job, whatever the client",
    Impact.EXPOSES: "it lets in someone who does not belong",
    Impact.TOLERATED: "every measured client worked as it does without this fault",
    Impact.UNMEASURED: "no measured client meets this fault",
}


def findings_document(output: RunOutput, assessment: Assessment) -> dict[str, Any]:
    """What `--format findings` prints."""
    return {
        "format": FORMAT,
        **output.model_dump(mode="json", include={"run", "target", "interrupted", "trouble"}),
        "startup_seconds": assessment.startup_seconds,
        "behaves_like": assessment.sdk and str(assessment.sdk),
        "findings": [finding.as_json() for finding in assessment.findings],
        "calls": [asdict(call) for call in (*assessment.calls, *assessment.steps) if call.outcome],
        "explored": [asdict(tool) for tool in assessment.explored],
    }


def headline(findings: Sequence[RunFinding]) -> str:
    """The answer, in a sentence for each kind of finding."""
    shown = Counter(finding.impact for finding in findings if not finding.is_folded)
    kinds = (
        (shown[Impact.BREAKS], "breaks clients", "break clients"),
        (shown[Impact.EXPOSES], "exposes the server", "expose the server"),
        (shown[Impact.DEGRADES], "costs a client something", "cost a client something"),
        (
            shown[Impact.TOLERATED] + shown[Impact.UNMEASURED],
            "stops no client that we measured",
            "stop no client that we measured",
        ),
        (
            len(findings) - shown.total(),
            "comes from the SDK and stops no client that we measured",
            "come from the SDK and stop no client that we measured",
        ),
    )
    sentences: list[str] = []
    for number, one, many in (kind for kind in kinds if kind[0]):
        counted = f"{number:,} more" if sentences else count(number, "finding")
        sentences.append(f"{counted} {one if number == 1 else many}.")
    return " ".join(sentences) or "No findings."


def finding_blocks(findings: Iterable[RunFinding], verbose: bool) -> Iterator[Block]:
    for finding in (finding for finding in findings if verbose or not finding.is_folded):
        record, probe = finding.records[0], lookup(finding.probe)
        is_exact = probe and record.expected != probe.claim  # such as "HTTP 404"
        details = [
            ("expected", (verbose or is_exact) and record.expected),
            *finding_details(finding),
            ("spec", verbose and record.spec_url),
            ("repeat", finding.repeat),
            ("more", f"mcpprobe explain {finding.probe}"),
            ("record", finding.record),
        ]
        yield Block(
            finding.impact.upper(),
            " · ".join(filter(None, (finding.probe, finding.violation))),
            finding.revisions,
            [(label, value) for label, value in details if isinstance(value, str) and value],
            Level.MUST if finding.impact.is_grave else Level.SHOULD,
        )


def finding_details(finding: RunFinding) -> list[tuple[str, str]]:
    lines = [line for line in finding.detail.split("\n") if line != finding.observed]
    unnamed = [name for name in finding.subjects if name not in finding.detail]
    details = [
        *(("observed", line) for line in _observations(finding)),
        *(("detail", line) for line in lines),
        ("arguments", finding.arguments is not None and _cut(quoted(finding.arguments))),
        ("in", some(unnamed, 5)),
        ("scenario", finding.records[0].facts.get("scenario")),
        *(("effect", effect) for effect in effects(finding.affects)),
        (
            "effect",
            not any(a.measured for a in finding.affects) and _WITHOUT_EFFECT.get(finding.impact),
        ),
        ("from", finding.inherited_from and f"the SDK, {finding.inherited_from}"),
        ("also", ", ".join(finding.also)),
        ("fix", finding.fix),
    ]
    return [(label, value) for label, value in details if isinstance(value, str) and value]


def _observations(finding: RunFinding) -> list[str]:
    """One for each kind of reply, where revisions differ."""
    own = (record for record in finding.records if record.probe == finding.probe)
    kinds = grouped(own, cause_of_record)
    if len(kinds) == 1:
        return [finding.observed]
    seen = [finding.observed, *(kind[0].observed or kind[0].reason for kind in kinds[1:])]
    where = (", ".join(sorted(record.revision for record in kind)) for kind in kinds)
    return [f"at {revisions}: {text}" for revisions, text in zip(where, seen, strict=True)]


def _cut(text: str) -> str:
    return text if len(text) <= 300 else f"{text[:300]}… ({len(text):,} characters)"


def effects(affects: Iterable[Affected]) -> Iterator[str]:
    for group in grouped(affects, lambda affected: (affected.effect, affected.source)):
        first = group[0]
        note = f" (not measured; read in {first.source} on {first.read})" if first.read else ""
        yield f"{listed(list(map(client_name, group)))}: {first.effect}{note}"


def client_name(affected: Affected) -> str:
    return f"{_CLIENTS.get(affected.client, affected.client)} {affected.version or ''}".strip()


def calls_table(calls: Sequence[CallOutcome]) -> Iterator[Calls]:
    """A line for each tool, or one for each of its outcomes where revisions differ."""
    rows = []
    for of_tool in grouped(calls, lambda call: call.tool):
        outcomes = grouped(of_tool, lambda call: call.outcome)
        for group in outcomes:
            call, revisions = group[-1], dict.fromkeys(each.revision for each in group)
            words = call_words(call)
            words += f" at {', '.join(revisions)}" * (len(outcomes) > 1)
            rows.append((call.tool, f"{words}: {call.detail}" if call.detail else words))
    yield from [Calls(rows)] * bool(rows)


def call_words(call: CallOutcome) -> str:
    took = "" if call.seconds is None else f" ({duration(call.seconds)})"
    return (call.outcome or "not run").replace("-", " ") + took


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def folded_note(findings: Iterable[RunFinding]) -> Iterator[Element]:
    if probes := [finding.probe for finding in findings if finding.is_folded]:
        yield Paragraph(f"From the SDK (--verbose lists them): {some(probes, 2)}")
