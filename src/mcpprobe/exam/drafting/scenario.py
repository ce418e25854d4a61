"""A recorded exchange as the scenario of a question."""

import json
import re
from typing import Any

from mcpprobe.evidence.models import ExchangeEntry
from mcpprobe.evidence.redaction.redactor import without_ratings
from mcpprobe.exam.drafting.outline import Outline

_CUT = "..."
_LONGEST_VALUE = 64
_LONGEST_BODY = 400
# The names that probes make up, and what an author would write. The last is for any other.
_EVERYDAY = (
    (r"(?:mcpprobe-missing://|file:///[\w/]*mcpprobe)[\w-]+", "file:///reports/q3.txt"),
    (r"mcpprobe-no-such-tool[\da-f-]*", "get_tide_times"),
    (r"mcpprobe-no-such-prompt(?:-[\da-f]+)?", "weekly_summary"),
    (r"mcpprobe-no-such-value[\da-f-]*", "eu-west-2"),
    (r"mcpprobe-no-such-task", "task-4821"),
    (r"mcpprobe/unknown-method", "reports/list"),
    (r"mcpprobe/unknown", "reports/opened"),
    (r"mcpprobe\.invalid", "elsewhere.example"),
    (r"(?i)mcpprobe[\w-]*", "example"),
)


def fits(outline: Outline, exchange: ExchangeEntry) -> bool:
    """Whether this exchange is the one that the stem describes, and its reply bears out the key."""
    request, reply = exchange.request, exchange.reply
    names = " ".join(name for name, _ in request.headers)
    sent = f"{request.verb or ''} {names} {_body(exchange)}"
    got = " ".join([str(reply.status or ""), *(part.text or "" for part in reply.parts)])
    return bool(
        (request.verb or _body(exchange))
        and re.search(outline.sent, sent)
        and re.search(outline.shows, got)
        and all(re.search(rf'"code":\s*{code}\b', got) for code in codes_in(outline.key))
        and all(status == reply.status for status in statuses_in(outline.key))
    )


def codes_in(text: str) -> list[int]:
    return [int(code) for code in re.findall(r"-32\d{3}\b", text)]


def statuses_in(text: str) -> list[int]:
    return [int(status) for status in re.findall(r"HTTP (\d{3})\b", text)]


def request_shown(outline: Outline, exchange: ExchangeEntry) -> str:
    """One sentence. Only what bears on the answer is written out."""
    wanted = tuple(name.lower() for name in outline.headers)
    headers = [
        _code(f"{name}: {_shortened(value, 2 * _LONGEST_VALUE)}")
        for name, value in exchange.request.headers
        if name.lower().startswith(wanted)
    ]
    body = _body(exchange)
    what = _code(_abridged(body, outline.meta)) if body else f"a {exchange.request.verb} request"
    return f"The client sends {what}{' with ' if headers else ''}{' and '.join(headers)}."


def _body(exchange: ExchangeEntry) -> str:
    return (exchange.request.body and exchange.request.body.text) or ""


def _abridged(body: str, meta: tuple[str, ...]) -> str:
    try:
        message = json.loads(body)
    except ValueError:
        return _shortened(body, _LONGEST_BODY)
    return _shortened(_written(message, meta), _LONGEST_BODY)


def _written(value: Any, meta: tuple[str, ...], name: str = "") -> str:
    if isinstance(value, list):
        return f"[{', '.join(_written(item, meta) for item in value)}]"
    if not isinstance(value, dict):
        return json.dumps(_shortened(value, _LONGEST_VALUE) if isinstance(value, str) else value)
    kept = {
        key: item
        for key, item in value.items()
        if name != "clientInfo" and (name != "_meta" or key.rpartition("/")[2] in meta)
    }
    members = [f"{json.dumps(key)}: {_written(item, meta, key)}" for key, item in kept.items()]
    return "{" + ", ".join(members + [_CUT] * (len(kept) < len(value))) + "}"


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + _CUT


def _code(text: str) -> str:
    """A server chose some of these names, so none may close the span or pass for a mark."""
    text = re.sub(r"\[session:(\w+)\]", r"\1", " ".join(text.split()))
    for made_up, everyday in _EVERYDAY:
        text = re.sub(made_up, everyday, text)
    text = re.sub(r"[^ -~]|[`<(]|\[(?=[A-Za-z])", lambda match: f"\\u{ord(match[0]):04x}", text)
    return f"`{without_ratings(text, _CUT)}`"
