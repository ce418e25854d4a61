"""Progress notifications."""

from collections.abc import Iterator
from typing import Any

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, absent, check, supported
from mcpprobe.probes.kit.registry import MAY, MUST, Fix, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLED
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import Message
from mcpprobe.wire.values import is_integer, is_number

PROGRESS = "notifications/progress"

_PAGE = "basic/patterns/progress"

TokenKey = tuple[int, str]


def token_key(token: Any, exchange: Exchange) -> TokenKey:
    """A token means something on its own connection only, and "1" is not 1."""
    return exchange.connection, repr(int(token) if is_integer(token) else token)


def requests_by_token(traffic: Traffic) -> dict[TokenKey, Exchange]:
    return {
        token_key(exchange.request.meta["progressToken"], exchange): exchange
        for exchange in traffic.exchanges
        if "progressToken" in exchange.request.meta
    }


def _reports(traffic: Traffic) -> Iterator[tuple[Message, Exchange, Exchange | None]]:
    """Each progress notification, where it came, and the request whose token it has."""
    owners = requests_by_token(traffic)
    for message, exchange in traffic.notifications(PROGRESS):
        yield (
            message,
            exchange,
            owners.get(token_key(message.params.get("progressToken"), exchange)),
        )


@rule(
    "progress.emitted",
    MAY,
    spec=f"{_PAGE}#progress-flow",
    answers=Answers(
        ("progress", "opt in|receive|ask|request|enable|want"),
        names="progressToken|notifications/progress",
        never="subscriptions/listen|capability",
    ),
    **CALLED,
)
def emitted(traffic: Traffic) -> Finding:
    """The server reports progress for a request that has a progress token."""
    asked = [exchange for exchange in requests_by_token(traffic).values() if exchange.is_result]
    if reported := [exchange for _, exchange, _ in _reports(traffic)]:
        return supported("progress was reported", *reported[:1])
    if not asked:
        raise Untestable("no call with a progress token got a result")
    return absent("no progress was reported", *asked[:3])


@rule(
    "progress.token-matches",
    MUST,
    spec=f"{_PAGE}#behavior-requirements",
    of="progress notification",
    tap="whole-session",
    answers=Answers(
        ("progress", "token|correlate|which request|match"),
        names="progressToken",
        never="request id|session",
    ),
    fix=Fix(
        "Copy progressToken from the request's _meta without changing its type, and send no "
        "progress when there is none.",
        why="The token is how the client finds the call that the progress belongs to.",
        python="In 1.x and 2.x, report with ctx.report_progress(), which uses the token of "
        "the request.",
    ),
    **CALLED,
)
def token_matches(traffic: Traffic) -> Iterator[Check]:
    """A progress notification has the token of a request, unchanged in value and type."""
    for _, exchange, owner in _reports(traffic):
        yield check(exchange, owner, "no request had its token")


@rule(
    "progress.increasing",
    MUST,
    spec=f"{_PAGE}#progress-flow",
    of="progress notification after a first",
    answers=Answers(
        ("progress", "value|decrease|same|total|successive"),
        says="increase|greater|monotonic",
        never="decrease|percentage|reset",
    ),
    fix=Fix(
        "Send a larger progress value each time, and skip the notification when nothing has "
        "advanced.",
        why="A progress bar otherwise stalls or runs backwards.",
    ),
    **CALLED,
)
def increasing(traffic: Traffic) -> Iterator[Check]:
    """Each progress value for a token is greater than the one before."""
    latest: dict[tuple[Exchange, Exchange | None], float] = {}
    for message, exchange, owner in _reports(traffic):
        value = message.params.get("progress")
        if owner and is_number(value):
            # Two HTTP streams have no order between them.
            key = (owner, exchange if traffic.transport is Transport.HTTP else None)
            if key in latest:
                yield check(exchange, value > latest[key], "its progress did not increase")
            latest[key] = value


@rule(
    "progress.stops-after-completion",
    MUST,
    spec=f"{_PAGE}#implementation-notes",
    of="progress notification",
    answers=Answers(
        ("progress", "after response|after completion|completed|finished"),
        says="stop|no more|not send",
        never="continue",
    ),
    fix=Fix(
        "Send the last progress notification, and stop any timer behind it, before you return "
        "the result.",
        why="The client forgets the token once it has the response.",
    ),
    **CALLED,
)
def stops_after_completion(traffic: Traffic) -> Iterator[Check]:
    """No progress is reported after the response."""
    for message, exchange, owner in _reports(traffic):
        if owner is None or owner.response is None or owner.asks_for_task:
            continue  # a task of 2025-11-25 keeps its token until it ends
        if exchange is owner or traffic.transport is not Transport.HTTP:  # one stream, so one order
            late = message.frame.order > owner.response.frame.order
            yield check(owner, not late, "it came after the response")
