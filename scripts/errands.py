"""The errand that each real client runs for measure_impact.py, and what it means when one fails."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from mcpprobe.evidence.host_facts import lost_tools  # noqa: E402
from mcpprobe.runner.hosts.batch import run_hosts  # noqa: E402
from mcpprobe.runner.hosts.known import choose_hosts  # noqa: E402
from mcpprobe.runner.hosts.source import HostPool  # noqa: E402
from mcpprobe.runner.jobs import prepare  # noqa: E402
from mcpprobe.targets.entries import TargetEntry  # noqa: E402

from support import hosts  # noqa: E402

_SURVEY_PY, _SURVEY_JS = "fixtures/python/survey.py", "fixtures/typescript/survey.js"
SDKS = {
    "python-sdk-1": ["fixtures/python/.venv/python-sdk-1/bin/python", "-E", _SURVEY_PY],
    "python-sdk-2": [sys.executable, "-E", _SURVEY_PY],
    "typescript-sdk-1": ["node", _SURVEY_JS, "1"],
    "typescript-sdk-2": ["node", _SURVEY_JS, "2"],
}
HOSTS = hosts.FOUR

Outcomes = dict[str, Any]  # by step. It has "connect" if the client got that far.


class Effect(NamedTuple):
    impact: str
    words: str
    step: str | None = None  # when it is that a request failed


CANNOT_CONNECT = Effect("breaks", "cannot connect")


class Step(NamedTuple):
    method: str
    params: dict[str, Any]
    impact: str  # when it fails
    effect: str


def _call(name: str, effect: str = "fails a tool call", **arguments: Any) -> Step:
    return Step("tools/call", {"name": name, "arguments": arguments}, "breaks", effect)


_READ, _GET = "cannot read a resource", "cannot get a prompt"
_COMPLETE = {
    "ref": {"type": "ref/prompt", "name": "translate"},
    "argument": {"name": "language", "value": "F"},
}
ERRAND = {
    "tools": Step("tools/list", {}, "breaks", "lists none of the tools"),
    "level": Step("logging/setLevel", {"level": "debug"}, "degrades", "cannot set the log level"),
    "echo": _call("echo", text="hello"),
    "add": _call("add", a=1, b=2),
    "locate": _call("locate", region="north", floor=42),
    "confirm": _call("confirm", "fails a call that asks the user"),
    "consult": _call("consult", "fails a call that asks for roots and sampling"),
    "touch": _call("touch"),
    "fail": _call("fail", "gets an exception in place of a tool's error")._replace(
        impact="degrades"
    ),
    "resources": Step("resources/list", {}, "breaks", "lists none of the resources"),
    "templates": Step("resources/templates/list", {}, "breaks", "lists none of the templates"),
    "text": Step("resources/read", {"uri": "fixture://notes/welcome"}, "breaks", _READ),
    "blob": Step("resources/read", {"uri": "fixture://data/bytes"}, "breaks", _READ),
    "prompts": Step("prompts/list", {}, "breaks", "lists none of the prompts"),
    "tour": Step("prompts/get", {"name": "tour"}, "breaks", _GET),
    "complete": Step("completion/complete", _COMPLETE, "degrades", "gets no completions"),
    "ping": Step("ping", {}, "degrades", "fails a ping"),
    "unknown": _call("no_such_tool"),
    "missing": Step("resources/read", {"uri": "fixture://notes/missing"}, "breaks", _READ),
}

HOST_STEPS = ("tools", "echo", "add")

_CHANGES = {
    "renamed": "renames the tool",
    "description-cut": "cuts the description",
    "constraints-dropped": "hides constraints from the model",
    "schema-changed": "changes the schema that the model gets",
}


class SdkClient:
    """fixtures/python/survey.py or its TypeScript twin, which runs one errand after another."""

    version = ""
    asks_for: list[str] | None = None
    usual_seconds = 8.0  # that it waits for a reply

    def __init__(self, process: asyncio.subprocess.Process, steps: Iterable[str]) -> None:
        self._process, self._steps = process, {name: ERRAND[name][:2] for name in steps}

    async def reply(self) -> Any:
        assert self._process.stdout
        return json.loads(await self._process.stdout.readline())

    async def errand(
        self, target: str | list[str], seconds: float, steps: Any = None
    ) -> Outcomes | None:
        """`steps` replaces the usual ones, each as a method and its params."""
        assert self._process.stdin
        job = {
            "url" if isinstance(target, str) else "command": target,
            "seconds": seconds,
            "steps": steps or self._steps,
        }
        self._process.stdin.write(json.dumps(job).encode() + b"\n")
        outcomes: Outcomes = await self.reply()
        return outcomes

    def may_be_late(self, _harm: Effect, seconds: float) -> bool:
        """Whether a timeout could account for the harm in a trial that took so long."""
        return seconds >= self.usual_seconds

    def effects(self, healthy: Outcomes, faulty: Outcomes) -> Iterator[Effect]:
        if "connect" not in faulty:
            yield CANNOT_CONNECT
        for name in self._steps:
            step, before, after = ERRAND[name], healthy[name], faulty.get(name, {"error": ""})
            was, now = before.get("value"), after.get("value")
            if "error" in before:
                if "time" in after.get("error", "").lower():
                    yield Effect("degrades", "waits until its timeout, and never sees the error")
            elif "error" in after or (isinstance(was, dict) and now["isError"] > was["isError"]):
                yield Effect(step.impact, step.effect, name)
            elif isinstance(was, list) and set(was) - set(now):
                yield Effect("breaks", f"loses {'some' if now else 'all'} of the {name}")
            elif isinstance(was, dict) and now["progress"] < was["progress"]:
                yield Effect("degrades", "misses progress reports")


@asynccontextmanager
async def sdk_client(name: str, steps: Iterable[str] = ERRAND) -> AsyncIterator[SdkClient]:
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *SDKS[name], cwd=PROJECT, stdin=pipe, stdout=pipe, stderr=nowhere
    )
    try:
        client = SdkClient(process, steps)
        client.version = await client.reply()
        yield client
    finally:
        assert process.stdin
        process.stdin.close()
        await process.wait()


class HostClient:
    """A pinned host, run as `mcpprobe hosts` runs it. It lists the tools and calls two."""

    usual_seconds = 30.0  # that it waits for a server to start, whatever we are willing to wait

    def __init__(self, name: str) -> None:
        self._host = choose_hosts([f"{name}={hosts.PROGRAMS[name]}"])
        self._pool = HostPool()  # which remembers that the host can be driven
        self.version = ""
        self.asks_for: list[str] | None = None

    async def errand(self, target: str | list[str], seconds: float) -> Outcomes | None:
        calls = (ERRAND[name].params for name in HOST_STEPS[1:])
        options = {
            "calls": tuple(f"{call['name']}={json.dumps(call['arguments'])}" for call in calls),
            "timeout": seconds + 10,
            "start_timeout": 6 * seconds,
            "deadline": 20 * seconds,
        }
        job = prepare(TargetEntry(target if isinstance(target, str) else tuple(target)), options)
        (ran,) = await run_hosts(job, self._host, None, pool=self._pool)
        facts = ran.record.facts
        if not ran.record.status.is_verdict:
            return None
        self.version, self.asks_for = facts["host_version"], self.asks_for or facts["asked_for"]
        return {"connect": True, **facts} if facts["connected"] else {}

    def may_be_late(self, harm: Effect, seconds: float) -> bool:
        return harm.impact == "breaks" and seconds >= self.usual_seconds

    def effects(self, healthy: Outcomes, faulty: Outcomes) -> Iterator[Effect]:
        if "connect" not in faulty:
            yield CANNOT_CONNECT
            return
        if not any(tool["offered_as"] for tool in faulty["tools"]):
            yield Effect("breaks", "offers none of the tools", "tools")
        if set(lost_tools(faulty)) - set(lost_tools(healthy)):
            yield Effect("breaks", "drops the tool")
        for before, after in zip(healthy["calls"], faulty["calls"], strict=True):
            if before["outcome"] == "ok" != after["outcome"]:
                yield Effect("breaks", "fails a tool call", after["tool"])
            for part in set(after.get("model_missed", ())) - set(before.get("model_missed", ())):
                yield Effect(
                    "degrades",
                    f"keeps the {part.replace('structured', 'structure')} from the model",
                )
            if after.get("cut") and not before.get("cut"):
                yield Effect("degrades", "cuts the result")
        if healthy.get("instructions") == "whole" and faulty.get("instructions") == "cut":
            yield Effect("degrades", "cuts the instructions")
        usual = {tool["name"]: tool for tool in healthy["tools"]}
        for tool in faulty["tools"]:
            before = usual.get(tool["name"])
            new = set(tool["changes"]) - set(before["changes"] if before else ["schema-changed"])
            if before and any(
                edit not in before.get("edits", ())
                and (edit["keyword"], edit["change"]) != ("additionalProperties", "added")
                for edit in tool.get("edits", ())
            ):
                new.add("schema-changed")
            yield from (
                Effect("degrades", words) for kind, words in _CHANGES.items() if kind in new
            )


Client = SdkClient | HostClient
