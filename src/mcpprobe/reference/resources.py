"""The fixture's resources. Its files exist only in memory."""

import posixpath
from urllib.parse import unquote

from mcpprobe.reference.asking import ask_form
from mcpprobe.reference.changes import Changes
from mcpprobe.reference.protocol import (
    INVALID_PARAMS,
    Call,
    Handler,
    Object,
    Profile,
    RpcError,
    page,
)

WELCOME_URI = "fixture://notes/welcome"
DIARY_URI = "fixture://notes/diary"
APP_URI = "ui://fixture/clock"
BYTES = "AAECAwQFBgc="

_ICON = "data:image/gif;base64,R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs="
_APP_TYPE = "text/html;profile=mcp-app"
_APP_PAGE = "<!DOCTYPE html><html><head><title>Clock</title></head><body>12:00</body></html>"
_FILES = {"/served/readme.txt": "A served file.", "/outside.txt": "A file that is not served."}
_TYPES = {
    WELCOME_URI: "text/plain",
    "fixture://data/bytes": "application/octet-stream",
    "file:///served/readme.txt": "text/plain",
}


class Resources:
    def __init__(self, profile: Profile, changes: Changes) -> None:
        self.changes = changes
        self.types = _TYPES | ({APP_URI: _APP_TYPE} if profile.app else {})

    def handlers(self) -> dict[str, Handler]:
        return {
            "resources/list": self.listing,
            "resources/templates/list": self.templates,
            "resources/read": self.read,
        }

    async def listing(self, call: Call) -> Object:
        about = f"Edition {self.changes.edition}" + (f", for {call.user}" if call.user else "")
        entries = [
            {"uri": uri, "name": posixpath.basename(uri), "mimeType": kind, "description": about}
            for uri, kind in self.types.items()
        ]
        return page(call, "resources", entries, 2)

    async def templates(self, call: Call) -> Object:
        template: Object = {"name": "note", "uriTemplate": "fixture://notes/{name}"}
        if call.revision >= "2025-11-25":
            template["icons"] = [{"src": _ICON}]
        return page(call, "resourceTemplates", [template], 2)

    async def read(self, call: Call) -> Object:
        uri = call.text("uri")
        content = await self.content(call, uri)
        if content is None:
            code = INVALID_PARAMS if call.modern else -32002
            raise RpcError(code, "No such resource", {"uri": uri})
        return {
            "contents": [{"uri": uri, "mimeType": self.types.get(uri, "text/plain"), **content}]
        }

    async def content(self, call: Call, uri: str) -> Object | None:
        if uri.startswith("file://"):
            path = posixpath.normpath(unquote(uri.removeprefix("file://")))
            return {"text": _FILES[path]} if path in _FILES and self.serves(path) else None
        if uri == DIARY_URI and call.modern:
            return {"text": await ask_form(call, "reader", "Who is reading?") or "Unsigned."}
        if uri not in self.types:
            return None
        if uri == APP_URI:
            ui = {"csp": {"connectDomains": []}, "permissions": {}, "prefersBorder": True}
            return {"text": _APP_PAGE, "_meta": {"ui": ui}}
        welcome = {"text": f"Welcome to edition {self.changes.edition}."}
        return welcome if uri == WELCOME_URI else {"blob": BYTES}

    def serves(self, path: str) -> bool:
        return path.startswith("/served/")
