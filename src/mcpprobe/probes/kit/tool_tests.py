"""The steps and the exploration that the user asked for, and what has come of them so far.

A run has one `ToolTests`. What is noted in it outlasts a deadline that cuts the calls short.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from mcpprobe.targets.calls import ToolStep
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object

# Gives random values for each of some schemas, or none where it cannot.
Draw = Callable[[Sequence[Any]], Awaitable[list[list[Any]]]]


class Bug(StrEnum):
    CRASH = "crash"
    HANG = "hang"
    EXCEPTION = "exception"
    PROTOCOL_ERROR = "protocol-error"
    INVALID_RESULT = "invalid-result"
    WITHHELD_RESULT = "withheld-result"  # the SDK found it invalid, and sent an error in its place
    STRAY_OUTPUT = "stray-output"  # on stdout, while the call ran
    ACCEPTED = "accepted-invalid"

    @property
    def violates(self) -> bool:
        """Whether the specification forbids it. With the others, the tool just fails."""
        return self in (Bug.INVALID_RESULT, Bug.STRAY_OUTPUT, Bug.ACCEPTED)


class Trial(NamedTuple):
    """One call of a tool."""

    arguments: Object
    outcome: str
    words: str  # the server's, or the place at fault
    exchange: Exchange | None  # None when nothing could be sent
    seconds: float | None = None
    result: Any = None
    bug: Bug | None = None
    is_valid: bool = True  # the arguments fit the inputSchema


class StepOutcome(NamedTuple):
    trial: Trial | None  # None when the step was skipped
    problem: str | None  # in our own words
    quote: str = ""


@dataclass
class Explored:
    tool: str
    trials: list[Trial] = field(default_factory=list)
    bugs: dict[Bug, Trial] = field(default_factory=dict)  # each with its smallest arguments
    skipped: str | None = None  # why it was not called
    stopped: str | None = None  # why it got fewer calls than it should have
    has_random: bool = True  # False when no random arguments could be made for its schema


@dataclass(eq=False)
class ToolTests:
    steps: tuple[ToolStep, ...]
    variables: Object = field(repr=False)  # of the environment, that the steps refer to
    globs: tuple[str, ...]
    destructive: bool
    max_calls: int
    draw: Draw

    phase: Literal["waiting", "steps", "exploring"] = "waiting"
    made: Counter[tuple[str, str]] = field(default_factory=Counter)  # calls, by phase and tool
    outcomes: list[StepOutcome] = field(default_factory=list)
    explored: list[Explored] = field(default_factory=list)
