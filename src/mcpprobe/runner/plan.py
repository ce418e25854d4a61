"""A run, checked from end to end before anything is started, sent or written."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mcpprobe.auth.credentials import Credentials, Tls, identify
from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import Checkout, TargetInfo
from mcpprobe.evidence.recorder import RunHeader, checkout_of
from mcpprobe.evidence.redaction.addresses import secrets_of_variable
from mcpprobe.evidence.redaction.redactor import Redactor
from mcpprobe.evidence.redaction.secrets import looks_like_a_token, names_a_secret
from mcpprobe.probes.catalogue import client_probes, select
from mcpprobe.probes.hosts import KNOWN_HOSTS, host_probe, is_host_name
from mcpprobe.probes.kit.connection import TargetTraits
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.probes.kit.tool_tests import ToolTests
from mcpprobe.runner.random_values import draw
from mcpprobe.spec.revisions import REVISIONS
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.calls import parse_call, parse_object, variables_of
from mcpprobe.targets.options import CommandName, Options
from mcpprobe.targets.target import Target, command_target, parse_target
from mcpprobe.targets.variables import parse_env, variable
from mcpprobe.transports.network import check_route, tls_context
from mcpprobe.wire.values import as_list, as_object

# In a client's command: the server's URL, or the program that is the server on stdio.
MARKS = {Transport.HTTP: "{url}", Transport.STDIO: "{command}"}

_CLIENT_EXAMPLE = f"as in: mcpprobe client -- python client.py {MARKS[Transport.HTTP]}"
_WAITING = Target("client", "client", "local")  # for a client that someone else starts


@dataclass(frozen=True)
class Plan:
    command: CommandName
    target: Target
    options: Options
    probes: list[Probe]
    env: dict[str, str] = field(repr=False)
    redactor: Redactor
    traits: TargetTraits
    credentials: Credentials = field(default_factory=Credentials)
    # Probes that run once in the whole run: after all others, at the newest spoken revision.
    once: tuple[Probe, ...] = ()

    @property
    def name(self) -> str:
        return self.redactor.text(self.options.name or self.target.name, home="~")

    @property
    def transport(self) -> Transport | None:
        """None where it has to be found out."""
        if self.target.command:
            return Transport.STDIO
        return self.options.transport or (Transport.HTTP if self.target.fixture else None)

    def header(self, transport: Transport, auth: str, stored: dict[str, Any]) -> RunHeader:
        """`stored` is what the run file says of the command beyond the usual options."""
        target = TargetInfo(name=self.name, kind=self.target.kind, transport=transport, auth=auth)
        options = {**stored, **self.options.stored(self.command), "env": list(self.env)}
        address = self.redactor.text(self.target.address, home="~")
        label = self.options.label and self.redactor.text(self.options.label, home="~")
        return RunHeader(target, address, options, label, self._checkout)

    def _checkout(self) -> Checkout | None:
        """Nothing on this machine shows which commit a remote server runs."""
        is_local = self.target.kind == "local"
        return checkout_of(self.target.command, self.options.cwd) if is_local else None


def plan_run(what: str | Sequence[str], options: Options) -> Plan:
    """`what` is a URL or a fixture's name, or a command as a list of words."""
    plan = _plan("run", what, options)
    target, env = plan.target, plan.env
    on_stdio = bool(target.command) or options.transport is Transport.STDIO
    if target.command and options.transport not in (None, Transport.STDIO):
        raise UsageError(
            f"A command is a stdio server, so --transport {options.transport} cannot apply."
        )
    if target.url and on_stdio:
        raise UsageError("--transport stdio needs a command after --, not a URL.")
    if env and not on_stdio:
        raise UsageError("--env sets variables for a stdio server. For a URL, use --header.")
    is_protected = target.fixture is not None and check_fixture(target.fixture)
    credentials = identify(target, options, on_stdio, is_protected)
    if credentials.tls != Tls():
        tls_context("https", credentials.tls)  # a file that cannot be used is bad usage
    if target.url:
        check_route(target.url, credentials.tls)
    traits = replace(
        plan.traits,
        fixture=target.fixture is not None,
        authenticated=credentials.method != "none",
        calls=tuple(map(parse_call, dict.fromkeys(options.calls))),
        vary_arguments=options.vary_arguments or target.fixture is not None,
        answer=None if options.answer is None else parse_object(options.answer, "--answer"),
        by_oauth=bool(credentials.client or credentials.login),
        can_withhold=credentials.can_withhold,
        idle=options.idle,
        keys=(*credentials.keys, *(value for name, value in env.items() if names_a_secret(name))),
    )
    for secret in credentials.secrets:
        plan.redactor.add_secret(secret)
    _add_secret_members([*(call.arguments for call in traits.calls), traits.answer], plan.redactor)
    probes = select(options.only, options.skip, options.quick, calling=bool(options.calls))
    plan = replace(plan, probes=probes, traits=traits, credentials=credentials)
    return _with_tool_tests(plan)


