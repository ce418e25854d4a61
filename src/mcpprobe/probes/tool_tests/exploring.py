"""Calling tools with generated arguments, within a number of calls for each."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice, permutations
from typing import Any

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.kit.tool_tests import Bug, Explored, ToolTests, Trial
from mcpprobe.probes.server.call_outcomes import with_suggestion
from mcpprobe.probes.steps.calls import Tool
from mcpprobe.probes.tool_tests.arguments import Arguments, distinct, interleaved, key
from mcpprobe.probes.tool_tests.shrinking import shrink
from mcpprobe.probes.tool_tests.trial import attempt, is_rate_limit
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.values import Object, dig

_MOST_HANGS = 3  # of one tool, since each takes the whole timeout


class _Stop(Exception):
    """The tool gets no more calls. The message, if there is one, says why that is early."""


async def explore(server: Connection, tests: ToolTests, listed: dict[str, Object]) -> None:
    for glob in tests.globs:
        if not any(fnmatchcase(name, glob) for name in listed):
            why = with_suggestion("no listed tool matches", glob, list(listed))
            tests.explored.append(Explored(glob, skipped=why))
    chosen = []
    for name in (name for name in listed if any(fnmatchcase(name, g) for g in tests.globs)):
        tests.explored.append(found := Explored(name, skipped=_skip_reason(listed[name], tests)))
        try:
            if not found.skipped:
                chosen.append((found, Arguments(listed[name].get("inputSchema"))))
                found.stopped = "the run was cut short"  # until it has had its calls
        except Unjudgeable as error:
            found.skipped = f"its inputSchema is of no use: {error}"
    schemas = distinct(s for _, each in chosen for s in (each.schema, *each.patterned))
    drawn = dict(zip(map(key, schemas), await tests.draw(schemas), strict=True))
    for found, arguments in chosen:
        arguments.matches = drawn
        explorer = _Explorer(server, tests, listed[found.tool], arguments, found)
        found.stopped = await explorer.run(random := drawn[key(arguments.schema)])
        found.has_random = bool(random)


def _skip_reason(tool: Object, tests: ToolTests) -> str | None:
    if dig(tool, "annotations", "destructiveHint") is True and not tests.destructive:
        return "it is marked destructive; add --explore-destructive"
    if dig(tool, "execution", "taskSupport") == "required":
        return "it runs only as a task"
    return None


class _Explorer:
    def __init__(
        self,
        server: Connection,
        tests: ToolTests,
        definition: Object,
        arguments: Arguments,
        found: Explored,
    ) -> None:
        self._server, self._tests, self._definition = server, tests, definition
        self._arguments, self._found = arguments, found
        self._tried: dict[str, Trial] = {}
        self._shrunk: set[Bug] = set()
        self._masked: list[Object] = []  # rows that failed, so that one value may hide another

    async def run(self, random: list[Any]) -> str | None:
        """Gives the reason if it stopped early."""
        try:
            await self._search([each for each in random if self._arguments.fits(each)])
        except _Stop as stop:
            return str(stop) or None
        if not self._found.trials:
            self._found.skipped = "no arguments were found that fit its inputSchema"
        return None

    async def _search(self, random: list[Object]) -> None:
        """The likeliest cases first, then shrinking, and what is left goes to the rest."""
        arguments, most = self._arguments, self._tests.max_calls
        named = [c.arguments for c in self._server.traits.calls if c.tool == self._found.tool]
        for each in [*named, *(arguments.usual() or random[:1])][: max(len(named) + 2, most // 5)]:
            await self._try(each)
        rows = arguments.edges()
        for row in rows:
            if self._left <= most * 2 // 5:
                break
            trial = await self._try_valid(self._usual | row)
            self._masked += [row] * (trial is None or trial.outcome != "ok")
        invalid = iter(arguments.invalid(self._usual) if self._working else ())
        for each in islice(invalid, max(1, most // (8 if self._found.bugs else 5))):
            await self._try(each)
        await self._shrink()
        whole = (self._usual | row for row in rows)
        masked, singles = self._singly(self._masked), self._singly(rows)
        rest = interleaved(masked, whole, self._pairs(rows[:3]), singles, random)
        valid = filter(arguments.fits, rest)
        for each in interleaved(valid, valid, valid, invalid):
            await self._try(each)
            await self._shrink()

    @property
    def _left(self) -> int:
        return self._tests.max_calls - self._tests.made["exploring", self._found.tool]

    @property
    def _working(self) -> list[Trial]:
        return [t for t in self._found.trials if t.outcome == "ok" and t.is_valid]

    @property
    def _usual(self) -> Object:
        """The arguments that the others vary: if possible, the first that worked."""
        valid = (trial for trial in (*self._working, *self._found.trials) if trial.is_valid)
        return next((trial.arguments for trial in valid), {})

    def _singly(self, rows: Iterable[Object]) -> Iterator[Object]:
        return (self._usual | {name: value} for row in rows for name, value in row.items())

    def _pairs(self, rows: list[Object]) -> Iterator[Object]:
        """One argument's value from one row, with the other arguments' from another."""
        for row, other in permutations(rows, 2):
            yield from (self._usual | other | {name: value} for name, value in row.items())

    async def _try_valid(self, arguments: Object) -> Trial | None:
        return await self._try(arguments) if self._arguments.fits(arguments) else None

    async def _try(self, arguments: Object) -> Trial:
        if trial := self._tried.get(key(arguments)):
            return trial
        trial = self._tried[key(arguments)] = await self._call(arguments)
        if (bug := trial.bug) is None:
            return trial
        known = self._found.bugs.setdefault(bug, trial)
        if known is trial and bug in (Bug.HANG, Bug.CRASH):
            trial = self._tried[key(arguments)] = await self._confirmed(trial, bug)
        elif self._size(trial) < self._size(known):
            self._found.bugs[bug] = trial
        return trial

    async def _confirmed(self, trial: Trial, bug: Bug) -> Trial:
        """A busy machine or a dropped connection looks like a bug, but only once."""
        again = await self._call(trial.arguments)
        if again.outcome == "no-answer" or again.bug is bug:
            return trial
        if bug is Bug.CRASH and self._server.transport is Transport.STDIO:  # a process did end
            doubt = "a new process survived these arguments, so an earlier call may be the cause"
            self._found.bugs[bug] = trial._replace(words=f"{trial.words}; {doubt}")
            self._shrunk.add(bug)
        else:
            del self._found.bugs[bug]
        return again

    def _size(self, trial: Trial) -> tuple[bool, int, float]:
        """Valid arguments come first, and then those that have the fewest unusual values."""
        usual = self._usual if self._working else {}
        odd = [v for name, v in trial.arguments.items() if name not in usual or usual[name] != v]
        return not trial.is_valid, len(odd), _weight(odd)

    async def _call(self, arguments: Object) -> Trial:
        found, is_valid = self._found, not self._arguments.misfit(arguments)
        if self._left <= 0:
            raise _Stop
        if sum(trial.bug is Bug.HANG for trial in found.trials) >= _MOST_HANGS:
            raise _Stop(f"{_MOST_HANGS} calls timed out")
        try:
            trial = await attempt(
                self._server, Tool(found.tool, arguments, self._definition), is_valid
            )
        except Untestable:  # its calls ran out while it was asking for input
            raise _Stop from None
        except NoResponse as lost:
            raise _Stop(lost.cause) from None
        if trial.bug is Bug.ACCEPTED:
            trial = trial._replace(words=self._arguments.misfit(arguments))
        found.trials.append(trial)
        if is_rate_limit(trial):
            raise _Stop("the server said that it limits the rate of calls")
        return trial

    async def _shrink(self) -> None:
        while pending := [bug for bug in self._found.bugs if bug not in self._shrunk]:
            self._shrunk.add(bug := pending[0])

            async def fails(arguments: Object, bug: Bug = bug) -> bool:
                trial = await self._try_valid(arguments)
                return trial is not None and trial.bug is bug

            if (trial := self._found.bugs[bug]).is_valid:
                await shrink(trial.arguments, self._usual, fails)


def _weight(value: Any) -> float:
    if isinstance(value, dict | list):
        return sum(
            1 + _weight(each) for each in (value.values() if isinstance(value, dict) else value)
        )
    return len(value) if isinstance(value, str) else abs(value or 0)
