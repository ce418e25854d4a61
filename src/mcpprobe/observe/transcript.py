"""Traffic that is seen in passing, put together into exchanges."""

from collections.abc import Callable

from mcpprobe.observe.events import Event
from mcpprobe.observe.sessions import Sessions
from mcpprobe.probes.client.conduct import Session, Turn
from mcpprobe.probes.client.jsonrpc import is_id
from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Failure
from mcpprobe.wire.frames import Frame, Message
from mcpprobe.wire.request import OMIT, Request
from mcpprobe.wire.values import as_object, is_integer

_TURN_BYTES = 4096  # about what an exchange and its headers take in memory


class Transcript:
    """Once it is `full` it takes nothing more, so what it holds has no gaps."""

    transport: Transport

    def __init__(self, sessions: Sessions) -> None:
        self.turns: list[Turn] = []
        self.full = False
        self.on_complete: Callable[[Turn], None] = lambda _turn: None
        self._sessions = sessions
        self._awaited: dict[tuple[Session | None, str], Turn] = {}
        self._bytes = 0

    def tell(self, event: Event) -> None:
        if not self.full:
            self._take(event)
            self.full = self._bytes > limits.REVISION_BYTES

    def finish(self) -> list[Turn]:
        self._sessions.bind(self.turns)
        for turn in self.turns:
            turn.abandoned |= not (turn.ended or turn.response or turn.failure)
            frames = filter(None, (turn.said, *turn.frames))
            if turn.session and (turn.failure is Failure.LIMIT or any(f.limit for f in frames)):
                turn.session.whole = False  # a message went by unread
        return self.turns

    def _take(self, event: Event) -> None:
        raise NotImplementedError

    def _begin(self, turn: Turn, at: float) -> Turn:
        turn.started_at = at
        self._bytes += _TURN_BYTES
        self.turns.append(turn)
        return turn

    def _read_request(self, turn: Turn, said: Frame) -> None:
        self._bytes += 2 * said.weight
        turn.said, turn.body, turn.sent = said, said.raw, said.value
        message = said.messages[0] if said.messages else None
        params = message.params if message else {}
        turn.request = Request(
            message.method if message and len(said.messages) == 1 else None,
            {name: value for name, value in params.items() if name != "_meta"},
            id=message.body.get("id", OMIT) if message else OMIT,
            meta=as_object(params.get("_meta")),
            verb=turn.verb,
            malformed=not (message and said.value is message.body and _is_well_formed(message)),
            runs_tool=message is not None and message.method == "tools/call",
        )

    def _await(self, turn: Turn, channel: Session | None) -> None:
        self._awaited |= {(channel, _spelled(id_)): turn for id_ in turn.ids}

    def _asker(self, message: Message, channel: Session | None) -> Turn | None:
        return self._awaited.pop((channel, _spelled(message.id)), None)

    def _attach(self, turn: Turn, frame: Frame) -> None:
        self._bytes += frame.weight
        turn.frames.append(frame)

    def _answer(self, turn: Turn, response: Message, at: float) -> None:
        turn.responses.append(response)
        if turn.elapsed is None:
            turn.elapsed = max(at - turn.started_at, 0)
            self._sessions.note_response(turn)


def _spelled(id_: object) -> str:
    """A response whose id changed type still finds its request, and is judged there."""
    return str(int(id_) if is_integer(id_) else id_)


def _is_well_formed(message: Message) -> bool:
    body, meta = message.body, as_object(message.params.get("_meta"))
    half_modern = (names.PROTOCOL_VERSION in meta) != (names.CLIENT_CAPABILITIES in meta)
    return (
        body.get("jsonrpc") == "2.0"
        and message.frame.is_utf8
        and is_id(body.get("id", 0))
        and (message.is_response or message.method is not None)
        and not (message.is_notification and "id" in body)
        and isinstance(body.get("params", {}), dict)
        and not half_modern
    )
