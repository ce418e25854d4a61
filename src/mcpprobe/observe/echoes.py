"""What a user put into requests, where a server repeats it in a log or an error."""

import json
from collections.abc import Iterator
from typing import Any

from mcpprobe.evidence.content import content_mark, without_arguments, without_content
from mcpprobe.evidence.models import ExchangeEntry, Part
from mcpprobe.evidence.redaction import REDACTED, Redactor
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import as_list, as_object

_SHORTEST = 8  # as for secrets: anything shorter would match ordinary text
_MOST_REMEMBERED = 1000
# These describe the server, whose enums and defaults a user only picks from.
_DESCRIBING = ("/list", "initialize", "server/discover")


class Echoes:
    """Not the redactor's work, since an argument may also be a date or a name in a record."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._spellings: dict[str, list[str]] = {}  # by mark, the latest last

    def learn(self, exchange: Exchange) -> None:
        public = set(_strings(without_content(without_arguments(exchange.sent))))
        for value in _strings(exchange.sent):
            if len(value) >= _SHORTEST and value not in public:
                mark = content_mark(value)
                self._spellings.pop(mark, None)
                # Secrets and the home folder have left an entry before it comes here.
                if (shown := self._redactor.text(value)) != REDACTED:
                    self._spellings[mark] = _spellings(shown)
                if len(self._spellings) > _MOST_REMEMBERED:
                    del self._spellings[next(iter(self._spellings))]

    def removed(self, exchange: Exchange, entry: ExchangeEntry) -> ExchangeEntry:
        if exchange.is_result and (exchange.method or "").endswith(_DESCRIBING):
            return entry
        reply = entry.reply.model_copy(update={"parts": list(map(self._part, entry.reply.parts))})
        process = entry.process and entry.process.model_copy(
            update={"stderr_end": self._text(entry.process.stderr_end)}
        )
        return entry.model_copy(update={"reply": reply, "process": process})

    def _part(self, part: Part) -> Part:
        text = part.text and self._text(part.text)
        return (
            part if text == part.text else part.model_copy(update={"text": text, "redacted": True})
        )

    def _text(self, text: str) -> str:
        found = [(s, mark) for mark, every in self._spellings.items() for s in every if s in text]
        for spelling, mark in sorted(found, key=lambda pair: -len(pair[0])):
            text = text.replace(spelling, mark)
        return text


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for member in (*as_object(value).values(), *as_list(value)):
        yield from _strings(member)


def _spellings(text: str) -> list[str]:
    """As it is, in a JSON string, and in JSON that is itself logged in one."""
    forms = {text}
    for _ in range(2):
        forms |= {json.dumps(f, ensure_ascii=only)[1:-1] for f in forms for only in (True, False)}
    return sorted(forms)
