"""The command that repeats one finding."""

import glob
import json
import shlex
from collections.abc import Mapping
from typing import Any

from mcpprobe.evidence.models import Record
from mcpprobe.runner.plan import Plan
from mcpprobe.targets.options import EXPLORING, OPTIONS, Role


def repeat_command(plan: Plan, record: Record, given: Mapping[str, Any], ending: str) -> str:
    """`given` are the options to repeat, by field. `ending` names the target."""
    words = ["mcpprobe", plan.command, "--revision", record.revision, "--only", record.probe]
    if cause := record.facts.get("provoked_by"):
        words += ["--only", cause]
    probe = next((probe for probe in (*plan.probes, *plan.once) if probe.id == record.probe), None)
    calls_tools = (probe and probe.needs) or "tools/call" in record.facts.values()
    if failure := record.facts.get("failure"):
        given = _one_call(given, failure["tool"], failure["arguments"])
    elif not (probe and probe.needs == "explore"):
        given = {name: value for name, value in given.items() if name not in EXPLORING}
    for option in (option for option in OPTIONS if option.name in given):
        value = plan.name if option.name == "name" else given[option.name]
        if option.name == "label":  # the repeat may be of a later release
            continue
        if option.role is Role.SELECTION:
            words += option.words(value) if value is False else ()
        elif calls_tools or option.role is not Role.CONSENT:
            words += option.words(value)
    return plan.redactor.text(f"{shlex.join(words)} {ending}".rstrip(), home="~")


def _one_call(given: Mapping[str, Any], tool: str, arguments: str) -> Mapping[str, Any]:
    """An exploration begins with the tool's named calls, so this makes just the one that failed."""
    spelled = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in arguments)
    one = {"calls": (f"{tool}={spelled}",), "explore": (glob.escape(tool),), "max_calls": 1}
    return {name: value for name, value in given.items() if name != "seed"} | one


def repeat_hosts(plan: Plan, host: str, given: Mapping[str, Any], ending: str) -> str:
    """A host's run is one conversation, so all of it is repeated. `host` is as `--host` has it."""
    words = ["mcpprobe", "hosts", "--host", host]
    for option in OPTIONS:
        if option.name in given and "hosts" in option.commands:
            words += option.words(plan.name if option.name == "name" else given[option.name])
    return plan.redactor.text(f"{shlex.join(words)} {ending}", home="~")
