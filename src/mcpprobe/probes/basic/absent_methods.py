"""Methods that a modern server no longer has, or never offered."""

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Finding, Untestable, combine
from mcpprobe.probes.kit.registry import SHOULD, Fix, probe
from mcpprobe.probes.steps.listing import undeclared_lists
from mcpprobe.probes.steps.opening import old_handshake, require_declaration
from mcpprobe.spec import names
from mcpprobe.spec.revisions import Era
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import ProtocolContext, missing_uri
from mcpprobe.wire.values import Object


@step(Stage.UNUSUAL)
async def removed_methods(server: Connection) -> dict[str, Exchange]:
    uri = {"uri": missing_uri()}
    requests: dict[str, Object] = {
        "ping": {},
        "logging/setLevel": {"level": "error"},
        "resources/subscribe": uri,
        "resources/unsubscribe": uri,
    }
    return {m: await server.request(m, params, provokes=True) for m, params in requests.items()}


@probe(
    "removed.core-methods",
    SHOULD,
    spec="changelog#major-changes",
    since="2026-07-28",
    stage=Stage.SEPARATE,
    after=[removed_methods],
    answers=Answers(
        "sends ping|calls ping|sends logging/setLevel|calls logging/setLevel|"
        "sends resources/subscribe|calls resources/subscribe",
        codes=(-32601,),
        statuses=(404,),
        says="removed",
    ),
    fix=Fix(
        "In 2026-07-28, answer initialize, ping, logging/setLevel, resources/subscribe and "
        "resources/unsubscribe with error -32601, and with HTTP 404 over HTTP.",
        why="A success would suggest that the server keeps state that this revision has dropped.",
    ),
)
async def removed_core_methods(server: Connection) -> Finding:
    """`initialize`, `ping`, `logging/setLevel` and resource subscription are gone: each gets error
    -32601, with HTTP status 404."""
    replies = dict(await server.once(removed_methods))
    handshake = await server.once(old_handshake)
    # On a server that has the older era too, `initialize` selects it.
    if not handshake.is_result and not expect.outage(handshake):
        async with server.fresh(initialize=False) as other:
            params = ProtocolContext(Era.HANDSHAKE, server.revision, {}).handshake().params
            reply = await other.request("initialize", params, provokes=True)
        if reply.code != names.UNSUPPORTED_VERSION:  # that one helps an older client more
            replies["initialize"] = reply
    return combine(
        {m: expect.error(r, names.METHOD_NOT_FOUND, status=404) for m, r in replies.items()}
    )


@probe(
    "capabilities.undeclared-method-error",
    SHOULD,
    spec="schema#methodnotfounderror",
    since="2026-07-28",
    stage=Stage.UNUSUAL,
    fixture="apps",
    answers=Answers(
        "tools/list|prompts/list|resources/list",
        undeclared="capability|prompts|resources|tools",
        codes=(-32601,),
        never="empty list|empty array",
    ),
    fix=Fix(
        "Answer the list method of a capability that you do not declare with error -32601, or "
        "declare the capability.",
        why="It tells the client that the feature is absent and not merely empty.",
    ),
)
async def undeclared_method(server: Connection) -> Finding:
    """The list method of a capability that the server does not declare gets error -32601."""
    require_declaration(server.opening)
    replies = await server.once(undeclared_lists)
    if not replies:
        raise Untestable("the server declares tools, prompts and resources")
    return combine(
        {f"{k}/list": expect.error(r, names.METHOD_NOT_FOUND) for k, r in replies.items()}
    )
