"""Judging one reply, and saying what it was."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    partly,
    supported,
    tally,
    unknown,
    verdict,
    violated,
)
from mcpprobe.spec import names
from mcpprobe.targets.target import is_loopback
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.quoting import error_words
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import kind_of


def member_problem(owner: Any, name: str, kind: type, optional: bool = False) -> str | None:
    """What is wrong with a member that should be a string, an array or an object."""
    if not isinstance(owner, dict) or name not in owner:
        return None if optional else f"{name} is missing"
    if isinstance(owner[name], kind):
        return None
    return f"{name} is {kind_of(owner[name])}, not {kind_of(kind())}"


def inconclusive(exchange: Exchange) -> Finding | None:
    """A finding for a reply that says nothing about the server, or None for any other."""
    if exchange.status in (403, 407):
        return unknown(f"{describe(exchange)} denies access, whatever was asked", exchange)
    if exchange.from_gateway:
        return unknown(f"{describe(exchange)} may not be the MCP server's own answer", exchange)
    return None


def error(
    exchange: Exchange,
    code: int | None = None,
    *,
    status: int | None = None,
    also: Collection[int] = (),
    bare: bool = False,
) -> Finding:
    """A JSON-RPC error: any, or `code`, or one of the defensible codes in `also`.

    `status` binds on HTTP alone. With `bare`, an HTTP error status is enough by itself.
    """
    status = status if exchange.status is not None else None
    wanted = "a JSON-RPC error" if code is None else f"error {code}"
    if status:
        wanted = f"HTTP {status} with {wanted}"
    elif bare and exchange.status is not None:
        wanted += ", or an HTTP error status"
    observed = describe(exchange)
    right_code = exchange.is_error and (code is None or exchange.code in (code, *also))
    right_status = status in (None, exchange.status)
    is_bare = exchange.http_error and exchange.response is None
    if exchange.failure is Failure.CLOSED:
        finding = violated(f"{observed} instead of answering", exchange)
    elif (right_status and right_code) or (bare and is_bare and status is None):
        finding = supported(observed, exchange)
    elif doubt := inconclusive(exchange):
        finding = doubt
    elif bare and is_bare:
        finding = supported(observed, exchange)
    elif is_bare and not is_loopback(urlsplit(exchange.url or "").hostname or ""):
        finding = unknown(f"{observed} may come from a proxy in front of the server", exchange)
    else:
        finding = (partly if right_code or (status and right_status) else violated)(
            observed, exchange
        )
    return finding.expecting(wanted)


def outage(*exchanges: Exchange) -> Finding | None:
    """`inconclusive`, for valid requests: there, any 5xx may be a passing failure."""
    for exchange in exchanges:
        if (exchange.status or 0) >= 500:
            return unknown(f"{describe(exchange)} may be a passing failure", exchange)
        if doubt := inconclusive(exchange):
            return doubt
    return None


def alike(one: Exchange, other: Exchange) -> bool:
    """The two replies are of the same kind, with the same status and error code."""
    return describe(one) == describe(other)


def unless_refused_anyway(finding: Finding, *controls: Exchange) -> Finding:
    """A refusal does not pass when each valid request of the same kind gets the very same."""
    refusal = finding.exchanges[0] if finding.status.passed else None
    if refusal and controls and all(alike(refusal, control) for control in controls):
        reason = f"a valid {refusal.method} gets {describe(refusal)} as well"
        return unknown(reason, refusal, controls[0])
    return finding


async def keeps_failing(server: Connection, first: Exchange) -> bool:
    """A valid request got an error, and gets one again that no overload would account for."""
    if not first.is_error:
        return False
    again = await server.send(replace(first.request, provokes=True))
    if not again.is_error:
        return False
    if again.code in (names.INVALID_REQUEST, names.INVALID_PARAMS, names.METHOD_NOT_FOUND):
        return True
    control = await server.send(server.noop_request)
    return not (control.is_error and error_words(control) == error_words(again))


def tally_conclusive(
    noun: str, checks: Sequence[Check], doubt: Callable[[Exchange], Finding | None] = outage
) -> Finding:
    """`tally`, without the replies that say nothing about the server."""
    kept = [item for item in checks if not doubt(item.exchange)]
    return (doubt(checks[0].exchange) if checks and not kept else None) or tally(noun, kept)


def result(exchange: Exchange) -> Finding:
    finding = outage(exchange) or verdict(exchange.is_result, describe(exchange), exchange)
    return finding.expecting("a result")


def empty_result(exchange: Exchange) -> Finding:
    """`_meta` and `resultType` do not make a result any less empty."""
    finding = result(exchange)
    if exchange.response and exchange.is_result:
        value = exchange.response.body["result"]
        if not isinstance(value, dict):
            finding = violated(f"the result is {kind_of(value)}", exchange)
        elif value.keys() - {"_meta", "resultType"}:
            finding = partly("the result has members", exchange)
    return finding.expecting("an empty result")


def status(exchange: Exchange, *wanted: int) -> Finding:
    """One of these HTTP statuses, whatever the body."""
    finding = verdict(exchange.status in wanted, describe(exchange), exchange)
    if finding.violates and (exchange.status == 403 or (exchange.status or 0) >= 500):
        finding = inconclusive(exchange) or finding
    return finding.expecting(f"HTTP {' or '.join(map(str, wanted))}")


def first_problem(*problems: str | None) -> str | None:
    return next(filter(None, problems), None)
