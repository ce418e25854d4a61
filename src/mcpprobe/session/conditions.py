"""What a run finds out about the way its server is run, and adapts to."""

from dataclasses import dataclass, field

from mcpprobe.wire.exchange import Exchange

# Fewer refusals than this are a passing failure, and no rate limit.
_FEWEST_REFUSALS = 3


@dataclass
class Conditions:
    """All sessions and probes of one target share it."""

    requests: int = 0  # how many have been sent
    refusals: list[Exchange] = field(default_factory=list)  # the first few refusals for load
    rate: float | None = None  # the requests a second that the server was seen to serve

    first_answer: Exchange | None = None
    first_answer_seconds: float = 0.0  # from the first request, or the start of the first process
    cold_refusals: int = 0  # by a gateway, before that answer

    one_at_a_time: bool = False  # no session or process may be open beside another
    takes_many_sessions: bool = False  # it has served one beside another
    second_refusal: Exchange | None = None  # how it turned down a second session
    displaces_sessions: bool = False  # a new session ends the one before it
    one_connection: bool = False  # it serves one TCP connection until that is closed
    loses_sessions: bool = False  # only some of a session's requests reach the replica that has it
    uncompressed_stream: Exchange | None = None  # a GET that offered compression, and got none
    held_stream: Exchange | None = None  # a compressed one, whose events did not arrive
    drops_stray_sessions: bool = False  # the id that comes with a refusal names no session
    ignores_end_of_input: bool = False
    accusations: set[tuple[str, str | None]] = field(default_factory=set)  # probe, and observed

    @property
    def is_rate_limited(self) -> bool:
        return len(self.refusals) >= _FEWEST_REFUSALS
