"""What became of a named call: whether it reached the server, and what the model saw of it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from mcpprobe.evidence.redaction.redactor import ChosenName
from mcpprobe.runner.hosts.model_apis import ToolReply
from mcpprobe.runner.hosts.stand_in import Attempt
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import Object, as_list, as_object, dig, same

WHOLE, CUT, MISSED = "whole", "cut", "missed"
_SAMPLE = 60  # characters from either end, which show that a text was passed on in part
_MOST_PARSES = 200
_SDK_ERROR = re.compile(r"(?i)\bMCP error\b|\btool call error\b")


def call_facts(attempt: Attempt, sent: Sequence[ClientExchange], is_listed: bool) -> Object:
    facts: Object = {"tool": ChosenName(attempt.call.tool), "outcome": "", "model_saw": []}
    if not attempt.is_offered:
        return facts | {"outcome": "not-offered" if is_listed else "not-listed"}
    if not sent:
        return facts | {"outcome": "misrouted" if attempt.was_misrouted else "not-sent"}
    is_same = same(sent[0].params.get("arguments", {}), attempt.call.arguments)
    facts["arguments"] = "unchanged" if is_same else "changed"
    last, reply = sent[-1], attempt.reply
    if last.is_error:
        return facts | {"outcome": "protocol-error", "error_code": last.code}
    if not last.is_result:
        return facts | {"outcome": "protocol-error" if last.http_error else "no-answer"}
    if not last.is_complete:
        return facts | {"outcome": "unfinished"}
    parts = list(result_parts(last.result, reply or ToolReply("", frozenset())))
    if not last.is_tool_error and reply and _is_refusal(reply, last):
        return facts | {"outcome": "invalid-result"}
    seen = _kinds(parts, WHOLE, CUT)
    is_shown = reply is not None and (bool(seen) or not parts)
    outcome = "tool-error" if last.is_tool_error else "ok" if is_shown else "not-shown"
    lost = {
        "model_missed": [kind for kind in _kinds(parts, MISSED) if kind not in seen],
        "cut": [kind for kind in _kinds(parts, CUT, MISSED) if kind in seen],
    }
    return facts | {"outcome": outcome, "model_saw": seen} | {k: v for k, v in lost.items() if v}


def _is_refusal(reply: ToolReply, call: ClientExchange) -> bool:
    """Where the API has no flag for it, the host passes on its SDK's complaint as the result."""
    complains = _SDK_ERROR.search(reply.text) and not _SDK_ERROR.search(json.dumps(call.result))
    return reply.is_error or bool(complains)


def _kinds(parts: list[tuple[str, str]], *fates: str) -> list[str]:
    return list(dict.fromkeys(kind for kind, fate in parts if fate in fates))


def result_parts(result: Object, reply: ToolReply) -> Iterator[tuple[str, str]]:
    """The kind of each part of the result, and how much of it the model got."""
    structure = result.get("structuredContent")
    structure_fate, rest = _find_structure(structure, reply.text)
    for block in map(as_object, as_list(result.get("content"))):
        kind, text = block.get("type"), str(block.get("text") or "")
        if kind == "text" and structure is not None and same(_parsed(text), structure):
            fates = structure_fate, _find_text(text, reply.text)  # the one is the other
            structure_fate = next(fate for fate in (WHOLE, CUT, MISSED) if fate in fates)
            yield "text", structure_fate
        elif kind == "text" and text.strip():
            yield "text", _find_text(text, rest)
        elif kind in ("image", "audio"):
            yield kind, WHOLE if any(m.startswith(f"{kind}/") for m in reply.media) else MISSED
        elif kind == "resource_link":
            yield "link", _find_text(str(block.get("uri")), rest)
        elif kind == "resource" and isinstance(words := dig(block, "resource", "text"), str):
            yield "resource", _find_text(words, rest)
        elif kind == "resource":
            is_attached = dig(block, "resource", "mimeType") in list(reply.media)
            yield "resource", WHOLE if is_attached else MISSED
    if structure is not None:
        yield "structured", structure_fate


def _find_structure(structure: Any, shown: str) -> tuple[str, str]:
    """Also gives what else was shown, where a text is not mistaken for a value of the structure."""
    if structure is None:
        return MISSED, shown
    starts = [match.end() for match in re.finditer(r"(?m)^\s*|: (?=[{\[])", shown)]
    for start in starts[:_MOST_PARSES]:
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder().raw_decode(shown, start)
            if same(value, structure):
                return WHOLE, shown[:start] + shown[end:]
    squeezed = "".join(shown.split())
    for is_sorted in (False, True):
        text = "".join(json.dumps(structure, ensure_ascii=False, sort_keys=is_sorted).split())
        if len(text) > _SAMPLE and text[:_SAMPLE] in squeezed:
            return CUT, shown
    return MISSED, shown


def _find_text(text: str, shown: str) -> str:
    """Some hosts pass on the content as JSON, and so escape it."""
    shown = " ".join(shown.split())
    forms = [" ".join(form.split()) for form in (text, json.dumps(text, ensure_ascii=False)[1:-1])]
    for form in forms:
        is_word = re.fullmatch(r"\w{1,20}", form)  # which may be part of another by chance
        if re.search(rf"\b{form}\b", shown) if is_word else form in shown:
            return WHOLE
    ends = (end for f in forms if len(f) > _SAMPLE for end in (f[:_SAMPLE], f[-_SAMPLE:]))
    return CUT if any(end in shown for end in ends) else MISSED


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
