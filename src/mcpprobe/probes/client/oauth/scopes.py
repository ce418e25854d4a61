"""Which scopes a client asks for, at first and after HTTP 403."""

from collections.abc import Iterator

from mcpprobe.probes.client.oauth.flow import (
    PAGE,
    Flow,
    authorized,
    flows,
    oauth_rule,
    query,
    served,
)
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, supported, violated
from mcpprobe.probes.kit.registry import SHOULD, Fix
from mcpprobe.wire.challenge import bearer_challenge, challenge_error
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import as_list

_STEP_UP = f"{PAGE}#step-up-authorization-flow"
MOST_REFUSALS = 8  # "a few" ends well before this


def _asked(request: ClientExchange) -> set[str]:
    return set(query(request).get("scope", "").split())


def _challenged(reply: ClientExchange) -> set[str]:
    return set((bearer_challenge(reply) or {}).get("scope", "").split())


@oauth_rule(
    "client.oauth-scope-selection",
    SHOULD,
    f"{PAGE}#scope-selection-strategy",
    of="first authorization request",
    scenario="oauth-scope-challenge",
    since="2025-11-25",
    answers=Answers(
        ("scope", "which|choose|select|request", "initial|first|401|challenge"),
        unless="403|insufficient_scope",
        names="scopes_supported|WWW-Authenticate",
        says="challenge",
        never="wildcard|admin",
    ),
    fix=Fix(
        "Ask for the scope in the 401's challenge. If it has none, ask for scopes_supported from "
        "the protected resource metadata. If that is missing too, leave scope out.",
        why="Less leaves the token useless, and more asks the user for too much.",
    ),
)
def scope_selection(traffic: ClientTraffic) -> Iterator[Check]:
    """A client asks for the challenge's scope, or else for all of scopes_supported in the
    protected resource metadata, or else for none."""
    for flow in flows(traffic, "oauth-scope-challenge"):
        for challenge, request in zip(flow.challenges, flow.authorizations[:1], strict=False):
            resources = flow.serving("authorization_servers")
            if wanted := _challenged(challenge):
                problem = "its scope is not the challenge's"
            elif not resources:
                continue  # client.oauth-discovery judges that
            elif wanted := set(as_list(served(resources[0], "scopes_supported"))):
                problem = "its scope is not the resource's scopes_supported"
            else:
                problem = "it has a scope, though the server named none"
            offered = (as_list(served(e, "scopes_supported")) for e in flow.serving("issuer"))
            optional = {"offline_access"} & set().union(*offered)
            yield check(request, _asked(request) - optional == wanted, problem)


def _refusals(flow: Flow) -> list[ClientExchange]:
    return [reply for reply in flow.challenges if challenge_error(reply) == "insufficient_scope"]


@oauth_rule(
    "client.oauth-step-up",
    SHOULD,
    _STEP_UP,
    scenario="oauth-step-up",
    since="2025-11-25",
    answers=Answers(
        ("insufficient_scope|insufficient scope|step-up", "client"),
        says="step-up|authorize again|re-authorize|reauthorize|new token"
        "|new authorization|union|additional scope",
        never="refresh|same token|register|give up",
    ),
    fix=Fix(
        "On a 403 with insufficient_scope, authorize again for the challenge's scope and those "
        "that you asked for before, and repeat the request.",
        why="The tool is otherwise out of reach, and a token for one scope alone loses the rest.",
    ),
)
def step_up(traffic: ClientTraffic) -> Finding:
    """After HTTP 403 with insufficient_scope, a client authorizes again for the challenged scope,
    keeps those that it had, and repeats its request."""
    flow = authorized(traffic, "oauth-step-up")
    for refusal in _refusals(flow)[:1]:
        later = list(flow.run.after(refusal))
        for request in (each for each in flow.authorizations if each in later):
            if not _challenged(refusal) <= _asked(request):
                return violated("it did not ask for the challenged scope", request, refusal)
            if traffic.modern and _asked(flow.authorizations[0]) - _asked(request):
                return violated("it left out a scope that it had before", request, refusal)
            if any(each.method == refusal.method for each in flow.run.after(request)):
                return supported("it asked for more scope, and tried again", request, refusal)
            if flow.run.gave_up():
                return violated("it asked for more scope, but did not try again", request, refusal)
        if flow.run.gave_up():
            return violated("it did not authorize again", refusal)
    raise Untestable("the client was not seen to get HTTP 403 and decide")


@oauth_rule(
    "client.oauth-step-up-limit",
    SHOULD,
    _STEP_UP,
    scenario="oauth-scope-refused",
    since="2025-11-25",
    answers=Answers(
        ("insufficient_scope|step-up", "keeps|repeated|repeatedly|loop"),
        says="limit|give up|permanent|few",
        never="indefinitely|forever",
    ),
    fix=Fix(
        "Count the attempts to raise the scope for a request, and give up after a few.",
        why="A server that keeps refusing would otherwise send the user to the browser for ever.",
    ),
)
def step_up_limit(traffic: ClientTraffic) -> Finding:
    """A client gives up after a few attempts when a server keeps answering insufficient_scope."""
    flow = authorized(traffic, "oauth-scope-refused")
    refusals = _refusals(flow)
    if len(refusals) >= MOST_REFUSALS:
        return violated(f"it was still trying after {MOST_REFUSALS - 1} refusals", refusals[-1])
    if len(flow.authorizations) > 1 and refusals and flow.run.gave_up():
        return supported(f"it gave up after HTTP 403 number {len(refusals)}", refusals[-1])
    raise Untestable("the client was not seen to authorize again after HTTP 403")
