"""The server's own words about a record: the offending value, its path, and the server's message.

They come from exchanges, which are redacted already.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mcpprobe.evidence.models import ExchangeEntry, Part
from mcpprobe.spec.revisions import PROTOCOL
from mcpprobe.spec.schemas.messages import message_problems, result_problems
from mcpprobe.spec.schemas.problem import Problem
from mcpprobe.wire.frames import Frame, Message, decode
from mcpprobe.wire.quoting import excerpt, located, quoted
from mcpprobe.wire.values import as_object, dig

_MOST_LINES = 6
_STDERR_LINES = 3


class Misshapen(NamedTuple):
    """One place where a message departs from the revision's schema."""

    method: str
    problem: Problem
    text: str


def method_of(exchange: ExchangeEntry) -> str | None:
    """Of a single, well-formed JSON-RPC message."""
    sent = as_object(_frame(exchange.request.body).value)
    method = sent.get("method")
    return method if isinstance(method, str) and sent.get("jsonrpc") == "2.0" else None


def messages_of(exchange: ExchangeEntry) -> list[Message]:
    return [message for part in exchange.reply.parts for message in _frame(part).messages]


def error_message(exchange: ExchangeEntry) -> str | None:
    """That of a JSON-RPC error, or else the body of an HTTP error."""
    for message in messages_of(exchange):
        if message.is_error:
            error = message.body["error"]
            return str(dig(error, "message") or "") or quoted(error)
    if (exchange.reply.status or 0) >= 400:
        return " ".join(part.text or "" for part in exchange.reply.parts).strip() or None
    return None


def misshapen(revision: str, exchange: ExchangeEntry) -> Iterator[Misshapen]:
    asked = method_of(exchange)
    params = as_object(dig(_frame(exchange.request.body).value, "params"))
    for message in messages_of(exchange) if revision in PROTOCOL else ():
        if message.is_result and asked:
            method, value = asked, message.body["result"]
            as_task = "task" in params and "task" in message.result
            problems = result_problems(revision, method, value, as_task=as_task)
        elif message.method:
            method, value = message.method, message.body.get("params")
            problems = message_problems(revision, method, value)
        else:
            continue
        owner = params.get("name") or params.get("uri") or method
        for problem in problems:
            # Content that was not kept has a mark in its place, which is no fault of the server's.
            if "[redacted:content" not in (text := located(value, problem, str(owner))):
                yield Misshapen(method, problem, text)


def server_said(exchanges: Iterable[ExchangeEntry], members: Iterable[str] = ()) -> Iterator[str]:
    """Errors, stray output and last words. Of a response, `members` are quoted too."""
    for number, exchange in enumerate(exchanges):
        asked = method_of(exchange) or "the request"
        for message in messages_of(exchange):
            for name in message.body.keys() & set(members) if message.is_response else ():
                yield f"the reply to {asked} has {quoted(name)}: {quoted(message.body[name])}"
        if number == 0 and (words := error_message(exchange)):
            yield f"the server said: {excerpt(words)}"
        if exchange.process and exchange.process.exit_code:
            last = exchange.process.stderr_end.strip().splitlines()[-_STDERR_LINES:]
            yield from (f"stderr: {excerpt(line)}" for line in last)
        if exchange.process and number == 0:
            stray = (p.text for p in exchange.reply.parts if p.text and not _frame(p).messages)
            yield from (f"stdout: {excerpt(text)}" for text in stray)


def few_lines(lines: Iterable[str]) -> str:
    unique = list(dict.fromkeys(filter(None, lines)))
    more = [f"and {len(unique) - _MOST_LINES:,} more"] * (len(unique) > _MOST_LINES)
    return "\n".join([*unique[:_MOST_LINES], *more])


def _frame(part: Part | None) -> Frame:
    return decode((part.text or "").encode(errors="replace") if part else b"")


def result_of(exchange: ExchangeEntry) -> dict[str, Any]:
    return next((m.result for m in messages_of(exchange) if m.is_result), {})
