"""Steps and exploration: what is said before they run, and a line for each afterwards."""

from collections.abc import Iterator, Sequence

from mcpprobe.findings.derive import Assessment
from mcpprobe.findings.model import CallOutcome, ExploredTool
from mcpprobe.report.findings_view import call_words, duration
from mcpprobe.report.text import count, listed
from mcpprobe.report.view import Calls
from mcpprobe.runner.jobs import Job, plan_of
from mcpprobe.spec.terms import CALLS_PROBE

_EXPLORED_OUTCOMES = {
    "ok": "ok",
    "tool-error": "tool error",
    "protocol-error": "protocol error",
    "exception": "exception",
    "invalid-result": "invalid result",
    "withheld-result": "invalid result",
    "no-answer": "unanswered",
    "crash": "answered before a crash",
    "refused-invalid": "invalid and refused",
    "accepted-invalid": "invalid and accepted",
}


def tool_test_notices(jobs: Sequence[Job]) -> list[str]:
    """Printed before anything is sent."""
    notices = []
    for job in (job for job in jobs if job.options.calls and not job.options.explore):
        if all(probe.id != CALLS_PROBE for probe in plan_of(job).probes):
            notices.append(f"--only or --skip leaves out {CALLS_PROBE}, which shows how calls end.")
    for job in (job for job in jobs if job.options.steps or job.options.explore):
        tests = plan_of(job).traits.tool_tests
        if tests and tests.steps:
            notices.append(f"mcpprobe will run {count(len(tests.steps), 'step')}, once.")
        if tests and tests.globs:
            notices.append(
                f"mcpprobe may call each tool that matches {' or '.join(map(repr, tests.globs))} "
                f"at most {count(tests.max_calls, 'time')} with generated arguments."
            )
        left_out = ["the steps"] * bool(job.options.steps and not (tests and tests.steps))
        left_out += ["the exploration"] * bool(job.options.explore and not (tests and tests.globs))
        notices += [f"--only or --skip leaves out {listed(left_out)}."] if left_out else []
    return list(dict.fromkeys(notices))


def tool_test_tables(assessment: Assessment) -> Iterator[Calls]:
    if steps := assessment.steps:
        yield Calls([(f"{call.step}. {call.tool}", _step_words(call)) for call in steps], "steps")
    if explored := assessment.explored:
        yield Calls([row for tool in explored for row in _explored_rows(tool)], "explored")


def _explored_rows(tool: ExploredTool) -> Iterator[tuple[str, str]]:
    yield tool.tool, _explored_words(tool)
    yield from (("", f"error for {error}") for error in tool.errors)


def _step_words(call: CallOutcome) -> str:
    if call.passed is False:
        return f"FAILED, {call.detail}"
    words = call_words(call) + ", as expected" * bool(call.passed and call.outcome != "ok")
    return f"{words}: {call.detail}" if call.detail else words


def _explored_words(tool: ExploredTool) -> str:
    if not tool.calls:
        return f"not called: {tool.note}"
    counts = ((tool.outcomes.get(outcome), words) for outcome, words in _EXPLORED_OUTCOMES.items())
    tally = ", ".join(f"{number} {words}" for number, words in counts if number)
    sentences = (
        f"{count(tool.calls, 'call')} ({duration(tool.seconds)}): {tally}",
        tool.note and tool.note[0].upper() + tool.note[1:],
    )
    return ". ".join(filter(None, sentences))
