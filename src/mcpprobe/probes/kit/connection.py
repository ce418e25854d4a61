"""The server as a probe sees it. The runner implements this."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any, Generic, Protocol, TypedDict, TypeVar, Unpack

from mcpprobe.probes.kit.tool_tests import ToolTests
from mcpprobe.session.conditions import Conditions
from mcpprobe.spec.revisions import Era
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.calls import Call
from mcpprobe.targets.options import ExtraToken
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import Message
from mcpprobe.wire.request import AUTO, Bearer, Request
from mcpprobe.wire.values import Object

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Until = Callable[[Exchange], object]


class Stage(IntEnum):
    """When a probe runs, and what may run beside it."""

    OPENING = auto()
    CHECKUP = auto()  # finds out whether anything may run side by side
    ORDINARY = auto()
    SOLO = auto()  # watches or changes the state of the connection
    UNUSUAL = auto()  # asks for what a server may lack, which breaks some old ones
    CANCELLING = auto()  # watches for harm to the next request, so that has to be its own
    DISRUPTIVE = auto()  # sends what is malformed or unasked for, which may break any
    HANDSHAKE = auto()  # watches the opening of the session that the next stage uses
    CAPABLE = auto()  # acts as a client with every capability, which takes a second session
    AS_HOSTS = auto()  # sends what hosts send, in that session if no tool runs
    ENDING = auto()  # ends a session, and that one if no tool runs
    SEPARATE = auto()  # needs connections of its own
    TRAFFIC = auto()  # sends nothing, and judges what the others caused


@dataclass(frozen=True)
class TargetTraits:
    """What is known about the target before anything is sent."""

    fixture: bool
    loopback: bool
    authenticated: bool
    timeout: float
    calls: tuple[Call, ...]
    vary_arguments: bool
    answer: Object | None
    by_oauth: bool = False  # mcpprobe got the token from the server's authorization server
    can_withhold: bool = True  # a request can be sent without any of the credentials
    idle: float | None = None  # seconds for which to leave a process alone
    keys: tuple[str, ...] = field(default=(), repr=False)  # credentials in headers and variables
    tool_tests: ToolTests | None = None

    @property
    def runs_tools(self) -> bool:
        return bool(self.calls) or self.fixture


@dataclass(frozen=True)
class Step(Generic[T_co]):
    """Requests that several probes need, sent once a revision."""

    run: Callable[["Connection"], Awaitable[T_co]]
    stage: Stage


def step(
    stage: Stage = Stage.ORDINARY,
) -> Callable[[Callable[["Connection"], Awaitable[T]]], Step[T]]:
    return lambda run: Step(run, stage)


class Changes(TypedDict, total=False):
    """The fields of `Request` after its method and params."""

    id: Any
    meta: Mapping[str, Any]
    members: Mapping[str, Any]
    headers: Mapping[str, Any]
    provokes: bool
    malformed: bool
    off_revision: bool
    bearer: Bearer


class Connection(Protocol):
    """Requests are completed for the revision, and retried over a new connection when needed."""

    @property
    def revision(self) -> str: ...

    @property
    def modern(self) -> bool: ...

    @property
    def transport(self) -> Transport: ...

    @property
    def traits(self) -> TargetTraits: ...

    @property
    def opening(self) -> Exchange:
        """This revision's `initialize` or `server/discover`, however it went."""

    @property
    def capabilities(self) -> Object: ...

    @property
    def url(self) -> str:
        """The target's, where it has one."""

    @property
    def shut_out(self) -> Exchange | None:
        """The challenge that kept mcpprobe from learning whether the revision is spoken."""

    @property
    def used(self) -> list[Exchange]:
        """All that this probe and its steps have sent so far, answered or not."""

    @property
    def conditions(self) -> Conditions:
        """What the run has found out so far about the way the server is run."""

    @property
    def is_connected(self) -> bool: ...

    def exchanges(self) -> list[Exchange]:
        """Those of all probes that count for this revision, so far."""

    def extra_token(self, kind: ExtraToken) -> str | None:
        """A further token, from the user or a fixture."""

    async def fetch(self, url: str, verb: str = "GET") -> Exchange:
        """A URL that the server named, without credentials or body, however it went."""

    @property
    def noop_request(self) -> Request:
        """A request that every server of this era serves and that changes nothing."""

    async def send(self, request: Request) -> Exchange:
        """Raises NoResponse unless a response came, or the request `provokes` and was refused."""

    async def send_all(self, requests: Iterable[Request]) -> list[Exchange]:
        """As `send`, and side by side where each has a reply of its own."""

    async def together(self, *work: Awaitable[object]) -> None:
        """Side by side. All of it ends before any error is raised."""

    async def request(
        self, method: str, params: Object | None = None, **changes: Unpack[Changes]
    ) -> Exchange: ...

    async def noops(self, count: int) -> list[Exchange]:
        """So many no-ops at once, however they went. None is retried, and no rule judges them."""

    async def start(self, request: Request, until: Until = bool) -> Exchange:
        """Send a request, and return at once. The exchange fills as the reply arrives.

        With `until`, first wait for that or the reply's end, for up to the request's patience.
        A refusal for load that has come by then is retried.
        """

    async def until(self, condition: Callable[[], object], within: float | None = None) -> bool:
        """Wait, by default for up to the timeout, for traffic to make `condition` true."""

    async def pause(self, seconds: float) -> None: ...

    async def cancel(self, exchange: Exchange) -> None:
        """Give up a started request, as a conforming client would."""

    async def hang_up(self, exchange: Exchange) -> None:
        """Stop listening for a started request's reply, and tell the server nothing."""

    async def listener(self, compressed: bool = False) -> Exchange | None:
        """The session's GET, however it went. None where the era or transport has none.

        `compressed`: if it is yet to be sent, it offers compression as real clients do.
        """

    def heard(self, since: Exchange | None = None) -> list[Message]:
        """The messages on any stream of this connection since a request was sent, or all."""

    async def peek(self, request: Request) -> Exchange:
        """One HTTP request to the target's URL, outside any connection."""

    async def close_input(self, within: float) -> bool:
        """Close a stdio server's stdin, and say whether it then exited."""

    async def settle(self) -> None:
        """Return once the server has had its chance to react to what was sent."""

    async def handshake(self, era: Era, version: str, alongside: bool = False) -> Exchange:
        """The opening request for `version` on a connection of its own, however it went."""

    def declaring(self, capabilities: Object, opening: Request | None = None) -> "Connection":
        """The same server, reached as a client with these capabilities, and this `initialize`."""

    def fresh(
        self,
        *,
        initialize: bool = True,
        send_initialized: bool = True,
        alongside: bool = False,
        bearer: Bearer = AUTO,
        opening: Request | None = None,
    ) -> AbstractAsyncContextManager["Connection"]:
        """A new connection, with its opening request and `initialized` unless told otherwise.

        On stdio it replaces the running process, unless `alongside`.
        """

    def before_initialized(self) -> AbstractAsyncContextManager["Connection"]:
        """This session with `initialized` held back until the block ends, or else a new one."""

    def last_use(self) -> AbstractAsyncContextManager["Connection"]:
        """This open session, which is closed when the block ends."""

    def beside(
        self, version: str | None = None, briefly: bool = False
    ) -> AbstractAsyncContextManager["Connection"]:
        """A second session or process, however its opening went, and with `initialized` held back.

        No rule judges its traffic. `briefly`: the opening gets one try, and a short wait.
        """

    async def send_initialized(self) -> None: ...

    async def once(self, step: Step[T]) -> T: ...
