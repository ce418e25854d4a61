"""Multi round-trip requests: a client's retry after `input_required`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from mcpprobe.probes.client.conduct import Conduct, Turn
from mcpprobe.probes.client.registry import MODERN_ERA, rule
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, absent, check, supported, tally
from mcpprobe.probes.kit.registry import MAY, MUST
from mcpprobe.wire.values import as_object, encode, same

_REQUIREMENTS = "basic/patterns/mrtr#client-requirements-basic-workflow"
_SCENARIO = "server-requests"
_RETRY = "retry after input_required"


def _needs_input(turn: Turn) -> bool:
    return turn.result.get("resultType") == "input_required"


def retries(conduct: Conduct) -> Iterator[tuple[Turn, Turn]]:
    """Each request that got `input_required`, with the request that took it up again."""
    for visit in conduct.visits:
        waiting: dict[bytes, list[Turn]] = {}
        issued = set()
        for turn in (turn for turn in visit.turns if turn.revision == conduct.revision):
            errand = encode([turn.method, turn.params.get("name"), turn.params.get("uri")])
            interims, state = waiting.setdefault(errand, []), turn.params.get("requestState")
            echoed = [t for t in interims if same(t.result.get("requestState"), state)]
            # With neither member it may be a new call, unless the client had only one to make.
            is_retry = visit.scripted or {"requestState", "inputResponses"} & turn.params.keys()
            # A state that fits no waiting request may come from an earlier one, or from elsewhere.
            is_placed = visit.scripted or (turn.in_whole_session and encode(state) not in issued)
            candidates = echoed or (interims if is_placed else [])
            if is_retry and len(candidates) == 1 and not turn.gated:
                yield candidates[0], turn
                interims.remove(candidates[0])
            if _needs_input(turn):
                interims.append(turn)
                issued.add(encode(turn.result.get("requestState")))


@rule("client.mrtr-retry", MAY, spec=_REQUIREMENTS, scenario=_SCENARIO, **MODERN_ERA)
def mrtr_retry(conduct: Conduct) -> Finding:
    """A client sends its request again after a result whose type is input_required."""
    for interim, retry in retries(conduct):
        return supported("it sent the request again", retry, interim)
    for visit, turn in conduct.by_visit():
        if _needs_input(turn) and visit.gave_up():
            return absent("it did not send the request again", turn)
    raise Untestable(f"no {_RETRY} was seen")


def _tally(conduct: Conduct, noun: str, judge: Callable[[Turn, Turn], Check | None]) -> Finding:
    """The record shows each retry beside the request that it takes up."""
    interims = {retry: interim for interim, retry in retries(conduct)}
    finding = tally(noun, filter(None, (judge(interims[retry], retry) for retry in interims)))
    shown = (retry for retry in interims if retry in finding.exchanges)
    return replace(finding, exchanges=tuple(t for retry in shown for t in (interims[retry], retry)))


@rule("client.mrtr-new-id", MUST, spec=_REQUIREMENTS, scenario=_SCENARIO, **MODERN_ERA)
def mrtr_new_id(conduct: Conduct) -> Finding:
    """A client's retry after input_required has a new JSON-RPC id, not that of the original
    request."""

    def judge(interim: Turn, retry: Turn) -> Check:
        return check(retry, not same(interim.ids, retry.ids), "it has the original request's id")

    return _tally(conduct, _RETRY, judge)


@rule("client.mrtr-state-echo", MUST, spec=_REQUIREMENTS, scenario=_SCENARIO, **MODERN_ERA)
def mrtr_state_echo(conduct: Conduct) -> Finding:
    """A client's retry echoes the server's requestState unchanged, and has none if the server gave
    none."""

    def judge(interim: Turn, retry: Turn) -> Check:
        given, echoed = interim.result.get("requestState"), retry.params.get("requestState")
        how = "invented" if given is None else "left out" if echoed is None else "altered"
        return check(retry, same(given, echoed), f"requestState was {how}")

    return _tally(conduct, _RETRY, judge)


@rule("client.mrtr-input-responses", MUST, spec=_REQUIREMENTS, scenario=_SCENARIO, **MODERN_ERA)
def mrtr_input_responses(conduct: Conduct) -> Finding:
    """A client's retry has inputResponses, with an answer under each key of the server's
    inputRequests."""

    def judge(interim: Turn, retry: Turn) -> Check | None:
        asked = as_object(interim.result.get("inputRequests")).keys()
        answered = asked <= as_object(retry.params.get("inputResponses")).keys()
        return check(retry, answered, "a requested input has no answer") if asked else None

    return _tally(conduct, "retry after a request for input", judge)
