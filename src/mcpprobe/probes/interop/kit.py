"""What the interop probes share. None of them ever finds a violation."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Unpack

from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, tally
from mcpprobe.probes.kit.registry import MAY, Asks, Declared, described, register
from mcpprobe.probes.steps.listing import listed_tools
from mcpprobe.spec.schemas.problem import Path
from mcpprobe.spec.terms import Status
from mcpprobe.wire.quoting import json_path
from mcpprobe.wire.values import Object

Inspects = Callable[[Object], Iterable[tuple[Path, str]]]


def hurts(noun: str, checks: Iterable[Check]) -> Finding:
    """`tally`, for what is legal. One subject is enough for a client to lose something."""
    finding = tally(noun, checks)
    if not finding.violates:
        return finding
    return replace(finding, status=Status.NOT_SUPPORTED, violates=False)


def interop_probe(
    id: str, stage: Stage = Stage.ORDINARY, **where: Unpack[Declared]
) -> Callable[[Asks], Asks]:
    def decorate(asks: Asks) -> Asks:
        register(replace(described(id, MAY, None, asks, where), stage=stage, asks=asks))
        return asks

    return decorate


def tool_probe(id: str, problem: str, **where: Unpack[Declared]) -> Callable[[Inspects], Inspects]:
    """A function of one tool's definition, which yields each offending path and what is there."""

    def decorate(inspects: Inspects) -> Inspects:
        async def asks(server: Connection) -> Finding:
            checks = []
            for tool, page in (await server.once(listed_tools)).objects():
                name = tool.get("name")
                places = [f"{json_path(path)} {what}" for path, what in inspects(tool)]
                quote = f"{name}: {'; '.join(places)}"
                checks.append(Check(page, problem if places else None, name, quote))
            return hurts("tool", checks)

        asks.__doc__, where["capability"] = inspects.__doc__, "tools"
        interop_probe(id, **where)(asks)
        return inspects

    return decorate
