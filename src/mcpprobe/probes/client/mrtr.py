"""Multi round-trip requests: a client's retry after `input_required`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from mcpprobe.probes.client.registry import MODERN_ERA, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, absent, check, supported, tally
from mcpprobe.probes.kit.registry import MAY, MUST, Fix
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import as_object, encode, same

_REQUIREMENTS = "basic/patterns/mrtr#client-requirements-basic-workflow"
_SCENARIO = "server-requests"
_RETRY = "retry after input_required"


def _needs_input(exchange: ClientExchange) -> bool:
    return exchange.result.get("resultType") == "input_required"


def retries(traffic: ClientTraffic) -> Iterator[tuple[ClientExchange, ClientExchange]]:
    """Each request that got `input_required`, with the request that took it up again."""
    for scenario_run in traffic.scenario_runs:
        waiting: dict[bytes, list[ClientExchange]] = {}
        issued = set()
        for exchange in (
            exchange for exchange in scenario_run.exchanges if exchange.revision == traffic.revision
        ):
            errand = encode(
                [exchange.method, exchange.params.get("name"), exchange.params.get("uri")]
            )
            interims, state = waiting.setdefault(errand, []), exchange.params.get("requestState")
            echoed = [t for t in interims if same(t.result.get("requestState"), state)]
            # With neither member it may be a new call, unless the client had only one to make.
            is_retry = (
                scenario_run.scripted or {"requestState", "inputResponses"} & exchange.params.keys()
            )
            # A state that fits no waiting request may come from an earlier one, or from elsewhere.
            is_placed = scenario_run.scripted or (
                exchange.in_whole_session and encode(state) not in issued
            )
            candidates = echoed or (interims if is_placed else [])
            if is_retry and len(candidates) == 1 and not exchange.gated:
                yield candidates[0], exchange
                interims.remove(candidates[0])
            if _needs_input(exchange):
                interims.append(exchange)
                issued.add(encode(exchange.result.get("requestState")))


@rule(
    "client.mrtr-retry",
    MAY,
    spec=_REQUIREMENTS,
    scenario=_SCENARIO,
    answers=Answers(
        ("input_required|InputRequiredResult", "client"),
        unless="task",
        names="inputResponses",
        says="retry|again|re-issue",
        never="poll|wait|notification",
    ),
    **MODERN_ERA,
)
def mrtr_retry(traffic: ClientTraffic) -> Finding:
    """A client sends its request again after a result whose type is input_required."""
    for interim, retry in retries(traffic):
        return supported("it sent the request again", retry, interim)
    for scenario_run, exchange in traffic.by_scenario_run():
        if _needs_input(exchange) and scenario_run.gave_up():
            return absent("it did not send the request again", exchange)
    raise Untestable(f"no {_RETRY} was seen")


def _tally(
    traffic: ClientTraffic,
    noun: str,
    judge: Callable[[ClientExchange, ClientExchange], Check | None],
) -> Finding:
    """The record shows each retry beside the request that it takes up."""
    interims = {retry: interim for interim, retry in retries(traffic)}
    finding = tally(noun, filter(None, (judge(interims[retry], retry) for retry in interims)))
    shown = (retry for retry in interims if retry in finding.exchanges)
    return replace(finding, exchanges=tuple(t for retry in shown for t in (interims[retry], retry)))


@rule(
    "client.mrtr-new-id",
    MUST,
    spec=_REQUIREMENTS,
    scenario=_SCENARIO,
    answers=Answers(
        (
            "input_required|InputRequiredResult|MRTR|multi round-trip|inputRequests|inputResponses",
            "id",
        ),
        says="new id|different id|fresh id|must differ|new JSON-RPC id|new request id",
        never="same id|reuse|original id|same JSON-RPC id",
    ),
    fix=Fix(
        "Give the retry after input_required a new JSON-RPC id.",
        why="The first request has been answered, and the retry is another one.",
    ),
    **MODERN_ERA,
)
def mrtr_new_id(traffic: ClientTraffic) -> Finding:
    """A client's retry after input_required has a new JSON-RPC id, not that of the original
    request."""

    def judge(interim: ClientExchange, retry: ClientExchange) -> Check:
        return check(retry, not same(interim.ids, retry.ids), "it has the original request's id")

    return _tally(traffic, _RETRY, judge)


@rule(
    "client.mrtr-state-echo",
    MUST,
    spec=_REQUIREMENTS,
    scenario=_SCENARIO,
    answers=Answers(
        ("requestState", "client"),
        unless="tamper|attacker|HMAC",
        says="echo|unchanged|exact|opaque|verbatim|untouched|unmodified|byte",
        never="decode|parse|modify|inspect|discard|regenerate|update|strip",
    ),
    fix=Fix(
        "Copy requestState into the retry exactly as you received it, and leave it out if the "
        "server sent none.",
        why="The server keeps its place in it, and may refuse one that was changed.",
    ),
    **MODERN_ERA,
)
def mrtr_state_echo(traffic: ClientTraffic) -> Finding:
    """A client's retry echoes the server's requestState unchanged, and has none if the server gave
    none."""

    def judge(interim: ClientExchange, retry: ClientExchange) -> Check:
        given, echoed = interim.result.get("requestState"), retry.params.get("requestState")
        how = "invented" if given is None else "left out" if echoed is None else "altered"
        return check(retry, same(given, echoed), f"requestState was {how}")

    return _tally(traffic, _RETRY, judge)


@rule(
    "client.mrtr-input-responses",
    MUST,
    spec=_REQUIREMENTS,
    scenario=_SCENARIO,
    answers=Answers(
        (
            "input_required|InputRequiredResult|MRTR|multi round-trip|inputRequests|inputResponses",
            "answer|response|supply|provide|deliver|send",
        ),
        names="inputResponses",
        says="same key|retry|original request",
        never="notification|tasks/update|JSON-RPC response",
    ),
    fix=Fix(
        "Put each answer in the retry's inputResponses, under the key that its question had "
        "in inputRequests.",
        why="The server finds the answers by those keys.",
    ),
    **MODERN_ERA,
)
def mrtr_input_responses(traffic: ClientTraffic) -> Finding:
    """A client's retry has inputResponses, with an answer under each key of the server's
    inputRequests."""

    def judge(interim: ClientExchange, retry: ClientExchange) -> Check | None:
        asked = as_object(interim.result.get("inputRequests")).keys()
        answered = asked <= as_object(retry.params.get("inputResponses")).keys()
        return check(retry, answered, "a requested input has no answer") if asked else None

    return _tally(traffic, "retry after a request for input", judge)
