"""The transcript of a stdio server's pipes."""

from mcpprobe.observe.events import Event, Exited, Failed, Piped
from mcpprobe.observe.sessions import Sessions
from mcpprobe.observe.transcript import Transcript
from mcpprobe.probes.client.conduct import Turn
from mcpprobe.spec.names import SUBSCRIPTION_ID
from mcpprobe.spec.terms import Transport
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Failure, Process
from mcpprobe.wire.frames import Frame, Message
from mcpprobe.wire.lines import UNTERMINATED, LineParser
from mcpprobe.wire.request import OMIT, Request
from mcpprobe.wire.values import dig


class StdioTranscript(Transcript):
    transport = Transport.STDIO

    def __init__(self, at: float) -> None:
        super().__init__(Sessions(alone=True, served=None))
        self._process = Process()
        # It stands for the process, and holds whatever belongs to no request.
        self._stream = self._begin(Turn(Request(id=OMIT, verb="GET"), process=self._process), at)
        self._parsers = {"stdin": LineParser(), "stdout": LineParser()}
        self._ids = {"None"}  # all that a response may rightly have
        self._knows_all_ids = True

    def finish(self) -> list[Turn]:
        # A side that was stopped between a message and its newline has broken no rule.
        said = (turn.said for turn in reversed(self.turns) if turn.said)
        heard = (turn.frames[-1] for turn in self.turns if turn.frames)
        last = (next(said, None), max(heard, key=lambda frame: frame.order, default=None))
        for frame, pipe in zip(last, ("stdin", "stdout"), strict=True):
            if frame and frame.misframed == UNTERMINATED and pipe in self._parsers:
                frame.misframed = None
        return super().finish()

    def _open_turns(self) -> list[Turn]:
        return [self._stream]

    def roll_over(self) -> None:
        super().roll_over()
        self._ids, self._knows_all_ids = set(), False

    def tell(self, event: Event) -> None:
        if isinstance(event, Exited):
            self._process.exit_code, self._process.signalled = event
        elif isinstance(event, Failed):
            self._stream.fail(Failure(event.failure), event.cause, event.advice)
        elif isinstance(event, Piped) and event.pipe == "stderr":
            self._process.stderr = (self._process.stderr + event.chunk)[-limits.SAMPLE_BYTES :]
            self._process.stderr_bytes += len(event.chunk)
        elif isinstance(event, Piped) and (parser := self._parsers.get(event.pipe)):
            take = self._said if event.pipe == "stdin" else self._heard
            for frame in parser.feed(event.chunk) if event.chunk else parser.finish():
                take(frame, event.at)
            if not event.chunk:
                del self._parsers[event.pipe]

    def _said(self, frame: Frame, at: float) -> None:
        turn = self._begin(Turn(Request()), at)
        self._read_request(turn, frame)
        self._sessions.place(turn)
        self._await(turn, None)
        self._ids.update(map(repr, turn.ids))
        self._knows_all_ids &= bool(frame.messages)
        if not turn.ids:
            self.on_complete(turn)

    def _heard(self, frame: Frame, at: float) -> None:
        responses = [message for message in frame.messages if message.is_response]
        askers = [(self._asker(r, None) or self._misnumbered(r), r) for r in responses]
        owner = next((asker for asker, _ in askers if asker), None) or self._bystander(frame)
        self._attach(owner, frame)
        for asker, response in askers:
            if asker:
                self._answer(asker, response, at)
        if owner.answered:
            self.on_complete(owner)

    def _misnumbered(self, response: Message) -> Turn | None:
        """A result with an id that was never sent can only be meant for the one request open."""
        never_sent = self._knows_all_ids and repr(response.id) not in self._ids
        if response.is_result and never_sent and len(self._awaited) == 1:
            return self._awaited.popitem()[1]
        return None

    def _bystander(self, frame: Frame) -> Turn:
        """For what answers no request: the subscription that it names, or the only request open."""
        if not frame.messages or frame.messages[0].is_response:
            return self._stream
        subscription = dig(frame.messages[0].params, "_meta", SUBSCRIPTION_ID)
        waiting = [
            turn
            for turn in self._awaited.values()
            if (turn.method == "subscriptions/listen") == (subscription is not None)
            if subscription is None or subscription in turn.ids
        ]
        # A request that only tries the other era may be the last of its revision.
        is_sure = len(waiting) == 1 and waiting[0].method != "server/discover"
        return waiting[0] if is_sure else self._stream
