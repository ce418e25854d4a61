"""Running several hosts against one target, side by side."""

import asyncio
import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.redaction.exchanges import stderr_end
from mcpprobe.evidence.root import Root
from mcpprobe.runner.hosts.host import Host, InstalledHost
from mcpprobe.runner.hosts.known import as_named, choose_hosts
from mcpprobe.runner.hosts.source import HostPool, HostSource
from mcpprobe.runner.jobs import Job, launch_plan, naming
from mcpprobe.runner.pipeline import Notify, Progress, run_source
from mcpprobe.runner.repeat import repeat_hosts
from mcpprobe.runner.result import Result
from mcpprobe.spec.terms import Status


@dataclass(frozen=True)
class HostResult:
    """One host's run, and the words that explain it, which are shown and never stored."""

    host: Host
    result: Result
    host_said: str  # the end of what the host printed, if it failed
    server_said: str | None  # the end of the stderr of a stdio server that failed

    @property
    def record(self) -> Record:
        return self.result.output.records[0]

    @property
    def code(self) -> Exit:
        status = self.record.status
        if self.result.output.interrupted:
            return Exit.INTERRUPTED
        if status.is_verdict and status is not Status.SUPPORTED:
            return Exit.FAILED
        return Exit.OK if status.is_verdict and not self.result.unrecorded else Exit.NO_VERDICT


def configured_hosts(job: Job) -> list[InstalledHost]:
    """Those that mcpprobe.toml names for the job. Raises UsageError for one that is missing."""
    entry = job.entry
    try:
        return choose_hosts(entry.hosts, entry.file.parent) if entry.hosts and entry.file else []
    except UsageError as error:
        raise UsageError(f"{entry.file}, {entry.label}: {error}") from None


async def run_hosts(
    job: Job,
    hosts: Sequence[InstalledHost],
    root: Root | None,
    stop: asyncio.Event | None = None,
    notify: Notify = lambda _progress: None,
    pool: HostPool | None = None,
) -> list[HostResult]:
    """In the order of `hosts`. A host that had not begun when `stop` was set has no result.

    Each `Progress` has a host's name and what it is doing, or in the end its status.
    """
    if job.entry.is_client:
        raise UsageError(f"{job.entry.key} is a client, and hosts are run against a server.")
    stop, pool = stop or asyncio.Event(), pool or HostPool()
    plan, launch = launch_plan(job)

    async def one(installed: InstalledHost) -> HostResult | None:
        async with pool.places:
            if stop.is_set():
                return None
            source = HostSource(plan, installed, pool)
            result = await run_source(source, root, stop, notify)
        if result.output.trouble and launch and (cause := launch.diagnosis()):
            result = replace(result, output=result.output.model_copy(update={"trouble": cause}))
        if job.entry.key:  # the file has the rest
            ending = shlex.join(naming(job.entry))
            again = repeat_hosts(plan, as_named(installed), job.flags, ending)
            result = replace(result, repeat=lambda _record: again)
        notify(Progress(installed.host.name, result.output.records[0].status, 1, 1))
        output = source.verdict.trial.output
        said = stderr_end(output, plan.redactor).strip() if output.exit_code else ""
        return HostResult(installed.host, result, said, source.server_said)

    async with launch.running(stop) if launch else nullcontext():
        tasks = [asyncio.create_task(one(installed)) for installed in hosts]
        try:
            results = await asyncio.gather(*tasks)
        finally:  # one host's error leaves no other running
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    return [result for result in results if result]
