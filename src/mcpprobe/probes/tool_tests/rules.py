"""The probes that run once in a whole run, and only when there are steps or tools to explore."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from mcpprobe.evidence.redaction.redactor import ChosenName, Verbatim
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Finding, Untestable, absent, supported, unknown, untested
from mcpprobe.probes.kit.registry import MUST, Fix, rule
from mcpprobe.probes.kit.tool_tests import Bug, Explored, ToolTests, Trial
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import capable
from mcpprobe.probes.steps.listing import entries_of, listed_tools
from mcpprobe.probes.tool_tests.exploring import explore
from mcpprobe.probes.tool_tests.steps import run_steps
from mcpprobe.spec.terms import Status
from mcpprobe.wire.quoting import quoted
from mcpprobe.wire.values import Object

_OBSERVED = {
    Bug.CRASH: "the server crashed or hung up",
    Bug.HANG: "the call was not answered in time",
    Bug.EXCEPTION: "valid arguments got an error that reads as an unhandled exception",
    Bug.PROTOCOL_ERROR: "valid arguments got a JSON-RPC error",
    Bug.INVALID_RESULT: "the result is invalid",
    Bug.WITHHELD_RESULT: "the SDK found the tool's result invalid, and sent an error instead",
    Bug.STRAY_OUTPUT: "during the call, the server wrote to stdout what is no MCP message",
    Bug.ACCEPTED: "arguments that break the inputSchema were accepted",
}
_STDERR_LINES = _MOST_ERRORS = 3
_VALUES = re.compile(r"""'.*'|".*"|/.*/|-?\d[\d.]*""", re.DOTALL)  # that an error repeats
_NOISE = re.compile(r"\W*|\s+at .*|Node\.js v.*")  # what follows the message in a stack trace


@step(Stage.CAPABLE)
async def tools_tested(server: Connection) -> None:
    tests = server.traits.tool_tests
    if tests is None or tests.phase != "waiting":
        return
    server = capable(server)
    tools = await entries_of(server, listed_tools)
    listed = {tool["name"]: tool for tool in tools if isinstance(tool.get("name"), str)}
    tests.phase = "steps"
    await run_steps(server, tests, listed)
    tests.phase = "exploring"
    await explore(server, tests, listed)


def _tests(traffic: Traffic) -> ToolTests:
    tests = traffic.traits.tool_tests
    assert tests is not None
    return tests


@rule(
    "tools.steps",
    MUST,
    spec=None,
    needs="steps",
    quick=True,
    after=[tools_tested],
    fix=Fix(
        "Mend the tool, or change what the step expects in mcpprobe.toml.",
        why="The steps say what the server's callers rely on.",
    ),
)
def steps_pass(traffic: Traffic) -> Finding:
    """Each step that the user wrote ends as it expects."""
    tests = _tests(traffic)
    if not tests.outcomes:
        raise Untestable("no step was run")
    facts, failed, is_lost = [], [], False
    for number, (planned, (trial, problem, _)) in enumerate(
        zip(tests.steps, tests.outcomes, strict=False), 1
    ):
        facts.append(
            {
                "tool": ChosenName(planned.tool),
                "outcome": trial and trial.outcome,
                "seconds": _rounded(trial and trial.seconds),
                "problem": problem,
            }
        )
        if problem and trial and trial.exchange:
            failed.append((f"step {number}: {problem}", planned.tool, trial.exchange))
        elif problem:
            is_lost = True
    if failed:
        observed = "; ".join(words for words, _, _ in failed)
        finding = absent(observed, *(exchange for _, _, exchange in failed)).noting(broken=observed)
        finding = replace(finding, subjects=tuple(tool for _, tool, _ in failed))
    elif is_lost:
        finding = unknown("a step got no answer from the server itself").noting(lost="steps")
    else:
        sent = (each.trial.exchange for each in tests.outcomes if each.trial)
        finding = supported(f"{len(facts)} of {len(facts)} steps passed", *filter(None, sent))
    return replace(finding, quotes=tuple(each.quote for each in tests.outcomes)).noting(steps=facts)


@rule(
    "tools.explore-crashes",
    MUST,
    spec="server/tools#error-handling",
    needs="explore",
    quick=True,
    after=[tools_tested],
    fix=Fix(
        "Make the tool handle these arguments, refuse them in a result with isError that says "
        "why, or narrow its inputSchema so that they are not valid.",
        why="A model sends whatever the schema allows, and cannot recover from such a failure.",
        python="In 2.x, raise ToolError for a refusal. Any other exception reaches the model "
        "with no message, and so does a result that does not fit the return type.",
    ),
)
def no_crashes(traffic: Traffic) -> Finding:
    """No explored tool crashes, hangs, or fails valid arguments with a JSON-RPC error or an
    unhandled exception."""
    return _judged(traffic, Bug.CRASH, Bug.HANG, Bug.EXCEPTION, Bug.PROTOCOL_ERROR)


@rule(
    "tools.explore-results",
    MUST,
    spec="schema#calltoolresult",
    needs="explore",
    quick=True,
    after=[tools_tested],
    fix=Fix(
        "Return well-formed content, and structuredContent that matches outputSchema, for these "
        "arguments too. Or change the schema to match what the tool returns. On stdio, print "
        "only to stderr.",
        why="The call fails, in the server's SDK or in a client that validates the result.",
    ),
)
def valid_results(traffic: Traffic) -> Finding:
    """Whatever its generated arguments, an explored tool's result is well formed and fits its
    outputSchema, and the tool writes nothing else to stdout."""
    return _judged(traffic, Bug.INVALID_RESULT, Bug.WITHHELD_RESULT, Bug.STRAY_OUTPUT)


@rule(
    "tools.explore-validation",
    MUST,
    spec="server/tools#security-considerations",
    needs="explore",
    quick=True,
    after=[tools_tested],
    fix=Fix(
        "Check the arguments against inputSchema before the tool runs, or widen the schema to "
        "what the tool really takes.",
        why="Models do send values out of range, and the tool then acts on them.",
    ),
)
def invalid_refused(traffic: Traffic) -> Finding:
    """An explored tool refuses generated arguments that break its inputSchema."""
    return _judged(traffic, Bug.ACCEPTED)


def _judged(traffic: Traffic, *bugs: Bug) -> Finding:
    """Its facts name the quotes by their place, since the server's words go into no record."""
    explored = [_with_stray_output(each, traffic) for each in _tests(traffic).explored]
    if not explored:
        raise Untestable("no tool was explored")
    failures = [(e.tool, e.bugs[bug]) for e in explored for bug in bugs if bug in e.bugs]
    quotes: list[str] = []

    def quoting(words: Iterator[str]) -> list[int]:
        start = len(quotes)
        quotes.extend(words)
        return list(range(start, len(quotes)))

    facts = [
        {
            "tool": ChosenName(tool),
            "bug": trial.bug,
            "observed": _OBSERVED[Bug(str(trial.bug))],
            "arguments": Verbatim(quoted(trial.arguments)),
            "quotes": quoting(_words(trial, traffic)),
        }
        for tool, trial in failures
    ]
    summary = [_summary(each) | {"quotes": quoting(_errors(each))} for each in explored]
    finding = _failing(failures) if failures else _passing(explored, bugs)
    return replace(finding, quotes=tuple(quotes)).noting(failures=facts or None, explored=summary)


