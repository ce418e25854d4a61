"""What the interop probes share. None of them ever finds a violation."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar, Unpack

from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, tally
from mcpprobe.probes.kit.registry import MAY, Asks, Declared, described, register
from mcpprobe.probes.steps.calls import CALLS, every_call
from mcpprobe.probes.steps.listing import listed_tools
from mcpprobe.spec.schemas.problem import Path, Unjudgeable
from mcpprobe.spec.terms import Status
from mcpprobe.wire.quoting import json_path
from mcpprobe.wire.values import Object

T = TypeVar("T")
Inspects = Callable[[Object], Iterable[tuple[Path, str]]]
Reads = Callable[[Object, Object], Iterable[str]]


class Limit(NamedTuple, Generic[T]):
    """A probe's test of one tool or result, so that `hosts` can say why a host lost something."""

    finds: T
    predicts: frozenset[str]  # what a host does to it, in the words of runner/hosts/causes.py


TOOL_LIMITS: dict[str, Limit[Inspects]] = {}
RESULT_LIMITS: dict[str, Limit[Reads]] = {}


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


def tool_probe(
    id: str, problem: str, predicts: str = "", **where: Unpack[Declared]
) -> Callable[[Inspects], Inspects]:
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
        TOOL_LIMITS[id] = Limit(inspects, frozenset(predicts.split()))
        return inspects

    return decorate


def result_probe(
    id: str, problem: str, predicts: str, structured: bool = False, **where: Unpack[Declared]
) -> Callable[[Reads], Reads]:
    """A function of a tool's definition and its result, which yields what offends.

    With `structured`, only results that have structuredContent are judged.
    """

    def decorate(reads: Reads) -> Reads:
        async def asks(server: Connection) -> Finding:
            checks = []
            for called in await every_call(server):
                if called.succeeded and (not structured or "structuredContent" in called.result):
                    with suppress(Unjudgeable):
                        tool = called.tool
                        quote = next(iter(reads(tool.definition, called.result)), None)
                        quote = quote and f"{tool.name}: {quote}"
                        checks.append(Check(called.last, quote and problem, tool.name, quote))
            return hurts("result with structuredContent" if structured else "result", checks)

        asks.__doc__ = reads.__doc__
        where["needs"], where["after"] = "call", CALLS
        interop_probe(id, Stage.CAPABLE, **where)(asks)
        RESULT_LIMITS[id] = Limit(reads, frozenset(predicts.split()))
        return reads

    return decorate
