"""One entry with its options settled, and running it."""

import asyncio
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcpprobe.engine.options import Options
from mcpprobe.engine.outcome import Result
from mcpprobe.engine.plan import Plan, plan_run
from mcpprobe.engine.repeat import repeat_command
from mcpprobe.engine.run import run_target
from mcpprobe.engine.schedule import Progress
from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.root import Root
from mcpprobe.jobs.launch import Launch, free_port
from mcpprobe.targets.config import PORT, Config, find_config, is_name, read_config
from mcpprobe.targets.entries import CLIENT_SETTINGS, Command, Entry, merged
from mcpprobe.targets.settings import expand, parse_env
from mcpprobe.targets.target import command_target, is_loopback

if TYPE_CHECKING:
    from mcpprobe.observe.client.plan import ClientPlan

_ANY_PORT = 1  # stands in while a job is only being checked


@dataclass(frozen=True, slots=True)
class Job:
    entry: Entry
    options: Options
    name: str  # as the matrix will have it
    url: str | None  # None when the job needs no address that another could be using


def prepare(entry: Entry, flags: Mapping[str, Any]) -> Job:
    """Raises UsageError for whatever would stop the job. `flags` are fields of `Options`."""
    options = Options(**merged(entry.settings, flags))
    if options.cwd is not None and not options.cwd.is_dir():
        raise UsageError(f"The working folder {options.cwd} does not exist.")
    if entry.is_client:
        if stray := sorted({*entry.settings, *flags} - CLIENT_SETTINGS):
            raise UsageError(f"{stray[0]} applies to a server, and this target is a client.")
        return Job(entry, options, _client_plan(entry, options).name, None)
    plan, _ = _planned(entry, options, _ANY_PORT)
    return Job(entry, options, plan.name, None if PORT in entry.what else plan.target.url)


def prepare_named(config: Config, name: str, flags: Mapping[str, Any]) -> Job:
    entry = config.entry(name)
    try:
        return prepare(entry, flags)
    except UsageError as error:
        raise UsageError(f"{config.path}, {entry.label}: {error}") from None


def prepare_typed(text: str, flags: Mapping[str, Any], *folders: Path) -> Job:
    """A URL, a fixture, or a name in the mcpprobe.toml nearest to `folders`."""
    if is_name(text) and (path := find_config(*folders)):
        config = read_config(path)
        # An unknown word with a dot is more likely a host or a script, which has advice of its own.
        if text in config.entries or not ("." in text or is_loopback(text)):
            return prepare_named(config, text, flags)
    return prepare(Entry(text), flags)


def plan_of(job: Job) -> Plan:
    return _planned(job.entry, job.options, _ANY_PORT)[0]


async def run_job(
    job: Job,
    root: Root | None,
    stop: asyncio.Event,
    notify: Callable[[Progress], None] = lambda _progress: None,
) -> Result:
    if job.entry.is_client:
        from mcpprobe.observe.client.run import run_client

        return await run_client(_client_plan(job.entry, job.options), root, stop, notify)
    plan, launch = _planned(job.entry, job.options, free_port() if job.entry.start else _ANY_PORT)
    if launch is None:
        result = await run_target(plan, root, stop, notify)
    else:
        async with launch.running(stop):
            result = await run_target(plan, root, stop, notify)
            trouble = launch.trouble() or result.output.trouble
        result = replace(result, output=result.output.model_copy(update={"trouble": trouble}))
    return replace(result, repeat=repeater(job)) if job.entry.key else result


def repeater(job: Job) -> Callable[[Record], str]:
    if job.entry.key:
        return partial(_repeat_by_name, job.entry.key)
    return lambda record: repeat_command(plan_of(job), record)


def _planned(entry: Entry, options: Options, port: int) -> tuple[Plan, Launch | None]:
    if not isinstance(entry.what, str):
        return plan_run(_expanded(entry.what) if entry.key else entry.what, options), None
    if not entry.start:
        return plan_run(entry.what, options), None

    def at_port(text: str) -> str:
        return text.replace(PORT, str(port))

    command = _expanded(tuple(map(at_port, entry.start)))
    env, secrets = parse_env(map(at_port, options.env))
    plan = plan_run(at_port(entry.what), replace(options, env=()))
    for secret in (*secrets, *command_target(command, env).secrets):
        plan.redactor.hunt(secret)
    return plan, Launch(command, env, plan)


def _client_plan(entry: Entry, options: Options) -> "ClientPlan":
    from mcpprobe.observe.client.plan import plan_client

    return plan_client(_expanded(tuple(entry.what)), options)


def _expanded(command: Command) -> Command:
    """No shell stands between mcpprobe.toml and the command."""
    return tuple(expand(word, "The command")[0] for word in command)


def _repeat_by_name(key: str, record: Record) -> str:
    probes = filter(None, (record.probe, record.facts.get("provoked_by")))
    only = [word for probe in probes for word in ("--only", probe)]
    return shlex.join(["mcpprobe", "run", "--revision", record.revision, *only, key])
