"""Traffic that is seen in passing, put together into exchanges."""

from collections.abc import Callable

from mcpprobe.observe.events import Event, Requested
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

_MOST_OPEN = 1000  # requests that are followed from one run of a tap into the next
_TURN_BYTES = 4096  # about what an exchange and its headers take in memory


class Transcript:
    """Once it is `full`, its user judges it and rolls it over, or stops."""

    transport: Transport

    def __init__(self, sessions: Sessions) -> None:
        self.turns: list[Turn] = []
        self.on_complete: Callable[[Turn], None] = lambda _turn: None
        self._sessions = sessions
        self._awaited: dict[tuple[Session | None, str], Turn] = {}
        self._bytes = 0

    @property
    def full(self) -> bool:
        return self._bytes > limits.REVISION_BYTES

    def should_roll_over(self, upcoming: Event) -> bool:
        """It waits for a request that comes when no other is open, but not for ever."""
        if not self.full:
            return False
        is_request = isinstance(upcoming, Requested) or upcoming[0] == "stdin"
        is_quiet = all(turn.method == "subscriptions/listen" for turn in self._awaited.values())
        return (is_request and is_quiet) or self._bytes > 1.25 * limits.REVISION_BYTES

    @property
    def unread(self) -> list[Turn]:
        """Those with a message that went by unread."""
        return [
            turn
            for turn in self.turns
            if turn.failure is Failure.LIMIT or any(f.limit for f in (turn.said, *turn.frames) if f)
        ]

    def roll_over(self) -> None:
        """Keep only what is still open, less the messages that have been judged."""
        self._awaited = dict(list(self._awaited.items())[-_MOST_OPEN:])
        still_open = {*self._awaited.values(), *self._open_turns()}
        self.turns = [turn for turn in self.turns if turn in still_open]
        for turn in self.turns:
            turn.abandoned = False
            turn.frames = [
                frame
                for place, frame in enumerate(turn.frames)
                if (place == 0 and frame.event and not frame.messages)  # it began the stream
                or any(response.frame is frame for response in turn.responses)
            ]
        self._sessions.roll_over(self.turns)
        self._bytes = 0

    def finish(self) -> list[Turn]:
        self._sessions.bind(self.turns)
        for turn in self.turns:
            turn.abandoned |= not (turn.ended or turn.response or turn.failure)
        for session in (turn.session for turn in self.unread if turn.session):
            session.whole = session.continued = False
        return self.turns

    def tell(self, event: Event) -> None:
        raise NotImplementedError

    def _open_turns(self) -> list[Turn]:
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

    def _forget(self, id_: object, turn: Turn) -> None:
        if self._awaited.get(key := (turn.session, _spelled(id_))) is turn:
            del self._awaited[key]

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
