"""Whom a client's token is for, and how the client presents it."""

from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from mcpprobe.probes.client.oauth.flow import PAGE, Flow, flows, form, oauth_rule, query, served
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, Fix
from mcpprobe.wire.client_exchange import ClientExchange

_TOKENS = f"{PAGE}#token-requirements"


@oauth_rule(
    "client.oauth-resource",
    MUST,
    f"{PAGE}#resource-parameter-implementation",
    of="OAuth request",
    answers=Answers(
        "8707|resource parameter|resource indicator",
        says="audience|both|canonical|bind|intended server|specific server",
        never="only token request|only authorization request|optional|encrypt|skip",
    ),
    fix=Fix(
        "Send resource, set to the MCP server's URL, in both the authorization request and "
        "the token request.",
        why="It keeps the token from being used at another server.",
    ),
    version=2,
)
def resource(traffic: ClientTraffic) -> Iterator[Check]:
    """A client names the MCP server in the resource parameter (RFC 8707) of both its authorization
    request and its token request, which binds the token to that audience."""
    for flow in flows(traffic):
        endpoint = urlsplit(flow.run.url or "")
        spellings = [f"{endpoint.scheme}://{endpoint.netloc}", endpoint.geturl()]
        # client.oauth-resource-checked judges a client that trusts the metadata too far.
        spellings += [served(metadata, "resource") for metadata in flow.serving("resource")]
        for exchange in (*flow.authorizations, *flow.token_requests):
            kind = "token" if form(exchange) else "authorization"
            named = (form(exchange) or query(exchange)).get("resource", "").removesuffix("/")
            problem = "names another resource" if named else "has no resource"
            yield check(exchange, named in spellings, f"the {kind} request {problem}")


def _with_a_token(flow: Flow) -> Iterator[tuple[ClientExchange, list[str]]]:
    """The requests once the client had a token, and every token it got."""
    if grants := flow.serving("access_token"):
        tokens = [served(grant, "access_token") for grant in grants]
        for exchange in flow.run.after(grants[0], grants[0].frames[-1]):
            yield exchange, tokens


@oauth_rule(
    "client.oauth-token-not-in-url",
    MUST,
    _TOKENS,
    of="request after authorization",
    answers=Answers(
        ("access token|bearer token", "where|send|transmit|present|attach|query"),
        unless="upstream|downstream|expired|invalid|audience|scope",
        names="Authorization|Bearer",
        never="query|URL|cookie|_meta",
    ),
    fix=Fix(
        "Move the access token from the query string to the Authorization header.",
        why="URLs end up in logs and histories.",
    ),
    since="2025-03-26",
    version=2,
)
def token_not_in_url(traffic: ClientTraffic) -> Iterator[Check]:
    """A client never puts an access token in a URL's query string."""
    for flow in flows(traffic):
        for exchange, tokens in _with_a_token(flow):
            sent = unquote(urlsplit(exchange.url or "").query)
            found = any(token in sent for token in tokens)
            yield check(exchange, not found, "its query string holds the token")


@oauth_rule(
    "client.oauth-token-every-request",
    MUST,
    _TOKENS,
    of="request after authorization",
    answers=Answers(
        ("access token|bearer token", "where|send|transmit|present|attach|query"),
        unless="upstream|downstream|expired|invalid|audience|scope",
        names="Authorization|Bearer",
        says="every request|every HTTP request",
        never="query|cookie|_meta|first request|once",
    ),
    fix=Fix(
        "Send Authorization: Bearer with every HTTP request, GET and DELETE included.",
        why="A session id does not stand in for the token.",
    ),
    since="2025-03-26",
)
def token_every_request(traffic: ClientTraffic) -> Iterator[Check]:
    """A client sends its access token as a Bearer Authorization header with every HTTP request."""
    for exchange, tokens in _with_a_token(Flow(traffic.scenario_run("oauth"))):
        if exchange.session:
            scheme, _, token = (exchange.sent_header("Authorization") or "").partition(" ")
            bears = scheme.lower() == "bearer" and token.strip() in tokens
            problem = f"a {exchange.verb} has no Authorization header with the token"
            yield check(exchange, bears, problem)
