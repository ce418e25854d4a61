"""Negotiating extensions, and methods that a modern server no longer has or never offered."""

from collections.abc import Iterator

from mcpprobe.probes.calls import plain_calls
from mcpprobe.probes.content import missing_uri
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, combine, tally
from mcpprobe.probes.kit.formats import is_meta_key
from mcpprobe.probes.kit.registry import MUST, SHOULD, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.listing import require_declaration, undeclared_lists
from mcpprobe.probes.versioning import old_handshake
from mcpprobe.spec import names
from mcpprobe.spec.revisions import Era
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import Dialect
from mcpprobe.wire.values import Object, as_object

_NEGOTIATION = "basic/versioning#extension-negotiation"


@probe("extensions.identifier-format", MUST, spec=_NEGOTIATION, since="2026-07-28")
async def identifier_format(server: Connection) -> Finding:
    """An extension is advertised under a `_meta` key that has a prefix, with an object of
    settings."""
    checks = [
        check(server.opening, isinstance(settings, dict), "its settings are not an object", key)
        if "/" in key and is_meta_key(key)
        else Check(server.opening, "its identifier is not a prefixed key", key)
        for key, settings in as_object(server.capabilities.get("extensions")).items()
    ]
    return tally("advertised extension", checks)


@rule(
    "extensions.fallback-or-error",
    MUST,
    spec=_NEGOTIATION,
    since="2026-07-28",
    needs="call",
    of="call with no extension declared",
    after=[plain_calls],
)
def fallback_or_error(traffic: Traffic) -> Iterator[Check]:
    """A client that lacks one of the server's extensions gets core behaviour, or an error."""
    if not as_object(traffic.capabilities.get("extensions")):
        raise Untestable("the server advertises no extension")
    for exchange in traffic.sent("tools/call"):
        if exchange.request.runs_tool and not exchange.declared.get("extensions"):
            is_core = exchange.result.get("resultType", "complete") in (
                "complete",
                "input_required",
            )
            yield check(exchange, is_core, "its resultType is an extension's")


@step(Stage.DISRUPTIVE)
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
)
async def removed_core_methods(server: Connection) -> Finding:
    """`initialize`, `ping`, `logging/setLevel` and resource subscription are gone: each gets error
    -32601, with HTTP status 404."""
    replies = dict(await server.once(removed_methods))
    if not (await server.once(old_handshake)).is_result:  # else `initialize` selects the older era
        async with server.fresh(greet=False) as other:
            params = Dialect(Era.HANDSHAKE, server.revision, {}).opening().params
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
    stage=Stage.DISRUPTIVE,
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
