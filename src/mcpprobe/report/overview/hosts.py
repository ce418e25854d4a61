"""What `mcpprobe hosts` saw a host do with a server's tools, as the page shows it."""

from typing import Any

from mcpprobe.evidence.models import Record
from mcpprobe.findings.host_words import call_words, edit_words, shared_edits, tool_words
from mcpprobe.report.text import printable
from mcpprobe.spec.terms import Scope

_MODELS = {"stand-in": "A scripted stand-in. No real model took part."}


def host_facts(record: Record) -> dict[str, Any] | None:
    """Labelled facts, and the rows of two tables. A tap's record has none of them."""
    facts = record.facts
    if record.scope is not Scope.HOST or "host_version" not in facts:
        return None
    shared = shared_edits(facts)
    about = {
        "Host version": facts["host_version"] or "not known",
        "Model": _MODELS.get(facts.get("model", ""), facts.get("model", "")),
        "Every tool": "; ".join(edit_words(shared)),
    }
    tools = [(tool["name"], "; ".join(tool_words(tool, shared))) for tool in facts.get("tools", ())]
    calls = [(call["tool"], call_words(call)) for call in facts.get("calls", ())]
    unchanged = ", ".join(name for name, words in tools if not words)
    rows = [*(row for row in tools if row[1]), *[(unchanged, "nothing")] * bool(unchanged)]
    return {
        "about": {label: printable(text) for label, text in about.items()},
        "tools": [list(map(printable, row)) for row in rows],
        "calls": [list(map(printable, row)) for row in calls],
    }
