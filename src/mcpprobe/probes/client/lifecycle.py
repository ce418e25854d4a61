"""A client's handshake, and keeping to the capabilities that were declared."""

from collections.abc import Iterator

from mcpprobe.probes.client.jsonrpc import implementation_problem
from mcpprobe.probes.client.registry import HANDSHAKE_ERA, rule
from mcpprobe.probes.kit.answers import ONLY_DECLARED, Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import declares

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


def _is_work(exchange: ClientExchange) -> bool:
    """A request that has to wait for the handshake."""
    return bool(exchange.ids) and exchange.method not in (None, "initialize", "ping")


@rule(
    "client.initialize-first",
    MUST,
    spec=_INITIALIZATION,
    of="session",
    answers=Answers(
        "first request|first message|handshake|opens|begin connection", names="initialize"
    ),
    fix=Fix(
        "Send initialize first, and wait for its result before any request other than ping.",
        why="The server knows neither your version nor your capabilities until then.",
    ),
    **HANDSHAKE_ERA,
)
def initialize_first(traffic: ClientTraffic) -> Iterator[Check]:
    """A client opens with `initialize`, before any other request but a ping."""
    for session in (session for session in traffic.sessions if session.whole):
        if session.opening:
            yield Check(session.opening, None)
        elif early := next(filter(_is_work, session.exchanges), None):
            yield Check(early, "a request came before any initialize", early.method)


@rule(
    "client.initialize-params",
    MUST,
    spec=_INITIALIZATION,
    of="initialize request",
    answers=Answers(
        ("initialize request", "contain|include|carry|send"),
        names="protocolVersion|capabilities|clientInfo",
    ),
    fix=Fix(
        "Put protocolVersion, a capabilities object, and clientInfo with a name and a version "
        "in the params of initialize.",
        why="A server may refuse a handshake that lacks one of them.",
    ),
    **HANDSHAKE_ERA,
)
def initialize_params(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's `initialize` has its protocol version, its capabilities, and clientInfo with a
    name and a version."""
    for exchange in traffic.requests("initialize"):
        problem = first_problem(
            member_problem(exchange.params, "protocolVersion", str),
            member_problem(exchange.params, "capabilities", dict),
            implementation_problem(exchange.params, "clientInfo"),
        )
        yield Check(exchange, problem)


@rule(
    "client.initialized-sent",
    MUST,
    spec=_INITIALIZATION,
    of="session",
    answers=Answers(
        ("after initialize|complete handshake|initialize response|initialize result", "client"),
        names="notifications/initialized",
        says="initialized notification",
    ),
    fix=Fix(
        "Send notifications/initialized as soon as initialize is answered.",
        why="A server may hold back its work until that arrives.",
    ),
    **HANDSHAKE_ERA,
)
def initialized_sent(traffic: ClientTraffic) -> Iterator[Check]:
    """A client sends `notifications/initialized` once its `initialize` is answered."""
    for session in traffic.sessions:
        if session.whole and session.opening and session.opening.is_result:
            # Over HTTP the next request can overtake it, so their order is not judged.
            sent = next((t for t in session.exchanges if t.method == _INITIALIZED), None)
            worked = next((t for t in session.exchanges if _is_work(t) and t.response), None)
            if exchange := sent or worked:
                yield check(exchange, sent, "it went on to other requests and never sent it")


def _capabilities_used(traffic: ClientTraffic) -> Iterator[Check]:
    for session in traffic.sessions:
        if not session.whole or session.capabilities is None:
            continue
        for exchange in (
            exchange for exchange in session.exchanges if exchange.order > session.declared_at
        ):
            method = exchange.method or ""
            if (own := _CLIENT_MUST_DECLARE.get(method)) and not traffic.modern:
                problem = f"it sent {method} without declaring {own}"
                yield check(exchange, declares(exchange.declared, own), problem)
            elif needed := _SERVER_MUST_DECLARE.get(method):
                # 2024-11-05 has completions, but no capability for them.
                implied = needed == "completions" and traffic.revision == "2024-11-05"
                problem = f"it sent {method}, though the server does not declare {needed}"
                yield check(exchange, implied or declares(session.capabilities, needed), problem)


_CLAIM = "A client uses only the capabilities that were declared in the handshake."
_USE = "use of a capability"

_CHECK_CAPABILITIES = Fix(
    "Check the capabilities in the initialize result before calling a feature's methods, "
    "and declare each feature of your own that you use.",
    why="The other side is not prepared for what was not declared.",
)

rule(
    "client.negotiated-capabilities-should",
    SHOULD,
    spec=_OPERATION,
    until="2025-03-26",
    of=_USE,
    claim=_CLAIM,
    answers=ONLY_DECLARED,
    fix=_CHECK_CAPABILITIES,
)(_capabilities_used)
rule(
    "client.negotiated-capabilities-must",
    MUST,
    spec=_OPERATION,
    since="2025-06-18",
    until="2025-11-25",
    of=_USE,
    claim=_CLAIM,
    answers=ONLY_DECLARED,
    fix=_CHECK_CAPABILITIES,
)(_capabilities_used)
rule(
    "client.discovered-capabilities",
    SHOULD,
    spec="architecture/index#capability-negotiation",
    of=_USE,
    since="2026-07-28",
    claim="A client that has called `server/discover` uses only the capabilities declared there.",
    answers=ONLY_DECLARED,
    fix=Fix(
        "Check the capabilities from server/discover before calling a feature's methods.",
        why="The server refuses methods that it did not declare.",
    ),
)(_capabilities_used)
