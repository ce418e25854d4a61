"""Whether a client speaks a revision, and how it finds one that the server speaks too."""

from collections.abc import Iterator

from mcpprobe.probes.client.conduct import Conduct, Turn
from mcpprobe.probes.client.registry import HANDSHAKE_ERA, HTTP_PAGE, MODERN_ERA, rule
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.probes.kit.expect import describe, version_in
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    check,
    partly,
    supported,
    tally,
    verdict,
)
from mcpprobe.probes.kit.registry import HTTP, MAY, SHOULD
from mcpprobe.spec import names
from mcpprobe.wire.values import as_list, dig

_NEGOTIATION = "basic/versioning#protocol-version-negotiation"


def _opens(turn: Turn) -> bool:
    return turn.version is not None


@rule("client.revision-supported", MAY, spec=_NEGOTIATION)
def revision_is_spoken(conduct: Conduct) -> Finding:
    """The client speaks this revision: it goes on after an `initialize` that settles on it, or it
    names it in its requests."""
    went_on = [turn for turn in conduct.turns if turn.method not in (None, "initialize")]
    astray = [
        t for t in went_on if t.sent_header(names.VERSION_HEADER) not in (None, conduct.revision)
    ]
    if astray and not any(turn.is_result for turn in went_on):
        observed = f"its {names.VERSION_HEADER} named another version, and it got no result"
        return partly(observed, astray[0], violates=False)
    for turn in went_on:
        opening = turn.session.opening if turn.session else None
        if opening and opening.is_result:
            return supported(f"it went on under {conduct.revision}", opening, turn)
        if conduct.revision in (turn.version, turn.sent_header(names.VERSION_HEADER)):
            return supported(f"its request named {conduct.revision}", turn)
    if went_on:
        return partly("it sent requests with no version agreed", went_on[0], violates=False)
    for visit in (visit for visit in conduct.visits[:1] if visit.gave_up()):
        for turn in filter(_opens, visit.turns):
            offered = version_in(turn.version)
            if offered != conduct.revision and (turn.is_result or turn not in conduct.turns):
                observed = f"it asked for {offered or 'another version'} and did not go on"
                return absent(observed, turn).noting(protocol_version=offered)
        last = visit.turns[-1]
        raise Lost("stopped", f"the client went no further after {describe(last)}", last)
    raise Untestable(f"the client went no further than asking for {conduct.revision}")


@rule(
    "client.unknown-version-disconnect",
    SHOULD,
    spec="basic/lifecycle#version-negotiation",
    scenario="unknown-version",
    staged=True,
    **HANDSHAKE_ERA,
)
def unknown_version(conduct: Conduct) -> Finding:
    """A client disconnects when `initialize` is answered with a version that it does not speak."""
    visit = conduct.visit("unknown-version")
    for opening in visit.turns:
        if opening.method == "initialize" and opening.is_result:
            later = (t for t in visit.after(opening) if t.session is opening.session)
            if went_on := next((t for t in later if t.message and t.message.is_request), None):
                return verdict(False, "it went on under a made-up version", went_on, opening)
            if visit.gave_up():
                return supported("it sent no request under a made-up version", opening)
    raise Untestable("the client was not seen to leave or to go on")


@rule("client.version-retry", SHOULD, spec=_NEGOTIATION, scenario="version-refused", **MODERN_ERA)
def version_retry(conduct: Conduct) -> Finding:
    """After error -32022, a client retries with a version that the error lists as supported."""

    def retries() -> Iterator[Check]:
        for visit, refusal in refusals:
            retry = next(filter(_opens, visit.after(refusal)), None)
            if retry and retry.client_info == refusal.client_info:
                listed = as_list(dig(refusal.error_data, "supported"))
                # On a shared endpoint it may be the first request of another copy of the client.
                if retry.version in listed or (listed and refusal.in_whole_session):
                    problem = "the next request named a version that was not listed"
                    yield check(retry, retry.version in listed, problem)

    refusals = [(v, t) for v, t in conduct.by_visit() if t.code == names.UNSUPPORTED_VERSION]
    checks = list(retries())
    if not checks and refusals and refusals[0][0].gave_up():
        return absent("it gave up, as a client may that finds no version to use", refusals[0][1])
    return tally("retry after error -32022", checks)


@rule(
    "client.legacy-fallback",
    MAY,
    spec=f"{HTTP_PAGE}#backward-compatibility",
    scenario="legacy-server",
    staged=True,
    since="2026-07-28",
    on=HTTP,
)
def legacy_fallback(conduct: Conduct) -> Finding:
    """When a server of the handshake era refuses its request, a client falls back to
    `initialize`."""
    for visit, refusal in conduct.by_visit():
        if refusal.status in (400, 404, 405) and refusal.code not in names.MODERN_CODES:
            opening = next((t for t in visit.after(refusal) if t.method == "initialize"), None)
            if opening:
                return supported(
                    f"it sent initialize after HTTP {refusal.status}", opening, refusal
                )
            if visit.scenario == "legacy-server" and visit.gave_up():
                return absent(f"it gave up after HTTP {refusal.status}", refusal)
    raise Untestable("no server of the handshake era refused a request")
