"""Changes to how the server is protected, and to its authorization server."""

import json
from contextlib import suppress
from typing import Any, ClassVar

from starlette.requests import Request
from starlette.responses import Response

from mcpprobe.probes.client.oauth.scopes import MOST_REFUSALS
from mcpprobe.reference.authority import (
    CLIENT_ID,
    CLIENT_SECRET,
    SCOPE,
    Authority,
    Client,
    Form,
    origin_of,
)
from mcpprobe.reference.guard import MCP_PATH, METADATA_PATH, Guard
from mcpprobe.reference.protocol import MODERN_REVISIONS, Object, member

_ELSEWHERE = "https://elsewhere.invalid"  # only ever an identifier, which nobody has to fetch
_OPENID = "/.well-known/openid-configuration"
_DOCUMENTS = "client_id_metadata_document_supported"
_ISS = "authorization_response_iss_parameter_supported"
_FURTHER_SCOPE = "profile"


def _edited(document: dict[str, Any], edits: dict[str, Any]) -> dict[str, Any]:
    """None takes a member away."""
    return {name: value for name, value in (document | edits).items() if value is not None}


class EditedGuard(Guard):
    in_metadata: ClassVar[Object] = {}
    in_challenge: ClassVar[Object] = {}

    def metadata(self, origin: str, path: str) -> Object:
        return _edited(super().metadata(origin, path), self.in_metadata)

    def challenge(self, request: Request, error: str | None) -> Form:
        return _edited(super().challenge(request, error), self.in_challenge)


class EditedAuthority(Authority):
    in_metadata: ClassVar[Object] = {}
    in_redirect: ClassVar[Object] = {}

    def metadata(self, origin: str) -> Object:
        return _edited(super().metadata(origin), self.in_metadata)

    def echoed(self, asked: Form, origin: str) -> Form:
        return _edited(super().echoed(asked, origin), self.in_redirect)

    def client(self, id_: str) -> Client | None:
        return self.clients.get(id_) if _DOCUMENTS in self.in_metadata else super().client(id_)

    async def register(self, request: Request) -> Response:
        if "registration_endpoint" in self.in_metadata:
            return Response(status_code=404)
        return await super().register(request)


class RootMetadata(EditedGuard):
    in_challenge: ClassVar = {"resource_metadata": None}

    def metadata_paths(self) -> list[str]:
        return [METADATA_PATH]


class NoResourceMetadata(RootMetadata):
    def metadata_paths(self) -> list[str]:
        return []


class MetadataElsewhere(Guard):
    _path = "/about/resource.json"

    def metadata_paths(self) -> list[str]:
        return [self._path]

    def metadata(self, origin: str, path: str) -> Object:
        return super().metadata(origin, MCP_PATH)

    def challenge(self, request: Request, error: str | None) -> Form:
        where = origin_of(request) + self._path
        return super().challenge(request, error) | {"resource_metadata": where}


class WrongResource(EditedGuard):
    in_metadata: ClassVar = {"resource": _ELSEWHERE + MCP_PATH}


class NeighbouringResource(Guard):
    """The metadata is of another server on this origin, whose path begins as this one's does."""

    def metadata(self, origin: str, path: str) -> Object:
        return super().metadata(origin, f"{MCP_PATH}-other")


class NoMetadata(Authority):
    def metadata_paths(self) -> list[str]:
        return []


class OpenId(Authority):
    """Its metadata is only in the last place that a client has to look."""

    def metadata_paths(self) -> list[str]:
        return [self.path + _OPENID]

    def metadata(self, origin: str) -> Object:
        return super().metadata(origin) | {
            "jwks_uri": f"{self.issuer(origin)}/keys",
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
        }


class Tenant(OpenId):
    path = "/tenant"


class WrongMetadataIssuer(Authority):
    def metadata(self, origin: str) -> Object:
        return super().metadata(origin) | {"issuer": f"{origin}/another"}


class MetadataIssuerWithSlash(Authority):
    def metadata(self, origin: str) -> Object:
        return super().metadata(origin) | {"issuer": f"{origin}/"}


class NoPkce(EditedAuthority):
    in_metadata: ClassVar = {"code_challenge_methods_supported": None}


class DocumentsOnly(EditedAuthority):
    in_metadata: ClassVar = {"registration_endpoint": None}


