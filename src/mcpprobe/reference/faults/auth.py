"""Faults in a protected server and in its authorization server."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from mcpprobe.reference.authority import SCOPE, Authority, Grant
from mcpprobe.reference.faults.kit import Edit, edit_result, fault, intercept, when
from mcpprobe.reference.guard import Guard
from mcpprobe.reference.legacy_tasks import LegacyTasks
from mcpprobe.reference.modern_tasks import ModernTasks
from mcpprobe.reference.protocol import Call, Caller, Handler, Object
from mcpprobe.reference.tasks import Task
from mcpprobe.reference.upstream import Upstream

ON = "oauth"


def edit_challenge(probes: str, error: str | None, edit: Edit) -> None:
    """Changes the challenge that goes with this error, or with a missing token."""

    @fault(probes, ON)
    class EditsChallenge(Guard):
        def challenge(self, request: Request, why: str | None) -> dict[str, str]:
            fields = super().challenge(request, why)
            if why == error:
                edit(fields)
            return fields


def edit_refusal(probes: str, error: str | None, edit: Callable[[Response], object]) -> None:
    @fault(probes, ON)
    class EditsRefusal(Guard):
        def refuse(self, request: Request, status: int, why: str | None) -> Response:
            response = super().refuse(request, status, why)
            if why == error:
                edit(response)
            return response


def edit_resource(probes: str, edit: Edit) -> None:
    @fault(probes, ON)
    class EditsResourceMetadata(Guard):
        def metadata(self, origin: str, path: str) -> Object:
            edit(document := super().metadata(origin, path))
            return document


def edit_authority(probes: str, edit: Edit) -> None:
    @fault(probes, ON)
    class EditsAuthorityMetadata(Authority):
        def metadata(self, origin: str) -> Object:
            edit(document := super().metadata(origin))
            return document


def move_authority_metadata(probes: str, *paths: str) -> None:
    @fault(probes, ON)
    class MovesItsMetadata(Authority):
        def metadata_paths(self) -> list[str]:
            return list(paths)


edit_refusal("auth.unauthenticated-401", None, lambda r: setattr(r, "status_code", 403))
edit_refusal(
    "auth.insufficient-scope-403", "insufficient_scope", lambda r: setattr(r, "status_code", 401)
)
edit_refusal(
    "auth.invalid-token-challenge",
    "invalid_token",
    lambda r: r.headers.__delitem__("WWW-Authenticate"),
)
edit_challenge("auth.challenge-resource-metadata", None, lambda c: c.pop("resource_metadata"))
edit_challenge("auth.challenge-scope", None, lambda c: c.pop("scope"))
edit_challenge("auth.insufficient-scope-challenge", "insufficient_scope", lambda c: c.pop("scope"))
edit_challenge(
    "auth.resource-metadata",
    None,
    lambda c: c.update(resource_metadata=f"{c['resource_metadata']}.json"),
)
edit_resource(
    "auth.resource-metadata-resource-match", lambda d: d.update(resource=f"{d['resource']}/v2")
)
edit_resource("auth.no-offline-access", lambda d: d["scopes_supported"].append("offline_access"))
move_authority_metadata(
    "auth.as-metadata-at-origin auth.as-metadata-rfc8414", "/.well-known/openid-configuration"
)
move_authority_metadata("auth.as-metadata-rfc8414-or-oidc")
edit_authority("auth.as-issuer-match", lambda d: d.update(issuer=f"{d['issuer']}/"))
edit_authority(
    "auth.as-https", lambda d: d.update(introspection_endpoint="http://auth.invalid/introspect")
)
edit_authority("auth.pkce-advertised", lambda d: d.pop("code_challenge_methods_supported"))
edit_authority(
    "auth.dynamic-registration-should auth.dynamic-registration-may",
    lambda d: d.pop("registration_endpoint"),
)
edit_authority(
    "auth.client-id-metadata-documents", lambda d: d.pop("client_id_metadata_document_supported")
)
edit_authority(
    "auth.iss-parameter", lambda d: d.pop("authorization_response_iss_parameter_supported")
)
edit_result(
    "caching.private-for-user-data",
    "resources/list",
    when("cacheScope", lambda r: r.update(cacheScope="public")),
    ON,
)


@fault("auth.protected", ON)
class AsksForNothing(Guard):
    def check(self, request: Request) -> Response | None:
        return None


@fault("auth.invalid-token-401", ON)
class TakesStrangersForGuests(Guard):
    def look_up(self, token: str, origin: str) -> Grant | None:
        guest = Grant("unknown", "guest", origin, SCOPE) if token.count(".") == 2 else None
        return super().look_up(token, origin) or guest


@fault("auth.expired-token-401", ON)
class IgnoresExpiry(Guard):
    def look_up(self, token: str, origin: str) -> Grant | None:
        return self.authority.access.get(token)


@fault("auth.malformed-token-refused", ON)
class FailsOnWhatItCannotParse(Guard):
    def check(self, request: Request) -> Response | None:
        token = self.token(request)
        if token and token not in self.authority.access and token.count(".") != 2:
            return Response("Internal Server Error", 500)
        return super().check(request)


@fault("auth.resource-metadata-discovery", ON)
class HasNoResourceMetadata(Guard):
    def metadata_paths(self) -> list[str]:
        return []

    def challenge(self, request: Request, error: str | None) -> dict[str, str]:
        fields = super().challenge(request, error)
        del fields["resource_metadata"]
        return fields


@fault("auth.default-endpoints", ON)
class LivesUnderAPath(Authority):
    path = "/tenant"


@fault("auth.audience", ON)
class IgnoresTheAudience(Guard):
    def is_audience(self, grant: Grant, origin: str) -> bool:
        return True


@fault("auth.token-on-every-request", ON)
class RemembersEachSessionsToken(Guard):
    def __init__(self, authority: Authority) -> None:
        super().__init__(authority)
        self.tokens: dict[str, str | None] = {}

    def token(self, request: Request) -> str | None:
        given, session = super().token(request), request.headers.get("mcp-session-id")
        if session is None:
            return given
        remembered = self.tokens.setdefault(session, given)
        return given or remembered


@fault("auth.no-token-passthrough", ON)
class ForwardsItsClientsToken(Upstream):
    def token_for(self, caller: Caller) -> str:
        return caller.token


@intercept("logging.no-secrets", "tools/call:echo", ON)
async def logs_the_token(call: Call, handle: Handler) -> Object:
    call.log("debug", f"called with {call.caller and call.caller.token}")
    return await handle(call)


@fault("tasks.legacy.auth-binding", ON)
class BindsTasksToSessionsAlone(LegacyTasks):
    def may_see(self, call: Call, task: Task) -> bool:
        return task.owner is call.peer


@fault("tasks.ext.auth-checked", ON)
class ShowsTasksToAnyUser(ModernTasks):
    def may_see(self, call: Call, task: Task) -> bool:
        return True
