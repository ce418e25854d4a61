"""`subscriptions/listen`."""

from collections.abc import Iterator
from typing import NamedTuple

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    check,
    tally,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import MUST, SHOULD, STDIO, Fix, Where, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.server.changes import UPDATED, announced_kinds, announcements, list_changed
from mcpprobe.probes.steps.calls import CALLS
from mcpprobe.probes.steps.fixture import PROMPTLY, WATCHED_URI, call_fixture, fixture_tool
from mcpprobe.probes.steps.listening import ACKNOWLEDGED, LISTEN, Subscription, listen, tag_of
from mcpprobe.spec import names
from mcpprobe.spec.names import LIST_KINDS
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import missing_uri
from mcpprobe.wire.values import as_list, as_object, declares, dig, kind_of, same

_PAGE = "basic/patterns/subscriptions"
_ALL_LISTS = {f"{kind}ListChanged": True for kind in LIST_KINDS}
_FILTERS = {
    **{list_changed(kind): f"{kind}ListChanged" for kind in LIST_KINDS},
    UPDATED: "resourceSubscriptions",
    "notifications/tasks": "taskIds",
}
_ON_FIXTURES = Where(since="2026-07-28", needs="fixture")


@step(Stage.SOLO)
async def subscriptions_opened(server: Connection) -> list[Subscription]:
    """One for a single kind under a string id, and one for all kinds under an integer id."""
    opened = []
    everything = {**_ALL_LISTS, "resourceSubscriptions": [missing_uri()]}
    try:
        for wanted, id_ in (({"toolsListChanged": True}, "listen-1"), (everything, 9)):
            opened.append(await listen(server, wanted, id_))
    finally:
        for subscription in opened:
            await server.cancel(subscription.exchange)
    return opened


@probe(
    "subscriptions.ack-first",
    MUST,
    spec=f"{_PAGE}#acknowledgment",
    since="2026-07-28",
    stage=Stage.SOLO,
    answers=Answers(
        ("subscriptions/listen|subscription", "first"),
        names="notifications/subscriptions/acknowledged",
        says="acknowledgment|acknowledge",
    ),
    fix=Fix(
        "Handle subscriptions/listen, and send notifications/subscriptions/acknowledged "
        "first, with the filter that you agree to in params.notifications.",
        why="The client learns from it which changes it will hear about.",
    ),
)
async def ack_first(server: Connection) -> Finding:
    """The first message of a subscription is its acknowledgment, with the filter agreed."""
    opened = await server.once(subscriptions_opened)
    reply = opened[0].exchange
    if reply.code == names.METHOD_NOT_FOUND:
        promised = announced_kinds(server) or declares(server.capabilities, "resources.subscribe")
        return (violated if promised else absent)(f"{LISTEN} got {describe(reply)}", reply)
    checks = []
    for subscription in opened:
        first, exchange = subscription.first, subscription.exchange
        if first and not first.is_error:
            problem = "another message came first" if first.method != ACKNOWLEDGED else None
            checks.append(
                Check(
                    exchange, problem or expect.member_problem(first.params, "notifications", dict)
                )
            )
    return tally("subscription", checks) if checks else unknown(f"{LISTEN} got {describe(reply)}")


@probe(
    "subscriptions.ack-subset",
    SHOULD,
    spec=f"{_PAGE}#acknowledgment",
    since="2026-07-28",
    stage=Stage.SOLO,
    answers=Answers(
        ("acknowledgment|acknowledged", "filter|types|unsupported"), says="subset|omit|agreed|honor"
    ),
    fix=Fix(
        "Build the acknowledgment from the client's filter, leaving out what you do not "
        "support and adding nothing.",
        why="The client compares it with what it asked for.",
    ),
)
async def ack_subset(server: Connection) -> Finding:
    """An acknowledgment agrees to nothing that was not asked for."""
    checks = []
    for subscription in await server.once(subscriptions_opened):
        if subscription.acknowledgment:
            wanted = dig(subscription.exchange.request.params, "notifications")
            within = all(
                all(item in as_list(wanted.get(key)) for item in as_list(value)) and key in wanted
                for key, value in as_object(
                    subscription.acknowledgment.params.get("notifications")
                ).items()
                if value
            )
            checks.append(check(subscription.exchange, within, "it agrees to more than was asked"))
    return tally("acknowledgment", checks)


