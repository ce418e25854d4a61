"""Faults in the methods, statuses and sessions of Streamable HTTP."""

import itertools
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import Response

from mcpprobe.reference.faults.kit import fault
from mcpprobe.reference.faults.web_kit import Incoming, change_status, middleware
from mcpprobe.reference.protocol import member
from mcpprobe.reference.sessions import Session, Sessions
from mcpprobe.reference.streams import StreamResponse
from mcpprobe.reference.web import Web

_SESSION, _VERSION = "mcp-session-id", "mcp-protocol-version"
_counter = itertools.count(1001)

change_status("http.method-not-found-404", lambda r: "mcp-method" in r.headers, 404, 200)
change_status("http.notification-202", lambda r: r.method, 202, 204)
change_status(
    "http.client-response-202", lambda r: r.method is None and isinstance(r.body, dict), 202, 200
)
change_status("http.get-delete-405", lambda r: True, 405, 404, on="modern")
change_status(
    "session.missing-id-400", lambda r: _SESSION not in r.headers and r.method == "ping", 400, 404
)
change_status("session.terminated-404", lambda r: _SESSION in r.headers, 404, 400)


@fault("http.origin-validated http.origin-403 sse.origin-validated")
class AllowsAnyOrigin(Web):
    def allows(self, origin: str | None) -> bool:
        return True


@middleware("http.request-content-type", on="modern")
async def labels_json_as_text(request: Incoming) -> Response:
    response = await request.proceed()
    if request.method == "prompts/list" and not isinstance(response, StreamResponse):
        response.headers["content-type"] = "text/plain"
    return response


@middleware("http.get-stream-or-405")
async def answers_get_with_text(request: Incoming) -> Response:
    is_plain_get = (
        request.verb == "GET"
        and _SESSION in request.headers
        and "last-event-id" not in request.headers
    )
    return (
        Response("MCP server", media_type="text/plain") if is_plain_get else await request.proceed()
    )


@fault("http.protocol-version-invalid-400")
class IgnoresTheVersionHeader(Sessions):
    def check_version(self, version: str | None) -> None:
        pass


@middleware("http.protocol-version-absent-default")
async def demands_the_version_header(request: Incoming) -> Response:
    if request.method == "ping" and _VERSION not in request.headers:
        return Response(status_code=400)
    return await request.proceed()


@middleware("http.session-header-ignored", on="modern")
async def echoes_session_ids(request: Incoming) -> Response:
    response = await request.proceed()
    if _SESSION in request.headers:
        response.headers[_SESSION] = request.headers[_SESSION]
    return response


@middleware("http.last-event-id-ignored", on="modern")
async def refuses_last_event_id(request: Incoming) -> Response:
    return (
        Response(status_code=400) if "last-event-id" in request.headers else await request.proceed()
    )


@middleware("session.delete")
async def refuses_delete(request: Incoming) -> Response:
    return Response(status_code=405) if request.verb == "DELETE" else await request.proceed()


@fault("session.id-visible-ascii")
class PutsASpaceInSessionIds(Sessions):
    def new_id(self) -> str:
        return f"session {super().new_id()}"


@fault("session.id-unique")
class CountsSessions(Sessions):
    def new_id(self) -> str:
        return f"session-{next(_counter)}"


@fault("session.id-assigned")
@fault("tasks.legacy.list-needs-identity", on="legacy-tasks")
class HasNoSessions(Sessions):
    """All clients of one revision share a state, which credits none with any capability."""

    def find(self, headers: Headers) -> Session:
        self.check_version(version := headers.get(_VERSION))
        return self.shared(version or "2025-03-26")

    def shared(self, version: str) -> Session:
        revision = self.server.negotiate(version)
        if revision not in self.sessions:
            self.sessions[revision] = self.open()
            self.sessions[revision].peer.revision = revision
        return self.sessions[revision]

    async def post(self, headers: Headers, value: Any) -> Response:
        if member(value, "method") != "initialize":
            return await super().post(headers, value)
        value["params"]["capabilities"] = {}
        return await self.reply(self.shared(value["params"]["protocolVersion"]), value)

    def get(self, headers: Headers) -> Response:
        return super().get(headers) if "last-event-id" in headers else Response(status_code=405)

    def delete(self, headers: Headers) -> Response:
        return Response(status_code=405)
