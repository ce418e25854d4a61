"""The `mcpprobe` command. Each command imports what it needs only when it runs."""

import io
import logging
import os
import sys
from itertools import takewhile
from typing import Annotated, NoReturn

import typer

from mcpprobe import __version__
from mcpprobe.cli import cite, matrix, probes, run, serve, show, verify
from mcpprobe.cli.common import DebugOption
from mcpprobe.cli.debugging import debug_log
from mcpprobe.cli.exam import exam
from mcpprobe.errors import Exit, ProbeError

app = typer.Typer(
    help="Probe MCP servers across every protocol revision, and keep the results as evidence.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=run.RunCommand)(run.run)
app.command()(probes.probes)
app.command()(show.show)
app.command()(verify.verify)
app.command()(matrix.matrix)
app.command()(cite.cite)
app.command()(serve.serve)
app.add_typer(exam, name="exam")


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
        if isinstance(error, OSError):
            _leave(f"{error.filename or 'The system'}: {error.strerror or error}.", Exit.NO_VERDICT)
        _leave(f"A bug of ours ({type(error).__name__}). --debug shows where.", Exit.NO_VERDICT)


def _leave(message: str, code: Exit) -> NoReturn:
    from mcpprobe.evidence.redaction import without_any_secret
    from mcpprobe.report.text import harmless

    print(f"mcpprobe: {harmless(without_any_secret(message))}", file=sys.stderr)
    sys.exit(code)