def _with_stray_output(explored: Explored, traffic: Traffic) -> Explored:
    """Such a line belongs to no request, so it is put down to the call that was running."""
    outputs = (exchange for exchange in traffic.exchanges if exchange.process)
    stray = [(e.connection, f) for e in outputs for f in e.frames if not (f.messages or f.limit)]
    for trial in sorted(explored.trials, key=_length) if stray else ():
        if (call := trial.exchange) is None:
            continue
        later = (e.order for e in traffic.exchanges if e.order > call.order and e.ids)
        end = call.response.frame.order if call.response else min(later, default=math.inf)
        for connection, frame in stray:
            if connection == call.connection and call.order < frame.order < end:
                words = f"stdout: {frame.raw.decode(errors='replace')}"
                found = {Bug.STRAY_OUTPUT: trial._replace(bug=Bug.STRAY_OUTPUT, words=words)}
                return replace(explored, bugs=explored.bugs | found)
    return explored


def _length(trial: Trial) -> tuple[bool, int]:
    return not trial.is_valid, len(quoted(trial.arguments))


def _failing(failures: list[tuple[str, Trial]]) -> Finding:
    bugs = dict.fromkeys(trial.bug for _, trial in failures if trial.bug)
    observed = "; ".join(_OBSERVED[bug] for bug in bugs)
    exchanges = tuple(trial.exchange for _, trial in failures if trial.exchange)
    violates = any(bug.violates for bug in bugs)
    finding = Finding(Status.NOT_SUPPORTED, observed, violates, exchanges=exchanges)
    if bugs.keys() == {Bug.HANG}:
        finding = unknown(observed, *exchanges)
    finding = replace(finding, subjects=tuple(dict.fromkeys(tool for tool, _ in failures)))
    works = bugs.keys() <= {Bug.ACCEPTED, Bug.STRAY_OUTPUT}  # the call itself still succeeded
    return finding if works else finding.noting(broken=observed)


