"""What a tap's traffic shows of a host and a server working together."""

import re
from collections import Counter
from dataclasses import replace

from mcpprobe.observe.judging import client_named
from mcpprobe.probes.client.conduct import Turn
from mcpprobe.probes.kit.expect import describe
from mcpprobe.probes.kit.finding import Finding, absent, partly, supported, unknown, untested
from mcpprobe.spec import names
from mcpprobe.spec.terms import Status
from mcpprobe.wire.exchange import Failure

CLAIMED = "the host's name is the user's claim, and clientInfo is the client's; neither is verified"

_GREETINGS = ("initialize", "server/discover", "ping")
_MOST_OPERATIONS = 40


def host_finding(host: str, turns: list[Turn]) -> Finding:
    """`turns` are those of one revision."""
    requests = [turn for turn in turns if turn.ids and turn.method]
    if not requests:
        return untested("the host sent no MCP request")
    seen = Counter(_operation(turn) for turn in requests)
    unanswered = _unanswered(requests)
    finding = _verdict(requests, unanswered, _has_crashed(turns))
    return replace(finding, reason="; ".join(filter(None, (finding.reason, CLAIMED)))).noting(
        host=host,
        host_named_by="user",
        operations=dict(seen.most_common(_MOST_OPERATIONS)),
        unanswered=list(unanswered)[:_MOST_OPERATIONS] or None,
        client_info=client_named(requests[0], requests),
    )


def _operation(turn: Turn) -> str:
    """A method is repeated in a record only where it looks like one."""
    method = turn.method or ""
    return method if re.fullmatch(r"[A-Za-z][\w./-]{0,59}", method, re.ASCII) else "another method"


def _unanswered(requests: list[Turn]) -> dict[str, Turn]:
    """The operations that never got the server's answer. A subscription needs none."""
    answered = {_operation(turn) for turn in requests if turn.is_result or _was_refused(turn)}
    passed_over = {*answered, *_GREETINGS, "subscriptions/listen"}
    return {_operation(turn): turn for turn in requests if _operation(turn) not in passed_over}


def _has_failed(turn: Turn) -> bool:
    return turn.http_error or turn.failure in (Failure.UNREACHABLE, Failure.CLOSED)


def _has_crashed(turns: list[Turn]) -> bool:
    return any(t.process and t.process.exit_code and not t.process.signalled for t in turns)


def _verdict(requests: list[Turn], unanswered: dict[str, Turn], has_crashed: bool) -> Finding:
    served = {_operation(turn): turn for turn in reversed(requests) if turn.is_result}
    used = {name: turn for name, turn in served.items() if name not in _GREETINGS}
    refused = {
        _operation(turn): turn
        for turn in requests
        if _operation(turn) not in served and _was_refused(turn)
        # A host may try for a feature that the server never claimed to have.
        if not (served and turn.code == names.METHOD_NOT_FOUND)
    }
    refusals = "; ".join(f"{name} got {describe(turn)}" for name, turn in list(refused.items())[:3])
    if used:
        observed = f"the server gave results for {', '.join(sorted(used)[:8])}"
        silence = "; ".join(f"{name} got no answer" for name in list(unanswered)[:3])
        observed = "; ".join(filter(None, (observed, refusals, silence)))
        shown = (*refused.values(), *unanswered.values(), *used.values())
        # Silence alone may only mean that the host did not wait.
        if refused or any(has_crashed or _has_failed(turn) for turn in unanswered.values()):
            return partly(observed, *shown, violates=False)
        return supported(observed, *used.values(), *unanswered.values())
    if refused:
        return absent(refusals, *refused.values())
    if gated := next((turn for turn in requests if turn.gated), None):
        reason = "the server asks the host for credentials"
        return Finding(Status.AUTH_REQUIRED, describe(gated), reason=reason, exchanges=(gated,))
    if served:
        return unknown("the host connected, and got nothing else from the server", *served.values())
    return unknown("the server answered none of the host's requests", *requests)


def _was_refused(turn: Turn) -> bool:
    """By the MCP server itself. A bare HTTP error may be a proxy's."""
    return turn.is_error and not (turn.gated or turn.from_gateway)
