"""Live progress on stderr, when that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mcpprobe.runner.pipeline import Notify


@contextmanager
def live_progress() -> Iterator[Notify]:
    if not sys.stderr.isatty():
        yield lambda _progress: None
        return
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.fields[revision]}"),
        progress.BarColumn(bar_width=16),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = display.add_task("connecting", revision="", total=None)
    with display:
        yield lambda now: display.update(
            task, description=now.probe, revision=now.revision, completed=now.done, total=now.total
        )


@contextmanager
def sweep_progress(total: int) -> Iterator[Callable[[], None]]:
    """Call what it yields once for each target. What is printed meanwhile stays above the bar."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.BarColumn(bar_width=30),
        progress.MofNCompleteColumn(),
        progress.TextColumn("targets"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = display.add_task("", total=total)
    with display:
        yield lambda: display.advance(task)
