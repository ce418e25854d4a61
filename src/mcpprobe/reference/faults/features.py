"""Faults in resources, prompts, completion and logging."""

from typing import Any

from mcpprobe.reference.faults.kit import (
    edit_capabilities,
    edit_params,
    edit_result,
    fault,
    intercept,
    refuse,
    replace_error,
)
from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    LEVELS,
    META,
    Call,
    Drop,
    Handler,
    Object,
    Peer,
    Send,
    member,
    notification,
)
from mcpprobe.reference.resources import Resources
from mcpprobe.reference.server import Server

_READ, _GET, _COMPLETE = "resources/read", "prompts/get", "completion/complete"


def _edit_contents(probe: str, having: str, change: Object) -> None:
    edit_result(
        probe, _READ, lambda r: [c.update(change) for c in r.get("contents", []) if having in c]
    )


def _blocks(result: Object, kind: str) -> list[Object]:
    return [
        message["content"] for message in result["messages"] if message["content"]["type"] == kind
    ]


edit_capabilities("resources.capability-declared", lambda c: c.pop("resources"), on="apps")
edit_result("resources.list-result", "resources/list", lambda r: r["resources"][-1].pop("name"))
edit_result(
    "resources.uri-valid",
    "resources/list",
    lambda r: "nextCursor" in r or r["resources"].append({"name": "loose", "uri": "loose notes"}),
)
edit_result(
    "resources.templates-list-result",
    "resources/templates/list",
    lambda r: r["resourceTemplates"][0].update(uriTemplate="fixture://notes/{name"),
)
_edit_contents("resources.read-result", "text", {"uri": None})
_edit_contents("resources.blob-base64", "blob", {"blob": "raw bytes!"})
replace_error(
    "resources.not-found-32002 resources.not-found-32602", _READ, "No such", INTERNAL_ERROR
)
replace_error("resources.not-found-no-empty-contents", _READ, "No such", {"contents": []})
edit_result("resources.subscribe", "resources/subscribe", lambda r: r.update(subscribed=True))


@fault("resources.uri-validated")
class ReadsAnything(Resources):
    async def content(self, call: Call, uri: str) -> Object | None:
        return await super().content(call, uri) if "://" in uri else {"text": "Something."}


@fault("resources.file-path-confined")
class ServesEveryFile(Resources):
    def serves(self, path: str) -> bool:
        return True


edit_capabilities("prompts.capability-declared", lambda c: c.pop("prompts"))
edit_result(
    "prompts.list-result",
    "prompts/list",
    lambda r: r["prompts"][-1]["arguments"].append({"required": False}),
)
edit_result("prompts.get-result", _GET, lambda r: r["messages"][0].update(role="system"))
edit_result(
    "prompts.media-content", _GET, lambda r: [b.update(mimeType="png") for b in _blocks(r, "image")]
)
edit_result(
    "prompts.embedded-resource",
    _GET,
    lambda r: [b["resource"].pop("mimeType") for b in _blocks(r, "resource")],
)
replace_error("prompts.unknown-name", _GET, "Unknown prompt", INTERNAL_ERROR)
replace_error("prompts.missing-argument", _GET, "language is", {"messages": []})

edit_capabilities("completion.capability-declared", lambda c: c.pop("completions", None))
edit_result(
    "completion.result",
    _COMPLETE,
    lambda r: r["completion"].update(values=[f"v{n}" for n in range(101)]),
)
refuse("completion.unsupported-32601", _COMPLETE, INVALID_PARAMS, on="apps")
replace_error(
    "completion.invalid-params", _COMPLETE, "Unknown prompt", {"completion": {"values": []}}
)

edit_params("logging.message-shape", "notifications/message", lambda p: p.pop("data"))
edit_result("logging.set-level", "logging/setLevel", lambda r: r.update(ok=True))
replace_error("logging.set-level-invalid", "logging/setLevel", "Unknown log level", {})


@fault("logging.capability-declared")
class LogsWithoutDeclaringIt(Server):
    def capabilities(self, revision: str) -> Object:
        return {k: v for k, v in super().capabilities(revision).items() if k != "logging"}

    async def initialize(self, call: Call) -> Object:
        call.peer.log_level = "info"
        return await super().initialize(call)


@intercept("logging.level-threshold", "tools/call")
async def logs_everything_once_asked(call: Call, handle: Handler) -> Object:
    call.log_level = call.log_level and "debug"
    return await handle(call)


@intercept("logging.opt-in-only", "tools/call")
async def logs_unasked(call: Call, handle: Handler) -> Object:
    call.log_level = call.log_level or "debug"
    return await handle(call)


@fault("logging.request-scoped")
class LogsAfterTheResponse(Server):
    async def receive(self, value: Any, peer: Peer, send: Send, drop: Drop = None) -> Any:
        response = await super().receive(value, peer, send, drop)
        asked = member(value, "params", "_meta", META + "logLevel")
        if asked is None or member(value, "params", "name") != "echo":
            return response
        send(response)
        return notification("notifications/message", {"level": "emergency", "data": "done"})


@fault("logging.invalid-meta-level")
class IgnoresUnknownLevels(Server):
    def read_meta(self, method: str, meta: Any) -> tuple[str, Object, str | None]:
        if isinstance(meta, dict) and meta.get(META + "logLevel") not in LEVELS:
            meta.pop(META + "logLevel", None)
        return super().read_meta(method, meta)
