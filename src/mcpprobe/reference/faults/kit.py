"""Short ways to write the common kinds of fault."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeVar

from mcpprobe.reference.protocol import Call, Object, RpcError
from mcpprobe.reference.server import Server

Part = TypeVar("Part", bound=type)


@dataclass(frozen=True)
class Fault:
    part: type
    fixture: str  # one on which it shows


REGISTERED: dict[str, Fault] = {}


def fault(*probes: str, on: str = "dual") -> Callable[[Part], Part]:
    """Registers a subclass of a part. Probes that differ only in revision or level share one."""

    def register(part: Part) -> Part:
        REGISTERED.update(dict.fromkeys(probes, Fault(part, on)))
        return part

    return register


def edit_result(
    probe: str, methods: str, edit: Callable[[Object], object], on: str = "dual"
) -> None:
    """Changes each result of these methods in place."""

    @fault(probe, on=on)
    class EditsResult(Server):
        async def serve(self, call: Call) -> Object:
            result = deepcopy(await super().serve(call))
            if call.method in methods.split():
                edit(result)
            return result


def edit_messages(probe: str, edit: Callable[[Object], object], on: str = "dual") -> None:
    """Changes each message in place as it leaves."""

    @fault(probe, on=on)
    class EditsMessages(Server):
        def encode(self, message: Any) -> bytes:
            message = deepcopy(message)
            for member in message if isinstance(message, list) else [message]:
                edit(member)
            return super().encode(message)


def replace_error(
    probe: str, methods: str, message: str, instead: int | Object, on: str = "dual"
) -> None:
    """Gives another code, or a result, where these methods fail with a message that starts so."""

    @fault(probe, on=on)
    class ReplacesError(Server):
        def handlers(self, call: Call) -> dict[str, Any]:
            found = super().handlers(call)
            handler = found.get(call.method)

            async def replacing(call: Call) -> Object:
                assert handler is not None
                try:
                    return await handler(call)
                except RpcError as error:
                    if not error.message.startswith(message):
                        raise
                    if isinstance(instead, int):
                        raise RpcError(instead, error.message) from None
                    return deepcopy(instead)

            applies = handler is not None and call.method in methods.split()
            return found | ({call.method: replacing} if applies else {})
