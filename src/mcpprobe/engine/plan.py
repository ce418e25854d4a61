"""A run, checked from end to end before anything is sent or written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mcpprobe.auth.credentials import Credentials
from mcpprobe.engine.identity import identify
from mcpprobe.engine.options import Options
from mcpprobe.errors import UsageError
from mcpprobe.evidence.redaction import Redactor
from mcpprobe.evidence.secrets import looks_like_a_token, names_a_secret
from mcpprobe.probes.catalogue import select
from mcpprobe.probes.kit.connection import Setting
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.calls import parse_call, parse_object
from mcpprobe.targets.settings import parse_env
from mcpprobe.targets.target import Target, command_target, parse_target
from mcpprobe.transports.network import check_route
from mcpprobe.wire.values import as_list, as_object


@dataclass(frozen=True)
class Plan:
    target: Target
    options: Options
    probes: list[Probe]
    credentials: Credentials
    env: dict[str, str] = field(repr=False)
    redactor: Redactor
    setting: Setting

    @property
    def name(self) -> str:
        return self.redactor.text(self.options.name or self.target.name, home="~")

    @property
    def transport(self) -> Transport | None:
        if self.target.command:
            return Transport.STDIO
        return self.options.transport or (Transport.HTTP if self.target.fixture else None)


def plan_run(what: str | Sequence[str], options: Options) -> Plan:
    """`what` is a URL or a fixture's name, or a command as a list of words."""
    env, env_secrets = parse_env(options.env)
    if isinstance(what, str):
        target = parse_target(what, literal=options.literal)
    else:
        target = command_target(what, env)
    if options.cwd is not None and not options.cwd.is_dir():
        raise UsageError(f"The server cannot start in {options.cwd}, which is not a folder.")
    if target.fixture is not None:
        check_fixture(target.fixture)
    on_stdio = bool(target.command) or options.transport is Transport.STDIO
    if target.command and options.transport not in (None, Transport.STDIO):
        raise UsageError(
            f"A command is a stdio server, so --transport {options.transport} cannot apply."
        )
    if target.url and on_stdio:
        raise UsageError("--transport stdio needs a command after --, not a URL.")
    if env and not on_stdio:
        raise UsageError("--env sets variables for a stdio server. For a URL, use --header.")
    credentials = identify(target, options, on_stdio)
    if target.url:
        check_route(target.url, credentials.tls)
    redactor = Redactor([*target.secrets, *credentials.secrets, *env_secrets])
    probes = select(options.only, options.skip, options.quick)
    setting = Setting(
        fixture=target.fixture is not None,
        loopback=target.kind != "remote",
        authenticated=credentials.method != "none",
        timeout=options.timeout,
        calls=tuple(map(parse_call, dict.fromkeys(options.calls))),
        vary_arguments=options.vary_arguments or target.fixture is not None,
        answer=None if options.answer is None else parse_object(options.answer, "--answer"),
        by_oauth=bool(credentials.client or credentials.login),
        can_withhold=credentials.can_withhold,
        keys=(*credentials.keys, *(value for name, value in env.items() if names_a_secret(name))),
    )
    for call in setting.calls:
        _hunt_secret_members(call.arguments, redactor)
    _hunt_secret_members(setting.answer, redactor)
    return Plan(target, options, probes, credentials, env, redactor, setting)


def _hunt_secret_members(value: Any, redactor: Redactor, name: str = "") -> None:
    if isinstance(value, str) and (names_a_secret(name) or looks_like_a_token(value)):
        redactor.hunt_member(name, value)
    for key, member in (*as_object(value).items(), *((name, item) for item in as_list(value))):
        _hunt_secret_members(member, redactor, key)


def check_fixture(name: str) -> None:
    from mcpprobe.reference.fixtures import UnknownFixture, load

    try:
        load(name)
    except UnknownFixture as error:
        raise UsageError(str(error)) from error
