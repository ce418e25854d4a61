"""Opening a subscription with `subscriptions/listen`."""

from typing import Any, NamedTuple

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Message
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import AUTO, Request
from mcpprobe.wire.values import Object, dig

LISTEN = "subscriptions/listen"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


def tag_of(message: Message) -> Any:
    return dig(message.params, "_meta", names.SUBSCRIPTION_ID)


class Subscription(NamedTuple):
    exchange: Exchange
    acknowledgment: Message | None
    first: Message | None

    @property
    def methods(self) -> list[str | None]:
        return [message.method for message in self.exchange.messages]


async def listen(server: Connection, wanted: Object, id_: Any = AUTO) -> Subscription:
    """Returns once the server has acknowledged or refused it. The caller cancels it."""

    def own(exchange: Exchange) -> list[Message]:
        """On a shared stream, an acknowledgment that lacks its tag lands elsewhere."""
        heard = server.heard(exchange)
        return [
            m
            for m in heard
            if m.frame in exchange.frames or (m.method == ACKNOWLEDGED and tag_of(m) is None)
        ]

    request = Request(LISTEN, {"notifications": wanted}, id=id_, provokes=True)
    exchange = await server.start(request, until=own)
    if not ((heard := own(exchange)) or exchange.ended):
        await server.cancel(exchange)
        raise NoResponse(Failure.TIMEOUT, f"nothing answered {LISTEN} in time", exchange)
    acknowledgment = next((message for message in heard if message.method == ACKNOWLEDGED), None)
    return Subscription(exchange, acknowledgment, next(iter(heard), None))
