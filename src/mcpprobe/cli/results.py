"""Where the results of `run`, `check`, `client` and `tap` go, and in what format."""

import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, TextIO

from mcpprobe.cli.common import ResultFormat
from mcpprobe.cli.output import OutputFile
from mcpprobe.errors import UnwritableEvidence
from mcpprobe.evidence.models import Diagnosis
from mcpprobe.findings.derive import of_result
from mcpprobe.report.findings_view import findings_document
from mcpprobe.report.github import Actions, defused, under_actions
from mcpprobe.report.junit import JUnit
from mcpprobe.report.markdown import markdown_lines
from mcpprobe.report.run_view import run_view, title
from mcpprobe.report.terminal import terminal_lines
from mcpprobe.report.text import Line, emit, write, write_plain
from mcpprobe.report.view import Element, Gap, Heading, View
from mcpprobe.runner.jobs import Job
from mcpprobe.runner.result import Result
from mcpprobe.spec.terms import Failing, Level


class Results(ExitStack):
    """Make it before anything is sent. An earlier file stays until there is a result."""

    def __init__(
        self,
        format: ResultFormat,
        output: OutputFile | None,
        stream: TextIO | None = None,
        fail_on: Failing = (Level.MUST,),
        verbose: bool = False,
    ) -> None:
        """Without `output` they go to `stream`, by default stdout."""
        super().__init__()
        self._checked = output
        self._format, self._output, self._fail_on = format, output.path if output else None, fail_on
        self._stream, self._count, self._verbose = stream, 0, verbose
        self._junit = JUnit()
        self._actions = Actions() if under_actions() else None
        self._opened: TextIO | None = None

    @property
    def on_screen(self) -> bool:
        """Whether the results are text that the user sees, so that stderr need not repeat it."""
        return self._format is ResultFormat.TEXT and self._output is None

    def check_inputs(self, jobs: Iterable[Job]) -> None:
        for job in jobs if self._checked else ():
            assert self._checked
            self._checked.check_inputs(job.inputs, job.options.cwd)

    def add(self, result: Result) -> None:
        """As `run` shows it."""
        view = run_view(result, self._fail_on, self._verbose)
        self.add_view(replace(view, elements=[*[Gap()] * bool(self._count), *view.elements]))
        if result.output.trouble and not self.on_screen:
            tell(terminal_lines([result.output.trouble]))

    def add_view(self, view: View) -> None:
        output, unrecorded = view.result.output, view.result.unrecorded
        is_titled = any(isinstance(element, Heading) for element in view.elements)
        heading = [] if is_titled else [Heading(title(output))]
        if self._format in (ResultFormat.JSON, ResultFormat.FINDINGS):
            if self._format is ResultFormat.JSON:
                document = output.model_dump(mode="json")
            else:
                document = findings_document(output, view.assessment or of_result(view.result))
            line = json.dumps(document | view.document)
            self._emit(line.replace("##[", "#\\u0023[") + "\n")
        elif self._format is ResultFormat.JUNIT:
            self._junit.add(view.name, output, view.cases)
        else:
            self._show(view.brief or terminal_lines(view.elements), [*heading, *view.elements])
        self._count += 1
        if unrecorded:
            tell([f"mcpprobe: {unrecorded}"])
            self.add_failure(view.name, unrecorded)
        if self._actions:
            self._actions.annotate(view)
            if view.brief is None:  # a sweep has one summary for all
                self._actions.summarise(markdown_lines([*heading, *view.elements]))

    def add_failure(self, name: str, message: str) -> None:
        """What has no result to show it, for CI. The caller tells the user."""
        if self._format is ResultFormat.JUNIT:
            self._junit.add_error(name, message)
        self._count += 1
        elements: list[Element] = [
            Heading(name),
            Diagnosis(cause=message.removesuffix("."), next_step=""),
        ]
        if self._format is ResultFormat.MARKDOWN:
            self._show((), elements)
        if self._actions:
            self._actions.say("error", f"{name}: no verdict", message)
            self._actions.summarise(markdown_lines(elements))

    def conclude(self, heading: str, elements: list[Element]) -> None:
        """The summary after the last result."""
        self._count += 1
        if self._format in (ResultFormat.TEXT, ResultFormat.MARKDOWN):
            self._show(terminal_lines(elements), [Heading(heading), *elements])
        if not self.on_screen:
            tell(terminal_lines(elements))
        if self._actions:
            self._actions.summarise(markdown_lines([Heading(heading), *elements]))

    def __exit__(self, *details: Any) -> bool:
        if self._count:
            self._emit(self._junit.document() if self._format is ResultFormat.JUNIT else "")
        return bool(super().__exit__(*details))

    def _show(self, text: Iterable[Line], elements: Iterable[Element]) -> None:
        if self._format is ResultFormat.MARKDOWN:
            self._emit("\n".join([*markdown_lines(elements), "", ""]))
        else:
            with self._file() as file:
                (write_plain if self._output else tell)(text, file)

    def _emit(self, text: str) -> None:
        with self._file() as file:
            emit(defused(text) if self._actions and not self._output else text, file)

    @contextmanager
    def _file(self) -> Iterator[TextIO]:
        """The first write that is refused stops the command, and later ones go nowhere."""
        try:
            if self._output is not None and self._opened is None:
                self._opened = self._output.open("w", encoding="utf-8")
                self.callback(_close, self._opened)
            yield self._opened or self._stream or sys.stdout
        except OSError as error:
            self._opened = io.StringIO()
            raise UnwritableEvidence(
                f"Cannot write the results to {self._output or 'stdout'}: {error.strerror}."
            ) from error


def _close(file: TextIO) -> None:
    with suppress(OSError):  # each write was flushed, so this repeats an error that was told
        file.close()


def tell(lines: Iterable[Line], file: TextIO | None = None) -> None:
    """To a stream that a CI runner may be reading, by default stderr."""
    file = file or sys.stderr
    if not (lines := list(lines)):
        return
    if under_actions():
        write(lines, plain := io.StringIO())
        emit(defused(plain.getvalue()), file)
    else:
        write(lines, file)
