"""Live progress on stderr, when that is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from mcpprobe.runner.pipeline import Notify, Progress

T = TypeVar("T")


@contextmanager
def live_progress() -> Iterator["Notify"]:
    if not sys.stderr.isatty():
        yield lambda now: None if now.probe or not now.news else print(now.news, file=sys.stderr)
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
    shown: set[str] = set()

    def notify(now: "Progress") -> None:
        if now.news and (now.probe or now.news) not in shown:
            shown.add(now.probe or now.news)
            display.console.print(now.news, markup=False, highlight=False, style="dim")
        if now.probe:
            display.update(
                task,
                description=now.probe,
                revision=now.revision,
                completed=now.done,
                total=now.total,
            )

    with display:
        yield notify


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


def tracked(items: Iterable[T], label: str, total: int) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)
