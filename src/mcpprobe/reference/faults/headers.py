"""Faults in checking the headers of a modern request."""

import re
from typing import Any

from starlette.responses import Response

from mcpprobe.reference.faults.kit import edit_tool, fault
from mcpprobe.reference.faults.web_kit import Incoming, middleware
from mcpprobe.reference.protocol import HEADER_MISMATCH, META, RpcError, member
from mcpprobe.reference.stateless import Stateless


def _overlook(probe: str, prefix: str, missing: bool, on: str = "dual") -> None:
    """Lets a header be missing, or lets it differ from the body."""

    @fault(probe, on)
    class Overlooks(Stateless):
        def compare(self, name: str, header: str | None, body: Any) -> None:
            if not (name.startswith(prefix) and (header is None) == missing):
                super().compare(name, header, body)


_overlook("headers.protocol-version-missing", "MCP-Protocol-Version", missing=True, on="modern")
_overlook("headers.method-missing", "Mcp-Method", missing=True)
_overlook("headers.method-mismatch", "Mcp-Method", missing=False)
_overlook("headers.name-missing", "Mcp-Name", missing=True)
_overlook("headers.name-mismatch", "Mcp-Name", missing=False)
_overlook("headers.param-mismatch", "Mcp-Param-", missing=False)
_overlook("headers.param-missing", "Mcp-Param-", missing=True)


@middleware("headers.protocol-version-mismatch")
async def believes_the_version_header(request: Incoming) -> Response:
    meta = member(request.body, "params", "_meta")
    if member(meta, META + "protocolVersion") and "mcp-protocol-version" in request.headers:
        meta[META + "protocolVersion"] = request.headers["mcp-protocol-version"]
    return await request.proceed()


@middleware("tasks.ext.name-header-mismatch", on="modern-tasks")
async def ignores_the_name_of_a_task(request: Incoming) -> Response:
    if isinstance(task := member(request.body, "params", "taskId"), str):
        request.headers["mcp-name"] = task
    return await request.proceed()


class _DecodesParamsRightly(Stateless):
    """So that a fault in `decode` shows in Mcp-Name alone."""

    def compare_param(self, name: str, header: str | None, argument: Any) -> None:
        Stateless(self.server).compare_param(name, header, argument)


@fault("headers.name-base64")
class DecodesAsLatin1(_DecodesParamsRightly):
    def decode(self, header: str | None) -> str | None:
        decoded = super().decode(header)
        return decoded and decoded.encode().decode("latin-1")


def _tidied(header: str | None) -> str | None:
    wrapped = re.fullmatch(r"=\?base64\?(.*)\?=", header or "")
    return f"=?base64?{re.sub(r'[^A-Za-z0-9+/=]', '', wrapped[1])}?=" if wrapped else header


@fault("headers.name-malformed-base64")
class SkipsWhatIsNotBase64(_DecodesParamsRightly):
    def decode(self, header: str | None) -> str | None:
        return super().decode(_tidied(header))


@fault("headers.param-invalid-characters")
class SkipsWhatIsNotBase64InParams(Stateless):
    def compare_param(self, name: str, header: str | None, argument: Any) -> None:
        super().compare_param(name, _tidied(header), argument)


@fault("headers.invalid-characters")
class AcceptsLatin1(_DecodesParamsRightly):
    def decode(self, header: str | None) -> str | None:
        return header if header and not header.isascii() else super().decode(header)


@fault("headers.param-base64")
class ComparesParamsUndecoded(Stateless):
    def compare_param(self, name: str, header: str | None, argument: Any) -> None:
        super().compare_param(name, header and header.replace("=?base64?", "base64:"), argument)


@fault("headers.param-absent-ok")
class DemandsEveryParam(Stateless):
    def compare_param(self, name: str, header: str | None, argument: Any) -> None:
        if header is None:
            raise RpcError(HEADER_MISMATCH, f"The {name} header is missing")
        super().compare_param(name, header, argument)


@fault("headers.param-integer-compare")
class ComparesNumbersAsText(Stateless):
    def compare_param(self, name: str, header: str | None, argument: Any) -> None:
        super().compare_param(name, header, None if argument is None else str(argument))


@middleware("headers.names-case-insensitive")
async def knows_only_one_spelling(request: Incoming) -> Response:
    if b"MCP-METHOD" in request.spellings:
        del request.headers["mcp-method"]
    return await request.proceed()


edit_tool(
    "headers.param-not-secret",
    "locate",
    lambda t: t["inputSchema"]["properties"].update(
        api_key={"type": "string", "x-mcp-header": "Key"}
    ),
)
