"""A protected fixture as an OAuth resource server: its metadata, and the check of each token."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from mcpprobe.reference.authority import SCOPE, Authority, Grant, origin_of
from mcpprobe.reference.old_sse import POST_PATH, STREAM_PATH
from mcpprobe.reference.protocol import CALLER, Caller, Object

MCP_PATH = "/mcp"
METADATA_PATH = "/.well-known/oauth-protected-resource"

_RESOURCES = ("", MCP_PATH, STREAM_PATH)  # the paths that identify this server


class Guard:
    def __init__(self, authority: Authority) -> None:
        self.authority = authority

    async def handle(self, request: Request) -> Response | None:
        """None lets the request through to MCP."""
        path = request.url.path
        CALLER.set(None)
        if path in (MCP_PATH, STREAM_PATH, POST_PATH):
            return self.check(request)
        if request.method == "GET" and path in self.metadata_paths():
            return JSONResponse(self.metadata(origin_of(request), path.removeprefix(METADATA_PATH)))
        return await self.authority.handle(request)

    def metadata_paths(self) -> list[str]:
        return [METADATA_PATH + path for path in _RESOURCES]

    def metadata(self, origin: str, path: str) -> Object:
        return {
            "resource": origin + path,
            "authorization_servers": [self.authority.issuer(origin)],
            "scopes_supported": [SCOPE],
            "bearer_methods_supported": ["header"],
        }

    def check(self, request: Request) -> Response | None:
        token = self.token(request)
        if token is None:
            return self.refuse(request, 401, None)
        grant = self.look_up(token, origin_of(request))
        if grant is None or not self.is_audience(grant, origin_of(request)):
            return self.refuse(request, 401, "invalid_token")
        if SCOPE not in grant.scope.split():
            return self.refuse(request, 403, "insufficient_scope")
        CALLER.set(Caller(grant.user, token, request.scope["server"]))
        return None

    def token(self, request: Request) -> str | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return token.strip() if scheme.lower() == "bearer" else None

    def look_up(self, token: str, origin: str) -> Grant | None:
        return self.authority.look_up(token)

    def is_audience(self, grant: Grant, origin: str) -> bool:
        return grant.audience.rstrip("/") in [origin + path for path in _RESOURCES]

    def refuse(self, request: Request, status: int, error: str | None) -> Response:
        fields = ", ".join(f'{k}="{v}"' for k, v in self.challenge(request, error).items())
        body = {"error": error or "unauthorized"}
        return JSONResponse(body, status, {"WWW-Authenticate": f"Bearer {fields}"})

    def challenge(self, request: Request, error: str | None) -> dict[str, str]:
        path = MCP_PATH if request.url.path == MCP_PATH else STREAM_PATH
        where = origin_of(request) + METADATA_PATH + path
        return {**({"error": error} if error else {}), "resource_metadata": where, "scope": SCOPE}