class Watch(NamedTuple):
    everything: Subscription
    prompts_only: Subscription
    ending: Exchange


@step(Stage.SOLO)
async def watched_changes(server: Connection) -> Watch:
    """Has a fixture change everything while two subscriptions are open, and then end them."""
    await fixture_tool(server, "touch")
    everything = await listen(server, {**_ALL_LISTS, "resourceSubscriptions": [WATCHED_URI]})
    prompts_only = await listen(server, {"promptsListChanged": True})
    await call_fixture(server, "touch")
    ending = await call_fixture(server, "end_subscriptions")
    streams = [everything.exchange, prompts_only.exchange]
    await server.settle()
    await server.until(lambda: all(s.ended or s.status is None for s in streams), PROMPTLY)
    for stream in streams:
        await server.hang_up(stream)
    if everything.exchange.is_error:
        raise Untestable(f"{LISTEN} got {describe(everything.exchange)}")
    return Watch(everything, prompts_only, ending)


_WATCHED = Where(since="2026-07-28", after=[subscriptions_opened, watched_changes, *CALLS])


@rule(
    "subscriptions.id-tag",
    MUST,
    spec=f"{_PAGE}#receiving-notifications",
    of="notification of a subscription",
    answers=Answers(
        (
            "subscriptions/listen|subscription",
            "correlate|which subscription|tell apart|demultiplex|belong|subscriptionId",
        ),
        names="subscriptionId",
        says="request id|id of request|id of listen request|JSON-RPC id",
        never="session|progressToken|UUID|random",
    ),
    fix=Fix(
        "Put the id of the subscriptions/listen request, with its type unchanged, in each "
        "notification's _meta as io.modelcontextprotocol/subscriptionId.",
        why="Several subscriptions can share one channel.",
    ),
    **_WATCHED,
)
def id_tag(traffic: Traffic) -> Iterator[Check]:
    """Each notification of a subscription has the id of its request, in value and type, in
    `_meta`."""
    for message, exchange in traffic.notifications(ACKNOWLEDGED, *_FILTERS):
        if exchange.method == LISTEN or message.method == ACKNOWLEDGED:
            tag = tag_of(message)
            problem = (
                "it has no subscriptionId"
                if tag is None
                else f"its subscriptionId is not the id, but {kind_of(tag)}"
            )
            yield check(exchange, exchange.method == LISTEN and same(tag, exchange.ids[0]), problem)


@rule(
    "subscriptions.no-unrequested-changes",
    MUST,
    spec=f"{_PAGE}#opening-a-stream",
    of="change notification",
    answers=Answers(
        (
            "tool list|list of tools|prompt list|resource list|new tool|adds tool|listChanged",
            "change|add|learn|notify",
        ),
        missing="subscription|subscriptions/listen",
        says="nothing|no notification|not send",
        never="anyway",
    ),
    fix=Fix(
        "In 2026-07-28, send change notifications only on a subscriptions/listen request that "
        "asked for them.",
        why="A client of this revision expects them nowhere else.",
    ),
    **_WATCHED,
)
def no_unrequested_changes(traffic: Traffic) -> Iterator[Check]:
    """A change is announced only on a subscription."""
    for message, exchange in traffic.notifications(*_FILTERS):
        yield check(exchange, exchange.method == LISTEN, f"{message.method} came outside one")


@rule(
    "subscriptions.filter-honoured",
    MUST,
    spec=f"{_PAGE}#opening-a-stream",
    of="notification after an acknowledgment",
    answers=Answers(
        ("subscriptions/listen|subscription", "filter|not request|only|opt"),
        says="only|not send",
        never="all notifications|every notification",
    ),
    fix=Fix(
        "Check each notification against the subscription's filter before sending it. Send "
        "progress and logs with their own request.",
        why="The client is prepared only for the kinds that it asked for.",
    ),
    **_WATCHED | {"needs": "fixture"},
)
def filter_honoured(traffic: Traffic) -> Iterator[Check]:
    """A subscription carries only the kinds of notification that it asked for."""
    for message, exchange in traffic.notifications(
        *_FILTERS, "notifications/progress", "notifications/message"
    ):
        if exchange.method == LISTEN:
            wanted = dig(
                exchange.request.params, "notifications", _FILTERS.get(message.method or "", "")
            )
            yield check(exchange, wanted, f"{message.method} was not asked for")


