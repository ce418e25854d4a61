"""The decorators that put a probe in the catalogue."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from mcpprobe.probes.kit.connection import Connection, Stage, Step
from mcpprobe.probes.kit.finding import Check, Finding, tally
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.spec import revisions
from mcpprobe.spec.terms import Level, Scope, Transport

if TYPE_CHECKING:
    from mcpprobe.probes.client.conduct import Conduct

MUST, SHOULD, MAY = Level.MUST, Level.SHOULD, Level.MAY
STDIO, HTTP, SSE = (Transport.STDIO,), (Transport.HTTP,), (Transport.SSE,)

Asks = Callable[[Connection], Awaitable[Finding]]
Judges = Callable[[Traffic], Finding]
Checks = Callable[[Traffic], Iterable[Check] | Finding]


class Where(TypedDict, total=False):
    since: str  # the first and last revision that has the requirement
    until: str
    on: Collection[Transport]
    needs: str  # none, capability:NAME, call, fixture, auth, token or scenario:NAME
    after: Collection[Step[Any]]  # steps that run first, each in its own stage
    formerly: dict[str, str]  # the section up to a revision, where `spec/` does not know it
    claim: str  # in place of the docstring, where one function serves several probes
    version: int  # raise it when the probe's meaning changes


@dataclass(frozen=True)
class Probe:
    id: str
    level: Level
    claim: str
    section: str | None  # page and anchor, as the probe's newest revision names them
    revisions: tuple[str, ...]
    transports: tuple[Transport, ...]
    needs: str
    version: int
    after: tuple[Step[Any], ...]
    formerly: tuple[tuple[str, str], ...] = ()
    stage: Stage = Stage.TRAFFIC
    asks: Asks | None = None
    judges: Judges | None = None
    judges_client: "Callable[[Conduct], Finding] | None" = None
    staged: bool = False  # only its scenario can show it, and a tap never does

    @property
    def of_client(self) -> bool:
        return self.judges_client is not None

    @property
    def scope(self) -> Scope:
        family = self.id.partition(".")[0]
        return {"tasks": Scope.EXTENSION, "apps": Scope.EXTENSION, "host": Scope.HOST}.get(
            family, Scope.CORE
        )

    def spec_url(self, revision: str | None = None) -> str | None:
        newest = self.revisions[-1]
        revision = revision or newest
        earlier = (place for place in self.formerly if revision <= place[0])
        written_for, section = next(earlier, (newest, self.section))
        return section and revisions.spec_url(section, written_for, revision)


REGISTERED: dict[str, Probe] = {}


def probe(
    id: str, level: Level, *, spec: str, stage: Stage = Stage.ORDINARY, **where: Unpack[Where]
) -> Callable[[Asks], Asks]:
    """A probe that sends requests. The first paragraph of its docstring is its claim."""

    def decorate(asks: Asks) -> Asks:
        register(replace(described(id, level, spec, asks, where), stage=stage, asks=asks))
        return asks

    return decorate


def rule(
    id: str,
    level: Level,
    *,
    spec: str,
    of: str = "message",
    **where: Unpack[Where],
) -> Callable[[Checks], Checks]:
    """A probe that judges all traffic, yielding a check for each `of` that it finds.

    Its `after` steps see to it that there is something to judge even when it runs alone.
    """

    def decorate(checks: Checks) -> Checks:
        def judges(traffic: Traffic) -> Finding:
            found = checks(traffic)
            return found if isinstance(found, Finding) else tally(of, found)

        register(replace(described(id, level, spec, checks, where), judges=judges))
        return checks

    return decorate


def register(entry: Probe) -> None:
    if REGISTERED.setdefault(entry.id, entry) is not entry:
        raise ValueError(f"two probes are named {entry.id}")


def described(id: str, level: Level, spec: str | None, function: object, where: Where) -> Probe:
    first, last = where.get("since", ""), where.get("until", revisions.PROTOCOL[-1])
    covered = tuple(revision for revision in revisions.PROTOCOL if first <= revision <= last)
    # HTTP+SSE predates every rule that only the modern era has.
    usual = STDIO + HTTP + (() if covered[0] in revisions.MODERN else SSE)
    docstring = (inspect.getdoc(function) or "").split("\n\n")[0]
    claim = where.get("claim", " ".join(docstring.split()))
    transports = tuple(where.get("on", usual))
    return Probe(
        id,
        level,
        claim,
        spec,
        covered,
        transports,
        where.get("needs", "none"),
        where.get("version", 1),
        tuple(where.get("after", ())),
        tuple(sorted(where.get("formerly", {}).items())),
    )
