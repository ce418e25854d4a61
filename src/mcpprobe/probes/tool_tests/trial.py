"""One call of a tool, and whether it shows a bug."""

import json
import re

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.tool_tests import Bug, Trial
from mcpprobe.probes.server.call_outcomes import needs_more, outcome_of
from mcpprobe.probes.steps.calls import Called, Tool, use
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Failure
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.values import dig

# SDKs turn an exception into a result with isError, just as they do a deliberate refusal. Only
# the wording of a language's own runtime, or of an SDK that hides the message, tells them apart.
_SDK_PREFIX = re.compile(r"(?:Error (?:executing|calling) tool \S+?(?:: |$)|\w*Error: )*")
_HIDDEN = re.compile(
    r"(?:Error (?:executing|calling) tool [^\s:]+(?:: ?)?)+|An error occurred invoking '\S+'\."
)
_MISSING_KEY = re.compile(r"Error (?:executing|calling) tool \S+: (?:'.*'|-?\d+|None)")
_PYTHON = (
    r"'\w+' object (?:has no attribute|is not \w+|cannot be interpreted|does not support)",
    r"(?:\w+ )+index out of range|pop from (?:an )?empty|\w+ indices must be",
    r"unsupported operand type|can only concatenate|'\S+' not supported between",
    r"'[\w-]+' codec can't|invalid literal for int|could not convert string to float",
    r"(?:float|integer) (?:floor )?(?:division|modulo)|math (?:domain|range) error",
    r"maximum recursion depth|(?:not enough|too many) values to unpack|object of type '\w+' has no",
    r"\w+\(\) (?:arg is an empty|iterable argument is empty|missing \d+ required|got an unexp)",
    r"Object of type \w+ is not JSON|cannot access local variable|embedded null byte",
    r"range\(\) arg 3|slice step cannot|negative (?:count|shift count)$|Sample larger than pop",
    r"date value out of range|can't (?:subtract|compare) offset-naive|signed integer is (?:gr|le)",
    r"(?:month|hour|minute|second) must be in \d+\.\.\d+|day is out of range for month",
    r"cannot convert float (?:NaN|infinity)|(?:Python )?int too (?:large|big) to convert",
    r"unhashable type|sequence item \d+: expected|dictionary changed size|list\.remove\(x\)",
    r"substring not found$|empty separator$|Cannot choose from an empty|empty range (?:for|in) r",
    r"Single '[{}]' encountered|Replacement index \d+ out of range|not all arguments converted",
    r"unrecognized token: |near \".*\": syntax error|\[<class 'decimal\.",
    r"name '(?P<name>\w+)' is not defined",
)
_JAVASCRIPT = (
    r"Cannot (?:read|set) propert(?:y|ies) |Cannot destructure|Cannot convert undefined",
    r"(?P<word>\S+) is not (?:a function|defined|iterable)",
    r"Maximum call stack size|Invalid (?:array|string|typed array) length|Invalid count value",
    r"Invalid time value$|Invalid code point|Invalid character$|URI malformed$",
    r"Reduce of empty array|Do not know how to serialize|Converting circular",
    r"\w+\(\) \w+ argument must|Cannot access '\w+' before initialization|Cannot mix BigInt",
    r'The value of "\w+" is out of range\.|The "\w+" argument must be (?:of type|an instance)',
    r"Cannot use 'in' operator|Cannot create property",
    r"The number \S+ cannot be converted to a BigInt|Assignment to constant",
)
_OF_RUNTIME = "|".join((*_PYTHON, *_JAVASCRIPT))  # compiled on first use, which few runs need
_ANYWHERE = re.compile(
    r"Traceback \(most recent call last\)|NullPointerException|NullReferenceException"
    r"|runtime error: (?:index|slice|invalid memory|integer divide)"
)
_WITHHELD = re.compile(r"Output validation error|Invalid tools/call result")
_OF_PYDANTIC = re.compile(r"\d+ validation errors? for (\S+)")
_RATE_LIMIT = re.compile(r"rate.?limit|too many requests", re.IGNORECASE)


async def attempt(server: Connection, tool: Tool, is_valid: bool = True) -> Trial:
    """Raises NoResponse when the call could not be made, or the reply says nothing of the tool."""
    try:
        called = await use(server, tool)
    except NoResponse as lost:
        exchange = lost.exchange
        is_ours = exchange and exchange.request.runs_tool and exchange.failure
        if not (
            exchange and is_ours and lost.kind in (Failure.TIMEOUT, Failure.CLOSED, Failure.LIMIT)
        ):
            raise
        bug = {Failure.TIMEOUT: Bug.HANG, Failure.CLOSED: Bug.CRASH}.get(Failure(lost.kind))
        return Trial(
            tool.arguments, "no-answer", lost.cause, exchange, exchange.elapsed, None, bug, is_valid
        )
    outcome, words = outcome_of(server.revision, called)
    bug = None
    if ending := await _ending(server, called):
        bug, words = Bug.CRASH, f"it answered, and then {ending}"
    elif not is_valid and called.succeeded:
        bug = Bug.ACCEPTED
    elif outcome == "invalid-result":
        bug = Bug.INVALID_RESULT
    elif outcome == "no-answer" and called.last.status == 500:
        bug = Bug.CRASH
    elif is_valid and outcome != "ok" and not needs_more(called):
        bug = _bug_in_error(outcome, words, tool, server.modern)
    seconds, result = called.seconds, called.result
    return Trial(tool.arguments, outcome, words, called.last, seconds, result, bug, is_valid)


async def _ending(server: Connection, called: Called) -> str | None:
    """How a server on this machine went, if it did so straight after the call.

    Otherwise the next call would take the blame, or a new process would hide it.
    """
    on_stdio = server.transport is Transport.STDIO
    if not (on_stdio or server.traits.loopback):
        return None
    if on_stdio and (after := called.lost_after):
        return after.cause if after.kind == Failure.CLOSED else None
    try:
        noop = await server.send(server.noop_request)
    except NoResponse as lost:
        failure = lost.exchange and lost.exchange.failure
        return lost.cause if failure in (Failure.UNREACHABLE, Failure.CLOSED) else None
    is_replaced = on_stdio and noop.connection != called.last.connection
    return "the server process ended" if is_replaced else None


def is_rate_limit(trial: Trial) -> bool:
    return trial.outcome.endswith("-error") and bool(_RATE_LIMIT.search(trial.words))


def _bug_in_error(outcome: str, words: str, tool: Tool, modern: bool) -> Bug | None:
    message = _SDK_PREFIX.sub("", words := words.strip(), count=1)
    model, output = _OF_PYDANTIC.match(message), dig(tool.definition, "outputSchema", "title")
    if _WITHHELD.search(words) or (model and model[1] == output):
        return Bug.WITHHELD_RESULT
    if outcome != "tool-error":
        return Bug.PROTOCOL_ERROR if outcome == "protocol-error" else None
    if match := re.match(_OF_RUNTIME, message):
        # A tool that looks a word up may say just this of it.
        word = (match["name"] or match["word"] or "").strip("'\"")
        return (
            None
            if word and word in json.dumps([*tool.arguments.values()], ensure_ascii=False)
            else Bug.EXCEPTION
        )
    # The Python SDK 2.x, which speaks the modern revisions, passes on only deliberate messages.
    if not modern and (_MISSING_KEY.fullmatch(words) or (message == "division by zero" != words)):
        return Bug.EXCEPTION
    return Bug.EXCEPTION if _HIDDEN.fullmatch(words) or _ANYWHERE.search(words) else None
