"""A large result is stored once a run, and put back when an exchange is read."""

import hashlib
from collections.abc import Callable

from mcpprobe.evidence.models import ExchangeEntry, Part
from mcpprobe.wire.values import member_span

_LARGE_RESULT = 512


class ResultStore:
    def __init__(self) -> None:
        self._places: dict[bytes, tuple[int, int]] = {}

    def stored_once(self, part: Part, place: tuple[int, int]) -> Part:
        """`place` is the index of the exchange, and the part's number in its reply."""
        text = part.text or ""
        span = member_span(text, "result") if len(text) > _LARGE_RESULT else None
        if span is None or span[1] - span[0] < _LARGE_RESULT:
            return part
        digest = hashlib.sha256(text[span[0] : span[1]].encode()).digest()
        first = self._places.setdefault(digest, place)
        if first == place:
            return part
        hollow = text[: span[0]] + "null" + text[span[1] :]
        return part.model_copy(update={"text": hollow, "result_from": first})


def restored(entry: ExchangeEntry, entry_at: Callable[[int], ExchangeEntry]) -> ExchangeEntry:
    """The entry with each result that was stored elsewhere put back in its place."""

    def whole(part: Part) -> Part:
        if part.result_from is None or part.text is None:
            return part
        index, number = part.result_from
        source = entry_at(index).reply.parts[number].text or ""
        here, there = member_span(part.text, "result"), member_span(source, "result")
        if here is None or there is None:
            return part
        text = part.text[: here[0]] + source[there[0] : there[1]] + part.text[here[1] :]
        return part.model_copy(update={"text": text, "result_from": None})

    reply = entry.reply.model_copy(update={"parts": [whole(part) for part in entry.reply.parts]})
    return entry.model_copy(update={"reply": reply})
