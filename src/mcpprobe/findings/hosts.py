"""The findings of a host that `mcpprobe hosts` ran: what it lost breaks, what it changed degrades.

The host met this very server, so no table of impacts is needed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcpprobe.evidence.host_facts import failed_calls, lost_tools
from mcpprobe.evidence.models import Record
from mcpprobe.findings.detail import few_lines, result_of
from mcpprobe.findings.model import MOST_SUBJECTS, Affected, CallOutcome, RunEvidence, RunFinding
from mcpprobe.probes.catalogue import lookup
from mcpprobe.probes.interop.limits import TOOL_LIMITS
from mcpprobe.spec.terms import Impact, Level, Status
from mcpprobe.wire.quoting import excerpt, json_path
from mcpprobe.wire.values import Object, as_list, dig

_LOSES_TOOLS = (
    "interop.parameter-names",
    "interop.tool-names-distinct",
    "interop.tools-on-one-page",
)
_NO_KNOWN_CAUSE = {
    Impact.BREAKS: "Probe the server with `mcpprobe run` and the same --call, which shows whether "
    "this fails for every client.",
    Impact.DEGRADES: "Nothing needs to change, unless your model relies on what the host changed.",
}

_OUTCOMES = {
    "tool-error": "the tool failed",
    "protocol-error": "the server refused it",
    "invalid-result": "the host refused the result",
    "not-shown": "the model saw none of the result",
    "no-answer": "the server gave no answer",
    "unfinished": "the server asked for input or began a task, and the host left it there",
    "not-listed": "the server lists no such tool",
    "stale-list": "the server said that its tools changed, and the host did not list them again",
    "not-offered": "the model was not offered the tool",
    "not-sent": "the host did not send it",
    "misrouted": "the host called another tool instead, and the tap stopped that",
    "not-asked": "the host had stopped before its turn",
}
_PARTS = {"structured": "structure"}
_VERBS = {
    "removed": "loses {}",
    "added": "gains {}",
    "changed": "has {} rewritten",
    "moved": "has {} moved into a description",
}


@dataclass(frozen=True, kw_only=True)
class HostCall(CallOutcome):
    host: str


class Cause(NamedTuple):
    """A probe that accounts for something that the host did."""

    probe: str
    impact: Impact
    tools: list[str]
    places: list[str]  # where in those tools' definitions
    fix: str


def host_findings(run: RunEvidence, record: Record) -> Iterator[RunFinding]:
    if not record.status.is_verdict:
        return
    facts, causes = record.facts, list(causes_of(run, record))
    told = {Impact.BREAKS: list(_losses(run, record)), Impact.DEGRADES: list(_changes(record))}
    for impact, lines in ((impact, lines) for impact, lines in told.items() if lines):
        own = [cause for cause in causes if cause.impact is impact]
        fixes = [f"{_some(c.tools)}: {c.fix}" if c.tools else c.fix for c in own]
        if impact is Impact.BREAKS and not own:
            fixes = list(_violation_fixes(run))
        subjects = list(dict.fromkeys(name for name, _ in lines if name))
        details = [f"{name}: {words}" if name else words for name, words in lines]
        host, version = record.probe.partition(".")[2], facts.get("host_version")
        yield RunFinding(
            probe=record.probe,
            revisions=(record.revision,),
            violation=None,
            impact=impact,
            affects=(Affected(host, version, record.observed_at[:10], _effect(record, impact)),),
            subjects=tuple(subjects[:MOST_SUBJECTS]),
            observed=record.observed or "",
            detail=few_lines(map(excerpt, [*details, *(p for c in own for p in c.places)])),
            inherited_from=None,
            fix=" ".join(fixes) or _NO_KNOWN_CAUSE[impact],
            repeat=run.repeat(record),
            record=record.id,
            also=tuple(cause.probe for cause in own),
            records=(record,),
        )


def host_calls(run: RunEvidence, record: Record) -> Iterator[HostCall]:
    quotes = iter(run.quotes(record))
    for call in record.facts.get("calls", ()):
        told = excerpt(next(quotes, ""))
        detail = call_words(call) + f'; the model was told "{told}"' * bool(told)
        yield HostCall(
            call["tool"],
            record.revision,
            call["outcome"],
            detail,
            host=record.probe.removeprefix("host."),
        )


def causes_of(run: RunEvidence, record: Record) -> Iterator[Cause]:
    pages = (as_list(result_of(exchange).get("tools")) for exchange in run.exchanges(record))
    listed = {str(dig(tool, "name")): tool for page in pages for tool in page}
    failed = set(failed_calls(record.facts))
    for id_, tools in record.facts.get("causes", {}).items():
        if not ((probe := lookup(id_)) and probe.fix):
            continue
        limit = TOOL_LIMITS.get(id_)
        places = [
            f"{name}: {json_path(path)} {what}"
            for name in tools
            if name in listed
            for path, what in (limit.finds(listed[name]) if limit else ())
        ]
        is_of_calls = limit is None and not failed.isdisjoint(tools)
        breaks = id_ in _LOSES_TOOLS or is_of_calls or record.status is Status.NOT_SUPPORTED
        impact = Impact.BREAKS if breaks else Impact.DEGRADES
        yield Cause(id_, impact, tools, places, probe.fix.change)


def _losses(run: RunEvidence, record: Record) -> Iterator[tuple[str, str]]:
    """Each with its tool's name, if it is of one tool."""
    facts, lost = record.facts, set(lost_tools(record.facts))
    if record.status is Status.NOT_SUPPORTED:
        yield "", record.observed or ""
    if pages := page_words(facts):
        yield "", f"the host {pages}"
    yield from ((t["name"], tool_words(t)[0]) for t in facts["tools"] if t["name"] in lost)
    for call in host_calls(run, record):
        if call.outcome != "ok" and call.tool not in lost:
            yield call.tool, call.detail or call.outcome or ""


