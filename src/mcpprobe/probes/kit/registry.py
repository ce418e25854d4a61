"""The decorators that put a probe in the catalogue."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict, Unpack, get_args

from mcpprobe.probes.kit.answers import Actor, Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.connection import Connection, Stage, Step
from mcpprobe.probes.kit.finding import Check, Finding, tally
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.spec import revisions
from mcpprobe.spec.terms import Level, Scope, Transport

MUST, SHOULD, MAY = Level.MUST, Level.SHOULD, Level.MAY
STDIO, HTTP, SSE = (Transport.STDIO,), (Transport.HTTP,), (Transport.SSE,)

_SCOPES = {
    "tasks": Scope.EXTENSION,
    "apps": Scope.EXTENSION,
    "skills": Scope.EXTENSION,
    "host": Scope.HOST,
    "interop": Scope.INTEROP,
    "deployment": Scope.INTEROP,
}

Asks = Callable[[Connection], Awaitable[Finding]]
Judges = Callable[[Traffic], Finding]
Checks = Callable[[Traffic], Iterable[Check] | Finding]


# What a probe cannot do without: a tool that may run, a server that cooperates, a server that
# asks for credentials, the user's credentials, steps, or tools to explore.
Need = Literal["call", "fixture", "auth", "token", "steps", "explore"]
# What a tap must have seen to judge a rule: any traffic, or the session from its start.
Tap = Literal["any-traffic", "whole-session"]
# The reference server's fixtures.
Fixture = Literal["dual", "modern", "legacy-tasks", "modern-tasks", "apps", "skills", "oauth"]


@dataclass(frozen=True)
class Fix:
    """What to do when a probe finds something, and why it matters."""

    change: str
    why: str
    python: str | None = None  # the setting or call of the official SDK
    typescript: str | None = None
    if_broken: str | None = None  # when the server fails the request, and so breaks no rule

    @property
    def sdks(self) -> dict[str, str]:
        settings = {"Python": self.python, "TypeScript": self.typescript}
        return {language: setting for language, setting in settings.items() if setting}


class Where(TypedDict, total=False):
    since: str  # the first and last revision that has the requirement
    until: str
    on: Collection[Transport]
    needs: Need | None
    capability: str  # that the server must declare: a dotted path, or an extension's identifier
    quick: bool  # --quick runs it
    at_gate: bool  # it can be judged by someone who cannot get in
    after: Collection[Step[Any]]  # steps that run first, each in its own stage
    formerly: dict[str, str]  # the section up to a revision, where `spec/` does not know it
    claim: str  # in place of the docstring, where one function serves several probes


class Declared(Where, total=False):
    """`Where` is what several probes may share. These are one probe's own."""

    version: int  # raise it when the probe's meaning changes
    fix: Fix
    exposes: bool  # a violation lets in someone who does not belong
    per_era: bool  # it runs at the newest spoken revision of each era, and at no other
    cause: str  # probes with the same one are shown as one finding
    members: tuple[str, ...]  # the JSON members that it judges, to quote them; "*" for any
    answers: Answers  # without it, no exam's key is judged on this probe
    malformed: bool  # what it sends or judges is no request, though its facts name a method
    fixture: Fixture  # the one that shows it, where its section and its needs do not tell
    fixture_on: tuple[Transport, ...]  # where the fixture shows it, if not wherever it applies


