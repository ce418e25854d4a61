"""Comparing a configured target with its baseline, or making the baseline anew."""

import asyncio
import os
import shlex
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from mcpprobe.errors import Exit, ProbeError, UsageError
from mcpprobe.evidence.baseline import (
    Baseline,
    Difference,
    baseline_of,
    differences,
    is_another_file,
    parse_baseline,
    write_baseline,
)
from mcpprobe.evidence.redaction import without_any_secret
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.runs import NewerFormat, Run
from mcpprobe.evidence.writer import adopt
from mcpprobe.files import read_text
from mcpprobe.runner.jobs import Job, run_job
from mcpprobe.runner.pipeline import Notify
from mcpprobe.runner.result import Result, exit_code
from mcpprobe.spec.terms import Status
from mcpprobe.targets.config import Config, nearest_config
from mcpprobe.targets.entries import plain_path, shown_path


@dataclass(frozen=True)
class Checked:
    key: str
    result: Result
    path: str  # the baseline's, as it is shown
    differences: list[Difference]
    complete: bool
    updating: bool
    is_first: bool  # there was no baseline
    update_command: str

    @property
    def updated(self) -> bool:
        return self.updating and self.complete

    @property
    def failures(self) -> list[Difference]:
        return [] if self.updating else [d for d in self.differences if d.kind.fails]

    @property
    def code(self) -> Exit:
        if self.result.output.interrupted:
            return Exit.INTERRUPTED
        if self.failures:
            return Exit.FAILED
        return Exit.OK if self.complete and not self.result.unrecorded else Exit.NO_VERDICT


class Checker:
    """Making it reads every baseline, so that a bad one is found before anything is sent."""

    def __init__(
        self, config: Config, jobs: list[Job], root: Root, update: bool, record: bool
    ) -> None:
        self._config, self._root, self._update, self._record = config, root, update, record
        self._baselines = {_key(job): self._read(_key(job)) for job in jobs}
        if update:
            _check_writable(config.baselines)

    async def check(self, job: Job, stop: asyncio.Event, notify: Notify) -> Checked:
        if self._record:
            return self._judged(job, await run_job(job, self._root, stop, notify))
        # Whether the run is kept is known only at its end.
        with tempfile.TemporaryDirectory(prefix="mcpprobe-") as folder:
            scratch = Root(Path(folder))
            result = await run_job(job, scratch, stop, notify)
            checked = self._judged(job, result)
            if checked.code is not Exit.OK and result.output.path:
                try:
                    adopt(self._root, Run.read(scratch.path / result.output.path))
                    return checked
                except ProbeError as error:
                    result = replace(result, unrecorded=without_any_secret(str(error)))
        result = _unrecorded(result)
        return replace(checked, result=result, differences=self._differences(job, result))

    def _judged(self, job: Job, result: Result) -> Checked:
        key, path = _key(job), self._path(_key(job))
        found = self._differences(job, result)
        complete, is_first = _is_complete(job, result), not self._baselines[key]
        shown, command = shown_path(path), self._update_command(key)
        checked = Checked(key, result, shown, found, complete, self._update, is_first, command)
        if checked.updated:
            write_baseline(path, baseline_of(result.output.records))
        return checked

    def _differences(self, job: Job, result: Result) -> list[Difference]:
        if result.output.interrupted:
            return []
        return differences(self._baselines[_key(job)], result.output.records)

    def _path(self, key: str) -> Path:
        return self._config.baselines / f"{key}.toml"

    def _update_command(self, key: str) -> str:
        path = plain_path(self._config.path)
        named = [] if path == nearest_config(Path.cwd()) else ["--config", shown_path(path)]
        return shlex.join(["mcpprobe", "check", *named, "--update", key])

    def _read(self, key: str) -> Baseline:
        path = self._path(key)
        shown = shown_path(path)
        if not path.exists():
            if self._update:
                return {}
            raise UsageError(
                f"{key} has no baseline yet. Write {shown} with "
                f"`{self._update_command(key)}`, and commit it."
            )
        if is_another_file(text := read_text(path)):
            raise UsageError(
                f"{shown} is not a baseline. Move it, or name another folder as baselines."
            )
        try:
            return parse_baseline(text, Path(shown))
        except UsageError as error:
            if isinstance(error, NewerFormat) or not self._update:
                raise
            return {}


def _key(job: Job) -> str:
    assert job.entry.key is not None
    return job.entry.key


def _is_complete(job: Job, result: Result) -> bool:
    """A gate is no gap where the target is declared anonymous, and so is meant to meet one."""
    records = result.output.records
    met_gate = job.options.anonymous and any(r.status is Status.AUTH_REQUIRED for r in records)
    if met_gate:
        records = [record for record in records if record.status is not Status.AUTH_REQUIRED]
    trouble = None if met_gate else result.output.trouble
    output = result.output.model_copy(update={"records": records, "trouble": trouble})
    plain = replace(result, output=output, named_revisions=(), unrecorded=None)
    return trouble is None and exit_code([plain], ()) is Exit.OK


def _unrecorded(result: Result) -> Result:
    records = [record.unrecorded() for record in result.output.records]
    blank = {"run": None, "path": None, "records": records}
    return replace(result, output=result.output.model_copy(update=blank))


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        what = "is read-only" if nearest.is_dir() else "is not a folder"
        raise ProbeError(f"Cannot write the baselines: {shown_path(nearest)} {what}.")
