"""Whether a client speaks a revision, and how it finds one that the server speaks too."""

from collections.abc import Iterator

from mcpprobe.probes.client.registry import HANDSHAKE_ERA, HTTP_PAGE, MODERN_ERA, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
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
from mcpprobe.probes.kit.registry import HTTP, MAY, MUST, SHOULD, STDIO, Fix
from mcpprobe.spec import names
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.values import as_list, dig, version_in

_NEGOTIATION = "basic/versioning#protocol-version-negotiation"


def _opens(exchange: ClientExchange) -> bool:
    return exchange.version is not None


@rule("client.revision-supported", MAY, spec=_NEGOTIATION)
def revision_is_spoken(traffic: ClientTraffic) -> Finding:
    """The client speaks this revision: it goes on after an `initialize` that settles on it, or it
    names it in its requests."""
    went_on = [
        exchange for exchange in traffic.exchanges if exchange.method not in (None, "initialize")
    ]
    astray = [
        t for t in went_on if t.sent_header(names.VERSION_HEADER) not in (None, traffic.revision)
    ]
    if astray and not any(exchange.is_result for exchange in went_on):
        observed = f"its {names.VERSION_HEADER} named another version, and it got no result"
        return partly(observed, astray[0], violates=False)
    for exchange in went_on:
        opening = exchange.session.opening if exchange.session else None
        if opening and opening.is_result:
            return supported(f"it went on under {traffic.revision}", opening, exchange)
        if traffic.revision in (exchange.version, exchange.sent_header(names.VERSION_HEADER)):
            return supported(f"its request named {traffic.revision}", exchange)
    if went_on:
        return partly("it sent requests with no version agreed", went_on[0], violates=False)
    for scenario_run in (
        scenario_run for scenario_run in traffic.scenario_runs[:1] if scenario_run.gave_up()
    ):
        # A client whose `initialize` was refused has not had its chance to go on.
        is_refused = any(e.method == "initialize" and e.is_error for e in traffic.exchanges)
        for exchange in filter(_opens, () if is_refused else scenario_run.exchanges):
            offered = version_in(exchange.version)
            if offered != traffic.revision and (
                exchange.is_result or exchange not in traffic.exchanges
            ):
                observed = f"it asked for {offered or 'another version'} and did not go on"
                return absent(observed, exchange).noting(protocol_version=offered)
        last = scenario_run.exchanges[-1]
        raise NoResponse("stopped", f"the client went no further after {describe(last)}", last)
    raise Untestable(f"the client went no further than asking for {traffic.revision}")


@rule(
    "client.unknown-version-disconnect",
    SHOULD,
    spec="basic/lifecycle#version-negotiation",
    scenario="unknown-version",
    staged=True,
    answers=Answers(
        ("initialize", "client not support|client not speak"),
        says="disconnect",
        never="anyway|continue",
    ),
    fix=Fix(
        "Check protocolVersion in the initialize result, and disconnect if you do not speak it.",
        why="Later messages may mean something else in that version.",
    ),
    **HANDSHAKE_ERA,
)
def unknown_version(traffic: ClientTraffic) -> Finding:
    """A client disconnects when `initialize` is answered with a version that it does not speak."""
    scenario_run = traffic.scenario_run("unknown-version")
    for opening in scenario_run.exchanges:
        if opening.method == "initialize" and opening.is_result:
            later = (t for t in scenario_run.after(opening) if t.session is opening.session)
            if went_on := next((t for t in later if t.message and t.message.is_request), None):
                return verdict(False, "it went on under a made-up version", went_on, opening)
            if scenario_run.gave_up():
                return supported("it sent no request under a made-up version", opening)
    raise Untestable("the client was not seen to leave or to go on")


@rule(
    "client.version-retry",
    SHOULD,
    spec=_NEGOTIATION,
    scenario="version-refused",
    answers=Answers(
        ("-32022|UnsupportedProtocolVersionError", "client"),
        says="retry|supported|mutually",
        never="initialize|same version|give up",
    ),
    fix=Fix(
        "On error -32022, pick a version that you speak from data.supported and send the "
        "request again.",
        why="That retry is how two sides agree on a version without a handshake.",
    ),
    **MODERN_ERA,
)
def version_retry(traffic: ClientTraffic) -> Finding:
    """After error -32022, a client retries with a version that the error lists as supported."""

    def retries() -> Iterator[Check]:
        for scenario_run, refusal in refusals:
            retry = next(filter(_opens, scenario_run.after(refusal)), None)
            if retry and retry.client_info == refusal.client_info:
                listed = as_list(dig(refusal.error_data, "supported"))
                # On a shared endpoint it may be the first request of another copy of the client.
                if retry.version in listed or (listed and refusal.in_whole_session):
                    problem = "the next request named a version that was not listed"
                    yield check(retry, retry.version in listed, problem)

    refusals = [(v, t) for v, t in traffic.by_scenario_run() if t.code == names.UNSUPPORTED_VERSION]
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
    answers=Answers(
        ("legacy server|older server|handshake era|dual-era client", "client"),
        names="initialize",
        says="fall back|fallback",
    ),
)
def legacy_fallback(traffic: ClientTraffic) -> Finding:
    """When a server of the handshake era refuses its request, a client falls back to
    `initialize`."""
    for scenario_run, refusal in traffic.by_scenario_run():
        if refusal.status in (400, 404, 405) and refusal.code not in names.MODERN_CODES:
            opening = next(
                (t for t in scenario_run.after(refusal) if t.method == "initialize"), None
            )
            if opening:
                return supported(
                    f"it sent initialize after HTTP {refusal.status}", opening, refusal
                )
            if scenario_run.scenario == "legacy-server" and scenario_run.gave_up():
                return absent(f"it gave up after HTTP {refusal.status}", refusal)
    raise Untestable("no server of the handshake era refused a request")


@rule(
    "client.legacy-fallback-any-error",
    MUST,
    spec="basic/transports/stdio#backward-compatibility",
    of="refusal by a server of the handshake era",
    scenario="legacy-server",
    staged=True,
    since="2026-07-28",
    on=STDIO,
    answers=Answers(
        ("server/discover|probe", "legacy|older|fall back|fallback", "error"),
        says="any error|any other error|whatever|regardless",
        never="only -32601|give up",
    ),
    fix=Fix(
        "Fall back to initialize after any error that is not one of the modern era's own.",
        why="Older servers refuse an unknown first request with whatever code they like.",
    ),
)
def legacy_fallback_any_error(traffic: ClientTraffic) -> Iterator[Check]:
    """A client that falls back to `initialize` does so whatever the older server's error code."""
    outcomes = [
        (run, refusal, any(later.method == "initialize" for later in run.after(refusal)))
        for run in traffic.scenario_runs
        if "legacy-server" in (run.scenario, run.variant_of)
        for refusal in run.exchanges[:1]
        if refusal.is_error and refusal.method != "initialize"
    ]
    if outcomes and not any(fell_back for *_, fell_back in outcomes):
        raise Untestable("the client fell back after no error, as one of a single era may")
    for run, refusal, fell_back in outcomes:
        if fell_back or run.gave_up():
            yield check(refusal, fell_back, f"it gave up after error {refusal.code}")
