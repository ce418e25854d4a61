"""What `mcpprobe hosts` saw a host do with a server's tools, in plain words."""

from typing import Any

from mcpprobe.evidence.models import Record
from mcpprobe.report.text import listed, printable
from mcpprobe.spec.terms import Scope
from mcpprobe.wire.values import as_list, as_object

_MODELS = {"stand-in": "A scripted stand-in. No real model took part."}
_CHANGES = {
    "dropped": "not offered to the model",
    "renamed": "offered under another name",
    "constraints-dropped": "its schema lost constraints",
}
_SEEN = {"structured": "the structured content", "text": "the text", "image": "the image"}


def host_facts(record: Record) -> dict[str, Any] | None:
    """Labelled facts, and the rows of two tables. A tap's record has none of them."""
    facts = record.facts
    if record.scope is not Scope.HOST or "host_version" not in facts:
        return None
    model = str(facts.get("model") or "")
    tools = sorted(map(as_object, as_list(facts.get("tools"))), key=lambda t: not t.get("changes"))
    return {
        "about": {
            "Host version": printable(str(facts["host_version"] or "not known")),
            "Model": _MODELS.get(model, printable(model)),
        },
        "tools": [_row(*_tool(tool)) for tool in tools],
        "calls": [_row(*_call(as_object(call))) for call in as_list(facts.get("calls"))],
    }


def _tool(tool: dict[str, Any]) -> tuple[object, ...]:
    changes = "; ".join(_words(tool.get("changes"), _CHANGES))
    return tool.get("name"), tool.get("offered_as") or "–", changes or "unchanged"


def _call(call: dict[str, Any]) -> tuple[object, ...]:
    outcome = ": ".join(filter(None, [*_words([call.get("outcome")], {}), call.get("detail")]))
    seen = _words(call.get("model_saw"), _SEEN)
    return call.get("tool"), outcome, listed(seen) if seen else "nothing of the result"


def _words(terms: object, meanings: dict[str, str]) -> list[str]:
    """A term from a later release is shown as it is, without its hyphens."""
    return [meanings.get(term, term.replace("-", " ")) for term in map(str, as_list(terms))]


def _row(*cells: object) -> list[str]:
    return [printable(str(cell)) for cell in cells]
