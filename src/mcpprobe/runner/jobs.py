"""One entry with its options settled, and running it."""

import asyncio
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.redaction.addresses import secrets_of_variable
from mcpprobe.evidence.root import Root
from mcpprobe.files import read_text
from mcpprobe.runner.pipeline import Notify, Source, run_source
from mcpprobe.runner.plan import Plan, plan_client, plan_run
from mcpprobe.runner.repeat import repeat_command
from mcpprobe.runner.result import Result
from mcpprobe.runner.server.launch import Launch, free_port
from mcpprobe.runner.server.source import ServerSource
from mcpprobe.targets.config import (
    CONFIG_NAME,
    PORT,
    Config,
    find_config,
    is_name,
    nearest_config,
    read_config,
)
from mcpprobe.targets.entries import Command, TargetEntry, merged, shown_path
from mcpprobe.targets.options import Options, Role, names_for, names_with_role
from mcpprobe.targets.target import command_target, is_loopback
from mcpprobe.targets.variables import parse_env, variable

_ANY_PORT = 1  # stands in while a job is only being checked


@dataclass(frozen=True, slots=True)
class Job:
    entry: TargetEntry
    options: Options
    name: str  # as the matrix will have it
    url: str | None  # None when the job needs no address that another could be using
    flags: Mapping[str, Any] = field(repr=False)  # of the options, those that were typed

    @property
    def inputs(self) -> list[str | Path | None]:
        """The files that it reads, among words that name none."""
        entry, options = self.entry, self.options
        words = [*entry.start, *(() if isinstance(entry.what, str) else entry.what), *options.env]
        return [*words, entry.file, options.ca_cert, options.client_cert, options.client_key]


def prepare(entry: TargetEntry, flags: Mapping[str, Any]) -> Job:
    """Raises UsageError for whatever would stop the job. `flags` are fields of `Options`."""
    options = Options(**merged(entry.settings, flags))
    if entry.is_client and (stray := sorted({*entry.settings, *flags} - names_for("client"))):
        raise UsageError(f"{stray[0]} applies to a server, and this target is a client.")
    plan, _ = _planned(entry, options, _ANY_PORT)
    return Job(entry, options, plan.name, None if PORT in entry.what else plan.target.url, flags)


def prepare_named(config: Config, name: str, flags: Mapping[str, Any]) -> Job:
    entry = config.entry(name)
    try:
        return prepare(entry, flags)
    except UsageError as error:
        raise UsageError(f"{config.path}, {entry.label}: {error}") from None


def prepare_typed(
    text: str,
    flags: Mapping[str, Any],
    folder: Path,
    root: Path | None = None,
    encoding: str | None = None,
) -> Job:
    """A URL, a fixture, or a name in the mcpprobe.toml nearest to `root` or `folder`."""
    if is_name(text) and (path := find_config(folder, root)):
        config = read_config(path, read_text(path, encoding))
        # An unknown word with a dot is more likely a host or a script, which has advice of its own.
        if text in config.entries or not ("." in text or is_loopback(text)):
            return prepare_named(config, text, flags)
    return prepare(TargetEntry(text), flags)


def plan_of(job: Job) -> Plan:
    return _planned(job.entry, job.options, _ANY_PORT)[0]


def launch_plan(job: Job) -> tuple[Plan, Launch | None]:
    """The plan to carry out now, and what starts the server at its URL, if the job has that."""
    return _planned(job.entry, job.options, free_port() if job.entry.start else _ANY_PORT)


async def run_job(
    job: Job,
    root: Root | None,
    stop: asyncio.Event,
    notify: Notify = lambda _progress: None,
) -> Result:
    source = _source(job, free_port() if job.entry.start else _ANY_PORT)
    result = await run_source(source, root, stop, notify)
    return replace(result, repeat=repeater(job)) if job.entry.key else result


def repeater(job: Job) -> Callable[[Record], str]:
    if job.entry.key:
        return partial(_repeat_by_name, job)
    return lambda record: _source(job, _ANY_PORT).repeat(record)


def _source(job: Job, port: int) -> Source:
    plan, launch = _planned(job.entry, job.options, port)
    if not job.entry.is_client:
        return ServerSource(plan, launch)
    from mcpprobe.runner.client.source import ClientSource  # which loads the reference server

    return ClientSource(plan)


def _planned(entry: TargetEntry, options: Options, port: int) -> tuple[Plan, Launch | None]:
    if not isinstance(entry.what, str):
        return _of_command(entry, options), None
    if not entry.start:
        return plan_run(entry.what, options), None

    def at_port(text: str) -> str:
        return text.replace(PORT, str(port))

    command, brought = _expanded(tuple(map(at_port, entry.start)), entry.variables)
    env, secrets = parse_env(map(at_port, options.env))
    plan = plan_run(at_port(entry.what), replace(options, env=()))
    for secret in (*secrets, *brought, *command_target(command, env).secrets):
        plan.redactor.add_secret(secret)
    return plan, Launch(command, env, plan)


def _of_command(entry: TargetEntry, options: Options) -> Plan:
    """The command runs with its variables filled in, and is shown and stored as it was written."""
    command, secrets = _expanded(tuple(entry.what), entry.variables)
    plan = (plan_client if entry.is_client else plan_run)(command, options)
    if not entry.variables:
        return plan
    for secret in secrets:
        plan.redactor.add_secret(secret)
    address = command_target(entry.what, plan.env).address
    return replace(plan, target=replace(plan.target, address=address))


def _expanded(command: Command, variables: Collection[str]) -> tuple[Command, list[str]]:
    """No shell stands between a file and its command. Also gives the secrets that came in."""
    values = {f"${{{name}}}": variable(name, "The command") for name in sorted(variables)}
    words = (re.sub(r"\$\{[^{}]+\}", lambda m: values.get(m[0], m[0]), word) for word in command)
    return tuple(words), [part for value in values.values() for part in secrets_of_variable(value)]


def _repeat_by_name(job: Job, record: Record) -> str:
    """The file has the rest, so only the flags that were typed are repeated."""
    given = dict(job.flags)
    if given.keys() & names_with_role(Role.CONSENT):
        given["calls"] = job.options.calls
    plan = replace(plan_of(job), command="run")
    return repeat_command(plan, record, given, shlex.join(naming(job.entry)))


def naming(entry: TargetEntry) -> list[str]:
    """The arguments that lead `run` from the current folder to a configured target."""
    assert entry.file is not None
    assert entry.key is not None
    if entry.file == nearest_config(Path.cwd()):
        return [entry.key]
    if entry.file.name == CONFIG_NAME:
        return ["--root", shown_path(entry.file.parent), entry.key]
    return ["--targets", shown_path(entry.file)]
