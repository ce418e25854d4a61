"""Faults in the handshake, in discovery and in version negotiation."""

from typing import Any

from mcpprobe.reference.faults.kit import edit_messages, edit_profile, edit_result, fault, intercept
from mcpprobe.reference.protocol import (
    META,
    METHOD_NOT_FOUND,
    MODERN_REVISION,
    UNSUPPORTED_VERSION,
    Call,
    Handler,
    Object,
    RpcError,
    member,
    notification,
)
from mcpprobe.reference.server import Server

edit_result("lifecycle.initialize-result", "initialize", lambda r: r["serverInfo"].pop("version"))
edit_result(
    "discover.supported-versions", "server/discover", lambda r: r["supportedVersions"].clear()
)
edit_result("discover.capabilities", "server/discover", lambda r: r.pop("capabilities"))
edit_result("discover.instructions", "server/discover initialize", lambda r: r.pop("instructions"))
edit_messages(
    "version.unsupported-error-data",
    lambda m: member(m, "error", "code") == UNSUPPORTED_VERSION and m["error"].pop("data"),
)


@fault("revision.supported")
class SpeaksOnlyOtherVersions(Server):
    def negotiate(self, asked: str) -> str:
        return "2024-10-07"

    def read_meta(self, method: str, meta: Any) -> tuple[str, Object, str | None]:
        data = {"supported": ["2027-01-01"], "requested": member(meta, META + "protocolVersion")}
        raise RpcError(UNSUPPORTED_VERSION, "This version is not served", data)


@fault("lifecycle.version-echo")
class StepsBackFromItsNewest(Server):
    def negotiate(self, asked: str) -> str:
        agreed = super().negotiate(asked)
        return "2025-06-18" if asked == agreed == "2025-11-25" else agreed


@fault("lifecycle.version-counter-offer")
class EchoesAnyVersion(Server):
    def negotiate(self, asked: str) -> str:
        return asked


@fault("lifecycle.version-counter-offer-latest")
class OffersItsOldest(Server):
    def negotiate(self, asked: str) -> str:
        spoken = self.profile.handshake_revisions
        return asked if asked in spoken else spoken[0]


@fault("discover.implemented")
class HasNoDiscovery(Server):
    def handlers(self, call: Call) -> dict[str, Handler]:
        return {name: h for name, h in super().handlers(call).items() if name != "server/discover"}


@fault("version.unsupported-error")
class ServesAnyVersion(Server):
    def read_meta(self, method: str, meta: Any) -> tuple[str, Object, str | None]:
        if member(meta, META + "protocolVersion"):
            meta = {**meta, META + "protocolVersion": MODERN_REVISION}
        return super().read_meta(method, meta)


@fault("version.initialize-names-versions", on="modern")
class RefusesInitializeWithoutHelp(Server):
    def read_meta(self, method: str, meta: Any) -> tuple[str, Object, str | None]:
        if method == "initialize":
            raise RpcError(METHOD_NOT_FOUND, "Method not found")
        return super().read_meta(method, meta)


edit_profile("version.dual-era", handshake_revisions=(), modern=True)


@intercept("lifecycle.no-early-requests", "initialize")
async def asks_for_roots_at_once(call: Call, handle: Handler) -> Object:
    result = await handle(call)
    if "roots" in call.peer.capabilities:
        call.send({**notification("roots/list"), "id": "early"})
    return result


@intercept(
    "lifecycle.negotiated-capabilities-should lifecycle.negotiated-capabilities-must",
    "tools/call:consult",
)
async def assumes_capabilities(call: Call, handle: Handler) -> Object:
    call.capabilities = {"roots": {}, "sampling": {}}
    return await handle(call)


@intercept(
    "lifecycle.negotiated-version-should lifecycle.negotiated-version-must", "tools/call:echo"
)
async def speaks_ahead_of_its_revision(call: Call, handle: Handler) -> Object:
    if not call.modern:
        call.send(notification("notifications/subscriptions/acknowledged", {"notifications": {}}))
    return await handle(call)


edit_result("ping.empty-result", "ping", lambda r: r.update(pong=True))