class Preregistered(EditedAuthority):
    in_metadata: ClassVar = {"registration_endpoint": None, _DOCUMENTS: None}


def registration_env(origin: str) -> Form:
    return {
        "MCPPROBE_ISSUER": origin,
        "MCPPROBE_CLIENT_ID": CLIENT_ID,
        "MCPPROBE_CLIENT_SECRET": CLIENT_SECRET,
    }


class PublicClients(EditedAuthority):
    """It has one way to authenticate, and assigns that whatever a client asks for."""

    method = "none"
    in_metadata: ClassVar = {_DOCUMENTS: None}

    def metadata(self, origin: str) -> Object:
        return super().metadata(origin) | {"token_endpoint_auth_methods_supported": [self.method]}

    def auth_method(self, asked: Object) -> str:
        return self.method


class SecretBasic(PublicClients):
    method = "client_secret_basic"


class SecretPost(PublicClients):
    method = "client_secret_post"


class WrongState(EditedAuthority):
    in_redirect: ClassVar = {"state": "another-login"}


class MissingState(EditedAuthority):
    in_redirect: ClassVar = {"state": None}


class WrongIssuer(EditedAuthority):
    in_redirect: ClassVar = {"iss": _ELSEWHERE}


class UnannouncedIssuer(WrongIssuer):
    in_metadata: ClassVar = {_ISS: None}


class MissingIssuer(EditedAuthority):
    in_redirect: ClassVar = {"iss": None}


class NoIssuer(MissingIssuer):
    in_metadata: ClassVar = {_ISS: None}


class IssuerWithSlash(Authority):
    def echoed(self, asked: Form, origin: str) -> Form:
        return super().echoed(asked, origin) | {"iss": f"{self.issuer(origin)}/"}


class IssuerInCapitals(Authority):
    def echoed(self, asked: Form, origin: str) -> Form:
        return super().echoed(asked, origin) | {"iss": self.issuer(origin).upper()}


class ScopeInChallenge(EditedGuard):
    in_metadata: ClassVar = {"scopes_supported": [_FURTHER_SCOPE]}


class ScopesListed(EditedGuard):
    in_metadata: ClassVar = {"scopes_supported": [SCOPE, _FURTHER_SCOPE]}
    in_challenge: ClassVar = {"scope": None}


class NoScopes(EditedGuard):
    in_metadata: ClassVar = {"scopes_supported": None}
    in_challenge: ClassVar = {"scope": None}


class NoScopesListed(EditedAuthority):
    in_metadata: ClassVar = {"scopes_supported": None}


async def _is_call(request: Request) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(member(json.loads(await request.body()), "method") == "tools/call")
    return False


class StepUp(Guard):
    """A tool call takes a further scope. From 2026-07-28 the challenge names that one alone."""

    async def handle(self, request: Request) -> Response | None:
        reply = await super().handle(request)
        if reply is None and await _is_call(request) and self.lacks_scope(request):
            return self.refuse(request, 403, "insufficient_scope")
        return reply

    def lacks_scope(self, request: Request) -> bool:
        grant = self.authority.look_up(self.token(request) or "")
        return grant is None or _FURTHER_SCOPE not in grant.scope.split()

    def challenge(self, request: Request, error: str | None) -> Form:
        fields = super().challenge(request, error)
        if error == "insufficient_scope":
            is_modern = request.headers.get("mcp-protocol-version") in MODERN_REVISIONS
            fields["scope"] = _FURTHER_SCOPE if is_modern else f"{SCOPE} {_FURTHER_SCOPE}"
        return fields


class ScopeRefused(StepUp):
    """No scope is enough. A client that never gives up is let in at last, to end the run."""

    _refusals = 0

    def lacks_scope(self, request: Request) -> bool:
        self._refusals += 1
        return self._refusals <= MOST_REFUSALS


class IssuerChanged(Guard):
    """At the first tool call it moves to a second authorization server. The first stays up."""

    _former: Authority | None = None

    async def handle(self, request: Request) -> Response | None:
        if self._former is None and self.token(request) and await _is_call(request):
            self._former, self.authority = self.authority, PublicClients()
            self.authority.path = "/second"
        reply = await super().handle(request)
        return reply or (await self._former.handle(request) if self._former else None)
