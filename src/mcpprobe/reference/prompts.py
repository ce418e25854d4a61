"""The fixture's prompts, and completion of their arguments."""

from mcpprobe.reference.changes import Changes
from mcpprobe.reference.protocol import (
    INVALID_PARAMS,
    Call,
    Handler,
    Object,
    RpcError,
    member,
    page,
)
from mcpprobe.reference.resources import BYTES, WELCOME_URI

_ARGUMENTS = {"tour": (), "résumé": (), "translate": ("language",)}
_CHOICES = {"language": ("Dutch", "Finnish", "French"), "name": ("welcome",)}


class Prompts:
    def __init__(self, changes: Changes) -> None:
        self.changes = changes

    def handlers(self) -> dict[str, Handler]:
        return {
            "prompts/list": self.listing,
            "prompts/get": self.get,
            "completion/complete": self.complete,
        }

    async def listing(self, call: Call) -> Object:
        entries = [
            {
                "name": name,
                "description": f"Edition {self.changes.edition}",
                "arguments": [{"name": argument, "required": True} for argument in arguments],
            }
            for name, arguments in _ARGUMENTS.items()
        ]
        return page(call, "prompts", entries, 5)

    async def get(self, call: Call) -> Object:
        name = call.text("name")
        if name not in _ARGUMENTS:
            raise RpcError(INVALID_PARAMS, "Unknown prompt")
        if name == "translate":
            language = member(call.params, "arguments", "language")
            if not isinstance(language, str):
                raise RpcError(INVALID_PARAMS, "language is required")
            blocks: list[Object] = [{"type": "text", "text": f"Translate this into {language}."}]
        elif name == "résumé":  # its name cannot go into a header as it is
            blocks = [{"type": "text", "text": "Sum this up."}]
        else:
            note = {"uri": WELCOME_URI, "mimeType": "text/plain", "text": "Welcome."}
            blocks = [
                {"type": "text", "text": "Describe what follows."},
                {"type": "image", "mimeType": "image/png", "data": BYTES},
                {"type": "resource", "resource": note},
            ]
        return {"messages": [{"role": "user", "content": block} for block in blocks]}

    async def complete(self, call: Call) -> Object:
        ref, argument = call.params.get("ref"), call.params.get("argument")
        name, typed = member(argument, "name"), member(argument, "value")
        if not isinstance(name, str) or not isinstance(typed, str):
            raise RpcError(INVALID_PARAMS, "argument needs a name and a value")
        if member(ref, "type") != "ref/resource" and member(ref, "name") not in tuple(_ARGUMENTS):
            raise RpcError(INVALID_PARAMS, "Unknown prompt")
        values = [choice for choice in _CHOICES.get(name, ()) if choice.startswith(typed)]
        return {"completion": {"values": values, "total": len(values), "hasMore": False}}
