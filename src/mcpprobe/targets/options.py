"""What a run can be asked to do.

Each option is declared here once. Its flag, its key in mcpprobe.toml, its keyword in the Python
API, its place in a `repeat` line and what a run file says of it all follow from that.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mcpprobe.errors import UsageError
from mcpprobe.spec.revisions import TRACKED, check_revision
from mcpprobe.spec.terms import Transport
from mcpprobe.targets import option_values
from mcpprobe.targets.calls import ToolStep, read_steps
from mcpprobe.wire.limits import HOST_SLOTS

CommandName = Literal["run", "client", "tap", "login", "hosts", "init"]


class TransportChoice(StrEnum):
    AUTO = "auto"
    HTTP = "http"
    SSE = "sse"
    STDIO = "stdio"


class ValueKind(NamedTuple):
    read: Callable[[Any], Any]  # from TOML or Python
    flag_type: Any
    keyword_type: str  # as the API annotates it
    separator: str = ""  # between the name and the value of a pair


TEXT = ValueKind(option_values.read_text_value, str | None, "str")
TEXTS = ValueKind(option_values.read_texts, list[str] | None, "str | Sequence[str]")
SWITCH = ValueKind(option_values.read_flag, bool, "bool")
SECONDS = ValueKind(option_values.read_seconds, float, "float")
INTEGER = ValueKind(option_values.read_integer, int, "int")
PATH = ValueKind(option_values.read_path, Path | None, "str | PathLike[str]")
_RATE = ValueKind(option_values.read_rate, float | None, "float")
_REVISIONS = TEXTS._replace(read=option_values.read_revisions)
_TRANSPORT = ValueKind(
    option_values.read_transport, TransportChoice, 'Literal["auto", "http", "sse", "stdio"]'
)
_CALLS = ValueKind(
    option_values.read_calls, TEXTS.flag_type, "Mapping[str, Mapping[str, Any]] | Sequence[str]"
)
_JSON = ValueKind(option_values.read_json, TEXT.flag_type, "Mapping[str, Any]")
_STEPS = ValueKind(read_steps, None, "Sequence[Mapping[str, Any]]")
_HEADERS = ValueKind(option_values.read_pairs(": "), TEXTS.flag_type, "Mapping[str, str]", ":")
_VARIABLES = ValueKind(option_values.read_pairs("="), TEXTS.flag_type, "Mapping[str, str]", "=")


class Role(Enum):
    SELECTION = auto()  # of revisions and probes, which a `repeat` line makes anew
    CONSENT = auto()  # lets tools run
    CREDENTIAL = auto()  # tells an HTTP server who the user is
    HTTP = auto()  # any other that only a URL can take
    CLOCK = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Option:
    name: str  # of its field in `Options`
    default: Any
    kind: ValueKind
    role: Role
    metavar: str
    help: str
    commands: tuple[CommandName, ...] = ("run",)
    key: str = ""  # in mcpprobe.toml and the API
    flag: str | None = ""  # None: it has none
    opposite: str = ""  # the flag that switches it off
    client_help: str = ""  # where it means something else for a client

    def words(self, value: Any) -> list[str]:
        """As a command line. A secret is the `${VAR}` that it came from, or a mark to fill in."""
        if self.flag is None or value is None:
            return []
        if self.kind is SWITCH:
            return [self.flag] if value else [self.opposite] * bool(self.opposite)
        given = value if isinstance(value, tuple) else (value,)
        return [word for each in given for word in (self.flag, self._shown(each))]

    def _shown(self, value: Any) -> str:
        if self.kind.separator:
            name, separator, text = value.partition(self.kind.separator)
            literal = re.sub(r"\$\{\w+\}|\{url\}", "", text).strip().lower()
            return str(
                name + separator + (text if literal in ("", "bearer", "basic") else "[redacted]")
            )
        if self.kind is _JSON:
            return "[redacted]"
        return f"{value:g}" if isinstance(value, float) else str(value)


def _option(default: Any, kind: ValueKind, role: Role, metavar: str, help: str, **more: Any) -> Any:
    is_private = bool(kind.separator) or kind is _JSON
    metadata = {"kind": kind, "role": role, "metavar": metavar, "help": help, **more}
    return field(default=default, repr=not is_private, metadata=metadata)


def _variable(holds: str) -> Any:
    return _option(None, TEXT, Role.CREDENTIAL, "VAR", f"The variable that holds {holds}.")


def _pem(what: str, role: Role = Role.CREDENTIAL) -> Any:
    return _option(None, PATH, role, "FILE", f"{what}, as PEM.", commands=("run", "login"))


def _clock(seconds: float, help: str, **more: Any) -> Any:
    return _option(seconds, SECONDS, Role.CLOCK, "S", help, **more)


EXPLORING = ("explore", "explore_destructive", "max_calls", "seed")
_JUDGING = ("run", "client")
_RECORDING = ("run", "client", "tap")


@dataclass(frozen=True)
class Options:
    named_revisions: tuple[str, ...] = _option(
        (),
        _REVISIONS,
        Role.SELECTION,
        "R",
        "A revision; by default all.",
        commands=_JUDGING,
        key="revisions",
        flag="--revision",
    )
    transport: Transport | None = _option(
        None, _TRANSPORT, Role.HTTP, "", "auto tries Streamable HTTP, then HTTP+SSE."
    )
    only: tuple[str, ...] = _option(
        (), TEXTS, Role.SELECTION, "GLOB", "Run these probes.", commands=_JUDGING
    )
    skip: tuple[str, ...] = _option(
        (), TEXTS, Role.SELECTION, "GLOB", "Leave these out.", commands=_JUDGING
    )
    calls: tuple[str, ...] = _option(
        (),
        _CALLS,
        Role.CONSENT,
        "'TOOL=JSON'",
        "Allow this tool to run with these arguments.",
        flag="--call",
    )
    vary_arguments: bool = _option(
        False, SWITCH, Role.CONSENT, "", "Also allow them to be altered or left out."
    )
    answer: str | None = _option(
        None,
        _JSON,
        Role.CONSENT,
        "JSON",
        "The reply when a tool elicits input; by default decline.",
    )
    steps: tuple[ToolStep, ...] = _option(
        (), _STEPS, Role.CONSENT, "", "Calls that run once, in order.", flag=None
    )
    explore: tuple[str, ...] = _option(
        (), TEXTS, Role.CONSENT, "GLOB", "Allow these tools to run with generated arguments."
    )
    explore_destructive: bool = _option(
        False, SWITCH, Role.CONSENT, "", "Also those among them that are marked destructive."
    )
    max_calls: int = _option(25, INTEGER, Role.CONSENT, "N", "The most such calls of one tool.")
    seed: int = _option(0, INTEGER, Role.CONSENT, "N", "Another one gives other random arguments.")
    quick: bool = _option(
        False, SWITCH, Role.SELECTION, "", "Run only the basic probes.", opposite="--full"
    )
    name: str | None = _option(
        None, TEXT, Role.OTHER, "NAME", "The target's name in the matrix.", commands=_RECORDING
    )
    label: str | None = _option(
        None, TEXT, Role.OTHER, "TEXT", "The release that is probed.", commands=_RECORDING
    )
    bearer_env: str | None = _variable("a bearer token")
    anonymous: bool = _option(
        False, SWITCH, Role.HTTP, "", "Do not use the token that `login` stored."
    )
    client_id: str | None = _option(
        None, TEXT, Role.CREDENTIAL, "ID", "Get a token as this OAuth client."
    )
    client_secret_env: str | None = _variable("that client's secret")
    issuer: str | None = _option(
        None, TEXT, Role.CREDENTIAL, "URL", "The authorization server that the client belongs to."
    )
    scope: str | None = _option(
        None, TEXT, Role.CREDENTIAL, "'A B'", "The scopes that the client asks for."
    )
    client_cert: Path | None = _pem("A TLS client certificate")
    client_key: Path | None = _pem("Its key, if that is another file")
    ca_cert: Path | None = _pem("A private certificate authority", Role.HTTP)
    other_audience_env: str | None = _variable("a token for another server")
    low_scope_env: str | None = _variable("a token with too little scope")
    other_user_env: str | None = _variable("a second user's token")
    expired_token_env: str | None = _variable("a token that has expired")
    headers: tuple[str, ...] = _option(
        (),
        _HEADERS,
        Role.CREDENTIAL,
        "'K: V'",
        "An HTTP header; ${VAR} is filled in.",
        flag="--header",
    )
    env: tuple[str, ...] = _option(
        (),
        _VARIABLES,
        Role.OTHER,
        "K=V",
        "A variable for the command; ${VAR} is filled in.",
        commands=_RECORDING,
    )
    cwd: Path | None = _option(
        None, PATH, Role.OTHER, "", "Where a command starts.", commands=_JUDGING, flag=None
    )
    timeout: float = _clock(
        10,
        "Seconds for each request.",
        commands=(*_JUDGING, "login"),
        client_help="Seconds of silence before the client is stopped.",
    )
    deadline: float = _clock(
        300, "Seconds for each target.", commands=_JUDGING, client_help="Seconds for all its runs."
    )
    slow: float = _clock(5, "A later reply is DEGRADED.")
    start_timeout: float = _clock(
        60,
        "Seconds for a server to first answer.",
        commands=_JUDGING,
        client_help="Seconds for it to send its first request.",
    )
    rate: float | None = _option(
        None, _RATE, Role.OTHER, "N", "Requests a second; by default as many as the server allows."
    )
    concurrency: int = _option(
        HOST_SLOTS, INTEGER, Role.OTHER, "N", "Requests awaiting one host, or processes at once."
    )
    single_instance: bool = _option(
        False, SWITCH, Role.OTHER, "", "Never have two processes or sessions open at once."
    )
    idle: float | None = _option(
        None, _RATE, Role.OTHER, "S", "Leave a stdio server idle this long, to see if it quits."
    )
    keep_content: bool = _option(
        False,
        SWITCH,
        Role.OTHER,
        "",
        "Store resources and results, not their hashes.",
        commands=_RECORDING,
    )

    # These are mcpprobe's own to set.
    literal: bool = False  # the URL is untrusted, so no ${VAR} in it is filled in
    off_loopback: bool = False  # nor may its host name lead to this machine
    slots: int | None = None  # this run's share of the concurrency, when it has company

    def __post_init__(self) -> None:
        for revision in self.named_revisions:
            check_revision(revision)
        for option in with_role(Role.CLOCK):
            check_seconds(str(option.flag), getattr(self, option.name))
        answers = self.answer and not (self.steps or self.explore)
        for flag, given in (("--vary-arguments", self.vary_arguments), ("--answer", answers)):
            if given and not self.calls:
                raise UsageError(f"{flag} applies to tools named with --call, and none is.")
        for name in (name for name in EXPLORING if name in self.given and not self.explore):
            flag = name.replace("_", "-")
            raise UsageError(f"--{flag} applies to tools named with --explore, and none is.")
        if not 0 < self.max_calls <= 10_000:
            raise UsageError(f"--max-calls takes a number from 1 to 10,000, not {self.max_calls}.")
        for flag, number in (
            ("--rate", self.rate),
            ("--idle", self.idle),
            ("--concurrency", self.concurrency),
        ):
            if number is not None and not 0 < number < 1e7:
                raise UsageError(f"{flag} takes a number above 0, not {number:g}.")
        if self.name is not None and not (self.name.strip() and self.name.isprintable()):
            raise UsageError("--name takes a name of printable characters.")
        if self.label is not None and not (self.label.strip() and self.label.isprintable()):
            raise UsageError("--label takes a text of printable characters, such as v1.4.0.")

    @property
    def revisions(self) -> tuple[str, ...]:
        return tuple(r for r in TRACKED if r in (self.named_revisions or TRACKED))

    @property
    def in_flight(self) -> int:
        return self.slots or self.concurrency

    @property
    def cold_start(self) -> float:
        """Seconds for a URL to first answer. Unless it is given, it follows a shorter --timeout."""
        is_given = self.start_timeout != Options.start_timeout
        return self.start_timeout if is_given else min(self.start_timeout, 6 * self.timeout)

    @property
    def given(self) -> dict[str, Any]:
        """Those that differ from their defaults, by field."""
        pairs = ((option, getattr(self, option.name)) for option in OPTIONS)
        return {option.name: value for option, value in pairs if value != option.default}

    def stored(self, command: CommandName) -> dict[str, Any]:
        """For a run file: the choices that can hold no secret."""
        return {
            option.key: getattr(self, option.name)
            for option in OPTIONS
            if command in option.commands
            if option.kind in (TEXTS, SWITCH, SECONDS, INTEGER) and option.role is not Role.HTTP
        }


# What `hosts` takes of the options of `run`: how to reach the server, and which tools may run.
_FOR_HOSTS = (
    *("transport", "calls", "name", "env", "cwd", "keep_content", "headers", "bearer_env"),
    *("anonymous", "client_id", "client_secret_env", "issuer", "scope", "client_cert"),
    *("client_key", "ca_cert", "timeout", "deadline", "start_timeout", "label"),
)
# What `init` takes of them: how to reach the server, and how much of it to check.
_FOR_INIT = (
    *(name for name in _FOR_HOSTS if name not in ("calls", "keep_content")),
    *("named_revisions", "quick", "only", "skip"),
)


def _declared() -> Iterator[Option]:
    for each in fields(Options):
        if each.metadata:
            usual: dict[str, Any] = {"key": each.name, "flag": f"--{each.name.replace('_', '-')}"}
            option = Option(each.name, each.default, **(usual | dict(each.metadata)))
            shared: dict[CommandName, Any] = {"hosts": _FOR_HOSTS, "init": _FOR_INIT}
            more = (command for command, names in shared.items() if option.name in names)
            yield replace(option, commands=(*option.commands, *more))


OPTIONS = tuple(_declared())


def with_role(*roles: Role) -> list[Option]:
    return [option for option in OPTIONS if option.role in roles]


def names_with_role(*roles: Role) -> set[str]:
    return {option.name for option in with_role(*roles)}


def names_for(command: CommandName) -> set[str]:
    return {option.name for option in OPTIONS if command in option.commands}


def check_seconds(flag: str, seconds: float) -> None:
    if not 0 < seconds < 1e7:
        raise UsageError(f"{flag} takes a number of seconds above 0, not {seconds:g}.")


class ExtraToken(StrEnum):
    """A further token with which a rule can be tried."""

    OTHER_AUDIENCE = "other_audience"
    LOW_SCOPE = "low_scope"
    OTHER_USER = "other_user"
    EXPIRED = "expired_token"

    @property
    def flag(self) -> str:
        return f"--{self.value.replace('_', '-')}-env"
