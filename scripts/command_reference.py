"""The command reference, from the same declarations as `--help`."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer

from mcpprobe.cli.main import app

_INTRODUCTION = """\
# Command reference

`make generated` writes this page from the code. `mcpprobe COMMAND --help` prints the same options.
[Running](running.md#exit-codes) has the exit codes.

Every command also takes `--debug`, which shows tracebacks. `mcpprobe --version` prints the release,
and `mcpprobe --install-completion` makes your shell complete commands, revisions and probe ids.

`--root DIR` is the folder that holds `evidence/` and `matrix/`. By default it is the nearest one
upward with `mcpprobe.toml` or a matrix, or else the current one.
"""


def command_page() -> Iterator[str]:
    commands = dict(_commands(typer.main.get_command(app), ""))
    yield _INTRODUCTION
    yield "| Command | Does |\n|---|---|"
    for name, command in commands.items():
        yield f"| [`{name}`](#{name.replace(' ', '-')}) | {_cell(_paragraphs(command)[0])} |"
    for name, command in commands.items():
        yield from _section(name, command)


def _commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if hasattr(command, "list_commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _paragraphs(command: Any) -> list[str]:
    return inspect.cleandoc(command.help).split("\n\n")


def _section(name: str, command: Any) -> Iterator[str]:
    context = command.context_class(command, info_name=name)
    arguments = {p: _argument(p) for p in command.params if p.param_type_name == "argument"}
    usage = " ".join(["mcpprobe", name, "[OPTIONS]", *arguments.values()])
    yield f"\n## {name}\n\n```text\n{usage}\n```\n"
    yield "\n\n".join(_escaped(text) for text in _paragraphs(command))
    yield "\n| Option | Meaning |\n|---|---|"
    for param in command.params:
        flags, meaning = param.get_help_record(context) or ("", "")
        if "--root" in param.opts:
            meaning = "The folder of the evidence."
        elif param in arguments:
            meaning = param.help
        if meaning and "--debug" not in param.opts:
            yield f"| `{_cell(arguments.get(param, flags), code=True)}` | {_cell(meaning)} |"


def _argument(param: Any) -> str:
    name = param.metavar or param.name.upper()
    return name if param.required or "[" in name or "|" in name else f"[{name}]"


def _escaped(text: str) -> str:
    """Help is plain text, in which Markdown would take these for mathematics or emphasis."""
    return text.replace("${VAR}", "`${VAR}`").replace("*", r"\*").replace("~", r"\~")


def _cell(text: str, code: bool = False) -> str:
    return " ".join((text if code else _escaped(text)).split()).replace("|", r"\|")
