"""Keeping to the version and the capabilities that the handshake agreed."""

from collections.abc import Iterator
from typing import Any

from mcpprobe.probes.kit.answers import ONLY_DECLARED
from mcpprobe.probes.kit.finding import Check
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, Where, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS
from mcpprobe.session.answers import CAPABILITY, ELICIT
from mcpprobe.wire.values import as_list, dig

_OPERATION = "basic/lifecycle#operation"

# The revision that introduced each thing that a server might send too early.
_INTRODUCED = {
    "audio": "2025-03-26",
    "resource_link": "2025-06-18",
    ELICIT: "2025-06-18",
    "notifications/tasks/status": "2025-11-25",
    "notifications/elicitation/complete": "2025-11-25",
    "notifications/subscriptions/acknowledged": "2026-07-28",
    "notifications/tasks": "2026-07-28",
}


def negotiated_capabilities(traffic: Traffic) -> Iterator[Check]:
    """The server asks for no sampling, roots or elicitation that the client did not declare."""
    for exchange in traffic.sent("tools/call"):
        if exchange.request.runs_tool and not exchange.declared:
            yield Check(exchange, None)
    for method, _, exchange in traffic.asked(*CAPABILITY):
        if CAPABILITY[method] not in exchange.declared:
            yield Check(exchange, f"it sent {method} to a client that did not declare it")


def negotiated_version(traffic: Traffic) -> Iterator[Check]:
    """The server sends no content type, method or form of result from a later revision."""

    def too_new(name: Any) -> bool:
        return isinstance(name, str) and _INTRODUCED.get(name, "") > traffic.revision

    for exchange in traffic.results("tools/call"):
        kinds = [dig(block, "type") for block in as_list(exchange.result.get("content"))]
        problem = next((f"it has {kind} content" for kind in kinds if too_new(kind)), None)
        is_task = "task" in exchange.result and traffic.revision < "2025-11-25"
        if "content" not in exchange.result and (is_task or not exchange.is_complete):
            asked_for_task = exchange.asks_for_task and not is_task
            problem = None if asked_for_task else "its result has a later revision's form"
        if exchange.request.runs_tool:
            yield Check(exchange, problem)
    for message, exchange in traffic.messages:
        if too_new(message.method):
            yield Check(exchange, f"it sent {message.method}")
        elif message.params.get("mode") == "url" and traffic.revision < "2025-11-25":
            yield Check(exchange, "it sent a URL elicitation")


_EARLY = Where(until="2025-03-26", needs="call", after=CALLS)
_LATE = Where(since="2025-06-18", until="2025-11-25", needs="call", after=CALLS)

_CHECK_CAPABILITIES = Fix(
    "Check the capabilities from the client's initialize before asking for sampling, "
    "roots or elicitation, and do without them or return a tool error when they are "
    "missing.",
    why="A client cannot answer a request for a feature that it lacks.",
    python="In 1.x and 2.x, ask ctx.session.check_client_capability() first.",
    typescript="In 1.x, look at server.server.getClientCapabilities() first.",
)

rule(
    "lifecycle.negotiated-capabilities-should",
    SHOULD,
    spec=_OPERATION,
    of="exchange",
    tap="whole-session",
    answers=ONLY_DECLARED,
    cause="negotiated-capabilities",
    fix=_CHECK_CAPABILITIES,
    **_EARLY,
)(negotiated_capabilities)
rule(
    "lifecycle.negotiated-capabilities-must",
    MUST,
    spec=_OPERATION,
    of="exchange",
    tap="whole-session",
    answers=ONLY_DECLARED,
    cause="negotiated-capabilities",
    fix=_CHECK_CAPABILITIES,
    **_LATE,
)(negotiated_capabilities)
rule(
    "lifecycle.negotiated-version-should",
    SHOULD,
    spec=_OPERATION,
    of="exchange",
    tap="whole-session",
    cause="negotiated-version",
    fix=Fix(
        "Keep the version that initialize settled on, and fall back to text for content that "
        "it lacks: audio before 2025-03-26, and resource_link before 2025-06-18.",
        why="An older client may reject a whole result for one block that it does not know.",
    ),
    **_EARLY,
)(negotiated_version)
rule(
    "lifecycle.negotiated-version-must",
    MUST,
    spec=_OPERATION,
    of="exchange",
    tap="whole-session",
    cause="negotiated-version",
    fix=Fix(
        "Keep the version that initialize settled on, and send only the methods and forms of "
        "result that it has. URL elicitation and tasks begin with 2025-11-25.",
        why="An older client may reject a message that its revision does not define.",
    ),
    **_LATE,
)(negotiated_version)
