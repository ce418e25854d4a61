"""Why a target could not be probed, and what to try next."""

import shlex
from urllib.parse import urlsplit

from mcpprobe.auth.discovery import NoToken
from mcpprobe.evidence.models import Diagnosis
from mcpprobe.evidence.redaction.exchanges import stderr_end
from mcpprobe.probes.kit.finding import Finding
from mcpprobe.runner.plan import Plan
from mcpprobe.session.connector import Connector
from mcpprobe.spec.revisions import HANDSHAKE, Era
from mcpprobe.spec.terms import REVISION_PROBE, Status, Transport
from mcpprobe.wire import limits
from mcpprobe.wire.challenge import bearer_challenge
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.quoting import error_words, excerpt
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import ProtocolContext, Request

# These statuses come from the endpoint, so the URL is not in doubt.
_REFUSED_HEADER = {
    406: "The server refuses the Accept header that every client sends: application/json, "
    "text/event-stream. Check that no proxy changes it.",
    415: "The server refuses Content-Type: application/json. Check that no proxy changes it.",
    421: "The server refuses the Host header. Add this host name to its allowed hosts.",
}


async def usual_endpoint(connector: Connector) -> str | None:
    """The conventional path on the target's origin where MCP does answer, if there is one."""
    if connector.transport is Transport.STDIO:
        return None
    url = urlsplit(connector.url)
    for path in dict.fromkeys([f"{url.path.rstrip('/')}/mcp", "/mcp", "/sse"]):
        if path == url.path:
            continue
        there = url._replace(path=path).geturl()
        protocol = ProtocolContext(Era.HANDSHAKE, HANDSHAKE[-1], {})
        request = Request(verb="GET") if path == "/sse" else protocol.handshake()
        try:
            reply = await connector.peek(there, protocol, request, REVISION_PROBE)
        except NoResponse:
            return None
        if _is_mcp(reply) or (reply.is_stream and path == "/sse"):
            return there
    return None


def _is_mcp(reply: Exchange) -> bool:
    """A gate or a failing gateway may give one JSON-RPC error on every path."""
    if reply.gated:
        return "resource_metadata" in (bearer_challenge(reply) or {})
    return reply.response is not None and reply.status in (200, 400)


def diagnose(
    plan: Plan,
    connector: Connector,
    finding: Finding,
    traffic: list[Exchange],
    hint: str | None,
    failure: NoToken | None,
) -> Diagnosis:
    """From the finding of `revision.supported`, when it reached no verdict."""
    redactor = plan.redactor
    opening = finding.exchanges[0] if finding.exchanges else None
    cause = finding.reason or ""
    if finding.status is Status.AUTH_REQUIRED:
        cause = f"the server asks for credentials: {finding.observed}"
    if opening and opening.failure is Failure.REDIRECT:
        destination = opening.endpoint or opening.redirects[-1][1]
        cause += f" ({redactor.url(destination)[:200]})"
    if opening and (words := error_words(opening)) and opening.media_type != "text/html":
        said = redactor.text(words[: limits.SAMPLE_BYTES])
        cause += f', saying "{excerpt(said)}"'
    stream = next(
        (e for e in traffic if e.process and opening and e.connection == opening.connection), None
    )
    if stream and stream.frames:
        cause += ", and what it wrote to stdout is not JSON-RPC"
    next_step = _next_step(plan, connector.transport, opening)
    if failure:
        next_step = redactor.text(str(failure) if opening else failure.advice, home="~")
    elif hint:
        next_step = f"MCP answers at {redactor.url(hint)}. Probe that URL."
    elif connector.proxy:
        next_step += " Requests went through the proxy in your environment; NO_PROXY bypasses it."
    said = stderr_end(stream.process, redactor).strip() if stream and stream.process else ""
    return Diagnosis(cause=redactor.text(cause), next_step=next_step, stderr_end=said or None)


def _next_step(plan: Plan, transport: Transport, opening: Exchange | None) -> str:
    if opening is None:
        return "Try again, with a longer --deadline if that ran out."
    if opening.advice:
        return opening.advice
    if opening.gated:
        if plan.credentials.login:
            return "The stored login is not enough. Run `mcpprobe login` for it again."
        if plan.traits.authenticated:
            return "Check that the credentials are current and meant for this server."
        if plan.target.fixture:
            return "Without --anonymous the fixture supplies its own."
        if "resource_metadata" in (bearer_challenge(opening) or {}):
            login = shlex.join(["mcpprobe", "login", plan.target.address])
            return f"Sign in with `{login}`, or give a token with --bearer-env VAR."
        return "Give them with --bearer-env VAR or --header 'Name: ${VAR}'."
    if opening.status == 403:
        return (
            "Check the URL, and the credentials: some servers give 403 for a missing or wrong key. "
            "Give one with --header 'Name: ${VAR}' or --bearer-env VAR."
        )
    if opening.status in _REFUSED_HEADER:
        return _REFUSED_HEADER[opening.status]
    if opening.failure is Failure.TIMEOUT and transport is Transport.STDIO:
        return "Check that it speaks MCP on stdio. If it is slow to start, raise --start-timeout."
    if opening.failure is Failure.TIMEOUT:
        return "Check the address. If the server is slow, raise --timeout."
    if opening.busy or opening.failure or (opening.status or 0) >= 500:
        return "Check the server's log, and try again."
    if transport is Transport.STDIO:
        return "Check that the command starts an MCP server."
    return "Check that the URL is the MCP endpoint; its path often ends in /mcp."
