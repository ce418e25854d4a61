"""Comparing a configured target with its baseline, or making the baseline anew."""

import asyncio
import os
import shlex
import tempfile
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mcpprobe.errors import Exit, ProbeError, UsageError
from mcpprobe.evidence.baseline.contract import (
    Contract,
    ContractChange,
    contract_changes,
    contract_of,
    failed_steps,
)
from mcpprobe.evidence.baseline.toml_file import (
    BaselineFile,
    is_another_file,
    parse_baseline,
    write_baseline,
)
from mcpprobe.evidence.baseline.verdicts import (
    Difference,
    DifferenceKind,
    baseline_of,
    differences,
    host_baseline,
    host_differences,
    without_hosts,
)
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.redaction.redactor import without_any_secret
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import NewerFormat, Run
from mcpprobe.evidence.store.writer import adopt
from mcpprobe.files import read_text
from mcpprobe.probes.catalogue import client_probes, server_probes
from mcpprobe.runner.jobs import Job, run_job
from mcpprobe.runner.pipeline import Notify
from mcpprobe.runner.result import Result, exit_code
from mcpprobe.spec.revisions import TRACKED
from mcpprobe.spec.terms import CALLS_PROBE, OF_CLIENTS, OPENING_PROBES, Status
from mcpprobe.targets.config import Config, nearest_config
from mcpprobe.targets.entries import plain_path, shown_path

if TYPE_CHECKING:  # loaded only for a target that has hosts
    from mcpprobe.runner.hosts.batch import HostResult


@dataclass(frozen=True)
class CheckResult:
    key: str
    result: Result
    path: str  # the baseline's, as it is shown
    differences: list[Difference]
    complete: bool
    updating: bool
    is_first: bool  # there was no baseline
    update_command: str
    hosts: list["HostResult"]
    contract: Contract
    changes: list[ContractChange]

    @property
    def results(self) -> list[Result]:
        return [self.result, *(host.result for host in self.hosts)]

    @property
    def interrupted(self) -> bool:
        return any(result.output.interrupted for result in self.results)

    @property
    def updated(self) -> bool:
        return self.updating and self.complete

    @property
    def failures(self) -> list[Difference]:
        return [] if self.updating else [d for d in self.differences if d.kind.fails]

    @property
    def breaks(self) -> list[ContractChange]:
        return [c for c in self.changes if c.fails and (c.section == "steps" or not self.updating)]

    @property
    def code(self) -> Exit:
        if self.interrupted:
            return Exit.INTERRUPTED
        if self.failures or self.breaks:
            return Exit.FAILED
        is_kept = not any(result.unrecorded for result in self.results)
        return Exit.OK if self.complete and is_kept else Exit.NO_VERDICT


