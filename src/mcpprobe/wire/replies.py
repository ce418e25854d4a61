"""Saying what a reply was, and the error for one that is of no use."""

from typing import Any

from mcpprobe.wire.challenge import bearer_challenge
from mcpprobe.wire.exchange import Exchange

_BODIES = {
    "text/html": "an HTML page",
    "text/event-stream": "a stream that held no response",
    "application/json": "a body that is not a JSON-RPC response",
}


def describe(exchange: Exchange) -> str:
    """The reply, as in "HTTP 404 with error -32601"."""
    if exchange.failure and exchange.response is None:
        return exchange.cause
    if exchange.is_error:
        body = (
            "an error with no integer code" if exchange.code is None else f"error {exchange.code}"
        )
    elif exchange.response:
        body = "a result with isError" if exchange.is_tool_error else "a result"
    elif exchange.gated and bearer_challenge(exchange) is not None:
        body = "a Bearer challenge"
    elif exchange.status is None:
        body = "no response, though later requests were answered"
    elif exchange.is_stream and not exchange.ids:
        body = "an event stream"
    elif size := sum(len(frame.raw) for frame in exchange.frames):
        body = _BODIES.get(exchange.media_type, f"a {size:,}-byte body")
    else:
        body = "an event stream" if exchange.is_stream else "no body"
    on_old_stream = exchange.response and exchange.response.frame not in _own_body(exchange)
    if exchange.status is None or on_old_stream:
        return body
    return f"HTTP {exchange.status} with {body}"


def _own_body(exchange: Exchange) -> list[Any]:
    """On HTTP+SSE the POST's status says nothing about a response that came on the stream."""
    return [frame for frame in exchange.frames if exchange.is_stream or frame.event is None]


class NoResponse(Exception):
    """No usable reply came. A probe lets this pass, and the runner records why."""

    def __init__(self, kind: str, cause: str, exchange: Exchange | None = None) -> None:
        super().__init__(cause)
        self.kind, self.cause, self.exchange = kind, cause, exchange

    @classmethod
    def of(cls, exchange: Exchange) -> "NoResponse":
        cause = describe(exchange) + ", a refusal for load" * exchange.overloaded
        return cls(exchange.failure or "refused", cause, exchange)

    @classmethod
    def unless_answered(cls, exchange: Exchange) -> Exchange:
        """The exchange, if the server itself dealt with the request."""
        if exchange.failure or exchange.gated or exchange.busy:
            raise cls.of(exchange)
        return exchange

    @property
    def gated(self) -> bool:
        return self.exchange is not None and self.exchange.gated
