"""The Python API. Its public names are those that the package exports."""

import asyncio
import io
import json
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, TypeVar, Unpack

from mcpprobe import system
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.findings.derive import exit_code, of_result
from mcpprobe.keywords import Keywords
from mcpprobe.report.check_view import check_view
from mcpprobe.report.findings_view import findings_document
from mcpprobe.report.run_view import run_view
from mcpprobe.report.terminal import terminal_lines
from mcpprobe.report.text import write, write_plain
from mcpprobe.runner.check import Checker
from mcpprobe.runner.jobs import Job, prepare, prepare_named, prepare_typed, run_job
from mcpprobe.runner.result import Result
from mcpprobe.spec.terms import FAIL_ON
from mcpprobe.targets.config import CONFIG_NAME, find_config, read_config, settings_of
from mcpprobe.targets.entries import TargetEntry

T = TypeVar("T")

StrPath = str | os.PathLike[str]
FailOn = Literal["must", "should", "breaks", "never"]
Target = str | Sequence[StrPath]

_WHY = {
    Exit.FAILED: "The server does not conform.",
    Exit.NO_VERDICT: "There is no full verdict.",
    Exit.INTERRUPTED: "The run was interrupted.",
}


@dataclass(frozen=True, kw_only=True)
class Record:
    """One probe's result at one revision. The fields are those of the JSON output."""

    id: str | None
    probe: str
    revision: str
    scope: str
    level: str
    status: str
    violation: str | None
    reason: str | None
    observed_at: str
    expected: str
    observed: str | None
    facts: Mapping[str, Any] = field(hash=False)
    subjects: tuple[str, ...]
    spec_url: str | None


class Report:
    """What `probe` found. `str()` of it is what the command would print."""

    records: tuple[Record, ...]
    run: str | None
    path: Path | None

    def __init__(self, _result: Result, _root: Root | None) -> None:
        self._result, output = _result, _result.output
        self.run = output.run
        self.path = _root.path / output.path if _root and output.path else None
        dumps = (
            r.model_dump(mode="json", include=set(Record.__annotations__)) for r in output.records
        )
        self.records = tuple(Record(**{**d, "subjects": tuple(d["subjects"])}) for d in dumps)

    @property
    def violations(self) -> tuple[Record, ...]:
        return tuple(record for record in self.records if record.violation)

    @property
    def findings(self) -> tuple[Mapping[str, Any], ...]:
        """As `--format findings` prints them, the gravest first."""
        return tuple(self._findings_document["findings"])

    @property
    def calls(self) -> tuple[Mapping[str, Any], ...]:
        """What came of each named call at each revision, and then of each step."""
        return tuple(self._findings_document["calls"])

    @cached_property
    def _findings_document(self) -> Any:
        return json.loads(
            json.dumps(findings_document(self._result.output, of_result(self._result)))
        )

    def record(self, probe: str, revision: str) -> Record:
        for record in self.records:
            if (record.probe, record.revision) == (probe, revision):
                return record
        raise KeyError(f"This run has no record of {probe} at {revision}.")

    def exit_code(self, fail_on: FailOn = "must") -> int:
        """What `mcpprobe run` would exit with."""
        if fail_on not in FAIL_ON:
            raise UsageError('fail_on takes "must", "should", "breaks" or "never".')
        return int(exit_code([self._result], FAIL_ON[fail_on]))

    def assert_conforms(self, fail_on: FailOn = "must") -> None:
        """Raises AssertionError unless the exit code is 0. No verdict is not a pass."""
        __tracebackhide__ = True
        if code := self.exit_code(fail_on):
            raise AssertionError(f"{_WHY[Exit(code)]}\n\n{self}")

    def to_json(self) -> str:
        """What `mcpprobe run --format json` would print."""
        return json.dumps(self._result.output.model_dump(mode="json"))

    def __str__(self) -> str:
        write(
            [
                *terminal_lines(run_view(self._result).elements),
                *filter(None, [self._result.unrecorded]),
            ],
            text := io.StringIO(),
        )
        return text.getvalue()

    def __repr__(self) -> str:
        counts = f"{len(self.records)} records, {len(self.violations)} violations"
        return f"<Report of {self._result.output.target.name}: {counts}>"


