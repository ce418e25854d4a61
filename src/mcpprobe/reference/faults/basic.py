"""Faults in results, error codes, `_meta`, statelessness and extensions."""

from typing import Any

from mcpprobe.reference.faults.kit import (
    edit_capabilities,
    edit_messages,
    edit_result,
    fault,
    intercept,
    refuse,
    replace_error,
    when,
)
from mcpprobe.reference.protocol import (
    INVALID_PARAMS,
    META,
    MISSING_CAPABILITY,
    MODERN_REVISION,
    Call,
    Handler,
    Object,
    RpcError,
    member,
)
from mcpprobe.reference.server import Parts, Server

_LISTS = "tools/list prompts/list resources/list resources/templates/list"
Meta = tuple[str, Object, str | None]

edit_result(
    "schema.message-valid", "prompts/list", lambda r: r["prompts"][0].update(description=None)
)
replace_error("errors.reserved-range", "tools/call", "Unknown tool", -32050)
replace_error("errors.retired-codes", "tools/call", "Unknown tool", -32002)
replace_error("errors.custom-code-range", "tools/call", "Unknown tool", -32001)
edit_result(
    "result.type-present", "resources/read", when("contents", lambda r: r.pop("resultType", None))
)
edit_result(
    "result.type-known", "prompts/list", when("resultType", lambda r: r.update(resultType="done"))
)

edit_result(
    "meta.key-format", "tools/list", lambda r: r.setdefault("_meta", {}).update({"_page": 1})
)
edit_result(
    "meta.reserved-prefix",
    "tools/list",
    lambda r: r.setdefault("_meta", {}).update({"dev.mcp.fixture/page": 1}),
)
edit_result(
    "icons.source-scheme",
    "prompts/list",
    lambda r: r["prompts"][0].update(icons=[{"src": "file:///icons/prompt.png"}]),
)
edit_result(
    "meta.trace-context-format",
    "server/discover",
    lambda r: r["_meta"].update(traceparent="00-1-2"),
)
edit_result("meta.server-info", _LISTS, lambda r: r.pop("_meta", None))
edit_messages(
    "meta.missing-capability-error",
    lambda m: member(m, "error", "code") == MISSING_CAPABILITY and m["error"].pop("data"),
)

edit_result(
    "caching.hints-present",
    "prompts/list",
    lambda r: [r.pop(k, None) for k in ("ttlMs", "cacheScope")],
)
edit_result("caching.ttl-non-negative", "prompts/list", when("ttlMs", lambda r: r.update(ttlMs=-1)))
edit_result(
    "caching.scope-values", "prompts/list", when("ttlMs", lambda r: r.update(cacheScope="shared"))
)
edit_result(
    "caching.scope-same-across-pages",
    "tools/list",
    when("nextCursor", lambda r: r.update(cacheScope="private")),
)
edit_result(
    "caching.no-hints-on-input-required",
    "resources/read",
    when("requestState", lambda r: r.update(ttlMs=0, cacheScope="private")),
)

edit_result("pagination.next-cursor", _LISTS, lambda r: r.setdefault("nextCursor", None))

edit_capabilities(
    "extensions.identifier-format",
    lambda c: c.setdefault("extensions", {}).update(clock={}),
    on="apps",
)
refuse("capabilities.undeclared-method-error", "prompts/list", INVALID_PARAMS, on="apps")


@intercept("pagination.invalid-cursor", _LISTS)
async def starts_over_at_an_unknown_cursor(call: Call, handle: Handler) -> Object:
    if not str(call.params.get("cursor")).startswith("from-"):
        call.params.pop("cursor", None)
    return await handle(call)


@fault("pagination.stable-cursor")
class CursorsWorkOnce(Server):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.unused = 0

    async def serve(self, call: Call) -> Object:
        if call.method == "resources/list":
            self.unused += -1 if "cursor" in call.params else 1
            if self.unused < 0:
                self.unused = 0
                raise RpcError(INVALID_PARAMS, "This cursor has been used")
        return await super().serve(call)


@intercept("removed.core-methods", "ping", on="modern")
async def still_answers_pings(call: Call, handle: Handler) -> Object:
    return {}


@fault("meta.missing-protocol-version", on="modern")
class AssumesTheVersion(Server):
    def read_meta(self, method: str, meta: Any) -> Meta:
        return super().read_meta(
            method, meta and {META + "protocolVersion": MODERN_REVISION, **meta}
        )


@fault("meta.missing-client-capabilities")
class AssumesNoCapabilities(Server):
    def read_meta(self, method: str, meta: Any) -> Meta:
        return super().read_meta(method, meta and {META + "clientCapabilities": {}, **meta})


@fault("meta.client-info-optional")
class DemandsClientInfo(Server):
    def read_meta(self, method: str, meta: Any) -> Meta:
        if method != "initialize" and member(meta, META + "clientInfo") is None:
            raise RpcError(INVALID_PARAMS, "_meta needs clientInfo")
        return super().read_meta(method, meta)


@fault("stateless.no-prior-context")
class ListsInheritCapabilities(Server):
    remembered: Any = None

    def read_meta(self, method: str, meta: Any) -> Meta:
        if method.endswith("/list") and isinstance(meta, dict):
            self.remembered = meta.setdefault(META + "clientCapabilities", self.remembered)
        return super().read_meta(method, meta)


def _listed_on_a_used_connection(probe: str, extra: Object) -> None:
    kind = probe.partition(".")[0]

    @fault(probe)
    class ListsMoreOnceUsed(Server):
        """Discovery unlocks one more entry, for all connections that are open at the time."""

        def __init__(self, parts: Parts) -> None:
            super().__init__(parts)
            self.seen: set[object] = set()
            self.unlocked: set[object] = set()

        async def serve(self, call: Call) -> Object:
            self.seen.add(call.peer.connection)
            if call.method == "server/discover":
                self.unlocked |= self.seen
            result = await super().serve(call)
            is_last_page = call.method == f"{kind}/list" and "nextCursor" not in result
            if is_last_page and call.peer.connection in self.unlocked:
                result[kind].append(extra)
            return result


_listed_on_a_used_connection(
    "tools.list-connection-independent", {"name": "extra", "inputSchema": {"type": "object"}}
)
_listed_on_a_used_connection("prompts.list-connection-independent", {"name": "extra"})
_listed_on_a_used_connection(
    "resources.list-connection-independent", {"name": "extra", "uri": "fixture://extra"}
)