def _changes(record: Record) -> Iterator[tuple[str, str]]:
    facts, shared = record.facts, shared_edits(record.facts)
    for tool in (tool for tool in facts["tools"] if tool["offered_as"] is not None):
        if words := tool_words(tool, shared):
            yield tool["name"], "; ".join(words)
    yield from ((call["tool"], call_words(call)) for call in facts["calls"] if is_in_part(call))
    if (instructions := instruction_words(facts)) and record.status is not Status.NOT_SUPPORTED:
        yield "", instructions
    if shared:
        yield "", f"each tool {'; '.join(edit_words(shared))}"


def _violation_fixes(run: RunEvidence) -> Iterator[str]:
    """A host that refuses a whole list has usually met one of these."""
    for record in run.records:
        probe = lookup(record.probe)
        if record.violation is Level.MUST and probe and probe.fix and not probe.of_client:
            yield f"{record.probe}: {probe.fix.change}"


def _effect(record: Record, impact: Impact) -> str:
    facts = record.facts
    if impact is Impact.DEGRADES:
        return "changes what the model gets"
    if record.status is Status.NOT_SUPPORTED:
        return "offers none of the tools" if facts["connected"] else "cannot connect"
    lost, failed = len(lost_tools(facts)), len(failed_calls(facts))
    counts = ((lost, "loses", "tool"), (failed, "fails", "call"))
    return " and ".join(f"{verb} {n:,} {noun}{'s' * (n > 1)}" for n, verb, noun in counts if n)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)


def tool_words(tool: Object, besides: Sequence[Object] = ()) -> list[str]:
    """Empty for a tool that came through as it is, but for the edits `besides`."""
    if tool["offered_as"] is None:
        if "merged_with" in tool:
            return [f"dropped, as it gets the same name as {tool['merged_with']}"]
        return [
            "kept from the model, as its visibility asks" if tool.get("app_only") else "dropped"
        ]
    words = [f"renamed to {tool['offered_as']}"] * ("renamed" in tool["changes"])
    if cut := tool.get("description"):
        words.append(f"description cut from {cut['length']:,} to {cut['kept']:,} characters")
    words += ["description added to"] * ("description-extended" in tool["changes"])
    return [*words, *edit_words([e for e in tool.get("edits", ()) if e not in besides])]


def shared_edits(facts: Object) -> list[Object]:
    """What the host adds to every tool that lacks it: a parameter, or a ban on others."""
    offered = [tool for tool in facts.get("tools", ()) if tool["offered_as"] is not None]
    added = Counter(
        (edit["path"], edit["keyword"])
        for tool in offered
        for edit in tool.get("edits", ())
        if edit["change"] == "added" and edit["keyword"] in ("", "additionalProperties")
    )
    usual = (place for place, tools in added.items() if 2 * tools > len(offered))
    return [{"path": path, "keyword": keyword, "change": "added"} for path, keyword in usual]


def edit_words(edits: Sequence[Object]) -> Iterator[str]:
    for change in dict.fromkeys(edit["change"] for edit in edits):
        subjects = dict.fromkeys(_subject(edit) for edit in edits if edit["change"] == change)
        yield _VERBS[change].format(", ".join(subjects))


def _subject(edit: Object) -> str:
    if edit["keyword"] == "description":
        return "parameter descriptions"
    _, is_parameter, name = edit["path"].rpartition(".properties.")
    whole = f"the parameter {name}" if is_parameter else edit["path"].removeprefix("$.")
    return str(edit["keyword"] or ("its schema" if whole == "$" else whole))


def call_words(call: Object) -> str:
    words = _OUTCOMES.get(call["outcome"])
    if words is None:
        seen = [
            ("part of the " if part in call.get("cut", ()) else "the ") + _PARTS.get(part, part)
            for part in call["model_saw"]
        ]
        missed = [f"the {_PARTS.get(part, part)}" for part in call.get("model_missed", ())]
        words = f"the model saw {' and '.join(seen) or 'an empty result'}"
        words += f", not {' or '.join(missed)}" * bool(missed)
    return words + "; the host changed its arguments" * (call.get("arguments") == "changed")


def is_in_part(call: Object) -> bool:
    """It worked, but not just as the model asked or the server answered."""
    differs = call.get("cut") or call.get("model_missed") or call.get("arguments") == "changed"
    return call["outcome"] == "ok" and bool(differs)


def page_words(facts: Object) -> str | None:
    read, pages = facts.get("pages_read", 0), facts.get("pages", 0)
    return f"read {read} of the {pages} pages of tools/list" if 0 < read < pages else None


def instruction_words(facts: Object) -> str | None:
    how = {"cut": "only the start", "dropped": "none"}.get(facts.get("instructions", ""))
    return how and f"the model got {how} of the server's instructions"
