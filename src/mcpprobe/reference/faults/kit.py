"""Short ways to write the common kinds of fault.

`methods` is a list of methods, separated by spaces. `tools/call:add` means one tool's calls.
`on` names a fixture that shows the fault.
"""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mcpprobe.reference.protocol import Call, Handler, Object, RpcError
from mcpprobe.reference.server import Parts, Server

Part = TypeVar("Part", bound=type)
Edit = Callable[[Object], object]
Interceptor = Callable[[Call, Handler], Awaitable[Object]]


@dataclass(frozen=True)
class Fault:
    part: type
    fixture: str


REGISTERED: dict[str, Fault] = {}


def fault(probes: str, on: str = "dual") -> Callable[[Part], Part]:
    """Registers a subclass of a part. Probes that differ only in revision or level share one."""

    def register(part: Part) -> Part:
        REGISTERED.update(dict.fromkeys(probes.split(), Fault(part, on)))
        return part

    return register


def edit_profile(probes: str, on: str = "dual", **changes: Any) -> None:
    """Takes away something that the fixture speaks or offers."""

    @fault(probes, on)
    class EditsProfile(Server):
        def __init__(self, parts: Parts) -> None:
            super().__init__(Parts(replace(parts.profile, **changes)))


def matches(call: Call, methods: str) -> bool:
    return bool({call.method, f"{call.method}:{call.params.get('name')}"} & set(methods.split()))


def intercept(probes: str, methods: str, on: str = "dual") -> Callable[[Interceptor], Interceptor]:
    """Puts a function in front of these methods. It gets the call, and their usual handler."""

    def register(interceptor: Interceptor) -> Interceptor:
        @fault(probes, on)
        class Intercepts(Server):
            def handler(self, call: Call) -> Handler:
                usual = super().handler(call)
                return (lambda call: interceptor(call, usual)) if matches(call, methods) else usual

        return interceptor

    return register


def replace_error(
    probes: str, methods: str, message: str, instead: int | Object, on: str = "dual"
) -> None:
    """Gives another code, or a result, in place of an error whose message starts so."""

    @intercept(probes, methods, on)
    async def replacing(call: Call, handle: Handler) -> Object:
        try:
            return await handle(call)
        except RpcError as error:
            if not error.message.startswith(message):
                raise
            if isinstance(instead, int):
                raise RpcError(instead, error.message) from None
            return deepcopy(instead)


def refuse(probes: str, methods: str, code: int, on: str = "dual") -> None:
    @intercept(probes, methods, on)
    async def refusing(call: Call, handle: Handler) -> Object:
        raise RpcError(code, "Refused")


def edit_result(probes: str, methods: str, edit: Edit, on: str = "dual") -> None:
    """Changes each finished result of these methods in place."""

    @fault(probes, on)
    class EditsResult(Server):
        async def serve(self, call: Call) -> Object:
            result = deepcopy(await super().serve(call))
            if matches(call, methods):
                edit(result)
            return result


def edit_tool(probes: str, name: str, edit: Edit, on: str = "dual") -> None:
    """Changes how one tool is listed."""
    edit_result(
        probes, "tools/list", lambda r: [edit(t) for t in r["tools"] if t["name"] == name], on
    )


def edit_capabilities(probes: str, edit: Edit, on: str = "dual") -> None:
    edit_result(probes, "initialize server/discover", lambda r: edit(r["capabilities"]), on)


def edit_messages(probes: str, edit: Edit, on: str = "dual") -> None:
    """Changes each message in place as it leaves."""

    @fault(probes, on)
    class EditsMessages(Server):
        def encode(self, message: Any) -> bytes:
            message = deepcopy(message)
            for member in message if isinstance(message, list) else [message]:
                edit(member)
            return super().encode(message)


def edit_params(probes: str, method: str, edit: Edit, on: str = "dual") -> None:
    """Changes the params of a notification, or of a request to the client in either era."""

    def everywhere(message: Object) -> None:
        embedded = (message.get("result") or {}).get("inputRequests", {})
        for request in (message, *embedded.values()):
            if request.get("method") == method:
                edit(request["params"])

    edit_messages(probes, everywhere, on)


def when(condition: str, edit: Edit) -> Edit:
    """Applies an edit only to an object that has this member."""
    return lambda value: condition in value and edit(value)
