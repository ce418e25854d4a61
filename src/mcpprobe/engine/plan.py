"""A run, checked from end to end before anything is sent or written."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mcpprobe.auth.credentials import Credentials, credentials_for
from mcpprobe.engine.options import Options
from mcpprobe.errors import UsageError
from mcpprobe.evidence.redaction import Redactor
from mcpprobe.probes.catalogue import select
from mcpprobe.probes.kit.connection import Setting
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.settings import parse_env
from mcpprobe.targets.target import Target, command_target, parse_target


@dataclass(frozen=True)
class Plan:
    target: Target
    options: Options
    probes: list[Probe]
    credentials: Credentials
    env: dict[str, str] = field(repr=False)
    redactor: Redactor

    @property
    def name(self) -> str:
        return self.redactor.text(self.options.name or self.target.name, home="~")

    @property
    def transport(self) -> Transport | None:
        if self.target.command:
            return Transport.STDIO
        return self.options.transport or (Transport.HTTP if self.target.fixture else None)

    @property
    def setting(self) -> Setting:
        return Setting(
            fixture=self.target.fixture is not None,
            loopback=self.target.kind != "remote",
            authenticated=self.credentials.method != "none",
        )


def plan_run(what: str | Sequence[str], options: Options) -> Plan:
    """`what` is a URL or a fixture's name, or a command as a list of words."""
    env, env_secrets = parse_env(options.env)
    target = parse_target(what) if isinstance(what, str) else command_target(what, env)
    if target.fixture is not None:
        check_fixture(target.fixture)
    on_stdio = bool(target.command) or options.transport is Transport.STDIO
    if target.command and options.transport not in (None, Transport.STDIO):
        raise UsageError(
            f"A command is a stdio server, so --transport {options.transport} cannot apply."
        )
    if target.url and on_stdio:
        raise UsageError("--transport stdio needs a command after --, not a URL.")
    if on_stdio and (options.headers or options.bearer_env):
        raise UsageError("stdio has no headers. Pass credentials to the process with --env.")
    if env and not on_stdio:
        raise UsageError("--env sets variables for a stdio server. For a URL, use --header.")
    credentials = credentials_for(target, options.headers, options.bearer_env)
    redactor = Redactor([*target.secrets, *credentials.secrets, *env_secrets])
    probes = select(options.only, options.skip, options.quick)
    return Plan(target, options, probes, credentials, env, redactor)


def check_fixture(name: str) -> None:
    from mcpprobe.reference.fixtures import UnknownFixture, load

    try:
        load(name)
    except UnknownFixture as error:
        raise UsageError(str(error)) from error