class Checker:
    """Making it reads every baseline, so that a bad one is found before anything is sent."""

    def __init__(
        self, config: Config, jobs: list[Job], root: Root, update: bool, record: bool
    ) -> None:
        self._config, self._root, self._update, self._record = config, root, update, record
        self._baselines = {_key(job): self._read(_key(job)) for job in jobs}
        if any(job.entry.hosts for job in jobs):
            from mcpprobe.runner.hosts.batch import configured_hosts

            self._hosts = {_key(job): configured_hosts(job) for job in jobs}
        if update:
            _check_writable(config.baselines)

    async def check(self, job: Job, stop: asyncio.Event, notify: Notify) -> CheckResult:
        if self._record:
            return await self._run(job, self._root, stop, notify)
        # Whether the runs are kept is known only at their end.
        with tempfile.TemporaryDirectory(prefix="mcpprobe-") as folder:
            scratch = Root(Path(folder))
            checked = await self._run(job, scratch, stop, notify)
            result = checked.result
            if checked.code is not Exit.OK and result.output.path:
                try:
                    for path in filter(None, (each.output.path for each in checked.results)):
                        adopt(self._root, Run.read(scratch.path / path))
                    return checked
                except ProbeError as error:
                    result = replace(result, unrecorded=without_any_secret(str(error)))
        result = _unrecorded(result)
        hosts = [replace(host, result=_unrecorded(host.result)) for host in checked.hosts]
        found = self._differences(job, result, hosts)
        return replace(checked, result=result, hosts=hosts, differences=found)

    async def _run(self, job: Job, root: Root, stop: asyncio.Event, notify: Notify) -> CheckResult:
        result, hosts = await run_job(job, root, stop, notify), []
        if job.entry.hosts and not result.output.interrupted:
            from mcpprobe.runner.hosts.batch import run_hosts

            hosts = await run_hosts(job, self._hosts[_key(job)], root, stop, notify)
        key, path = _key(job), self._path(_key(job))
        baseline, contract = self._baselines[key], _contract(result, root)
        new = set() if self._update else self._new_probes(job)
        judged = [host.record for host in hosts if host.record.status.is_verdict]
        complete = _is_complete(job, result, new) and len(judged) == len(set(job.entry.hosts))
        checked = CheckResult(
            key=key,
            result=result,
            path=shown_path(path),
            differences=self._differences(job, result, hosts),
            complete=complete and not result.unrecorded,  # the contract is read from the run file
            updating=self._update,
            is_first=not baseline.verdicts,
            update_command=self._update_command(key),
            hosts=hosts,
            contract=contract,
            changes=[
                *failed_steps(result.output.records),
                *contract_changes(baseline.contract, contract, new),
            ],
        )
        if checked.updated:
            verdicts = baseline_of(_of_verdicts(result)) | host_baseline(judged)
            write_baseline(path, BaselineFile(verdicts, contract, _versions(job), baseline.text))
        return checked

    def _differences(self, job: Job, result: Result, hosts: list["HostResult"]) -> list[Difference]:
        if result.output.interrupted or any(host.result.output.interrupted for host in hosts):
            return []
        verdicts, new = self._baselines[_key(job)].verdicts, self._new_probes(job)
        of_hosts = host_differences(verdicts, [host.record for host in hosts])
        return [
            *differences(without_hosts(verdicts), _of_verdicts(result), new),
            *(
                replace(d, kind=DifferenceKind.NEW_PROBE) if d.was and d.probe in new else d
                for d in of_hosts
            ),
        ]

    def _new_probes(self, job: Job) -> set[str]:
        """Those that this release has in another version than the one that made the baseline."""
        baseline = self._baselines[_key(job)]
        new = {id_ for id_, _ in baseline.probes.items() ^ _versions(job).items()}
        # The first release made no named calls in a quick run.
        return (
            new | {CALLS_PROBE} if job.options.quick and "calls" not in baseline.contract else new
        )

    def _path(self, key: str) -> Path:
        return self._config.baselines / f"{key}.toml"

    def _update_command(self, key: str) -> str:
        path = plain_path(self._config.path)
        named = [] if path == nearest_config(Path.cwd()) else ["--config", shown_path(path)]
        return shlex.join(["mcpprobe", "check", *named, "--update", key])

    def _read(self, key: str) -> BaselineFile:
        path = self._path(key)
        shown = shown_path(path)
        if not path.exists():
            if self._update:
                return BaselineFile()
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
            return BaselineFile(text=text)  # for its comments


def _key(job: Job) -> str:
    assert job.entry.key is not None
    return job.entry.key


def _versions(job: Job) -> dict[str, int]:
    probes = client_probes() if job.entry.is_client else server_probes()
    return dict.fromkeys(TRACKED, 1) | {id_: probe.version for id_, probe in probes.items()}


def _runs_once(record: Record) -> bool:
    probe = None if record.probe.startswith(OF_CLIENTS) else server_probes().get(record.probe)
    return probe is not None and probe.runs_once


def _of_verdicts(result: Result) -> list[Record]:
    """Steps and explored tools are compared one by one instead."""
    return [record for record in result.output.records if not _runs_once(record)]


def _contract(result: Result, root: Root) -> Contract:
    """From the run file, as `diff` reads it, and so redacted."""
    if result.output.path is None or result.output.interrupted:
        return {}
    run = Run.read(root.path / result.output.path)
    exchanges = run.exchanges()
    return contract_of(run.records, lambda _record: exchanges)


def _is_complete(job: Job, result: Result, new: Container[str]) -> bool:
    """A gate is no gap where the target is declared anonymous, and so is meant to meet one.

    Nor is a `new` probe that gets no verdict, since the baseline has none to compare with.
    """
    records = [
        record
        for record in result.output.records
        if record.revision not in new
        if record.probe not in new or record.probe in OPENING_PROBES or _runs_once(record)
    ]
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
