"""JUnit XML: a suite for each target, revision and scope, and a case for each probe."""

from collections import Counter
from collections.abc import Iterable

from mcpprobe.evidence.models import RunOutput
from mcpprobe.report.text import printable
from mcpprobe.report.view import Case
from mcpprobe.spec.terms import Scope

_TAGS = {"failure": "failure", "error": "error", "warning": "skipped", "skipped": "skipped"}


class JUnit:
    def __init__(self) -> None:
        self._suites: list[str] = []
        self._totals: Counter[str] = Counter()

    def add(self, name: str, output: RunOutput, cases: Iterable[Case]) -> None:
        groups: dict[str, list[Case]] = {}
        for case in cases:
            title = f"{name} {case.revision} {case.scope}" if case.revision else name
            groups.setdefault(title, []).append(case)
        properties = {"transport": output.target.transport, "run": output.run, "path": output.path}
        for title, group in groups.items():
            self._add_suite(title, group, properties)
        if output.interrupted:
            self.add_error(name, "The run was interrupted.")

    def add_error(self, name: str, message: str) -> None:
        """For a target that has no records to show it."""
        self._add_suite(name, [Case("", Scope.CORE, "run", "error", message)], {})

    def document(self) -> str:
        totals = "".join(f' {name}="{number}"' for name, number in _counts(self._totals).items())
        head = f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="mcpprobe"{totals}>'
        return "\n".join([head, *self._suites, "</testsuites>\n"])

    def _add_suite(self, title: str, cases: list[Case], properties: dict[str, str | None]) -> None:
        from xml.etree import ElementTree

        title = printable(title)
        tags = Counter(_TAGS.get(case.outcome, "") for case in cases)
        self._totals += tags
        suite = ElementTree.Element("testsuite", {"name": title, **_counts(tags)})
        listed = ElementTree.SubElement(suite, "properties")
        for name, value in properties.items():
            if value:
                ElementTree.SubElement(listed, "property", name=name, value=value)
        for case in cases:
            element = ElementTree.SubElement(suite, "testcase", classname=title, name=case.probe)
            if tag := _TAGS.get(case.outcome):
                inner = ElementTree.SubElement(element, tag, message=printable(case.headline))
                inner.text = "\n".join(map(printable, case.text.split("\n")))
        ElementTree.indent(suite)
        # In ASCII, the document is the same whatever the encoding of the stream that takes it.
        self._suites.append(ElementTree.tostring(suite, "us-ascii").decode())


def _counts(tags: Counter[str]) -> dict[str, str]:
    counts = {"failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    return {name: str(number) for name, number in {"tests": tags.total(), **counts}.items()}