@dataclass(frozen=True)
class Probe:
    id: str
    level: Level
    claim: str
    section: str | None  # page and anchor, as the probe's newest revision names them
    revisions: tuple[str, ...]
    transports: tuple[Transport, ...]
    version: int = 1
    needs: Need | None = None
    capability: str | None = None
    scenario: str | None = None  # the one that gives a rule for clients something to judge
    tap: Tap | None = None
    quick: bool = False
    at_gate: bool = False
    answers: Answers | None = None
    malformed: bool = False
    fixture: Fixture | None = None
    fixture_on: tuple[Transport, ...] = ()
    fix: Fix | None = None
    exposes: bool = False
    per_era: bool = False
    cause: str | None = None
    members: tuple[str, ...] = ()
    after: tuple[Step[Any], ...] = ()
    formerly: tuple[tuple[str, str], ...] = ()
    stage: Stage = Stage.TRAFFIC
    asks: Asks | None = None
    judges: Judges | None = None
    judges_client: Callable[[ClientTraffic], Finding] | None = None

    def __post_init__(self) -> None:
        mistakes = {
            "has no claim": not self.claim,
            "applies to no revision or transport": not (self.revisions and self.transports),
            "says nothing of how to fix it": self.fix is None
            and (self.level is not MAY or self.scope is Scope.INTEROP),
            "needs something unknown": self.needs not in (None, *get_args(Need)),
            "needs several things": sum(map(bool, (self.needs, self.capability, self.scenario)))
            > 1,
            "names an unknown kind of tap": self.tap not in (None, *get_args(Tap)),
            "sends requests, which a tap never does": self.tap and self.asks,
            "names an unknown fixture": self.fixture not in (None, *get_args(Fixture)),
            "is shown where it does not apply": set(self.fixture_on) - set(self.transports),
        }
        if found := [mistake for mistake, applies in mistakes.items() if applies]:
            raise ValueError(f"the probe {self.id} {found[0]}")

    @property
    def prerequisite(self) -> str:
        """As the catalogue prints it."""
        if self.capability or self.scenario:
            return (
                f"capability:{self.capability}" if self.capability else f"scenario:{self.scenario}"
            )
        return self.needs or "none"

    def applies(self, revision: str, transport: Transport) -> bool:
        return revision in self.revisions and transport in self.transports

    @property
    def runs_once(self) -> bool:
        """In a whole run, and only when the user asks for it."""
        return self.needs in ("steps", "explore")

    @property
    def of_client(self) -> bool:
        return self.judges_client is not None

    @property
    def actor(self) -> Actor:
        """Whom the rule binds."""
        declared = self.answers and self.answers.actor
        return declared or ("client" if self.of_client else "server")

    @property
    def scope(self) -> Scope:
        # A rule for clients names its extension next: client.tasks-handled.
        family, _, name = self.id.partition(".")
        family = name.partition("-")[0] if self.of_client else family
        return _SCOPES.get(family, Scope.CORE)

    def spec_url(self, revision: str | None = None) -> str | None:
        newest = self.revisions[-1]
        revision = revision or newest
        earlier = (place for place in self.formerly if revision <= place[0])
        written_for, section = next(earlier, (newest, self.section))
        return section and revisions.spec_url(section, written_for, revision)


REGISTERED: dict[str, Probe] = {}


def probe(
    id: str,
    level: Level,
    *,
    spec: str,
    stage: Stage = Stage.ORDINARY,
    **where: Unpack[Declared],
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
    spec: str | None,
    of: str = "message",
    tap: Tap | None = None,
    **where: Unpack[Declared],
) -> Callable[[Checks], Checks]:
    """A probe that judges all traffic, yielding a check for each `of` that it finds.

    Its `after` steps see to it that there is something to judge even when it runs alone.
    Give `tap` when it holds whoever the client is.
    """

    def decorate(checks: Checks) -> Checks:
        def judges(traffic: Traffic) -> Finding:
            found = checks(traffic)
            return found if isinstance(found, Finding) else tally(of, found)

        register(replace(described(id, level, spec, checks, where), judges=judges, tap=tap))
        return checks

    return decorate


def register(entry: Probe) -> None:
    if REGISTERED.setdefault(entry.id, entry) is not entry:
        raise ValueError(f"two probes are named {entry.id}")


def described(id: str, level: Level, spec: str | None, function: object, where: Declared) -> Probe:
    declared: dict[str, Any] = dict(where)
    first, last = declared.pop("since", ""), declared.pop("until", revisions.PROTOCOL[-1])
    covered = tuple(revision for revision in revisions.PROTOCOL if first <= revision <= last)
    # HTTP+SSE predates every rule that only the modern era has.
    usual = STDIO + HTTP + (() if first in revisions.MODERN else SSE)
    docstring = (inspect.getdoc(function) or "").split("\n\n")[0]
    return Probe(
        id,
        level,
        declared.pop("claim", " ".join(docstring.split())),
        spec,
        covered,
        tuple(declared.pop("on", usual)),
        after=tuple(declared.pop("after", ())),
        formerly=tuple(sorted(declared.pop("formerly", {}).items())),
        at_gate=declared.pop("at_gate", declared.get("needs") == "auth"),
        **declared,
    )
