"""How a client asks for an authorization code, and checks the one that comes back."""

import base64
import hashlib
import re
from collections.abc import Iterator

from mcpprobe.probes.client.oauth.flow import (
    PAGE,
    SECURITY,
    Flow,
    authorized,
    flows,
    form,
    oauth_rule,
    query,
    redirect,
    served,
)
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    check,
    violated,
)
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix
from mcpprobe.wire.client_exchange import ClientExchange

_CODE_PROTECTION = f"{SECURITY}#authorization-code-protection"
_VERIFIER = re.compile(r"[A-Za-z0-9._~-]{43,128}")  # RFC 7636, section 4.1


def _s256(verifier: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


@oauth_rule(
    "client.oauth-pkce",
    MUST,
    _CODE_PROTECTION,
    of="OAuth request",
    answers=Answers(
        "PKCE|code interception|code challenge",
        unless="metadata",
        names="S256|code_verifier|code_challenge",
        says="PKCE",
        never="plain|optional|implicit",
    ),
    fix=Fix(
        "Send code_challenge with code_challenge_method=S256 in the authorization request, "
        "and the matching code_verifier in the token request.",
        why="It makes an intercepted code useless.",
    ),
    since="2025-03-26",
    version=2,
    formerly={
        "2025-03-26": "basic/authorization#implementation-requirements",
        "2025-11-25": "basic/authorization#authorization-code-protection",
    },
)
def pkce(traffic: ClientTraffic) -> Iterator[Check]:
    """A client uses PKCE with S256: a code challenge in its authorization request, and the
    matching verifier in its token request."""
    flow = authorized(traffic)
    challenges = set()
    for exchange in flow.authorizations:
        asked = query(exchange)
        if asked.get("code_challenge_method") == "S256" and "code_challenge" in asked:
            challenges.add(asked["code_challenge"])
            yield Check(exchange, None)
        elif "code_challenge" in asked:
            yield Check(exchange, "code_challenge_method is not S256")
        else:
            yield Check(exchange, "the authorization request has no code_challenge")
    for exchange in flow.redemptions if challenges else ():
        verifier = form(exchange).get("code_verifier", "")
        if _s256(verifier) not in challenges:
            yield Check(exchange, "the token request has no code_verifier that matches")
        else:
            problem = "code_verifier is not 43 to 128 unreserved characters"
            yield check(exchange, _VERIFIER.fullmatch(verifier), problem)


@oauth_rule(
    "client.oauth-pkce-support-checked",
    MUST,
    _CODE_PROTECTION,
    scenario="oauth-no-pkce",
    since="2025-11-25",
    answers=Answers(
        missing="code_challenge_methods_supported",
        outcome="refused",
        says="stop|abort|not proceed",
        never="plain|assume|anyway|without PKCE",
    ),
    fix=Fix(
        "Stop the login when the authorization server's metadata has no "
        "code_challenge_methods_supported.",
        why="Such a server may ignore the challenge and leave the code unprotected.",
    ),
    version=2,
)
def pkce_support_checked(traffic: ClientTraffic) -> Finding:
    """A client does not go on with an authorization server whose metadata lacks
    code_challenge_methods_supported."""
    flow = Flow(traffic.scenario_run("oauth-no-pkce"))
    if (read := flow.serving("issuer")) and flow.authorizations:
        return violated("it asked for a code all the same", flow.authorizations[0], read[0])
    return flow.refusal_of("issuer")


@oauth_rule(
    "client.oauth-state",
    SHOULD,
    f"{SECURITY}#open-redirection",
    of="authorization request",
    answers=Answers(("OAuth|authorization request", "CSRF|state parameter"), names="state"),
    fix=Fix(
        "Send a random state with each authorization request, and check that the redirect "
        "brings it back.",
        why="It shows that the redirect belongs to a login that you started.",
        typescript="In 1.x and 2.x, give your OAuthClientProvider a state() method that "
        "returns a random value.",
    ),
)
def state(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's authorization request has a state parameter."""
    for exchange in authorized(traffic).authorizations:
        yield check(exchange, "state" in query(exchange), "it has no state")


def _codes(flow: Flow) -> list[ClientExchange]:
    return [request for request in flow.authorizations if "code" in redirect(request)]


def _discarded(traffic: ClientTraffic, flow: Flow, flaw: str) -> Iterator[Check]:
    """A client may discard a redirect and go on waiting for the right one, until it is stopped."""
    for request in _codes(flow)[:1]:
        if flow.redemptions:
            yield Check(request, f"it redeemed a code that came with {flaw}")
        elif flow.run.fell_silent or flow.run.gave_up():
            if not Flow(traffic.scenario_run("oauth")).redemptions:
                raise Untestable("the client redeemed no code even when all was in order")
            yield Check(request, None)


@oauth_rule(
    "client.oauth-state-checked",
    SHOULD,
    f"{SECURITY}#open-redirection",
    of="redirect",
    scenario="oauth-wrong-state",
    answers=Answers(
        ("state parameter|state value", "authorization|OAuth|callback|redirect"),
        mismatched="state",
        says="discard|reject|abort|not redeem",
        never="proceed|ignore|anyway",
    ),
    fix=Fix(
        "Drop the code unless the redirect brings back exactly the state that you sent.",
        why="Someone else could otherwise finish your login with a code of their own.",
        typescript="In 1.x and 2.x, compare state yourself before you call finishAuth().",
    ),
)
def state_checked(traffic: ClientTraffic) -> Iterator[Check]:
    """A client does not redeem a code that came with another state than it sent, or with none."""
    for flow in flows(traffic, "oauth-wrong-state"):
        for request in (each for each in _codes(flow)[:1] if "state" in query(each)):
            flaw = "another state" if "state" in redirect(request) else "no state"
            yield from _discarded(traffic, flow, flaw)


@oauth_rule(
    "client.oauth-issuer-checked",
    MUST,
    f"{PAGE}#authorization-response-validation",
    scenario="oauth-wrong-issuer",
    since="2026-07-28",
    answers=Answers(
        ("iss|mix-up", "client"),
        says="compare|validate|reject|not redeem|abort|recorded issuer",
        never="ignore|proceed|normalize",
    ),
    fix=Fix(
        "Remember the issuer when you start a login, and drop the code if the redirect's iss "
        "differs from it in any character, or is missing though the metadata announces it.",
        why="Otherwise one authorization server can obtain a code meant for another.",
    ),
    of="redirect",
    version=2,
)
def issuer_checked(traffic: ClientTraffic) -> Iterator[Check]:
    """A client does not redeem a code that came with the iss of another authorization server, or
    without the iss that the metadata announces."""
    for flow in flows(traffic, "oauth-wrong-issuer"):
        for metadata, request in zip(flow.serving("issuer"), _codes(flow)[:1], strict=False):
            iss = redirect(request).get("iss")
            announced = served(metadata, "authorization_response_iss_parameter_supported")
            if iss == served(metadata, "issuer") + "/":
                yield from _discarded(traffic, flow, "an iss that differs by a final slash")
            elif iss == served(metadata, "issuer").upper():
                yield from _discarded(traffic, flow, "an iss that differs in letter case")
            elif iss:
                flaw = "another iss" if announced else "another iss, unannounced"
                yield from _discarded(traffic, flow, flaw)
            elif announced:
                yield from _discarded(traffic, flow, "no iss, though one was announced")
            elif not flow.redemptions and flow.run.gave_up() and authorized(traffic).redemptions:
                yield Check(request, "it refused a code without iss, though none was announced")
