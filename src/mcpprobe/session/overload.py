"""Recognises a rate limit or an overload that comes as an ordinary error."""

import re

from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import error_words
from mcpprobe.wire.request import Request

_WORDS = re.compile(
    r"rate[ _-]?limit(ed\b|[ _-]?(exceeded|reached|error|hit))|too[ _-]many[ _-](requests|calls)"
    r"|\bthrottled\b|\bslow down\b|\boverloaded\b|\bquota (exceeded|exhausted)|server (is )?busy",
    re.IGNORECASE,
)
# Each of these says what was wrong with the request.
_SPECIFIC_CODES = (
    *(names.PARSE_ERROR, names.INVALID_REQUEST, names.METHOD_NOT_FOUND, names.INVALID_PARAMS),
    *(names.RESOURCE_NOT_FOUND, *names.MODERN_CODES),
)
_COMPARED_CHARACTERS = 200
_LISTS = [Request(f"{kind}/list") for kind in names.LIST_KINDS]
_LONG_LIST_BYTES = 2**18

Signature = tuple[int | None, int | None, str]


def signature(exchange: Exchange) -> Signature | None:
    """What is the same in two refusals with one cause. None for a reply that is no refusal."""
    if not (exchange.is_error or exchange.http_error or exchange.is_tool_error):
        return None
    words = error_words(exchange)[:_COMPARED_CHARACTERS].replace(exchange.method or "\0", "")
    return exchange.status, exchange.code, re.sub(r"[\w.-]*\d[\w.-]*", "", words)


def is_vague(exchange: Exchange) -> bool:
    """A refusal that names no fault in the request, and no limit."""
    is_error = exchange.is_error and not (exchange.http_error or exchange.code in _SPECIFIC_CODES)
    return (is_error or _is_plainly_forbidden(exchange)) and not (exchange.busy or exchange.gated)


def _is_plainly_forbidden(exchange: Exchange) -> bool:
    """HTTP 403, in words that do not blame the Origin that the request came with."""
    has_origin = "Origin" in exchange.request.headers
    return exchange.status == 403 and not (has_origin and "origin" in error_words(exchange).lower())


def served_list(history: list[Exchange]) -> Request | None:
    """A request for the shortest one, unless even that is long."""
    pages = (e for e in history if e.is_result and e.request in _LISTS)
    shortest = min(pages, key=_size, default=None)
    return shortest.request if shortest and _size(shortest) < _LONG_LIST_BYTES else None


def _size(exchange: Exchange) -> int:
    return sum(len(frame.raw) for frame in exchange.frames)


class Overload:
    """A refusal is one for load when it says so, or when a request that was served gets it too."""

    def __init__(self) -> None:
        self._learnt: set[Signature] = set()
        self._cleared: set[tuple[str | None, Signature | None]] = set()

    def recognise(self, exchange: Exchange) -> bool:
        """Marks it. True only when this is news."""
        if exchange.busy or exchange.gated or (known := signature(exchange)) is None:
            return False
        says_so = exchange.code not in (names.METHOD_NOT_FOUND, names.INVALID_PARAMS) and (
            _WORDS.search(known[2]) or (exchange.http_error and exchange.header("retry-after"))
        )
        if says_so or known in self._learnt:
            exchange.mark(overloaded=True)
        return exchange.overloaded

    def is_learnt(self, exchange: Exchange) -> bool:
        return signature(exchange) in self._learnt

    def is_suspect(self, exchange: Exchange) -> bool:
        """A vague refusal of a kind that has not been looked into."""
        return is_vague(exchange) and (exchange.method, signature(exchange)) not in self._cleared

    def learn(self, exchange: Exchange) -> None:
        self._learnt.update(filter(None, [signature(exchange)]))

    def clear(self, exchange: Exchange) -> None:
        self._cleared.add((exchange.method, signature(exchange)))
