"""The `mcpprobe` command. Each command imports what it needs only when it runs."""

import importlib
import inspect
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

# Each is a module of this package, with a function or a group of the same name. The summaries are
# here so that `--help` imports none of them; a function's docstring adds to its summary.
_COMMANDS = {
    "run": "Probe a server: a URL, a fixture, or a stdio command after --.",
    "hosts": "Run real hosts against a server, and see what they make of it.",
    "init": "Write mcpprobe.toml and a first baseline for a server.",
    "check": "Compare the targets in mcpprobe.toml with their baselines.",
    "explain": "Explain a probe: why it matters, and what to do.",
    "probes": "List the catalogue of probes.",
    "registry": "Fetch the MCP registry's list of servers, for `run --targets`.",
    "show": "Show one record with its exchanges.",
    "verify": "Check that the runs are intact and the matrix agrees with them.",
    "sign": "Sign runs with an OpenSSH key.",
    "compact": "Compress older runs, and move their rows out of the main matrix.",
    "matrix": "Show the matrix, or rebuild it from the runs.",
    "history": "Show when a target's statuses changed.",
    "diff": "Compare the statuses and tools of two dates or two servers.",
    "report": "Publish the latest results as a page, a table or a badge.",
    "cite": "Print one sentence that cites a record.",
    "exam": "Cite evidence in a question bank, and check it.",
    "client": "Judge what a client sends.",
    "tap": "Record a real host's traffic with a server.",
    "login": "Sign in with OAuth, and keep the token for later runs.",
    "logout": "Delete and revoke the tokens that `login` stored.",
    "serve": "Run the reference server, on loopback or stdio.",
}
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

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


def _built(name: str) -> Any:
    found = getattr(importlib.import_module(f"mcpprobe.cli.{name}"), name)
    holder = typer.Typer(rich_markup_mode=None)
    if isinstance(found, typer.Typer):
        holder.add_typer(found, name=name, help=_COMMANDS[name])
    else:
        help = f"{_COMMANDS[name]}\n\n{inspect.getdoc(found) or ''}".strip()
        holder.command(cls=TakesCommand if name in _TAKE_A_COMMAND else None, help=help)(found)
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
