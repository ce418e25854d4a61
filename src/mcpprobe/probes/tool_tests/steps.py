"""Running the user's steps."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.tool_tests import StepOutcome, ToolTests, Trial
from mcpprobe.probes.server.call_outcomes import with_suggestion
from mcpprobe.probes.steps.calls import Tool
from mcpprobe.probes.tool_tests.trial import attempt
from mcpprobe.targets.calls import Path, ToolStep, as_words, filled
from mcpprobe.wire.quoting import json_path, quoted, text_of
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.values import Object, as_list, as_object, same

_ABSENT: Any = object()


async def run_steps(server: Connection, tests: ToolTests, listed: dict[str, Object]) -> None:
    """After a failure only the clean-up steps run. They do when the run is cut short, too."""
    known, steps, outcomes = dict(tests.variables), tests.steps, tests.outcomes
    try:
        for step in steps:
            outcomes.append(StepOutcome(None, "it was cut short"))
            outcomes[-1] = await _run(server, step, listed, known)
            if outcomes[-1].problem:
                break
    finally:
        for step in steps[len(outcomes) :]:
            skipped = StepOutcome(None, None, "an earlier step did not pass")
            outcomes.append(await _run(server, step, listed, known) if step.cleanup else skipped)


async def _run(
    server: Connection, step: ToolStep, listed: dict[str, Object], known: Object
) -> StepOutcome:
    if lacking := sorted(step.uses - known.keys()):
        return StepOutcome(None, None, f"{lacking[0]} was not saved")
    tool = Tool(step.tool, filled(step.arguments, known), listed.get(step.tool, {}))
    expected = filled(step.content, known)
    try:
        trial = await attempt(server, tool)
    except NoResponse as lost:
        return StepOutcome(
            Trial(tool.arguments, "no-answer", lost.cause, None), "it got no answer", lost.cause
        )
    if trial.outcome != "ok" and not tool.definition:
        words = with_suggestion(trial.words, tool.name, list(listed))
        trial = trial._replace(outcome="not-listed", words=words)
    # Values are saved from a result that is not the expected one too, for the clean-up.
    data = _data(trial.result)
    found = {name: _at(data, path) for name, path in step.save.items()}
    if trial.outcome in ("ok", "invalid-result", step.outcome):
        known |= {name: value for name, value in found.items() if value is not _ABSENT}
    return StepOutcome(trial, *next(_problems(step, expected, trial, data), (None, trial.words)))


def _problems(
    step: ToolStep, expected: Object, trial: Trial, data: Any
) -> Iterator[tuple[str, str]]:
    """Each in our own words, and with the values."""
    if trial.outcome != step.outcome:
        yield f"the outcome was {trial.outcome}, not {step.outcome}", trial.words
    text = text_of(trial.result) if trial.result is not None else trial.words
    if "text" in expected and (words := as_words(expected["text"])) not in text:
        yield "the expected text is missing", f"{quoted(words)} is not in {quoted(text)}"
    if "structured" in expected:
        for path, wanted in _mismatches(expected["structured"], data, ()):
            value = _at(data, path)
            shown = "missing" if value is _ABSENT else quoted(value)
            yield "the result differs", f"{json_path(path)} is {shown}, not {quoted(wanted)}"
    for path in step.save.values():
        if _at(data, path) is _ABSENT:
            yield "a value to save is missing", f"{json_path(path)} is not in {quoted(data)}"


def _data(result: Any) -> Any:
    """The structured result, or else the text, as JSON if it is that."""
    if "structuredContent" in as_object(result):
        return result["structuredContent"]
    with suppress(ValueError, RecursionError):
        return json.loads(text_of(result), parse_constant=str)
    return text_of(result)


def _at(value: Any, path: Path) -> Any:
    for step in path:
        try:
            value = as_list(value)[step] if isinstance(step, int) else as_object(value)[step]
        except LookupError:
            return _ABSENT
    return value


def _mismatches(wanted: Any, value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """An object may have further members. An array has just the items that are expected."""
    if isinstance(wanted, dict) and isinstance(value, dict):
        for key, member in wanted.items():
            yield from _mismatches(member, value.get(key, _ABSENT), (*path, key))
    elif isinstance(wanted, list) and isinstance(value, list) and len(wanted) == len(value):
        for index, item in enumerate(wanted):
            yield from _mismatches(item, value[index], (*path, index))
    elif value is _ABSENT or not same(wanted, value):
        yield path, wanted
