"""The steps of OAuth in a client's traffic, and the decorator for rules about them."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Unpack
from urllib.parse import parse_qsl, unquote_plus, urlsplit

from mcpprobe.probes.client.registry import Checks, rule
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.finding import Finding, Untestable, supported
from mcpprobe.probes.kit.registry import HTTP, Declared
from mcpprobe.spec.terms import Level
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import dig

PAGE = "basic/authorization/index"
DISCOVERY = "basic/authorization/authorization-server-discovery"
REGISTRATION = "basic/authorization/client-registration"
SECURITY = "basic/authorization/security-considerations"


def oauth_rule(
    id: str,
    level: Level,
    spec: str,
    of: str = "message",
    scenario: str = "oauth",
    **where: Unpack[Declared],
) -> Callable[[Checks], Checks]:
    declared: Declared = {"since": "2025-06-18", "on": HTTP, **where}
    return rule(id, level, spec=spec, of=of, scenario=scenario, staged=True, **declared)


def path(exchange: ClientExchange) -> str:
    return urlsplit(exchange.url or "").path


def query(exchange: ClientExchange) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(exchange.url or "").query))


def form(exchange: ClientExchange) -> dict[str, str]:
    return dict(parse_qsl(exchange.body.decode(errors="replace"))) if not exchange.message else {}


def redirect(authorization: ClientExchange) -> dict[str, str]:
    """What the authorization server sent back by way of the browser."""
    return dict(parse_qsl(urlsplit(authorization.header("location") or "").query))


def served(exchange: ClientExchange, member: str) -> Any:
    """A member of the JSON document that the request got."""
    return dig(exchange.frames[0].value, member) if exchange.frames else None


def basic_credentials(exchange: ClientExchange) -> tuple[str, str] | None:
    scheme, _, encoded = (exchange.sent_header("Authorization") or "").partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        id_, _, secret = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return "", ""
    return unquote_plus(id_), unquote_plus(secret)


def client_id(exchange: ClientExchange) -> str:
    """Of an authorization request or a token request."""
    basic = basic_credentials(exchange)
    return basic[0] if basic else (query(exchange) | form(exchange)).get("client_id", "")


@dataclass(frozen=True)
class Flow:
    """One run of a client against a protected server."""

    run: ScenarioRun

    def serving(self, member: str) -> list[ClientExchange]:
        return [exchange for exchange in self.run.exchanges if served(exchange, member)]

    @property
    def challenges(self) -> list[ClientExchange]:
        return [e for e in self.run.exchanges if e.session and e.status in (401, 403)]

    @property
    def registrations(self) -> list[ClientExchange]:
        return [e for e in self.run.exchanges if e.verb == "POST" and path(e).endswith("/register")]

    @property
    def authorizations(self) -> list[ClientExchange]:
        return [e for e in self.run.exchanges if query(e).get("response_type") == "code"]

    @property
    def token_requests(self) -> list[ClientExchange]:
        return [exchange for exchange in self.run.exchanges if "grant_type" in form(exchange)]

    @property
    def redemptions(self) -> list[ClientExchange]:
        return [e for e in self.token_requests if form(e)["grant_type"] == "authorization_code"]

    def refusal_of(self, member: str) -> Finding:
        """For a client that asked for no code: a pass, if it read the document with this member.

        The scenario is played only when the client did ask for one in the control.
        """
        if (read := self.serving(member)) and self.run.gave_up():
            return supported("it read that metadata, and asked for no code", read[0])
        raise Untestable("the client was not seen to read that metadata and decide")


def authorized(traffic: ClientTraffic, scenario: str = "oauth") -> Flow:
    flow = Flow(traffic.scenario_run(scenario))
    if not flow.authorizations:
        raise Untestable("the client made no authorization request after HTTP 401")
    return flow


def flows(traffic: ClientTraffic, scenario: str | None = None) -> Iterator[Flow]:
    """Those of a scenario and its variants, or of every protected one."""
    for run in traffic.scenario_runs:
        if scenario in (run.scenario, run.variant_of) if scenario else Flow(run).challenges:
            yield Flow(run)