def _passing(explored: list[Explored], bugs: tuple[Bug, ...]) -> Finding:
    trials = [trial for each in explored for trial in each.trials]
    if stopped := next((each.stopped for each in explored if each.stopped and not each.bugs), None):
        return unknown(f"the exploration stopped early: {stopped}").noting(lost="exploring")
    if not trials:
        return unknown("no tool was explored").noting(lost="exploring")
    if Bug.ACCEPTED in bugs:
        trials = [t for t in trials if not t.is_valid and t.outcome.endswith("-error")]
    elif Bug.INVALID_RESULT in bugs:
        trials = [trial for trial in trials if trial.outcome == "ok"]
    if not trials:
        return untested("no call showed it")
    cited = (trial.exchange for trial in trials[:3] if trial.exchange)
    return supported(f"{len(trials):,} of the calls showed it, and none was at fault", *cited)


def _summary(explored: Explored) -> dict[str, Any]:
    counts = Counter(map(_label, explored.trials))
    outcome = "ok" if counts["ok"] else "tool-error" if counts else "skipped"
    note = explored.skipped or (explored.stopped and f"stopped early: {explored.stopped}")
    note = note or (None if explored.has_random else "no random arguments could be made")
    return {
        "tool": ChosenName(explored.tool),
        "outcome": ", ".join(sorted(explored.bugs)) or outcome,
        "calls": len(explored.trials),
        "outcomes": dict(counts),
        "seconds": _rounded(sum(trial.seconds or 0 for trial in explored.trials)),
        "note": note and ChosenName(note),
    }


def _label(trial: Trial) -> str:
    if trial.bug and trial.outcome != "no-answer":
        return trial.bug.value
    return trial.outcome if trial.is_valid or trial.outcome == "no-answer" else "refused-invalid"


def _errors(explored: Explored) -> Iterator[str]:
    """What looks like a deliberate refusal may be a bug too, so each wording is shown once.

    Gives the arguments and the words in turn.
    """
    failed = [t for t in explored.trials if t.is_valid and t.outcome != "ok" and not t.bug]
    shown: list[str] = []
    for trial in sorted(failed, key=_length):
        wording = _VALUES.sub("", _without(trial.arguments, trial.words))[:200]
        if len(shown) < _MOST_ERRORS and not get_close_matches(wording, shown, cutoff=0.8):
            shown.append(wording)
            yield from (quoted(trial.arguments), trial.words or "it has no text")


def _without(arguments: Object, words: str) -> str:
    """A short value may be part of any word."""
    for value in (value for value in arguments.values() if isinstance(value, str)):
        words = words.replace(value, "") if len(value) > 2 else words
    return words


def _words(trial: Trial, traffic: Traffic) -> Iterator[str]:
    """The end of stderr belongs to a call only if that was the last one that its process got."""
    yield trial.words
    own = [
        e for e in traffic.exchanges if trial.exchange and e.connection == trial.exchange.connection
    ]
    calls = [exchange for exchange in own if exchange.request.runs_tool]
    if trial.bug in (Bug.CRASH, Bug.EXCEPTION) and calls[-1:] == [trial.exchange]:
        for process in (exchange.process for exchange in own if exchange.process):
            text = process.stderr.decode(errors="replace")
            lines = [line for line in text.splitlines() if not _NOISE.fullmatch(line)]
            yield from (f"stderr: {line}" for line in lines[-_STDERR_LINES:])


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)
