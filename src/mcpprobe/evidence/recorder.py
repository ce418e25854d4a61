"""Turns traffic and observations into a run, and writes it when there is a root."""

import os
import platform
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from mcpprobe.errors import UnwritableEvidence
from mcpprobe.evidence.models import (
    FORMAT,
    Checkout,
    Diagnosis,
    Observation,
    Record,
    RunEntry,
    RunOutput,
    TargetInfo,
)
from mcpprobe.evidence.redaction.exchanges import ExchangeCodec
from mcpprobe.evidence.redaction.redactor import Redactor, storable
from mcpprobe.evidence.redaction.secrets import url_secrets
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.writer import RunWriter
from mcpprobe.version import __version__
from mcpprobe.wire.exchange import Exchange

T = TypeVar("T")

_CI_URLS = (
    "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}",
    "{CI_JOB_URL}",  # GitLab
    "{CIRCLE_BUILD_URL}",
    "{BUILDKITE_BUILD_URL}",
    "{SYSTEM_COLLECTIONURI}{SYSTEM_TEAMPROJECTID}/_build/results?buildId={BUILD_BUILDID}",  # Azure
    "{BUILD_URL}",  # Jenkins
)
_INSTALLED = {"node_modules", "site-packages", ".venv", "venv"}  # other people's code
_OUR_OWN = ("**/evidence/**", "**/matrix/conformance-matrix.json", "**/matrix/compacted/**")
_GIT_SECONDS = 5


@dataclass(frozen=True)
class RunHeader:
    """What a run says of itself, already redacted."""

    target: TargetInfo
    address: str
    options: dict[str, Any]
    label: str | None = None
    checkout: Callable[[], Checkout | None] = lambda: None  # asked only if the run is kept


class RunRecorder:
    """When the disk fails midway the run goes on, and `failure` says why it was not kept."""

    def __init__(
        self, name: str, header: Callable[[], RunHeader], codec: ExchangeCodec, root: Root | None
    ) -> None:
        """`header` is asked when the first traffic is added, which is what shows the transport."""
        self.failure: UnwritableEvidence | None = None
        self._header, self._root, self._codec = header, root, codec
        self._writer = RunWriter(root, name) if root else None
        self._indexes: WeakKeyDictionary[Exchange, int] = WeakKeyDictionary()
        self._records: list[Record] = []
        self._target: TargetInfo | None = None

    def add_exchanges(self, exchanges: Iterable[Exchange]) -> None:
        """Those that were added before are passed over."""
        if self._target is None:
            self._begin(self._header())
        new = [exchange for exchange in dict.fromkeys(exchanges) if exchange not in self._indexes]
        for exchange in new:
            self._codec.learn(exchange)
        for exchange in new:
            self._write(partial(self._add_exchange, exchange))

    def indexes(self, exchanges: Iterable[Exchange]) -> list[int]:
        return [self._indexes[exchange] for exchange in exchanges if exchange in self._indexes]

    def add_record(self, observation: Observation) -> None:
        record = self._write(lambda writer: writer.add_record(observation))
        self._records.append(record or Record.model_construct(**dict(observation), id=None))

    def finish(self, interrupted: bool, diagnosis: Diagnosis | None) -> RunOutput:
        assert self._target is not None
        state: Literal["complete", "interrupted"] = "interrupted" if interrupted else "complete"
        path = self._write(lambda writer: writer.seal(state))
        if path is None:
            self._records = [record.unrecorded() for record in self._records]
        named = [record.server for record in self._records if record.server]
        return RunOutput(
            format=FORMAT,
            run=self._writer.run_id if self._writer and path else None,
            path=self._root.relative(path) if self._root and path else None,
            target=self._target,
            server=named[-1] if named else None,
            interrupted=interrupted,
            trouble=diagnosis,
            records=sorted(self._records, key=lambda record: record.revision),
        )

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _write(self, action: Callable[[RunWriter], T]) -> T | None:
        if self._writer is None or self.failure:
            return None
        try:
            return action(self._writer)
        except UnwritableEvidence as error:
            self.failure = error
            return None

    def _begin(self, header: RunHeader) -> None:
        self._target = header.target
        self._write(
            lambda writer: writer.begin(
                RunEntry(
                    format=FORMAT,
                    run=writer.run_id,
                    started_at=writer.started_at,
                    target=header.target,
                    address=header.address,
                    options=header.options,
                    mcpprobe=__version__,
                    python=platform.python_version(),
                    os=f"{platform.system()} {platform.machine()}",
                    label=header.label,
                    git=header.checkout(),
                    ci_run=ci_run(),
                )
            )
        )

    def _add_exchange(self, exchange: Exchange, writer: RunWriter) -> None:
        self._indexes[exchange] = writer.next_index
        writer.add_exchange(self._codec.entry(exchange, writer.next_index))


def ci_run() -> str | None:
    """Its address."""
    variables = {name: value for name, value in os.environ.items() if value}
    for template in _CI_URLS:
        try:
            url = template.format_map(variables)
        except KeyError:
            continue
        if re.match(r"https?://", url):
            return storable(Redactor(url_secrets(url)).url(url))
    return None


def checkout_of(command: Sequence[str], cwd: Path | None) -> Checkout | None:
    """The one that holds the command's script, or else the one in which it starts."""
    folder = (cwd or Path()).absolute()
    if not command:  # a sweep asks this for each of its targets
        return _of_folder(folder, int(time.monotonic()))
    program, *arguments = command
    for word in (*arguments, *[program] * (Path(program).name != program)):
        path = folder / word
        if os.path.isfile(path) and not _INSTALLED & {*path.parts}:  # noqa: PTH113 - long names
            return _checkout(path.parent, path.name)
    return _checkout(folder)


@lru_cache(maxsize=1)
def _of_folder(folder: Path, _second: int) -> Checkout | None:
    return _checkout(folder)


def _checkout(folder: Path, script: str | None = None) -> Checkout | None:
    ours = (f":(top,glob,exclude){pattern}" for pattern in _OUR_OWN)
    status = _git_status(folder, "--branch", "--untracked-files=no", "--", ":/", *ours)
    if not (commit := re.search(r"(?m)^# branch\.oid ([0-9a-f]{40,64})$", status)):
        return None
    if script:
        status += _git_status(folder, "--untracked-files=all", "--", f":(literal){script}")
    return Checkout(
        commit=commit[1],
        modified=any(not line.startswith("#") for line in status.splitlines()),
        found_by="script" if script else "working-directory",
    )


def _git_status(folder: Path, *arguments: str) -> str:
    """Empty outside a repository, and where there is no git."""
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"]
    # In a git hook, these would lead to the hook's repository from any folder.
    hook = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    try:
        done = subprocess.run(
            [*git, "status", "--porcelain=v2", *arguments],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in hook},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