def _with_tool_tests(plan: Plan) -> Plan:
    """The probes that run once are set apart, and left out unless the user asked for them."""
    options, others = plan.options, [probe for probe in plan.probes if not probe.runs_once]
    once = tuple(p for p in plan.probes if p.runs_once and getattr(options, str(p.needs)))
    if not once:
        if len(others) == 1 < len(plan.probes):
            raise UsageError("The chosen probes need --explore, or steps in mcpprobe.toml.")
        return replace(plan, probes=others)
    needs = {probe.needs for probe in once}
    steps = options.steps if "steps" in needs else ()
    variables = variables_of(steps, variable)
    for secret in (part for value in variables.values() for part in secrets_of_variable(value)):
        plan.redactor.add_secret(secret)
    _add_secret_members([step.arguments for step in steps], plan.redactor)
    tests = ToolTests(
        steps,
        variables,
        options.explore if "explore" in needs else (),
        options.explore_destructive,
        options.max_calls,
        partial(draw, options.seed, options.max_calls),
    )
    return replace(plan, probes=others, once=once, traits=replace(plan.traits, tool_tests=tests))


def plan_client(command: Sequence[str] | None, options: Options) -> Plan:
    """Without a command, it waits for a client."""
    for revision in options.named_revisions:
        if note := REVISIONS[revision].note:
            raise UsageError(f"{note}, so no client can be tried at it.")
    if command is not None and not (command and command[0]):
        raise UsageError(f"Give the client's command after --, {_CLIENT_EXAMPLE}")
    plan = _plan("client", command, options)
    if command and len(marked_transports(plan)) != 1:
        raise UsageError(
            "Put {url} where the client takes the server's URL, or else {command} where it takes "
            f"a stdio server's command, {_CLIENT_EXAMPLE}"
        )
    if plan.env and not command:
        raise UsageError("--env sets variables for the client's command, and there is none.")
    return replace(plan, probes=select(options.only, options.skip, False, client_probes()))


def marked_transports(plan: Plan) -> list[Transport]:
    words = (*plan.target.command[1:], *plan.env.values())
    return [transport for transport, mark in MARKS.items() if any(mark in word for word in words)]


def plan_tap(host: str, what: str | Sequence[str], options: Options) -> Plan:
    """Its first probe is the host's."""
    if not is_host_name(host):
        raise UsageError(
            "--host takes a short name of lower-case letters, digits and hyphens, "
            f"such as {', '.join(KNOWN_HOSTS)}."
        )
    if not what or not what[0]:
        raise UsageError("Name the server: a URL, or a stdio server's command after --.")
    plan = _plan("tap", what, options)
    if plan.target.user_info:
        raise UsageError(
            "The tap adds nothing to the traffic, so its URL takes no user or password. "
            "Give the credentials to the host."
        )
    if plan.env and not plan.target.command:
        raise UsageError("--env sets variables for a stdio server, and a URL was given.")
    return replace(plan, probes=[host_probe(host)])


def check_fixture(name: str) -> bool:
    """Raises UsageError for an unknown one, and says whether it is protected."""
    from mcpprobe.reference.fixtures import UnknownFixture, load

    try:
        return load(name).profile.protected
    except UnknownFixture as error:
        raise UsageError(str(error)) from error


def _plan(command: CommandName, what: str | Sequence[str] | None, options: Options) -> Plan:
    env, secrets = parse_env(options.env)
    if isinstance(what, str):
        target = parse_target(what, literal=options.literal)
    else:
        target = _WAITING if what is None else command_target(what, env)
    if options.cwd is not None and not options.cwd.is_dir():
        side = "client" if command == "client" else "server"
        raise UsageError(f"The {side} cannot start in {options.cwd}, which is not a folder.")
    if target.fixture is not None:
        check_fixture(target.fixture)
    traits = TargetTraits(
        fixture=False,
        loopback=target.kind != "remote",
        authenticated=False,
        timeout=options.timeout,
        calls=(),
        vary_arguments=False,
        answer=None,
    )
    return Plan(command, target, options, [], env, Redactor([*target.secrets, *secrets]), traits)


def _add_secret_members(value: Any, redactor: Redactor, name: str = "") -> None:
    if isinstance(value, str) and (names_a_secret(name) or looks_like_a_token(value)):
        redactor.add_secret_member(name, value)
    for key, member in (*as_object(value).items(), *((name, item) for item in as_list(value))):
        _add_secret_members(member, redactor, key)
