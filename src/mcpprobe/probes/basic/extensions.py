"""Negotiating extensions."""

from collections.abc import Iterator

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, tally
from mcpprobe.probes.kit.formats import is_meta_key
from mcpprobe.probes.kit.registry import MUST, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import plain_calls
from mcpprobe.wire.values import as_object

_NEGOTIATION = "basic/versioning#extension-negotiation"


@probe(
    "extensions.identifier-format",
    MUST,
    spec=_NEGOTIATION,
    since="2026-07-28",
    fixture="apps",
    answers=Answers(
        ("extension", "identifier|advertise|declare|named"),
        unless="task",
        names="extensions",
        says="prefix|reverse",
        never="experimental",
    ),
    fix=Fix(
        "Name each entry of capabilities.extensions with a prefix, such as "
        "com.example/feature, and give it an object as its value.",
        why="The prefix keeps extensions of different authors apart.",
    ),
)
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
    fixture="apps",
    answers=Answers(
        "extension",
        missing="extension",
        undeclared="extension",
        unknown="extension",
        unless="task",
        says="core|fall back|fallback|reject|error",
        never="anyway|assume|disconnect",
    ),
    fix=Fix(
        "Check the extensions that each request declares. Without yours, return an ordinary "
        "result or error -32021.",
        why="A client cannot read the results of an extension that it lacks.",
    ),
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