def probe(target: Target, *, root: StrPath | None = None, **options: Unpack[Keywords]) -> Report:
    """Probe a URL, `fixture:NAME`, a name in mcpprobe.toml, or a stdio command given as a list.

    The run is kept as evidence only when `root` names a folder. A bad argument raises UsageError.
    A server that cannot be reached raises nothing: its report has no verdict.
    """
    return probe_from(Path.cwd(), target, root, options)


async def probe_async(
    target: Target, *, root: StrPath | None = None, **options: Unpack[Keywords]
) -> Report:
    """`probe` on the running event loop, which may be serving the target too."""
    return await probe_async_from(Path.cwd(), target, root, options)


def probe_from(folder: Path, target: Target, root: StrPath | None, options: Keywords) -> Report:
    return _blocking("probe", lambda: probe_async_from(folder, target, root, options))


def check_from(folder: Path, name: str) -> Report:
    return _blocking("check", lambda: check_async_from(folder, name))


def _blocking(function: str, work: Callable[[], Awaitable[Report]]) -> Report:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise UsageError(
            f"{function}() would block the running event loop. Use `await {function}_async()`."
        )
    # A runner with its own factory leaves the thread's current loop as the caller had it.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(_before_dying(work()))


async def _before_dying(work: Awaitable[Report]) -> Report:
    """A signal that would end the process on the spot does so once the servers are stopped."""
    task, loop, caught = asyncio.ensure_future(work), asyncio.get_running_loop(), list[int]()

    def catch(number: int, _frame: object) -> None:
        caught.append(number)
        loop.call_soon_threadsafe(task.cancel)

    is_main = threading.current_thread() is threading.main_thread()
    fatal = [n for n in system.ENDINGS if is_main and signal.getsignal(n) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, catch)
    try:
        return await task
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if caught:
            signal.raise_signal(caught[0])


async def probe_async_from(
    folder: Path, target: Target, root: StrPath | None, options: Keywords
) -> Report:
    """mcpprobe.toml is looked for from `folder` upward."""
    evidence = None if root is None else Root.find(Path(root))
    job = _job(folder, target, settings_of(_plain(options), "the call", Path.cwd()))
    return Report(await _stoppable(partial(run_job, job, evidence)), evidence)


async def check_async_from(folder: Path, name: str) -> Report:
    """Raises AssertionError unless `mcpprobe check NAME` would pass."""
    __tracebackhide__ = True
    if (path := find_config(folder)) is None:
        raise UsageError(
            f"There is no {CONFIG_NAME} in {folder} or above. `mcpprobe init` writes one."
        )
    config, root = read_config(path), Root.find(path.parent)
    job = prepare_named(config, name, {})
    checker = Checker(config, [job], root, update=False, record=False)
    checked = await _stoppable(lambda stop: checker.check(job, stop, lambda _progress: None))
    if checked.code is not Exit.OK:
        write_plain(terminal_lines(check_view(checked).elements), text := io.StringIO())
        raise AssertionError(text.getvalue())
    return Report(checked.result, None)


async def _stoppable(work: Callable[[asyncio.Event], Coroutine[Any, Any, T]]) -> T:
    running = asyncio.create_task(work(stop := asyncio.Event()))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        # The run ends as it does on Ctrl-C. Cancelling again must not cut its clean-up.
        stop.set()
        while not running.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])
        raise


def _job(folder: Path, target: Target, settings: dict[str, Any]) -> Job:
    if isinstance(target, str):
        return prepare_typed(target, settings, folder)
    if not isinstance(target, Sequence) or not all(
        isinstance(w, str | os.PathLike) for w in target
    ):
        raise UsageError('The target is a URL, or a command as a list: ["node", "server.js"].')
    return prepare(TargetEntry(tuple(os.fspath(word) for word in target)), settings)


def _plain(value: Any) -> Any:
    """As TOML would have given it."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
