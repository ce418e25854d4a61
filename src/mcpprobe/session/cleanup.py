"""The sessions and tasks that a connection leaves on a server, and the requests that end them."""

from collections.abc import Collection

from mcpprobe.session.answers import TASKS_CLIENT
from mcpprobe.spec.names import (
    CLIENT_CAPABILITIES,
    FINAL_TASK_STATUSES,
    METHOD_NOT_FOUND,
    SESSION_HEADER,
    VERSION_HEADER,
)
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import AUTO, OMIT, Request
from mcpprobe.wire.values import dig, version_in


def has_expired(exchange: Exchange, history: list[Exchange]) -> bool:
    """Whether a 404 says that the server ended the session, when no probe asked for that."""
    session = exchange.sent_headers.get(SESSION_HEADER)
    if exchange.status != 404 or session is None or SESSION_HEADER in exchange.request.headers:
        return False
    if exchange.request.bearer is not AUTO:  # a session may be hidden from all but its owner
        return False
    names_the_method = exchange.code == METHOD_NOT_FOUND
    is_post = exchange.request.verb == "POST"
    return is_post and not names_the_method and session not in _deleted(history)


def session_deletes(history: list[Exchange], spared: Collection[str] = ()) -> list[Request]:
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
        if session not in deleted and session not in spared
    ]


def stray_sessions(history: list[Exchange]) -> set[str]:
    """Those that came with the refusal of a request that named none."""
    refusals = (e for e in history if e.http_error and SESSION_HEADER not in e.sent_headers)
    return {session for refusal in refusals if (session := refusal.header(SESSION_HEADER))}


def cancellations(history: list[Exchange]) -> list[Request]:
    """A `tasks/cancel` for each task that a call started and that was not seen to end."""
    live: dict[str, Request] = {}
    for exchange in history:
        result = exchange.result
        task = dig(result, "task", "taskId") or result.get("taskId")
        if exchange.request.runs_tool and isinstance(task, str):
            is_modern = dig(exchange.sent, "params", "_meta", CLIENT_CAPABILITIES) is not None
            declared = exchange.declared | TASKS_CLIENT
            meta = {CLIENT_CAPABILITIES: declared} if is_modern else {}
            live[task] = Request("tasks/cancel", {"taskId": task}, meta=meta, off_revision=True)
        cancelled = exchange.method == "tasks/cancel" and exchange.is_result
        if cancelled or result.get("status") in FINAL_TASK_STATUSES:
            live.pop(str(dig(exchange.request.params, "taskId") or task), None)
    return list(live.values())


def _deleted(history: list[Exchange]) -> set[str | None]:
    return {
        exchange.sent_headers.get(SESSION_HEADER)
        for exchange in history
        if exchange.request.verb == "DELETE" and exchange.status and not exchange.http_error
    }
