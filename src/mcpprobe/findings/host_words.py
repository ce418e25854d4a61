"""The facts of a host's record, in plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mcpprobe.wire.values import Object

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
