"""The sessions that a Streamable HTTP connection was given, and the requests that end them."""

from mcpprobe.probes.kit.expect import version_in
from mcpprobe.spec.names import METHOD_NOT_FOUND, SESSION_HEADER, VERSION_HEADER
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import OMIT, Request


def has_expired(exchange: Exchange, history: list[Exchange]) -> bool:
    """Whether a 404 says that the server ended the session, when no probe asked for that."""
    session = exchange.sent_headers.get(SESSION_HEADER)
    if exchange.status != 404 or session is None or SESSION_HEADER in exchange.request.headers:
        return False
    names_the_method = exchange.code == METHOD_NOT_FOUND
    is_post = exchange.request.verb == "POST"
    return is_post and not names_the_method and session not in _deleted(history)


def goodbyes(history: list[Exchange]) -> list[Request]:
    """A DELETE for each session, even one that came with a refusal or a half-read reply."""
    versions: dict[str, str | None] = {}
    for exchange in history:
        if session := exchange.header(SESSION_HEADER):
            # The server may turn down a DELETE that names any version but the one it chose.
            versions.setdefault(session, version_in(exchange.result.get("protocolVersion")))
    deleted = _deleted(history)
    return [
        Request(
            verb="DELETE",
            headers={SESSION_HEADER: session, VERSION_HEADER: version or OMIT},
            off_revision=True,
        )
        for session, version in versions.items()
        if session not in deleted
    ]


def _deleted(history: list[Exchange]) -> set[str | None]:
    return {
        exchange.sent_headers.get(SESSION_HEADER)
        for exchange in history
        if exchange.request.verb == "DELETE" and exchange.status and not exchange.http_error
    }
