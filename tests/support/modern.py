"""A scripted server that speaks 2026-07-28 alone, and breaks no MUST."""

import base64
import re

from support.scripted import Scripted, error

META = "io.modelcontextprotocol/"


class Modern(Scripted):
    revision = "2026-07-28"

    def answer(self, method, params):
        meta = params.get("_meta", {})
        if not {META + "protocolVersion", META + "clientCapabilities"} <= meta.keys():
            return error(-32602, f"only {self.revision} is spoken")
        if (asked := meta[META + "protocolVersion"]) != self.revision:
            data = {"supported": [self.revision], "requested": asked}
            return {"error": {"code": -32022, "message": "refused", "data": data}}
        if method == "server/discover":
            found = {"supportedVersions": [self.revision], "capabilities": self.capabilities}
            outcome = {"result": found}
        elif method in ("initialize", "ping"):
            outcome = error(-32601)
        else:
            outcome = self.serve(method, params)
        if "result" in outcome:
            hints = {"ttlMs": 0, "cacheScope": "public"} if method != "tools/call" else {}
            outcome["result"] = {"resultType": "complete", **hints, **outcome["result"]}
        return outcome

    def serve(self, method, params):
        """`answer` for a request whose `_meta` is in order."""
        return super().answer(method, params)

    def post(self, http, message):
        is_request = isinstance(message, dict) and "id" in message and "Host" in http.headers
        if is_request and isinstance(message.get("method"), str) and not _mirrored(http, message):
            return http.reply(400, {"jsonrpc": "2.0", "id": message["id"], **error(-32020)})
        del http.headers["MCP-Protocol-Version"]
        return super().post(http, message)

    def respond(self, http, request, response):
        code = response.get("error", {}).get("code")
        http.reply({None: 200, -32601: 404}.get(code, 400), response)


def _mirrored(http, message):
    params = message.get("params", {})
    version = params.get("_meta", {}).get(META + "protocolVersion")
    name = http.headers.get("Mcp-Name")
    if wrapped := re.fullmatch(r"=\?base64\?([\w+/=]*)\?=", name or ""):
        name = base64.b64decode(wrapped[1]).decode()
    return version is None or (
        http.headers.get("MCP-Protocol-Version") == version
        and http.headers.get("Mcp-Method") == message["method"]
        and name == params.get("name", params.get("uri", name))
    )
