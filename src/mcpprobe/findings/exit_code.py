"""The exit code of a run, where `--fail-on` may name impacts as well as levels."""

from collections.abc import Iterable

from mcpprobe.errors import Exit
from mcpprobe.findings.derive import of_result
from mcpprobe.runner import result as by_level
from mcpprobe.runner.result import Result, gravest
from mcpprobe.spec.terms import Failing, Impact


def exit_code(results: Iterable[Result], fail_on: Failing) -> Exit:
    codes = set()
    for result in results:
        codes.add(by_level.exit_code([result], fail_on))
        if any(isinstance(kind, Impact) for kind in fail_on):
            impacts = {finding.impact for finding in of_result(result).findings}
            codes |= {Exit.FAILED} if impacts & set(fail_on) else set()
    return gravest(codes)
