"""The files that `mcpprobe init` writes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit

from mcpprobe.evidence.baseline.toml_file import toml_key, toml_text
from mcpprobe.probes.tool_tests.arguments import Arguments
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.targets.options import OPTIONS
from mcpprobe.targets.target import FIXTURE_PREFIX, is_loopback
from mcpprobe.wire.values import Object, dig

WORKFLOW = Path(".github/workflows/mcpprobe.yml")
UNKNOWN_ACTION = "OWNER/mcpprobe@COMMIT"

# `check` records a run that fails. The baselines are what is to be committed.
_IGNORED = ("/evidence/", "/matrix/")


def target_table(name: str, what: str | Sequence[str], flags: Mapping[str, Any]) -> str:
    """`flags` are fields of `Options`."""
    if not isinstance(what, str):
        keys: Object = {"command": list(what)}
    elif what.startswith(FIXTURE_PREFIX):
        keys = {"fixture": what.removeprefix(FIXTURE_PREFIX)}
    else:
        keys = {"url": what}
    for option in (option for option in OPTIONS if flags.get(option.name) is not None):
        value = flags[option.name]
        if option.kind.separator:
            pairs = (pair.partition(option.kind.separator) for pair in value)
            value = {key.strip(): text.lstrip() for key, _, text in pairs}
        keys[option.key] = value.as_posix() if isinstance(value, Path) else value
    lines = [
        "# `mcpprobe check` compares each target with its file in baselines/.",
        f"[targets.{toml_key(name)}]",
        *(f"{key} = {_inline(value)}" for key, value in keys.items()),
    ]
    if "url" in keys and is_loopback(urlsplit(keys["url"]).hostname or ""):
        lines.append('# start = ["node", "server.js"]  # for CI: the command that serves the URL')
    return "\n".join([*lines, ""])


def examples(name: str, tools: Mapping[str, Object]) -> str:
    """All are comments, so that no tool runs until its line is uncommented."""
    return "\n".join([*_example_lines(name, tools), ""]) if tools else ""


def _example_lines(name: str, tools: Mapping[str, Object]) -> Iterator[str]:
    yield ""
    yield "# No tool runs until you name it. Uncomment the calls that may be repeated, give them"
    yield "# real arguments, and run `mcpprobe check --update`."
    arguments = {tool: _example(definition) for tool, definition in tools.items()}
    for tool, definition in tools.items():
        is_marked = dig(definition, "annotations", "destructiveHint") is True
        yield f"# calls.{toml_key(tool)} = {arguments[tool]}" + "  # destructive" * is_marked
    reading = [tool for tool in tools if dig(tools[tool], "annotations", "readOnlyHint") is True]
    yield ""
    yield "# Tools that may be called with generated arguments, to find the ones that fail."
    yield f"# explore = {_inline(reading or list(tools)[:1])}"
    yield ""
    yield "# For a tool with effects: steps run once, in order."
    first = next((tool for tool in tools if tool not in reading), next(iter(tools)))
    yield f"# [[targets.{toml_key(name)}.steps]]"
    yield f"# call = {toml_text(first)}"
    yield f"# arguments = {arguments[first]}"
    yield '# expect = "ok"'


def _example(tool: Object) -> str:
    example: Object = {}
    with suppress(Unjudgeable):
        example = Arguments(tool.get("inputSchema")).example()
    try:
        return _inline(example)
    except TypeError:  # TOML has no null, and takes JSON in quotes
        return toml_text(json.dumps(example))


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        members = ", ".join(f"{toml_key(key)} = {_inline(each)}" for key, each in value.items())
        return f"{{ {members} }}" if members else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return toml_text(str(value)) if isinstance(value, str) else tomlkit.item(value).as_string()


def missing_ignore_rules(present: str) -> str:
    """What to append to a .gitignore."""
    lines = {line.strip() for line in present.splitlines()}
    if not (missing := [rule for rule in _IGNORED if rule not in lines]):
        return ""
    gap = "\n" * (bool(present) + (present[-1:] not in ("", "\n")))
    return gap + "\n".join(["# The runs that mcpprobe records", *missing, ""])


def action() -> str:
    """The repository that this copy was installed from, which is a GitHub action too."""
    with suppress(PackageNotFoundError, ValueError):
        origin = json.loads(distribution("mcpprobe").read_text("direct_url.json") or "")
        found = re.search(r"github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?$", str(origin.get("url")))
        if found and (commit := dig(origin, "vcs_info", "commit_id")):
            return f"{found[1]}@{commit}"
    return UNKNOWN_ACTION


def workflow(folder: Path, config: str) -> str:
    """It sets up the server as the files in `folder` suggest, and hands on its variables."""
    set_up = ["# Install and build your server here."]
    if (folder / "package.json").exists():
        install = "ci" if (folder / "package-lock.json").exists() else "install"
        set_up = [f"- run: npm {install} && npm run build --if-present"]
    elif (folder / "uv.lock").exists():
        set_up = ["- run: pipx install uv && uv sync"]
    elif (folder / "requirements.txt").exists():
        set_up = ["- run: pip install --requirement requirements.txt"]
    elif (folder / "pyproject.toml").exists():
        set_up = ["- run: pip install ."]
    found = re.findall(r'\$\{(\w+)\}|_env = "(\w+)"', config)
    secrets = [f"    {n}: ${{{{ secrets.{n} }}}}" for n in dict.fromkeys(a or b for a, b in found)]
    steps = [
        "- uses: actions/checkout@v5",
        "- uses: actions/setup-python@v6",
        "  with:",
        '    python-version: "3.13"',
        *set_up,
        f"- uses: {action()}",
        *["  env:"] * bool(secrets),
        *secrets,
        "- if: failure()",
        "  uses: actions/upload-artifact@v4",
        "  with:",
        "    name: evidence",
        "    path: evidence/runs",
    ]
    head = (
        "name: mcpprobe\non: [push, pull_request]\npermissions:\n  contents: read\n"
        "jobs:\n  check:\n    runs-on: ubuntu-latest\n    steps:\n"
    )
    return head + "".join(f"      {line}\n" for line in steps)
