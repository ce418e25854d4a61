"""A client's handshake, and keeping to the capabilities that were declared."""

from collections.abc import Iterator

from mcpprobe.probes.client.conduct import Conduct, Turn
from mcpprobe.probes.client.jsonrpc import implementation_problem
from mcpprobe.probes.client.registry import HANDSHAKE_ERA, rule
from mcpprobe.probes.kit.connection import declares
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SHOULD

_INITIALIZATION = "basic/lifecycle#initialization"
_OPERATION = "basic/lifecycle#operation"
_INITIALIZED = "notifications/initialized"

_SERVER_MUST_DECLARE = {
    **dict.fromkeys(("tools/list", "tools/call"), "tools"),
    **dict.fromkeys(("prompts/list", "prompts/get"), "prompts"),
    **dict.fromkeys(("resources/list", "resources/templates/list", "resources/read"), "resources"),
    **dict.fromkeys(("resources/subscribe", "resources/unsubscribe"), "resources.subscribe"),
    "logging/setLevel": "logging",
    "completion/complete": "completions",
}
_CLIENT_MUST_DECLARE = {"notifications/roots/list_changed": "roots.listChanged"}


def _is_work(turn: Turn) -> bool:
    """A request that has to wait for the handshake."""
    return bool(turn.ids) and turn.method not in (None, "initialize", "ping")


@rule("client.initialize-first", MUST, spec=_INITIALIZATION, of="session", **HANDSHAKE_ERA)
def initialize_first(conduct: Conduct) -> Iterator[Check]:
    """A client opens with `initialize`, before any other request but a ping."""
    for session in (session for session in conduct.sessions if session.whole):
        if session.opening:
            yield Check(session.opening, None)
        elif early := next(filter(_is_work, session.turns), None):
            yield Check(early, "a request came before any initialize", early.method)


@rule(
    "client.initialize-params", MUST, spec=_INITIALIZATION, of="initialize request", **HANDSHAKE_ERA
)
def initialize_params(conduct: Conduct) -> Iterator[Check]:
    """A client's `initialize` has its protocol version, its capabilities, and clientInfo with a
    name and a version."""
    for turn in conduct.requests("initialize"):
        problem = first_problem(
            member_problem(turn.params, "protocolVersion", str),
            member_problem(turn.params, "capabilities", dict),
            implementation_problem(turn.params, "clientInfo"),
        )
        yield Check(turn, problem)


@rule("client.initialized-sent", MUST, spec=_INITIALIZATION, of="session", **HANDSHAKE_ERA)
def initialized_sent(conduct: Conduct) -> Iterator[Check]:
    """A client sends `notifications/initialized` once its `initialize` is answered."""
    for session in conduct.sessions:
        if session.whole and session.opening and session.opening.is_result:
            # Over HTTP the next request can overtake it, so their order is not judged.
            sent = next((t for t in session.turns if t.method == _INITIALIZED), None)
            worked = next((t for t in session.turns if _is_work(t) and t.response), None)
            if turn := sent or worked:
                yield check(turn, sent, "it went on to other requests and never sent it")


def _capabilities_used(conduct: Conduct) -> Iterator[Check]:
    for session in conduct.sessions:
        if not session.whole or session.capabilities is None:
            continue
        for turn in (turn for turn in session.turns if turn.order > session.declared_at):
            method = turn.method or ""
            if (own := _CLIENT_MUST_DECLARE.get(method)) and not conduct.modern:
                problem = f"it sent {method} without declaring {own}"
                yield check(turn, declares(turn.declared, own), problem)
            elif needed := _SERVER_MUST_DECLARE.get(method):
                # 2024-11-05 has completions, but no capability for them.
                implied = needed == "completions" and conduct.revision == "2024-11-05"
                problem = f"it sent {method}, though the server does not declare {needed}"
                yield check(turn, implied or declares(session.capabilities, needed), problem)


_CLAIM = "A client uses only the capabilities that were declared in the handshake."
_USE = "use of a capability"

rule(
    "client.negotiated-capabilities-should",
    SHOULD,
    spec=_OPERATION,
    until="2025-03-26",
    of=_USE,
    claim=_CLAIM,
)(_capabilities_used)
rule(
    "client.negotiated-capabilities-must",
    MUST,
    spec=_OPERATION,
    since="2025-06-18",
    until="2025-11-25",
    of=_USE,
    claim=_CLAIM,
)(_capabilities_used)
rule(
    "client.discovered-capabilities",
    SHOULD,
    spec="architecture/index#capability-negotiation",
    of=_USE,
    since="2026-07-28",
    claim="A client that has called `server/discover` uses only the capabilities declared there.",
)(_capabilities_used)
