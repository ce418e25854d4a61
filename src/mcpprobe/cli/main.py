"""The `mcpprobe` command. Each command imports what it needs only when it runs."""

import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from mcpprobe.cli.common import DebugOption, TakesCommand
from mcpprobe.errors import Exit, ProbeError, cause_of
from mcpprobe.report.text import printable
from mcpprobe.version import __version__

# Each is a module of this package, with a function or a group of the same name.
_COMMANDS = (
    "run",
    "hosts",
    "init",
    "check",
    "explain",
    "probes",
    "registry",
    "show",
    "verify",
    "sign",
    "compact",
    "matrix",
    "history",
    "diff",
    "report",
    "cite",
    "exam",
    "client",
    "tap",
    "login",
    "logout",
    "serve",
)
_TAKE_A_COMMAND = ("run", "init", "hosts", "client", "tap")


class _Commands(TyperGroup):
    """Builds only the command that was asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # For a name that is none of them, all are built, so that a close one is suggested.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            self.commands[name] = _built(name)
        return self.commands.get(cmd_name)


def _built(name: str) -> Any:
    found = getattr(importlib.import_module(f"mcpprobe.cli.{name}"), name)
    holder = typer.Typer(rich_markup_mode=None)
    if isinstance(found, typer.Typer):
        holder.add_typer(found, name=name)
    else:
        holder.command(cls=TakesCommand if name in _TAKE_A_COMMAND else None)(found)
    return typer.main.get_group(holder).commands[name]


app = typer.Typer(
    cls=_Commands,
    help="Probe MCP servers across every protocol revision, and keep the results as evidence.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mcpprobe {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
    debug: DebugOption = False,
) -> None:
    pass


def main() -> None:
    debug = "--debug" in takewhile(lambda word: word != "--", sys.argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    with debug_log(debug):
        _run_command()


def _run_command() -> None:
    try:
        app(prog_name="mcpprobe")
    except ProbeError as error:
        _leave(str(error), error.exit_code)
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(Exit.NO_VERDICT)
    except Exception as error:
        logging.getLogger(__name__).debug("the command failed", exc_info=error)
        _leave(cause_of(error), Exit.NO_VERDICT)


def _leave(message: str, code: Exit) -> NoReturn:
    from mcpprobe.evidence.redaction.redactor import without_any_secret

    print(f"mcpprobe: {printable(without_any_secret(message))}", file=sys.stderr)
    sys.exit(code)


class _Held(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(self.format(record))


@contextmanager
def debug_log(debug: bool) -> Iterator[None]:
    """Prints the log when the command ends: only by then is every session id known."""
    held = _Held()
    # Only our own logger is turned up: libraries log URLs and headers.
    logging.basicConfig(level=logging.ERROR if debug else logging.CRITICAL + 1, handlers=[held])
    logging.getLogger("mcpprobe").setLevel(logging.DEBUG if debug else logging.NOTSET)
    try:
        yield
    finally:
        if held.messages:
            from mcpprobe.evidence.redaction.redactor import without_any_secret
            from mcpprobe.report.text import write

            write(without_any_secret("\n".join(held.messages)).split("\n"), sys.stderr)
