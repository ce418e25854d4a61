"""The one gate that every tool call passes, whatever a probe asks for."""

from collections import Counter
from fnmatch import fnmatchcase

from mcpprobe.probes.kit.connection import TargetTraits
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.kit.tool_tests import ToolTests
from mcpprobe.probes.steps.calls import MOST_ROUNDS
from mcpprobe.spec.revisions import REVISIONS, Era
from mcpprobe.targets.calls import Call
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import dig, same

# For each `--call` and revision. An ordinary tool is called three times; the rest is for one that
# asks for input, starts a task or mirrors its arguments in headers. Each retry with input counts.
_MOST_CALLS = {Era.HANDSHAKE: 10, Era.MODERN: 24, None: 0}
_PAUSES = (1.0, 3.0)  # before a call that was turned down for load is made again


def most_calls(revision: str) -> int:
    return _MOST_CALLS[REVISIONS[revision].era]


class Consent:
    def __init__(self, traits: TargetTraits, revision: str) -> None:
        self._traits, self._most = traits, most_calls(revision)
        self._made: Counter[Call] = Counter()
        self._unanswered: dict[str, Exchange] = {}  # by tool
        self._limited: Counter[str] = Counter()  # by tool, its refusals in a row

    def admit(self, request: Request) -> None:
        tool, arguments = dig(request.params, "name"), dig(request.params, "arguments")
        if request.runs_tool and (tests := self._traits.tool_tests) and tests.phase != "waiting":
            return _admit_test(tests, tool)
        if not request.runs_tool or self._traits.fixture:
            return None
        if earlier := self._unanswered.get(tool):
            cause = f"a call is never repeated, and an earlier one got {describe(earlier)}"
            raise NoResponse(earlier.failure or "refused", cause, earlier)
        named = [call for call in self._traits.calls if call.tool == tool]
        exact = [call for call in named if same(call.arguments, arguments)]
        allowed = exact or (named if self._traits.vary_arguments else [])
        if not allowed:
            raise PermissionError("a probe asked for a tool call that the user did not allow")
        call = min(allowed, key=self._made.__getitem__)
        if self._made[call] >= self._most:
            raise Untestable(f"the tool has had its {self._most} calls for this revision")
        self._made[call] += 1
        return None

    def note(self, exchange: Exchange) -> float | None:
        """The seconds after which to make a call again, if its answer spoke of a limit.

        A call that went unanswered may still be running, or may have done its work.
        """
        if not exchange.request.runs_tool:
            return None
        tool, tests = dig(exchange.request.params, "name"), self._traits.tool_tests
        if exchange.failure or (exchange.busy and not exchange.overloaded):
            self._unanswered[tool] = exchange
        elif exchange.overloaded:
            self._limited[tool] += 1
            is_test = tests and tests.phase != "waiting"
            if self._limited[tool] <= len(_PAUSES) and not is_test:
                return _PAUSES[self._limited[tool] - 1]
            exchange.mark(overloaded=not exchange.is_tool_error)  # it is what the tool says
        elif self._limited[tool] <= len(_PAUSES):
            del self._limited[tool]
        return None


def _admit_test(tests: ToolTests, tool: str) -> None:
    """These are counted over the whole run. Each retry with input counts."""
    if tests.phase == "steps":
        most = MOST_ROUNDS * sum(step.tool == tool for step in tests.steps)
    else:
        most = tests.max_calls * any(fnmatchcase(tool, glob) for glob in tests.globs)
    if not most:
        raise PermissionError("a probe asked for a tool call that the user did not allow")
    if tests.made[tests.phase, tool] >= most:
        raise Untestable(f"the tool has had its {most} calls")
    tests.made[tests.phase, tool] += 1
