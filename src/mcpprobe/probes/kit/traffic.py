"""All that a server sent under one revision, for the rules that need no request of their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcpprobe.probes.kit.connection import TargetTraits
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import Message
from mcpprobe.wire.values import Object, dig

Heard = tuple[Message, Exchange]


@dataclass(frozen=True)
class Traffic:
    revision: str
    modern: bool
    transport: Transport
    traits: TargetTraits
    opening: Exchange
    capabilities: Object
    exchanges: list[Exchange]

    @cached_property
    def messages(self) -> list[Heard]:
        """In order of arrival. The body of a refused notification or GET is not judged."""
        heard = [
            (message, exchange)
            for exchange in self.exchanges
            if not exchange.http_error or exchange.ids or exchange.request.malformed
            for message in exchange.messages
        ]
        return sorted(heard, key=lambda pair: pair[0].frame.order)

    def responses(self) -> Iterator[Heard]:
        return (pair for pair in self.messages if pair[0].is_response)

    def errors(self) -> Iterator[Heard]:
        return (pair for pair in self.responses() if pair[0].is_error)

    def requests(self) -> Iterator[Heard]:
        return (pair for pair in self.messages if pair[0].is_request)

    def notifications(self, *methods: str) -> Iterator[Heard]:
        return (
            (message, exchange)
            for message, exchange in self.messages
            if message.is_notification and (not methods or message.method in methods)
        )

    def asked(self, *methods: str) -> Iterator[tuple[Any, Any, Exchange]]:
        """The method and params of all that the server asked of the client, in either era."""
        found = [(message.method, message.body.get("params"), e) for message, e in self.requests()]
        for exchange in self.results():
            for request in exchange.input_requests.values():
                found.append((dig(request, "method"), dig(request, "params"), exchange))
        return (item for item in found if not methods or item[0] in methods)

    def sent(self, *methods: str) -> Iterator[Exchange]:
        """The valid requests that the server dealt with."""
        return (
            exchange
            for exchange in self.exchanges
            if exchange.response and exchange.ids and not exchange.request.malformed
            if not methods or exchange.method in methods
        )

    def results(self, *methods: str) -> Iterator[Exchange]:
        return (exchange for exchange in self.sent(*methods) if exchange.is_result)