@probe(
    "list-changed.sent-on-listen",
    SHOULD,
    spec="server/tools#list-changed-notification",
    stage=Stage.SOLO,
    answers=Answers(
        (
            "tool list|list of tools|prompt list|resource list|new tool|adds tool|listChanged",
            "change|add|learn|notify",
        ),
        names="subscriptions/listen|list_changed|listChanged|toolsListChanged|"
        "promptsListChanged|resourcesListChanged",
        never="GET|reconnect|restart|resources/subscribe",
    ),
    cause="list-changed",
    fix=Fix(
        "Send the list_changed notification to every subscription that asked for it whenever "
        "that list changes. Otherwise stop declaring listChanged.",
        why="A client that expects the notice keeps using its old list.",
        python="In 2.x, call ctx.notify_tools_changed(), or its like for prompts and resources.",
    ),
    **_ON_FIXTURES,
)
async def sent_on_listen(server: Connection) -> Finding:
    """A server that declares listChanged tells a subscription when that list changes."""
    heard = (await server.once(watched_changes)).everything
    return announcements(server, heard.exchange, heard.methods)


@probe(
    "subscriptions.resource-updated",
    SHOULD,
    spec="server/resources#subscriptions",
    stage=Stage.SOLO,
    answers=Answers(
        ("resource", "subscribe|watch|changes|updated|updates"),
        unless="list",
        names="subscriptions/listen|resourceSubscriptions|notifications/resources/updated",
        never="resources/subscribe|GET",
    ),
    fix=Fix(
        "Send notifications/resources/updated to each subscription whose "
        "resourceSubscriptions has the URI that changed.",
        why="The client relies on the notice to know when to read again.",
        python="In 2.x, call ctx.notify_resource_updated(uri).",
    ),
    **_ON_FIXTURES,
)
async def resource_updated(server: Connection) -> Finding:
    """A change to a resource is announced to the subscription that named it."""
    heard = (await server.once(watched_changes)).everything
    came = UPDATED in heard.methods
    return verdict(came, f"{UPDATED} {'came' if came else 'did not come'}", heard.exchange)


@probe(
    "subscriptions.graceful-close",
    SHOULD,
    spec=f"{_PAGE}#graceful-closure",
    stage=Stage.SOLO,
    answers=Answers(
        ("subscriptions/listen|subscription", "server ends|graceful|shutdown|shut down"),
        says="result|response",
        names="subscriptionId",
    ),
    fix=Fix(
        "Before ending a subscription, answer its subscriptions/listen request with a "
        "complete result that has io.modelcontextprotocol/subscriptionId in _meta.",
        why="The client can then tell a deliberate end from a lost connection.",
    ),
    **_ON_FIXTURES,
)
async def graceful_close(server: Connection) -> Finding:
    """A server that ends a subscription first answers its request, with the subscriptionId."""
    ended = (await server.once(watched_changes)).everything.exchange
    if not ended.is_complete:
        return violated("it ended without a result", ended)
    tagged = same(dig(ended.result, "_meta", names.SUBSCRIPTION_ID), ended.ids[0])
    return verdict(tagged, f"a result {'with' if tagged else 'without'} the subscriptionId", ended)


@probe(
    "subscriptions.teardown-cancelled",
    MUST,
    spec="basic/patterns/cancellation",
    stage=Stage.SOLO,
    fix=Fix(
        "When you end a subscription, answer its request, or send notifications/cancelled "
        "with its id.",
        why="On stdio no stream closes, so the client would go on waiting.",
    ),
    **_ON_FIXTURES | {"on": STDIO},
)
async def teardown_cancelled(server: Connection) -> Finding:
    """A server that ends a subscription says so, with `notifications/cancelled` or with a
    result."""
    watch = await server.once(watched_changes)
    ended = watch.everything.exchange
    named = [
        m.params.get("requestId")
        for m in server.heard(ended)
        if m.method == "notifications/cancelled"
    ]
    told = ended.response is not None or any(same(id_, ended.ids[0]) for id_ in named)
    return verdict(told, f"the client was {'' if told else 'not '}told", ended, watch.ending)
