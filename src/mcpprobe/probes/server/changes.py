"""Change notifications in the handshake era, where they go to the session."""

from collections import Counter
from collections.abc import Container

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Finding, Untestable, check, tally, verdict
from mcpprobe.probes.kit.registry import SHOULD, Fix, Where, probe
from mcpprobe.probes.steps.fixture import PROMPTLY, WATCHED_URI, call_fixture, fixture_tool
from mcpprobe.spec.names import LIST_KINDS
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import declares

UPDATED = "notifications/resources/updated"

_ON_FIXTURES = Where(until="2025-11-25", needs="fixture")


def list_changed(kind: str) -> str:
    return f"notifications/{kind}/list_changed"


def announced_kinds(server: Connection) -> list[str]:
    return [kind for kind in LIST_KINDS if declares(server.capabilities, f"{kind}.listChanged")]


def announcements(server: Connection, stream: Exchange, heard: Container[str | None]) -> Finding:
    """Whether each list with listChanged is among the methods heard once all had changed."""
    due = map(list_changed, announced_kinds(server))
    return tally("changed list", [check(stream, m in heard, f"no {m} came") for m in due])


@step(Stage.SOLO)
async def changed_three_times(server: Connection) -> tuple[Counter[str | None], Exchange]:
    """Before, during and after a subscription. Returns the notifications by method."""
    await fixture_tool(server, "touch")
    stream = await server.listener()
    if stream and not stream.is_stream:
        raise Untestable("the server opens no GET stream to send them on")
    first = await call_fixture(server, "touch")
    for method in ("resources/subscribe", "resources/unsubscribe"):
        await server.request(method, {"uri": WATCHED_URI}, provokes=True)
        await call_fixture(server, "touch")
    # A fourth change: once it has been announced, all about the third has arrived.
    await call_fixture(server, "touch")

    def counted() -> Counter[str | None]:
        return Counter(message.method for message in server.heard(first))

    await server.until(
        lambda: any(counted()[list_changed(kind)] >= 4 for kind in LIST_KINDS), PROMPTLY
    )
    return counted(), stream or first


@probe(
    "list-changed.sent",
    SHOULD,
    spec="server/tools#list-changed-notification",
    stage=Stage.SOLO,
    answers=Answers(
        (
            "tool list|list of tools|prompt list|resource list|new tool|adds tool|listChanged",
            "change|add|learn|notify",
        ),
        names="notifications/tools/list_changed|notifications/prompts/list_changed|"
        "notifications/resources/list_changed|list_changed|listChanged",
        never="poll|reconnect|restart",
    ),
    cause="list-changed",
    fix=Fix(
        "Send notifications/tools/list_changed, or its like for prompts and resources, "
        "whenever that list changes. Otherwise stop declaring listChanged.",
        why="A client that expects the notice keeps using its old list.",
        python="In 1.x and 2.x, call ctx.session.send_tool_list_changed(), or its like for "
        "prompts and resources.",
        typescript="In 1.x, call sendToolListChanged(), sendPromptListChanged() or "
        "sendResourceListChanged() on the server.",
    ),
    **_ON_FIXTURES,
)
async def sent(server: Connection) -> Finding:
    """A server that declares listChanged says when that list changes."""
    counted, exchange = await server.once(changed_three_times)
    return announcements(server, exchange, counted)


@probe(
    "resources.updated-when-subscribed",
    SHOULD,
    spec="schema#resourceupdatednotification",
    stage=Stage.SOLO,
    answers=Answers(
        ("resource", "subscribe|watch|changes|updated|updates"),
        unless="list",
        names="resources/subscribe|notifications/resources/updated",
    ),
    fix=Fix(
        "Keep each session's subscribed URIs, and send notifications/resources/updated once "
        "for each change to one of them, until it unsubscribes.",
        why="The client relies on the notice to know when to read again.",
        python="In 1.x and 2.x, call send_resource_updated(uri) on each session that subscribed.",
        typescript="In 1.x, call server.server.sendResourceUpdated({ uri }) for each session "
        "that subscribed.",
    ),
    **_ON_FIXTURES,
)
async def updated_when_subscribed(server: Connection) -> Finding:
    """A change to a resource is announced while the client is subscribed to it, and only then."""
    if not declares(server.capabilities, "resources.subscribe"):
        raise Untestable("the server does not declare the resources.subscribe capability")
    counted, exchange = await server.once(changed_three_times)
    observed = (
        f"one change during a subscription, and others outside it, brought {counted[UPDATED]}"
    )
    return verdict(counted[UPDATED] == 1, observed, exchange)
