"""The Skills extension: three skills, of which one is nested and one is generated."""

import base64
import hashlib
import posixpath

from mcpprobe.reference.protocol import INVALID_PARAMS, Call, Handler, Object, RpcError, page
from mcpprobe.reference.resources import Resources

NOTES, LABELS, WEATHER = "skill://notes", "skill://notes/labels", "skill://daily/weather"
MAIN = "/SKILL.md"

_FRONTMATTER = {
    NOTES: {"name": "notes", "description": "Write a tidy note.", "license": "MIT"},
    LABELS: {"name": "labels", "description": "Choose a label for a note."},
    WEATHER: {"name": "weather", "description": "Report today's weather."},
}
_FILES = {
    **{
        root + MAIN: "\n".join(
            ["---", *(f"{k}: {v}" for k, v in fields.items()), "---", "Keep it short, café style."]
        ).encode()
        for root, fields in _FRONTMATTER.items()
    },
    f"{NOTES}/forms/blank.md": b"# Title\n",
    f"{NOTES}/forms/stamp.bin": bytes([0, 255, 128]),
}


def _describe(uri: str) -> Object:
    kind = "text/markdown" if uri.endswith(".md") else "application/octet-stream"
    own = _FRONTMATTER[uri.removesuffix(MAIN)] if uri.endswith(MAIN) else {}
    return {
        "uri": uri,
        "name": posixpath.basename(uri),
        "mimeType": kind if uri in _FILES else "inode/directory",
        **{name: own[name] for name in own.keys() & {"name", "description"}},
    }


class Skills:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def handlers(self) -> dict[str, Handler]:
        return {
            "skills/list": self.listing,
            "skills/get": self.get,
            "resources/list": self.all_resources,
            "resources/read": self.read,
            "resources/directory/read": self.directory,
        }

    def entry(self, root: str) -> Object:
        files = [
            {"uri": uri, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}", "size": len(data)}
            for uri, data in _FILES.items()
            if uri.startswith(f"{root}/")
        ]
        manifest = "dynamic" if root == WEATHER else files
        return {"uri": root + MAIN, "frontmatter": dict(_FRONTMATTER[root]), "resources": manifest}

    async def listing(self, call: Call) -> Object:
        return page(call, "skills", list(map(self.entry, _FRONTMATTER)), 2)

    async def get(self, call: Call) -> Object:
        uri = call.text("uri")
        if not (uri.endswith(MAIN) and uri in _FILES):
            raise RpcError(INVALID_PARAMS, "No such skill")
        return {"skill": self.entry(uri.removesuffix(MAIN)), "ttlMs": 0, "cacheScope": "public"}

    async def all_resources(self, call: Call) -> Object:
        result = await self.resources.listing(call)
        if "nextCursor" not in result:
            result["resources"] += [_describe(root + MAIN) for root in _FRONTMATTER]
        return result

    async def read(self, call: Call) -> Object:
        uri = call.text("uri")
        if uri not in _FILES:
            return await self.resources.read(call)
        data, kind = _FILES[uri], _describe(uri)["mimeType"]
        is_text = kind.startswith("text/")
        content = {"text": data.decode()} if is_text else {"blob": base64.b64encode(data).decode()}
        return {"contents": [{"uri": uri, "mimeType": kind, **content}]}

    async def directory(self, call: Call) -> Object:
        inside = call.text("uri") + "/"
        names = (
            uri.removeprefix(inside).partition("/")[0] for uri in _FILES if uri.startswith(inside)
        )
        if not (children := [_describe(inside + name) for name in dict.fromkeys(names)]):
            raise RpcError(INVALID_PARAMS, "No such directory")
        return page(call, "resources", children, 2)
